//! `converge` and `status`.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use super::Context;
use super::args::Converge;
use crate::converge::Request;
use crate::engine::Witness;
use crate::error::{Error, Exit};
use crate::report::{self, HostState, Report, State, Trigger};
use crate::state::StateFolder;
use crate::view::{self, Progress};

const LOCK_PATIENCE: Duration = Duration::from_secs(5);

pub(super) fn converge(context: &Context, args: &Converge) -> Result<Exit, Error> {
    let settings = &context.settings;
    let manifest = context.load(&args.manifests)?;
    let progress = Progress::new();
    let asked = Instant::now();
    let state = StateFolder::at(settings.state()?).lock(|holder| {
        progress.progress(&format!("waiting for {holder}"));
        args.wait || asked.elapsed() < LOCK_PATIENCE
    })?;
    let mode = args.mode.unwrap_or(settings.mode);
    let request =
        Request { mode, trigger: Trigger::Manual, strict: args.strict, witness: &progress };
    let report = crate::converge::converge(&manifest, settings, &state, &request)?;
    // A slow reader of our output must not hold up the next pass.
    drop((state, progress));

    context.show(&report, &report.warnings, || view::pass(&report))?;
    // Whoever sends the result elsewhere should still hear of a failure.
    if !context.json && !std::io::stdout().is_terminal() {
        let failed = report.resources.iter().filter(|entry| entry.state == State::Failed);
        let failed: Vec<_> = failed.map(|entry| entry.reference.as_str()).collect();
        if !failed.is_empty() {
            view::err(&view::error_line(&format!("{} failed", report::few(&failed))));
        }
    }
    Ok(exit(&report))
}

pub(super) fn status(context: &Context, all: bool) -> Result<Exit, Error> {
    let state = StateFolder::at(context.settings.state()?);
    let mut warnings = Vec::new();
    let mut report = match state.report(&mut warnings)? {
        Some(report) => report,
        None => Report::before_any_pass(context.settings.host()?),
    };
    let owed = state.ledger(&mut warnings)?.owed();
    // A later pass was killed, or is still running: the report no longer tells the whole truth.
    if report.host_state != HostState::Failed && owed.iter().any(|debt| !report.owed.contains(debt))
    {
        report.host_state = HostState::Drifted;
    }
    report.owed = owed;
    report.warnings.extend(warnings);
    context.show(&report, &report.warnings, || view::status(&report, all))?;
    Ok(exit(&report))
}

fn exit(report: &Report) -> Exit {
    match report.host_state {
        HostState::Failed => Exit::Failed,
        HostState::Drifted => Exit::Differs,
        _ => Exit::Done,
    }
}
