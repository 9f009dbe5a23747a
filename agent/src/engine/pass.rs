//! One pass: every batch in order, and then a last look at all that the changes may have disturbed.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::time::Instant;

use datum_manifests::{Manifest, Resource};
use datum_providers::{Failure, Interruption, Provider, Providers};

use super::context::{ApplyContext, Gate, Purpose};
use super::decide::{self, Decision, Obstruction, ObstructionKind, Restraint, Situation};
use super::diff::{Diff, reasons};
use super::effects;
use super::observations::{ObservationResult, Observations};
use super::options::{Coverage, Findings, PassOptions};
use super::progress::{Drift, Event, Progress};
use super::rejections::Holds;
use super::store::{DurableLedger, Store};
use super::tracker::Tracker;
use crate::report::{Entry, Mode};
use crate::state::ledger::Debt;

/// A pass that is under way. `batch.rs` applies its changes, and `rollback.rs` undoes them.
pub(crate) struct Pass<'a> {
    pub(super) manifest: &'a Manifest,
    pub(super) options: PassOptions<'a>,
    pub(super) store: &'a dyn Store,
    pub(super) gate: Gate<'a>,
    pub(super) observations: Observations<'a>,
    pub(super) ledger: DurableLedger<'a>,
    pub(super) tracker: Tracker<'a>,
    pub(super) holds: Holds,
    /// The resources that require one that waits for a window, each with that requirement.
    pub(super) waiting_requirements: HashMap<usize, usize>,
    warnings: Vec<String>,
    /// What went wrong with the pass as a whole, and not with one resource.
    pub(super) error: Option<String>,
    /// Whether something was applied that may have undone earlier work, as a package may.
    pub(super) is_disturbed: bool,
}

impl<'a> Pass<'a> {
    pub(crate) fn run(
        manifest: &'a Manifest,
        providers: &'a Providers<'a>,
        store: &'a dyn Store,
        mut options: PassOptions<'a>,
    ) -> Result<Findings, Failure> {
        let mut warnings = Vec::new();
        let (observer, deadline) = (options.observer, options.deadline);
        let may_wait = move || !observer.is_stopping() && Instant::now() < deadline;
        let mut pass = Self {
            ledger: DurableLedger::open(store, &mut warnings)?,
            gate: Gate::new(observer, deadline),
            observations: Observations::new(manifest.resources(), providers)
                .waiting_while(may_wait),
            tracker: Tracker::new(manifest.resources(), options.focus.as_mut()),
            holds: Holds::default(),
            waiting_requirements: HashMap::new(),
            error: None,
            is_disturbed: false,
            manifest,
            options,
            store,
            warnings,
        };
        pass.take_over_from_earlier_passes();
        pass.sweep();
        // A package may have replaced a file, or started a service, that had had its turn.
        if pass.is_disturbed {
            pass.sweep();
        }
        pass.take_a_last_look();
        pass.mark_owed_reboots();
        Ok(pass.into_findings())
    }

