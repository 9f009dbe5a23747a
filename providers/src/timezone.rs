//! The host's time zone: the symlink /etc/localtime, and /etc/timezone where the host has it.
//!
//! The files are written directly, so that the old ones are backed up and systemd isn't needed.

use std::io::Read;
use std::path::Path;

use datum_manifests::{Content, Desired, Kind, Resource, Target, Timezone, Value, Want};

use crate::command;
use crate::failure::{Failure, Obstacle, Until, clear};
use crate::fs::{Filesystem, LinkState, OwnFile};
use crate::import::Draft;
use crate::options::Options;
use crate::provider::{
    ApplyContext, Change, Forecast, Importing, Observation, Outcome, Provider, Reach,
};
use crate::service::systemd_runs_here;

const ZONES: &str = "/usr/share/zoneinfo";
/// systemctl exits with this status if a unit is not installed.
const NO_SUCH_UNIT: i32 = 5;

pub(crate) fn provider<'a>(
    files: Filesystem<'a>,
    options: &'a Options,
) -> Result<Box<dyn Provider + 'a>, String> {
    Ok(Box::new(Localtime { files, options }))
}

struct Localtime<'a> {
    files: Filesystem<'a>,
    options: &'a Options,
}

fn declared(resource: &Resource) -> Result<&Timezone, Failure> {
    match &*resource.desired {
        Desired::Timezone(timezone) => Ok(timezone),
        _ => Err(Failure::new(format!("{} is not a time zone", resource.reference))),
    }
}

/// The directory of zones also holds tables, and on Debian a link back to /etc/localtime.
fn is_installed(zone: &str) -> bool {
    let (path, mut magic) = (Path::new(ZONES).join(zone), [0; 4]);
    !zone.split('/').any(|part| matches!(part, "localtime" | ".." | ""))
        && path.is_file()
        && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == *b"TZif"
}

/// Lists the installed zones, without their copies in `posix` and `right`.
fn installed_zones() -> Vec<String> {
    let (mut zones, mut directories) = (Vec::new(), vec![Path::new(ZONES).to_owned()]);
    while let Some(directory) = directories.pop() {
        for entry in directory.read_dir().into_iter().flatten().flatten() {
            let path = entry.path();
            match path.strip_prefix(ZONES).ok().and_then(Path::to_str) {
                None | Some("posix" | "right") => {}
                _ if entry.file_type().is_ok_and(|it| it.is_dir()) => directories.push(path),
                Some(name) => zones.extend(is_installed(name).then(|| name.to_owned())),
            }
        }
    }
    zones.sort();
    zones
}

fn unknown_zone(timezone: &Timezone) -> Obstacle {
    let zones = installed_zones();
    let help = match timezone.nearest_of(&zones) {
        Some(zone) => format!("did you mean `{zone}`?"),
        None if zones.is_empty() => "declare the Package tzdata, and require it".into(),
        None => format!("choose one of the zones in {ZONES}"),
    };
    Failure::new(format!("this host has no time zone {}", timezone.value))
        .help(help)
        .until(Until::AnyChanges(vec![Target::Package("tzdata".into())]), &[])
}

