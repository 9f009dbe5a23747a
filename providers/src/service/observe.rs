//! From what systemd says to the fields of a Service.

use std::collections::HashMap;
use std::time::Duration;

use datum_manifests::{Manifest, Resource, Target, Value, Want};

use super::links::{LinkDirectories, Mismatch};
use super::settle::{self, Fate};
use super::systemctl::{Systemctl, Unit};
use super::sysv::{self, Remains};
use super::{declared, links, service, socket};
use crate::failure::{Failure, listed};
use crate::provider::{Activity, Observation};

/// A crash within this time may be one of a loop that is slower than `settle`.
const RECENT: Duration = Duration::from_secs(5 * 60);

pub(super) fn observe(
    systemctl: Systemctl,
    manifest: &Manifest,
    resources: &[&Resource],
    may_wait: &dyn Fn() -> bool,
) -> Vec<Result<Observation, Failure>> {
    let names = || resources.iter().map(|resource| resource.target.name());
    let may_be_off = resources.iter().filter(|resource| may_be_off(resource));
    let off = match systemctl.plainly_off(&Vec::from_iter(may_be_off.map(|it| it.target.name()))) {
        Ok(off) => off,
        Err(failure) => return vec![Err(failure); resources.len()],
    };
    let others = Vec::from_iter(names().filter(|name| !off.contains_key(*name)));
    let mut others = systemctl.show(&others).into_iter();
    let units = names().map_while(|name| off.get(name).cloned().map(Ok).or_else(|| others.next()));
    let mut units = Vec::from_iter(units.map(|unit| unit.map(Fate::Lasted)));
    settle_young(systemctl, resources, &mut units, may_wait);

    let directories = LinkDirectories::read();
    let has_file = |fate: &&Fate| {
        fate.unit().get("LoadState") != "not-found" && !fate.unit().get("UnitFileState").is_empty()
    };
    // Asking costs as much again as `show`, whose word is good if a link on disk bears it out.
    let is_enabled = |unit: &Unit| {
        (unit.get("UnitFileState"), unit.get("NeedDaemonReload")) == ("enabled", "no")
            && directories.existing(unit.id()).next().is_some()
    };
    let with_file = || units.iter().flatten().filter(has_file).map(Fate::unit);
    let enabled = with_file().filter(|unit| is_enabled(unit)).map(|unit| (unit.id(), "enabled"));
    let known: HashMap<_, _> = enabled.chain(off.keys().map(|id| (&**id, "disabled"))).collect();
    let ids: Vec<_> = with_file().map(Unit::id).filter(|id| !known.contains_key(id)).collect();
    let mut asked = systemctl.file_states(&ids).into_iter();
    let mut file_state_of =
        |id: &str| known.get(id).map(|&state| Ok(state.into())).or_else(|| asked.next());
    let observe = |(resource, fate): (&&Resource, &Result<Fate, Failure>)| {
        let fate = fate.as_ref().map_err(Clone::clone)?;
        let file_state = match has_file(&fate).then(|| file_state_of(fate.unit().id())).flatten() {
            Some(Ok(state)) => state,
            // Its file has been deleted, and systemd hasn't been told.
            Some(Err(_)) if fate.unit().get("NeedDaemonReload") == "yes" => "not-found".into(),
            Some(Err(failure)) => return Err(failure),
            None => fate.unit().get("LoadState").into(),
        };
        let mut observation = describe(resource, fate, &file_state, &directories, manifest);
        // The socket is what takes a new port, and it listens even while the service is down.
        if let Some(socket) = socket::of(fate.unit(), systemctl)?
            && matches!(observation.activity, Activity::Running(_) | Activity::Stopped)
        {
            observation.activity = match socket.is_active() {
                true => Activity::Running(socket.invocation()),
                false => Activity::Unsettled,
            };
        }
        Ok(observation)
    };
    resources.iter().zip(&units).map(observe).collect()
}

/// Whether a unit that is stopped and disabled is as declared. Only then is its file worth reading.
fn may_be_off(resource: &Resource) -> bool {
    resource.desired.runs() != Some(true)
        && service(resource).is_ok_and(|it| it.enabled != Some(true) && it.masked != Some(true))
}

/// A unit that keeps crashing is active for a moment each time, so a young one is watched.
fn settle_young(
    systemctl: Systemctl,
    resources: &[&Resource],
    units: &mut [Result<Fate, Failure>],
    may_wait: &dyn Fn() -> bool,
) {
    let young = |(index, fate): (usize, &Result<Fate, Failure>)| {
        let unit = fate.as_ref().ok()?.unit().clone();
        let settle = service(resources[index]).ok()?.settle();
        let left = settle.saturating_sub(unit.age());
        let matters = unit.is_active() && resources[index].desired.runs() != Some(false);
        (matters && !left.is_zero()).then_some((index, unit, left))
    };
    let young: Vec<_> = units.iter().enumerate().filter_map(young).collect();
    let waits: Vec<_> = young.iter().map(|(_, unit, left)| (unit, *left)).collect();
    // A wait that one look will end is cheaper than a healthy unit reported as still starting.
    let is_short = waits.iter().all(|(_, left)| *left <= settle::LOOK_EVERY);
    let fates = settle::watch(systemctl, &waits, &|| is_short || may_wait());
    for ((index, ..), fate) in young.iter().zip(fates) {
        units[*index] = fate;
    }
}