    pub(super) fn resources(&self) -> &'a [Resource] {
        self.manifest.resources()
    }

    pub(super) fn context(&self, purpose: Purpose) -> ApplyContext<'_> {
        ApplyContext { store: self.store, gate: &self.gate, purpose, blocked: HashSet::new() }
    }

    pub(super) fn entry(&self, index: usize) -> Entry {
        self.tracker.entry(index, self.observations.provider(index).map(Provider::name))
    }

    /// Finishes what a kill cut off, and brings the ledger up to date with the host and manifest.
    fn take_over_from_earlier_passes(&mut self) {
        self.drop_paid_reboots();
        let providers = self.observations.providers();
        let as_warning =
            |result: Result<_, Failure>| result.unwrap_or_else(|it| Some(it.to_string()));
        self.warnings.extend(providers.iter().filter_map(|it| as_warning(it.remember())));
        if self.options.mode == Mode::Enforce {
            for provider in providers.iter() {
                let recovered = provider.recover(&self.context(Purpose::Converge));
                self.warnings.extend(as_warning(recovered));
            }
        }
        for debtor in
            effects::resolve_possible_changes(&mut self.ledger.current, &mut self.observations)
        {
            self.tracker.record(debtor, Event::TakenUp);
        }
        self.owe_for_earlier_rounds();
        if self.options.mode == Mode::Enforce && self.gate.check().is_ok() {
            self.resume_rollbacks();
            self.do_follow_ups();
        }
        self.holds = Holds::review(
            &mut self.ledger.current,
            self.manifest,
            &self.observations,
            &self.options,
        );
        self.observations.update(self.tracker.select(Progress::is_covered));
        self.ledger
            .current
            .follow(self.manifest.resources(), |at| self.observations.real_target(at));
    }

    fn sweep(&mut self) {
        for batch in self.manifest.batches() {
            let work = self.judge_batch(batch.clone());
            let broken = self.apply_and_record(work, Purpose::Converge);
            self.roll_back(broken, batch.end);
            batch.clone().for_each(|index| self.recall_rejection(index));
        }
    }

    /// Settles the resources that need no action, and returns the changes that the others need.
    fn judge_batch(&mut self, batch: Range<usize>) -> Vec<(usize, Diff)> {
        self.follow_waiting_requirements(batch.clone());
        let members = Vec::from_iter(batch.filter(|&index| self.admit(index)));
        self.observations.update(members.iter().copied());
        let as_declared = self.observations.as_declared(&members);
        let mut work = Vec::new();
        for (index, is_as_declared) in members.into_iter().zip(as_declared) {
            if self.should_put_off(index) {
                self.tracker.record(index, Event::PutOff);
                continue;
            }
            let diff = if is_as_declared { Ok(Diff::default()) } else { self.compare(index) };
            let Some(diff) = self.judge(index, diff, self.restraint(index)) else { continue };
            match self.gate.check() {
                Ok(()) => work.push((index, diff)),
                Err(interruption) => {
                    let event = self.interrupted(index, &diff, interruption);
                    self.tracker.record(index, event);
                }
            }
        }
        work
    }

    /// Returns whether the resource gets a turn now.
    fn admit(&mut self, index: usize) -> bool {
        let resources = self.resources();
        // A focused pass widens to the dependents of what changed, and after a package to everything.
        if !self.tracker.progress(index).is_covered()
            && (self.is_disturbed
                || self.has_stopped_waiting(index)
                || resources[index].requires.iter().any(|&at| self.tracker.is_news(at)))
        {
            self.tracker.record(index, Event::TakenUp);
        }
        if !self.tracker.progress(index).is_open() {
            return false;
        }
        let standing = |at| self.tracker.standing(at);
        let Err(Obstruction { requirement, kind }) =
            decide::admit(resources, index, &self.options.selection, standing)
        else {
            return true;
        };
        let because =
            |fate: &str| format!("it requires {}, which {fate}", resources[requirement].reference);
        let event = match kind {
            ObstructionKind::Missing(why) => {
                Event::Blocked(because(&format!("is missing, and {why}")))
            }
            ObstructionKind::Failed => Event::Blocked(because("failed")),
            ObstructionKind::Blocked => Event::Blocked(because("is blocked")),
            ObstructionKind::Skipped => Event::Skipped(because("is skipped")),
        };
        self.tracker.record(index, event);
        false
    }

    /// Someone's `systemctl restart`, seen halfway, is not drift. Its end will prompt another look.
    fn should_put_off(&self, index: usize) -> bool {
        self.options.focus.as_ref().is_some_and(|focus| !focus.overdue.contains(&index))
            && self.observations.observation(index).is_some_and(|observed| observed.in_flux)
            && !self.tracker.was_applied(index)
            && self.ledger.current.debt(&self.resources()[index]).is_none()
    }

    fn restraint(&self, index: usize) -> Option<Restraint> {
        Restraint::of(index, &self.resources()[index], &self.options.selection)
            .or_else(|| self.holds.restraint(index))
            .or_else(|| self.wait_for_window(index))
            .or_else(|| self.options.held.contains(&index).then_some(Restraint::BackingOff))
            .or_else(|| (self.options.mode == Mode::Observe).then_some(Restraint::ObserveMode))
            .or_else(|| {
                let follow_up = self.ledger.current.follow_ups().first()?;
                self.ledger.current.debt(&self.resources()[index])?;
                Some(Restraint::OwedFollowUp { operation: follow_up.operation.clone() })
            })
    }

    /// Compares a resource as it was last observed. The error is the event that ends its turn.
    pub(super) fn compare(&self, index: usize) -> Result<Diff, Event> {
        match self.observations.result(index) {
            ObservationResult::Seen(observed) => Ok(Diff::new(&self.resources()[index], observed)),
            ObservationResult::Unserved(reason) => Err(Event::Skipped(reason.into())),
            ObservationResult::Failed(failure) => {
                Err(self.excuse_if_waiting(index, Event::Failed(failure)))
            }
        }
    }

    /// Records the result for a resource that is not to be changed. Returns any other's change.
    pub(super) fn judge(
        &mut self,
        index: usize,
        diff: Result<Diff, Event>,
        restraint: Option<Restraint>,
    ) -> Option<Diff> {
        let event = match diff.map(|diff| self.decide(index, diff, restraint)) {
            Err(event) => event,
            Ok(Decision::Nothing(_)) => {
                self.ledger.current.clear(&self.manifest.resources()[index]);
                Event::FoundAsDeclared
            }
            Ok(Decision::Leave(diff, restraint)) => {
                self.tracker.note_drift(index, &diff);
                self.restrained(index, &diff, restraint)
            }
            Ok(Decision::Apply(diff)) => {
                self.tracker.note_drift(index, &diff);
                return Some(diff);
            }
        };
        self.tracker.record(index, event);
        None
    }

    fn decide(&self, index: usize, diff: Diff, restraint: Option<Restraint>) -> Decision {
        let (resources, ledger) = (self.resources(), &self.ledger.current);
        decide::decide(Situation {
            resource: &resources[index],
            activity: self.observations.activity(index),
            debt: ledger.debt(&resources[index]),
            undecided_trigger: ledger.undecided_trigger(resources, index),
            diff,
            restraint,
        })
    }

    /// The event for a resource that differs, and is left so for the reason `why`.
    fn drifted(&self, index: usize, diff: &Diff, why: Option<String>) -> Event {
        let resource = &self.resources()[index];
        let owed = diff.refresh.and(self.ledger.current.debt(resource)).map(Debt::reason);
        Event::FoundDifferent(Drift {
            reason: reasons([diff.describe(), owed, why]),
            is_missing: decide::is_missing(resource, diff),
            is_rolled_back: self.holds.restraint(index).is_some(),
            wait: None,
        })
    }

    fn restrained(&self, index: usize, diff: &Diff, restraint: Option<Restraint>) -> Event {
        let wait = match restraint {
            Some(Restraint::Window { wait, .. }) => Some(wait),
            _ => None,
        };
        // A field that datum never changes has no window to wait for.
        if wait.is_some() && diff.operation.is_none() {
            return self.drifted(index, diff, None);
        }
        match self.drifted(index, diff, restraint.and_then(|it| it.reason())) {
            Event::FoundDifferent(drift) => Event::FoundDifferent(Drift { wait, ..drift }),
            other => other,
        }
    }

    /// The event for a change that was not made because the pass was told to stop.
    pub(super) fn interrupted(&mut self, index: usize, diff: &Diff, why: Interruption) -> Event {
        // A paused agent still reports drift, and nothing has failed.
        if why == Interruption::Paused {
            return self.drifted(index, diff, Some(why.to_string()));
        }
        self.error = Some(why.to_string());
        Event::Blocked(why.to_string())
    }

    /// No resource is reported as converged on an observation that a later change has outdated.
    fn take_a_last_look(&mut self) {
        let open = self.tracker.select(Progress::is_open);
        let outdated =
            Vec::from_iter(open.into_iter().filter(|&at| !self.observations.is_current(at)));
        self.observations.update(outdated.iter().copied());
        for index in outdated {
            if let Some(event) = self.look_again(index) {
                self.tracker.record(index, event);
            }
        }
        // A side effect of a later batch may have made a restart due.
        for index in self.tracker.select(|progress| *progress == Progress::Converged) {
            let restraint = self.wait_for_window(index).unwrap_or(Restraint::ObserveMode);
            let decision = self.decide(index, Diff::default(), Some(restraint));
            if let Decision::Leave(diff, restraint) = decision {
                let event = self.restrained(index, &diff, restraint);
                self.tracker.record(index, event);
            }
        }
    }

    fn look_again(&mut self, index: usize) -> Option<Event> {
        let diff = match self.compare(index) {
            Ok(diff) => diff,
            Err(event) => return Some(event),
        };
        if !diff.differs() || *self.tracker.progress(index) != Progress::Converged {
            return None;
        }
        self.tracker.note_drift(index, &diff);
        let what = diff.describe().unwrap_or_default();
        Some(if self.tracker.was_applied(index) {
            let failure = Failure::new(format!("{}: {what}", super::UNDONE));
            Event::Failed(
                failure.help("check whether a package's script or a service changes this resource"),
            )
        } else {
            Event::FoundDifferent(Drift {
                reason: Some(format!("it changed during the pass: {what}")),
                is_missing: decide::is_missing(&self.resources()[index], &diff),
                ..Drift::default()
            })
        })
    }

    /// This follows the change that calls for it at once, so that no service starts before it.
    pub(super) fn do_follow_ups(&mut self) {
        for follow_up in self.ledger.current.follow_ups().to_vec() {
            let providers = self.observations.providers();
            let Some(provider) = providers.named(&follow_up.provider) else { continue };
            self.options.observer.progress(&follow_up.operation);
            match provider.run_follow_up(&follow_up.operation) {
                Ok(()) => self.ledger.current.clear_follow_up(&follow_up),
                Err(failure) => {
                    let (operation, cause) = (&follow_up.operation, &follow_up.cause);
                    self.error = Some(format!("{operation} is owed for {cause}: {failure}"));
                }
            }
            self.observations.invalidate();
        }
    }

    fn resource_warnings(&self) -> Vec<(usize, String)> {
        let mut warnings = Vec::new();
        for index in self.tracker.select(Progress::is_open) {
            let resource = &self.resources()[index];
            if let Some(observed) = self.observations.observation(index)
                && !(observed.warnings.is_empty() && observed.unknown.is_empty())
            {
                let texts = Diff::new(resource, observed).warnings(resource, observed);
                warnings.extend(texts.into_iter().map(|text| (index, text)));
            }
        }
        warnings
    }

    fn into_findings(mut self) -> Findings {
        let count = self.manifest.resources().len();
        let all = || 0..count;
        let coverage = Coverage {
            judged: all().map(|index| self.tracker.progress(index).is_covered()).collect(),
            put_off: self.tracker.select(|progress| *progress == Progress::PutOff),
            warnings: self.resource_warnings(),
        };
        let identity = |index| Some((index, self.observations.identity(index)?.clone()));
        let identities = all().filter_map(identity).collect();
        let news = all().filter(|&index| self.tracker.is_news(index)).collect();
        let entries =
            self.tracker.take_entries(|at| self.observations.provider(at).map(Provider::name));
        self.keep_changes_for_next_round(&entries);
        let mut warnings = self.warnings;
        warnings.extend(coverage.warnings.iter().map(|(_, text)| text.clone()));
        Findings {
            news,
            owed: self.ledger.close(&mut warnings).owed(),
            selection: self.options.selection,
            error: self.error,
            entries,
            identities,
            warnings,
            coverage,
        }
    }
}
