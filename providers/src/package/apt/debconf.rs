//! The answers to a package's questions, and the purging of a package's configuration.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use datum_manifests::{Resource, Target, Value};

use super::dpkg::Database;
use super::transact;
use crate::failure::{Failure, Until};
use crate::options::Options;
use crate::package::batch::{Batch, Outcomes};
use crate::package::package;
use crate::package::transaction::Exit;
use crate::provider::{Change, Forecast, Observation};
use crate::record::{self, Format};
use crate::secret::Secret;
use crate::{command, mounts};

/// debconf's own programs say the same, but each takes a tenth of a second and a lock.
pub(super) const ANSWERS: &str = "/var/cache/debconf/config.dat";
const SET_ANSWERS: &str = "debconf-set-selections";

/// A record that exists while a package has new answers that it has not been configured with.
#[derive(serde::Serialize)]
struct Marker {
    format: Format,
}

fn marker(resource: &Resource, options: &Options) -> PathBuf {
    options.state.join(format!("debconf-{}.json", resource.target))
}

fn has_answers(resource: &Resource) -> bool {
    package(resource).is_ok_and(|it| !it.debconf.is_empty())
}

pub(super) fn observe(
    resources: &[&Resource],
    observations: &mut [Observation],
    options: &Options,
) {
    if !resources.iter().any(|it| has_answers(it)) {
        return;
    }
    let text = mounts::read_text(ANSWERS).unwrap_or_default();
    let held = HashMap::<_, _>::from_iter(text.split("\n\n").filter_map(|stanza| {
        let field = |key| stanza.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
        field("Name:").zip(field("Value:"))
    }));
    for (resource, observation) in
        resources.iter().zip(observations).filter(|it| it.1.exists && has_answers(it.0))
    {
        let declared = package(resource)
            .into_iter()
            .flat_map(|it| &it.debconf)
            .filter(|(_, it)| it.text().is_some());
        let mut answers = BTreeSet::from_iter(
            declared.filter_map(|(name, _)| Some(format!("{name}={}", held.get(&**name)?))),
        );
        answers.extend(marker(resource, options).exists().then(|| "(not applied yet)".into()));
        observation.fields.push(("debconf", Value::Set(answers)));
    }
}

pub(super) fn complete_forecast(resource: &Resource, forecast: &mut Forecast) {
    if has_answers(resource) && command::locate(SET_ANSWERS).is_none() {
        let failure = Failure::new("debconf is not installed")
            .help("declare the Package debconf, and require it");
        forecast
            .obstacles
            .push(failure.until(Until::AnyChanges(vec![Target::Package("debconf".into())]), &[]));
    }
    if resource.desired.is_absent() && package(resource).is_ok_and(|it| it.purge) {
        forecast
            .notes
            .push("its configuration is removed too, and maybe its data, with no backup".into());
    }
}

/// Sets the answers before the transaction. A package whose answers can't be set is left out of it.
pub(super) fn set_answers(changes: &[Change<'_>], batch: &Batch<'_>, outcomes: &mut Outcomes) {
    let is_due =
        |it: &Change<'_>| has_answers(it.resource) && (it.sets("debconf") || it.sets("state"));
    for (index, change) in changes.iter().enumerate().filter(|(_, it)| is_due(it)) {
        if let Err(failure) = set_answers_of(change, batch) {
            outcomes.fail([index], &failure);
        }
    }
}

fn set_answers_of(change: &Change<'_>, batch: &Batch<'_>) -> Result<(), Failure> {
    batch.may_begin()?;
    let (resource, options, mut lines) = (change.resource, batch.options, Vec::new());
    let owner = resource.target.name().split(':').next().unwrap_or_default();
    for (question, answer) in &package(resource)?.debconf {
        let value = Secret::of_any(&options.secret_store(), &answer.value)?;
        if value.bytes().contains(&b'\n') || value.bytes().ends_with(b"\\") {
            return Err(Failure::new(format!(
                "the answer to {question} has several lines, or ends in a backslash"
            )));
        }
        lines.extend(
            [format!("{owner} {question} {} ", answer.kind).as_bytes(), value.bytes(), b"\n"]
                .concat(),
        );
    }
    if !change.sets("state") {
        record::write(&marker(resource, options), &Marker { format: Format })?;
    }
    let input =
        command::input(&lines).map_err(|error| Failure::io("prepare debconf's input", error))?;
    let output = command::run(command::program(SET_ANSWERS).stdin(input), options.action_timeout)?;
    let has_password = package(resource)?.debconf.values().any(|it| it.text().is_none());
    output.success().map(drop).map_err(|it| if has_password { it.without_quotes() } else { it })
}

/// Configures the packages that have new answers, and purges those that are to be purged.
pub(super) fn finish(
    changes: &[Change<'_>],
    batch: &Batch<'_>,
    outcomes: &mut Outcomes,
) -> Result<(), Failure> {
    let purges = |it: &Resource| it.desired.is_absent() && package(it).is_ok_and(|it| it.purge);
    let is_due =
        |it: &Change<'_>| purges(it.resource) || marker(it.resource, batch.options).exists();
    let due = Vec::from_iter(
        changes.iter().enumerate().filter(|(at, it)| outcomes.is_ok(*at) && is_due(it)),
    );
    if due.is_empty() {
        return Ok(());
    }
    let database = Database::read(batch.options.action_timeout)?;
    for (index, Change { resource, .. }) in due {
        let name = resource.target.name();
        let (program, option) = match database.get(name) {
            Some(_) if !resource.desired.is_absent() => {
                ("dpkg-reconfigure", "--frontend=noninteractive")
            }
            None if purges(resource) && database.has_left_files(name) => ("dpkg", "--purge"),
            _ => continue,
        };
        let mut command = transact::noninteractive(program, batch.options);
        let result =
            batch.wait().and_then(|()| transact::run(command.args([option, "--", name]), batch));
        let result = result.and_then(|exit| match exit {
            Exit::Succeeded => record::remove(&marker(resource, batch.options)),
            Exit::Failed(output) => {
                Err(Failure::new(format!("`{program} {option} {name}` failed")).quote(&output))
            }
        });
        result.unwrap_or_else(|failure| outcomes.fail([index], &failure));
    }
    Ok(())
}