fn describe(
    resource: &Resource,
    fate: &Fate,
    file_state: &str,
    directories: &LinkDirectories,
    manifest: &Manifest,
) -> Observation {
    let unit = fate.unit();
    let should_run = resource.desired.runs() == Some(true);
    let remains = should_run.then(|| sysv::remains(unit)).flatten();
    let (state, activity) = match (unit.get("ActiveState"), fate) {
        _ if remains == Some(Remains::Dead) => ("dead", Activity::Crashed),
        ("inactive", _) => ("stopped", Activity::Stopped),
        ("failed", _) if resource.desired.runs() == Some(false) => ("stopped", Activity::Crashed),
        ("failed", _) => ("failed", Activity::Crashed),
        ("deactivating", _) => ("stopping", Activity::Unsettled),
        (_, Fate::Lasted(_)) if unit.is_active() => {
            ("running", Activity::Running(unit.invocation()))
        }
        (_, Fate::Lasted(_)) if unit.get("SubState") != "auto-restart" => {
            ("starting", Activity::Unsettled)
        }
        (_, Fate::Unproven(_)) => ("starting", Activity::Unsettled),
        _ => ("restarting", Activity::Unsettled),
    };
    let mut observation = Observation::present().with("state", Value::text(state));
    observation.activity = activity;
    observation.in_flux = !unit.get("Job").is_empty();
    observation.identity =
        (unit.id() != resource.target.name()).then(|| Target::Unit(unit.id().into()));
    add_file_state(&mut observation, resource, unit.id(), file_state, directories);
    if should_stay_enabled(resource, file_state) {
        add_links(&mut observation, unit.id(), &links::files_of(unit), directories, manifest);
    }
    observation.warnings.extend(remains.map(|remains| remains.describe(unit)));
    observation.warnings.extend(warning(resource, unit, manifest));
    observation
}

/// Adds `enabled` and `masked`. `file_state` is a word of `systemctl is-enabled`.
pub(super) fn add_file_state(
    observation: &mut Observation,
    resource: &Resource,
    unit: &str,
    file_state: &str,
    directories: &LinkDirectories,
) {
    match file_state {
        // A link that outlives its unit enables whatever next takes the name.
        "not-found" if directories.existing(unit).next().is_some() => {
            observation.fields.push(("enabled", Value::Flag(true)));
        }
        "enabled" => observation.fields.push(("enabled", Value::Flag(true))),
        "disabled" | "enabled-runtime" | "linked" | "linked-runtime" | "masked"
        | "masked-runtime" | "not-found" | "bad" => {
            observation.fields.push(("enabled", Value::Flag(false)))
        }
        "loaded" => observation.unknown.push(("enabled", "the unit has no file".into())),
        other => observation
            .unknown
            .push(("enabled", format!("a unit that is {other} can't be enabled or disabled"))),
    }
    if let Some(wanted) = service(resource).ok().and_then(|it| it.masked) {
        // A mask in /run is gone after a boot, and is in the way until then.
        let is_masked = file_state == "masked" || file_state == "masked-runtime" && !wanted;
        observation.fields.push(("masked", Value::Flag(is_masked)));
    }
}

pub(super) fn should_stay_enabled(resource: &Resource, file_state: &str) -> bool {
    file_state == "enabled" && service(resource).is_ok_and(|it| it.enabled == Some(true))
}

/// `files` are the unit's file and its drop-ins.
pub(super) fn add_links(
    observation: &mut Observation,
    unit: &str,
    files: &[String],
    directories: &LinkDirectories,
    manifest: &Manifest,
) {
    let Mismatch { missing, extra } = Mismatch::of(unit, files, directories, manifest);
    if !missing.is_empty() {
        observation
            .fields
            .push((links::FIELD, Value::text(format!("without {}", listed(missing)))));
        observation.implied.push(Want::new(links::FIELD, Value::text("complete")));
    }
    // Such a link may be deliberate, as `systemctl add-wants` makes one, so it is never removed.
    if files.first().is_some_and(|file| manifest.find(&Target::Path(file.clone())).is_some()) {
        observation.warnings.extend(extra.iter().map(|link| {
            let link = link.display();
            format!(
                "the unit's [Install] section doesn't ask for {link}; declare that Symlink as \
                 present or absent"
            )
        }));
    }
}

fn warning(resource: &Resource, unit: &Unit, manifest: &Manifest) -> Option<String> {
    let id = unit.id();
    if resource.desired.runs() != Some(true) {
        let enable = service(resource).is_ok_and(|service| service.enabled == Some(true));
        return (unit.get("LoadState") == "not-found" && unit.is_down() && !enable)
            .then(|| format!("there is no unit {id}, so it counts as stopped and disabled"));
    }
    if !matches!(unit.get("NRestarts"), "" | "0") && unit.is_active() && unit.age() < RECENT {
        return Some(format!(
            "{id} has ended and been started again by systemd; see `journalctl -u {id}`"
        ));
    }
    if unit.get("Type") != "oneshot" {
        return None;
    }
    let parts: Vec<_> =
        unit.names("ConsistsOf").filter(|part| declared(manifest, part).is_none()).collect();
    (!parts.is_empty()).then(|| {
        format!(
            "{id} is only a wrapper, and stays active when its real units die; declare {}",
            listed(&parts)
        )
    })
}
