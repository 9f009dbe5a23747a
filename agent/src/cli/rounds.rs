//! The rounds of one `converge`. There is another whenever a round changes a fact that the manifests
//! use, as by installing a package, and the manifests then come out differently.

use std::collections::BTreeSet;

use datum_manifests::Manifest;
use datum_providers::Providers;

use super::Context;
use super::args::Converge;
use super::origin::Origin;
use crate::converge::{self, FinishedPass, MAX_ROUNDS, Request};
use crate::engine::{self, Selection};
use crate::error::Error;
use crate::report::{Mode, PreviousReport, Report, Trigger};
use crate::saved_plan::SavedPlan;
use crate::source::{Fetched, Source, Writing};
use crate::state::Locked;
use crate::view::ProgressPrinter;

pub(super) struct Rounds<'a> {
    context: &'a Context,
    args: &'a Converge,
    state: &'a Locked,
    progress: &'a ProgressPrinter,
    /// The manifests at a PATH. Without them, the configured source is used.
    origin: Option<&'a Origin>,
    pub(super) given: Option<Manifest>,
    pub(super) source: Source,
    pub(super) warnings: Vec<String>,
}

#[derive(Clone, Copy)]
enum Round<'a> {
    /// The first round may have to match a plan that was approved.
    First(Option<&'a SavedPlan>),
    Later,
}

pub(super) struct Finished {
    pub(super) report: Report,
    pub(super) selection: Selection,
    /// The number of resources in the last round. The report lists those of earlier rounds after them.
    pub(super) declared: usize,
}

impl<'a> Rounds<'a> {
    pub(super) fn new(
        context: &'a Context,
        args: &'a Converge,
        state: &'a Locked,
        progress: &'a ProgressPrinter,
        given: Option<(&'a Origin, Manifest)>,
    ) -> Self {
        let ((origin, given), source) = (given.unzip(), Source::default());
        Self { context, args, state, progress, origin, given, source, warnings: Vec::new() }
    }

    pub(super) fn read_source(&mut self, fetched: Option<Fetched>) {
        if self.origin.is_none() {
            let (settings, warnings) = (&self.context.settings, &mut self.warnings);
            self.source.refresh(settings, self.state, fetched, Writing::Finished, warnings);
        }
    }

    fn manifest(&self) -> Option<&Manifest> {
        self.given.as_ref().or(self.source.manifest())
    }

    /// Returns nothing if the source has no manifests.
    pub(super) fn run(
        &mut self,
        mode: Mode,
        approved: Option<SavedPlan>,
    ) -> Result<Option<Finished>, Error> {
        let previous = self.state.previous_report(&mut self.warnings)?;
        let Some(mut finished) = self.round(mode, Round::First(approved.as_ref()), previous)?
        else {
            return Ok(None);
        };
        // Nobody has approved what a later round would do, so it only says what differs.
        let later_mode = if approved.is_some() { Mode::Observe } else { mode };
        for number in 1.. {
            let manifest = self.manifest();
            let changed = manifest.map(|it| converge::facts_changed_by(&finished.report, it));
            let Some(changed) = changed.filter(|names| !names.is_empty()) else { break };
            match self.next_round(number, later_mode, &changed) {
                Ok(None) => break,
                Ok(Some(next)) => {
                    let earlier = std::mem::replace(&mut finished, next).report;
                    finished.report.mode = earlier.mode;
                    finished.report.include_earlier_round(earlier, &self.previous()?);
                }
                // What has been changed so far must still be reported.
                Err(error) => {
                    finished.report.error = Some(error);
                    finished.report.conclude(&self.previous()?);
                    break;
                }
            }
        }
        Ok(Some(finished))
    }

    fn previous(&self) -> Result<PreviousReport, Error> {
        Ok(self.state.previous_report(&mut Vec::new())?)
    }

    /// Loads the manifests again, and makes another round if they have come out differently.
    fn next_round(
        &mut self,
        done: usize,
        mode: Mode,
        changed: &[&str],
    ) -> Result<Option<Finished>, String> {
        let describe = |why: &dyn std::fmt::Display| {
            format!("this pass changed the facts {}, and can't go on: {why}", changed.join(", "))
        };
        let old_digest = self.manifest().map(Manifest::digest);
        let had_a_refusal = self.source.refusal().is_some();
        self.read_source(None);
        if let Some(refusal) = self.source.refusal().filter(|_| !had_a_refusal) {
            return Err(describe(refusal));
        }
        let reloaded = self.origin.map(|origin| origin.manifest(self.context)).transpose();
        self.given = reloaded.map_err(|error| describe(&error))?;
        if self.manifest().map(Manifest::digest) == old_digest {
            return Ok(None);
        }
        if done == MAX_ROUNDS {
            return Err(converge::unsettled(changed));
        }
        self.previous()
            .and_then(|it| self.round(mode, Round::Later, it))
            .map_err(|error| describe(&error))
    }

    fn round(
        &self,
        mode: Mode,
        round: Round<'_>,
        previous: PreviousReport,
    ) -> Result<Option<Finished>, Error> {
        let (settings, state) = (&self.context.settings, self.state);
        let mut request = Request {
            settings,
            trigger: Trigger::Manual,
            mode,
            strict: self.args.strict,
            observer: self.progress,
            source: self.origin.is_none().then_some(&self.source),
            previous,
            focus: None,
            held: &BTreeSet::new(),
            selection: Selection::default(),
        };
        let Some(manifest) = self.manifest() else {
            if let Some(refusal) = self.source.refusal() {
                converge::save(state, &mut request.failed(refusal.to_string()));
            }
            return Ok(None);
        };
        request.selection = match round {
            Round::First(_) => Selection::of(manifest, &self.args.only.references)?,
            Round::Later => Selection::of_remaining(manifest, &self.args.only.references),
        };
        if let Round::First(Some(approved)) = round {
            // The check runs under the lock, so that no other pass comes between the check and the
            // changes.
            let ledger = state.directory().ledger(&mut Vec::new())?;
            let options = settings.provider_options_for(manifest)?;
            let providers = Providers::of_this_host(manifest, &options);
            approved.check(&engine::plan(
                manifest,
                &providers,
                ledger,
                request.selection.clone(),
            ))?;
        }
        let FinishedPass { report, selection, .. } = request.run(manifest, state)?;
        Ok(Some(Finished { report, selection, declared: manifest.resources().len() }))
    }
}
