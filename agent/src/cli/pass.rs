//! The `converge` command.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use datum_providers::Failure;

use super::Context;
use super::args::Converge;
use super::origin::Origin;
use super::rounds::{Finished, Rounds};
use crate::converge;
use crate::engine::PassObserver;
use crate::error::{Error, Exit};
use crate::report::{self, HostState, Mode, Report, State};
use crate::saved_plan::SavedPlan;
use crate::source::Fetch;
use crate::state::{Locked, StateDirectory};
use crate::view::{self, ProgressPrinter};

const LOCK_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) fn lock(
    state: &StateDirectory,
    progress: &ProgressPrinter,
    wait: bool,
) -> Result<Locked, Error> {
    let asked = Instant::now();
    state.lock(|holder| {
        progress.progress(&format!("waiting for {holder}"));
        wait || asked.elapsed() < LOCK_TIMEOUT
    })
}

pub(super) fn converge(context: &Context, args: &Converge) -> Result<Exit, Error> {
    let settings = &context.settings;
    if args.manifests.revision.is_some() && args.manifests.path().is_none() {
        let help = "specify the PATH of a Git checkout; from the configured source, datum uses \
            only a trusted revision";
        return Err(Failure::new("`--revision` needs a PATH").help(help).into());
    }
    let is_given = args.manifests.path().is_some() || !args.manifests.vars.overrides.is_empty();
    let origin = is_given.then(|| Origin::of(context, &args.manifests)).transpose()?;
    let given = origin.as_ref().map(|origin| origin.manifest(context)).transpose()?;
    let approved = args.expect.as_deref().map(SavedPlan::read).transpose()?;
    let (progress, directory) = (ProgressPrinter::new(), StateDirectory::at(settings.state()?));
    let take_lock = || lock(&directory, &progress, args.wait);
    let mode = args.mode.unwrap_or(if given.is_some() { Mode::Enforce } else { settings.mode });
    let fetch = Fetch {
        settings,
        mode,
        state: &directory,
        observer: &progress,
        is_agent: false,
        lock: &take_lock,
    };
    // `plan` doesn't fetch, so an approved plan describes the revision that is already here.
    let fetched = (given.is_none() && approved.is_none()).then(|| fetch.run()).flatten();
    let state = take_lock()?;
    let mut rounds = Rounds::new(context, args, &state, &progress, origin.as_ref().zip(given));
    rounds.read_source(fetched);
    let Some(Finished { mut report, selection, declared }) = rounds.run(mode, approved)? else {
        return Err(rounds.source.into_error(settings));
    };
    let Rounds { source, given, mut warnings, .. } = rounds;
    if let Some(origin) = &origin {
        report.revision_applied.clone_from(&origin.revision);
    }
    report.paused = state.directory().paused(true, &mut warnings)?;
    if origin.is_none() && args.only.references.is_empty() {
        warnings.extend(super::maintenance::release_after(settings, &state, &report));
    }
    report.warnings.extend(warnings);
    converge::save(&state, &mut report);
    // A slow reader of our output must not hold up the next pass.
    drop((state, progress));
    if !args.only.references.is_empty() {
        report.narrow(|index| index >= declared || selection.has(index));
    }

    // The report holds only the first of these errors, and doesn't quote its line.
    if let Some(Error::Invalid(errors)) =
        source.refusal().filter(|_| !context.json).map(|it| &*it.error)
    {
        view::err(&view::diagnostics(errors));
    }
    context.show(&report, &report.warnings, || view::pass(&report))?;
    // A user who redirects the result should still see that something failed.
    if !context.json && !std::io::stdout().is_terminal() {
        let failed = report.resources.iter().filter(|entry| entry.state == State::Failed);
        let failed: Vec<_> = failed.map(|entry| entry.reference.as_str()).collect();
        if !failed.is_empty() {
            view::err(&view::error_line(&format!("{} failed", report::first_few(&failed))));
        }
    }
    let exit = if report.source_error.is_some() { Exit::Failed } else { exit(&report) };
    // The program is about to end, and freeing this memory would only delay that.
    std::mem::forget((report, given));
    Ok(exit)
}

pub(super) fn exit(report: &Report) -> Exit {
    match report.host_state {
        HostState::Failed => Exit::Failed,
        HostState::Drifted => Exit::Differs,
        _ => Exit::Done,
    }
}
