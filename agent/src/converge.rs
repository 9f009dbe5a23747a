//! A pass from end to end: the engine, the report, and saving it.

use std::time::Instant;

use datum_manifests::Manifest;
use datum_providers::{Failure, Providers};

use crate::engine::{Pass, Terms, Witness};
use crate::report::{self, Mode, Report, State, Trigger};
use crate::settings::Settings;
use crate::state::Locked;

pub(crate) struct Request<'a> {
    pub(crate) mode: Mode,
    pub(crate) trigger: Trigger,
    /// Whether a skip is a failure.
    pub(crate) strict: bool,
    pub(crate) witness: &'a dyn Witness,
}

pub(crate) fn converge(
    manifest: &Manifest,
    settings: &Settings,
    state: &Locked,
    request: &Request<'_>,
) -> Result<Report, Failure> {
    let (started, started_at) = (Instant::now(), report::now());
    let mut report = Report::before_any_pass(manifest.host().into());
    let previous = state.report(&mut report.warnings)?;
    let options = settings.providing()?;
    let providers = Providers::of_this_host(manifest, &options);
    let terms = Terms {
        mode: request.mode,
        deadline: started + settings.timeout,
        witness: request.witness,
    };
    let findings = Pass::run(manifest, &providers, state, terms)?;

    let skipped =
        findings.entries.iter().filter(|entry| request.strict && entry.state == State::Skipped);
    let skipped: Vec<_> = skipped.map(|entry| entry.reference.as_str()).collect();
    let strictness = || {
        (!skipped.is_empty())
            .then(|| format!("--strict allows no skips: {}", report::few(&skipped)))
    };
    report.error = findings.error.or_else(strictness);
    report.warnings.extend(findings.warnings);
    (report.resources, report.owed) = (findings.entries, findings.owed);
    (report.mode, report.trigger) = (Some(request.mode), Some(request.trigger));
    report.manifest = Some(manifest.digest().to_string());
    (report.started_at, report.finished_at) = (Some(started_at), Some(report::now()));
    report.duration_ms = u64::try_from(started.elapsed().as_millis()).ok();
    report.conclude(previous.as_ref());
    if let Err(failure) = state.save_report(&report) {
        report.warnings.push(format!("`datum status` won't show this pass: {failure}"));
    }
    Ok(report)
}
