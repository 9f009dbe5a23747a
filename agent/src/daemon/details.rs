//! The metrics that name single resources, as `metrics.detail` asks.

use std::collections::BTreeMap;

use datum_manifests::{Kind, Manifest, printable};
use datum_providers::{Failure, Providers};

use crate::engine::{NOT_AS_APPLIED, ObservationResult, Observations, UNDONE};
use crate::report::{Entry, Report, State};
use crate::settings::Settings;

/// A host that fails on everything must not flood Prometheus with series.
const MAX_PROBLEMS: usize = 20;
const MAX_REASON_BYTES: usize = 200;

/// Returns the resources that need attention, the worst first, each with a reason.
pub(super) fn problems(report: &Report) -> impl Iterator<Item = (&Entry, String)> {
    let counts = report.counts;
    [
        (State::Failed, counts.failed),
        (State::Blocked, counts.blocked),
        (State::Drifted, counts.drifted),
    ]
    .into_iter()
    .flat_map(|(state, n)| report.resources.iter().filter(move |it| it.state == state).take(n))
    .take(MAX_PROBLEMS)
    .map(|entry| (entry, reason(entry)))
}

/// Anyone who reaches the port can read the metrics. So a reason leaves out the values that were
/// found on the host, and a program's output, which an error quotes only after its first line.
fn reason(entry: &Entry) -> String {
    if entry.state == State::Drifted {
        match &entry.fields[..] {
            _ if entry.is_waiting => return "it waits for a maintenance window".into(),
            _ if entry.is_missing => return "it is missing".into(),
            [] => {}
            [field] => return format!("{field} differs"),
            fields => return format!("{} differ", fields.join(", ")),
        }
    }
    let text = entry.error.as_ref().or(entry.reason.as_ref()).map_or("", String::as_str);
    let line = text.lines().next().unwrap_or_default();
    // These messages go on to give values, which may be what a Command's check has printed.
    if line.starts_with(NOT_AS_APPLIED) {
        return format!("{NOT_AS_APPLIED} it still differs");
    } else if line.starts_with(UNDONE) {
        return UNDONE.into();
    }
    // A Command's arguments stand in brackets, and may hold a whole script.
    let is_command = entry.error.is_some() && entry.reference.starts_with("Command[");
    let around =
        line.split_once('[').and_then(|(before, rest)| Some((before, rest.rsplit_once(']')?.1)));
    let line = match around.filter(|_| is_command) {
        Some(("", after)) => format!("its program{after}"),
        Some((before, after)) => format!("{before}program{after}"),
        None => line.into(),
    };
    let line = printable(&line);
    let start = &line[..line.floor_char_boundary(MAX_REASON_BYTES)];
    if start.len() < line.len() { format!("{start}...") } else { start.into() }
}

/// Returns the version of each declared package that is installed.
pub(super) fn package_versions(
    manifest: &Manifest,
    settings: &Settings,
) -> Result<BTreeMap<String, String>, Failure> {
    let (resources, options) = (manifest.resources(), settings.provider_options()?);
    let batches = manifest.batches().iter().filter(|batch| {
        resources.get(batch.start).is_some_and(|it| it.reference.kind() == Kind::Package)
    });
    let positions = Vec::from_iter(batches.cloned().flatten());
    let packages = Vec::from_iter(positions.iter().map(|&at| resources[at].clone()));
    let providers = Providers::of_this_host(manifest, &options);
    let mut observations = Observations::new(&packages, &providers);
    observations.update(0..packages.len());
    let version = |at: usize| match observations.result(at) {
        ObservationResult::Seen(seen) if seen.exists => {
            Some((packages[at].target.name().into(), seen.get("version")?.to_string()))
        }
        _ => None,
    };
    Ok((0..packages.len()).filter_map(version).collect())
}