impl Localtime<'_> {
    /// Returns the name of the zone in use. If it has no name, this describes what is there.
    fn current_zone(&self) -> Result<String, Failure> {
        Ok(match self.files.read_own_link(Timezone::LINK)? {
            // This is the default that localtime(5) gives.
            LinkState::Missing => "UTC".into(),
            LinkState::RegularFile => "(a regular file)".into(),
            LinkState::LeadsTo(target) => {
                // As a path, `Berlin/` would equal `Berlin`, but a link to it leads nowhere.
                let text = target.to_str().unwrap_or_default();
                let zone = text.strip_prefix("..").unwrap_or(text).strip_prefix(ZONES);
                match zone.and_then(|it| it.strip_prefix('/')).filter(|zone| is_installed(zone)) {
                    Some(zone) => zone.into(),
                    None => format!("(a link to {})", target.display()),
                }
            }
        })
    }

    fn observe_one(&self, resource: &Resource) -> Result<Observation, Failure> {
        let mut observation =
            Observation::present().with("value", Value::Text(self.current_zone()?));
        if let Some(bytes) = self.files.read_own(Timezone::NAME_FILE)? {
            observation
                .fields
                .push(("etcTimezone", Value::text(String::from_utf8_lossy(&bytes).trim())));
            observation
                .implied
                .push(Want::new("etcTimezone", Value::text(&declared(resource)?.value)));
        }
        Ok(observation)
    }

    /// Returns the files that a change writes. A plan and a pass both start here, so they agree.
    fn prepare(&self, change: &Change<'_>) -> Result<Vec<OwnFile>, Obstacle> {
        let timezone = declared(change.resource)?;
        let (zone, mut files) = (&timezone.value, Vec::new());
        if change.sets("value") {
            if !is_installed(zone) {
                return Err(unknown_zone(timezone));
            }
            files.push(OwnFile::symlink(Timezone::LINK, format!("{ZONES}/{zone}")));
        }
        if change.sets("etcTimezone") {
            files.push(OwnFile::holding(
                Timezone::NAME_FILE,
                Content::bytes(format!("{zone}\n").into()),
            ));
        }
        Ok(files)
    }

    fn set(&self, change: &Change<'_>, context: &dyn ApplyContext) -> Outcome {
        context.may_begin()?;
        let files = self.prepare(change).map_err(|obstacle| obstacle.failure)?;
        clear(self.files.check_own(&files))?;
        self.files.write_own(&files, context)?;
        let note = |failure| format!("timedatectl may show the old zone for a while: {failure}");
        Ok(Vec::from_iter(self.stop_timedated().err().map(note)))
    }

    /// systemd-timedated remembers the zone for as long as it runs. It starts again on demand.
    fn stop_timedated(&self) -> Result<(), Failure> {
        if !systemd_runs_here() {
            return Ok(());
        }
        let mut systemctl = command::program("systemctl");
        systemctl.args(["stop", "--no-ask-password", "systemd-timedated.service"]);
        match command::run(&mut systemctl, self.options.action_timeout)? {
            output if output.status.code() == Some(NO_SUCH_UNIT) => Ok(()),
            output => output.success().map(drop),
        }
    }
}

impl Provider for Localtime<'_> {
    fn name(&self) -> &'static str {
        "localtime"
    }

    fn reach(&self) -> Reach {
        Reach::Target
    }

    fn observe(&self, resources: &[&Resource]) -> Vec<Result<Observation, Failure>> {
        resources.iter().map(|resource| self.observe_one(resource)).collect()
    }

    fn forecast(&self, changes: &[Change<'_>]) -> Vec<Forecast> {
        let forecast = |change| match self.prepare(change) {
            Ok(files) => {
                Forecast { obstacles: self.files.check_own(&files), ..Forecast::default() }
            }
            Err(obstacle) => Forecast::refused(obstacle),
        };
        changes.iter().map(forecast).collect()
    }

    fn apply(&self, changes: &[Change<'_>], context: &dyn ApplyContext) -> Vec<Outcome> {
        changes.iter().map(|change| self.set(change, context)).collect()
    }

    fn as_importing(&self) -> Option<&dyn Importing> {
        Some(self)
    }
}

impl Importing for Localtime<'_> {
    /// A host has one time zone, and this is the name that its resource gets.
    fn list_targets(&self, _: Kind) -> Result<Vec<String>, Failure> {
        Ok(vec!["system".into()])
    }

    fn import(&self, _: &Resource, draft: &mut Draft, _: bool) -> Result<(), Failure> {
        match draft.get("value") {
            Some(Value::Text(zone)) if zone == "UTC" || is_installed(zone) => Ok(()),
            _ => {
                Err(Failure::new(format!("{} is not a link to a zone in {ZONES}", Timezone::LINK))
                    .help("write the Timezone by hand"))
            }
        }
    }
}
