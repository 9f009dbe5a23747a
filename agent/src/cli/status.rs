//! `status`: the latest report, corrected by what has happened since it was written.

use datum_manifests::Period;
use datum_providers::Failure;
use serde::Serialize;

use super::Context;
use super::maintenance::Summary;
use super::pass::exit;
use crate::error::{Error, Exit};
use crate::report::{HostState, Report};
use crate::state::{Liveness, StateDirectory};
use crate::view;

#[derive(Serialize)]
struct Status<'a> {
    #[serde(flatten)]
    report: &'a Report,
    /// This is left out if no agent has ever used the state directory.
    #[serde(skip_serializing_if = "Option::is_none")]
    agent: Option<Liveness>,
    #[serde(skip_serializing_if = "Option::is_none")]
    maintenance: Option<Summary>,
}

/// `asked_host` is the name that `--host` gives.
pub(super) fn status(
    context: &Context,
    all: bool,
    asked_host: Option<&str>,
) -> Result<Exit, Error> {
    let state = StateDirectory::at(context.settings.state()?);
    let mut warnings = Vec::new();
    let mut report = match state.report(&mut warnings)? {
        Some(report) => report,
        None => Report::before_any_pass(context.settings.host()?),
    };
    if let Some(asked) = asked_host.filter(|asked| *asked != report.host) {
        let (directory, host) = (state.path().display(), &report.host);
        let message = format!("{directory} holds the status of {host}, not of {asked}");
        let help = format!("run `datum status` on {asked}, or use `datum fleet status`");
        return Err(Failure::new(message).help(help).into());
    }
    report.owed = state.ledger(&mut warnings)?.owed();
    report.paused = state.paused(false, &mut warnings)?;
    if state.has_unfinished_pass() {
        warnings.push(
            "a later pass has begun to make changes, and was killed or is still running".into(),
        );
        if report.host_state != HostState::Failed {
            report.host_state = HostState::Drifted;
        }
    }

    let (agent, notice) = state.agent().unzip();
    let notice = notice.unwrap_or_default();
    if let Some(overrun) = notice.overrun.or_else(|| overrunning_pass(context, &state)) {
        warnings.extend(report.error.replace(overrun));
        report.host_state = HostState::Failed;
    }
    warnings.extend(notice.warnings);
    for warning in warnings {
        if !report.warnings.contains(&warning) {
            report.warnings.push(warning);
        }
    }
    let maintenance = Summary::of(&context.settings, &state);
    let windows = maintenance.as_ref().map(Summary::text).unwrap_or_default();
    context.show(&Status { report: &report, agent, maintenance }, &report.warnings, || {
        view::status(&report, all, state.path(), agent, &windows)
    })?;
    Ok(exit(&report))
}

/// Finds a pass that can't speak for itself: a manual pass, or the pass of a suspended agent.
fn overrunning_pass(context: &Context, state: &StateDirectory) -> Option<String> {
    let timeout = context.settings.timeout;
    let (holder, _) = state.running_pass().filter(|(_, length)| *length > timeout)?;
    let timeout = Period(timeout);
    Some(format!(
        "the pass of {holder} is still running after {timeout} (`reconciliation.timeout`)"
    ))
}
