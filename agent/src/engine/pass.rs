//! One pass: every batch in order, and then a last look at all that it may have disturbed.

use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

use datum_manifests::{Manifest, Resource, Target};
use datum_providers::{Displaced, Failure, Interruption, Providers};

use super::diff::{Diff, reasons};
use super::focus::Focus;
use super::observations::{ObservationResult, Observations};
use super::rollback::why_held;
use super::selection::Selection;
use crate::report::{self, Action, Entry, Mode, Owed, State};
use crate::state::Locked;
use crate::state::backups::{self, Backups};
use crate::state::ledger::{Debt, Ledger};

/// Whoever is waiting for the pass.
pub(crate) trait PassObserver: Sync {
    /// These resources are about to be changed.
    fn applying(&self, resources: &[&Resource]);

    /// A change has been tried and verified.
    fn applied(&self, _entry: &Entry) {}

    /// Whether changes have been forbidden since the pass began.
    fn is_paused(&self) -> bool {
        false
    }

    /// What a long action is doing now.
    fn progress(&self, text: &str);

    /// Whether to end the pass before its next action.
    fn is_stopping(&self) -> bool;
}

/// On what terms a pass runs.
pub(crate) struct PassOptions<'a> {
    pub(crate) mode: Mode,
    /// No action begins after this.
    pub(crate) deadline: Instant,
    pub(crate) observer: &'a dyn PassObserver,
    /// Without one, the pass covers everything.
    pub(crate) focus: Option<Focus<'a>>,
    /// Resources that are only compared this time, because something keeps changing them back.
    pub(crate) held: &'a BTreeSet<usize>,
    pub(crate) selection: Selection,
    /// The agent doesn't try again what was rolled back.
    pub(crate) is_agent: bool,
}

/// What a pass came to.
pub(crate) struct Findings {
    pub(crate) entries: Vec<Entry>,
    /// The resources of which there is something new to tell.
    pub(crate) news: Vec<usize>,
    /// The real names of the targets that were looked at and have another.
    pub(crate) identities: Vec<(usize, Target)>,
    pub(crate) selection: Selection,
    pub(crate) owed: Vec<Owed>,
    pub(crate) warnings: Vec<String>,
    pub(crate) coverage: Coverage,
    pub(crate) error: Option<String>,
}

/// Which resources a pass looked at, for the agent to plan its next pass by.
#[derive(Debug, Default)]
pub(crate) struct Coverage {
    /// For each resource, whether the pass judged it. The others keep their earlier entries.
    pub(crate) judged: Vec<bool>,
    /// The resources that a focused pass did not judge, because someone else was changing them.
    pub(crate) put_off: Vec<usize>,
    /// The warnings about single resources. They are among the report's warnings too.
    pub(crate) warnings: Vec<(usize, String)>,
}

/// What providers are given while they apply.
pub(super) struct Workshop<'a> {
    backups: Backups,
    observer: &'a dyn PassObserver,
    deadline: Instant,
}

impl datum_providers::Pass for Workshop<'_> {
    fn keep(&self, old: Displaced<'_>) -> Result<(), Failure> {
        self.backups.keep(old)
    }

    fn sync_kept(&self) -> Result<(), Failure> {
        self.backups.sync()
    }

    fn progress(&self, text: &str) {
        self.observer.progress(text);
    }

    fn is_stopping(&self) -> bool {
        self.observer.is_stopping()
    }

    fn may_begin(&self) -> Result<(), Interruption> {
        if self.observer.is_stopping() {
            Err(Interruption::Stopping)
        } else if self.observer.is_paused() {
            Err(Interruption::Paused)
        } else if Instant::now() >= self.deadline {
            Err(Interruption::OutOfTime)
        } else {
            Ok(())
        }
    }
}

pub(crate) struct Pass<'a> {
    pub(super) manifest: &'a Manifest,
    pub(super) resources: &'a [Resource],
    pub(super) providers: &'a Providers<'a>,
    pub(super) terms: PassOptions<'a>,
    pub(super) state: &'a Locked,
    pub(super) workshop: Workshop<'a>,
    pub(super) survey: Observations<'a>,
    pub(super) ledger: Ledger,
    /// The ledger as it is on disk.
    saved: Ledger,
    pub(super) entries: Vec<Entry>,
    /// Which resources the pass has taken up. The entries of the rest are those of the last pass.
    pub(super) covered: Vec<bool>,
    pub(super) warnings: Vec<String>,
    pub(super) error: Option<String>,
    /// The resources that are held at what they were rolled back to, and for which service.
    pub(super) rolled_back: HashMap<usize, String>,
    /// Those services, each with how it failed and with those resources.
    pub(super) rejected_by: HashMap<usize, (String, Vec<usize>)>,
    /// Whether something was applied that may have undone earlier work.
    pub(super) disturbed: bool,
    pub(super) coverage: Coverage,
}

impl<'a> Pass<'a> {
    pub(crate) fn run(
        manifest: &'a Manifest,
        providers: &'a Providers<'a>,
        state: &'a Locked,
        terms: PassOptions<'a>,
    ) -> Result<Findings, Failure> {
        let resources = manifest.resources();
        let mut warnings = Vec::new();
        let saved = state.ledger(&mut warnings)?;
        let ledger = saved.clone();
        let survey = Observations::new(resources, providers);
        let mut pass = Self {
            manifest,
            resources,
            providers,
            workshop: Workshop {
                backups: Backups::open(state.path(), backups::BUDGET),
                observer: terms.observer,
                deadline: terms.deadline,
            },
            entries: Vec::new(),
            covered: vec![false; resources.len()],
            terms,
            state,
            survey,
            ledger,
            saved,
            warnings,
            error: None,
            rolled_back: HashMap::new(),
            rejected_by: HashMap::new(),
            disturbed: false,
            coverage: Coverage::default(),
        };
        pass.begin();
        Ok(pass.complete())
    }

    fn complete(mut self) -> Findings {
        if self.state.folder().has_unfinished_pass() {
            self.warnings.push(
                "an earlier pass was cut off while it made changes, and left no report".into(),
            );
        }
        if self.terms.focus.is_none() {
            self.state.drop_half_written();
        }
        for provider in self.providers.iter() {
            self.warnings
                .extend(provider.remember().unwrap_or_else(|failure| Some(failure.to_string())));
        }
        if self.terms.mode == Mode::Enforce {
            for provider in self.providers.iter() {
                let said = provider
                    .recover(&self.workshop)
                    .unwrap_or_else(|failure| Some(failure.to_string()));
                self.warnings.extend(said);
            }
            if let Err(failure) = self.finish_rollbacks() {
                self.error = Some(format!(
                    "can't finish the rollback that an earlier pass began: {failure}"
                ));
            }
        }
        self.review_rejections();
        self.survey.update((0..self.resources.len()).filter(|&index| self.covered[index]));
        self.ledger.follow(self.resources, |index| self.survey.real_target(index));
        self.sweep();
        // A package may have replaced a file, or started a service, that had had its turn.
        if self.disturbed {
            self.sweep();
        }
        self.last_look();
        let saved = self.save_ledger().and_then(|()| self.state.drop_unneeded_copies(&self.saved));
        for said in [saved.map(|()| None), self.workshop.backups.prune()] {
            self.warnings.extend(said.unwrap_or_else(|failure| Some(failure.to_string())));
        }
        let all = 0..self.resources.len();
        Findings {
            news: all.clone().filter(|&index| self.is_news(index)).collect(),
            identities: all
                .filter_map(|index| Some((index, self.survey.identity(index)?.clone())))
                .collect(),
            entries: self.entries,
            selection: self.terms.selection,
            owed: self.ledger.owed(),
            warnings: self.warnings,
            coverage: Coverage { judged: self.covered, ..self.coverage },
            error: self.error,
        }
    }

    /// Whether nothing has yet put an end to this resource's part in the pass.
    pub(super) fn is_open(&self, index: usize) -> bool {
        self.covered[index]
            && matches!(self.entries[index].state, State::Converged | State::Drifted)
    }

    fn sweep(&mut self) {
        for batch in self.manifest.batches() {
            batch.clone().for_each(|index| self.widen_to(index));
            let members: Vec<_> =
                batch.clone().filter(|&index| self.is_open(index) && self.admit(index)).collect();
            self.survey.update(members.iter().copied());
            let judged = self.survey.as_declared(&members).into_iter().zip(members);
            let work: Vec<_> = judged
                .filter_map(|(is_right, index)| Some((index, self.judge(index, is_right)?)))
                .collect();
            if !work.is_empty() {
                let broken = self.apply(work);
                self.roll_back(broken, batch.end);
            }
            batch.clone().for_each(|index| self.recall_rejection(index));
        }
    }

    /// What requires a failure is blocked, and what requires a skip is skipped.
    fn admit(&mut self, index: usize) -> bool {
        // In a focused pass it may not have been looked at, so its entry is asked.
        let is_missing = |at: usize| {
            let entry = &self.entries[at];
            entry.state == State::Drifted
                && entry.fields.iter().any(|it| it == "state")
                && self.resources[at].desired.runs().is_none()
        };
        if let Some(reason) = self.terms.selection.lack(self.resources, index, is_missing) {
            self.leave(index, State::Blocked, reason);
            return false;
        }
        let required = || self.resources[index].requires.iter().map(|&at| &self.entries[at]);
        let (state, because) =
            match required().find(|it| matches!(it.state, State::Failed | State::Blocked)) {
                Some(entry) => (State::Blocked, entry),
                None => match required().find(|it| it.state == State::Skipped) {
                    Some(entry) => (State::Skipped, entry),
                    None => return true,
                },
            };
        let is = if because.state == State::Failed { "" } else { "is " };
        let reason =
            format!("it requires {}, which {is}{}", because.reference, because.state.word());
        self.leave(index, state, reason);
        false
    }

    fn leave(&mut self, index: usize, state: State, reason: String) {
        let entry = &mut self.entries[index];
        (entry.state, entry.reason) = (state, Some(reason));
        if !entry.action.is_change() {
            entry.action = Action::Skip;
        }
    }

    pub(super) fn fail(&mut self, index: usize, failure: &Failure) {
        let entry = &mut self.entries[index];
        (entry.state, entry.error) = (State::Failed, Some(failure.to_string()));
        entry.hazard = failure.hazard();
    }

    /// Compares a resource as it was last seen. Nothing, if that ends its part in the pass.
    pub(super) fn compare(&mut self, index: usize) -> Option<Diff> {
        match self.survey.sight(index) {
            ObservationResult::Seen(observed) => {
                return Some(Diff::new(&self.resources[index], observed));
            }
            ObservationResult::Unserved(reason) => {
                self.leave(index, State::Skipped, reason.to_owned())
            }
            ObservationResult::Failed(failure) => self.fail(index, &failure),
        }
        None
    }

    /// Settles what needs no action, and gives the action for the rest.
    fn judge(&mut self, index: usize, is_as_declared: bool) -> Option<Diff> {
        if self.put_off(index) {
            return None;
        }
        let diff = if is_as_declared { Diff::default() } else { self.compare(index)? };
        let resource = &self.resources[index];
        let activity = &self.survey.observation(index)?.activity;
        let debt = self.ledger.debt(resource);
        let diff = diff.with_refresh(debt.and_then(|debt| debt.due(resource, activity)));
        let owed = debt.filter(|_| diff.refresh.is_some()).map(Debt::reason);
        let rolled_back = self.rolled_back.get(&index).map(|service| why_held(service));
        self.entries[index].rolled_back = rolled_back.is_some() && diff.differs();
        let held =
            (self.terms.selection.restraint(index, resource).or(rolled_back)).or_else(|| {
                self.terms.held.contains(&index).then(|| "repairs are backing off".to_owned())
            });
        let acts = diff.operation.is_some()
            && self.terms.mode == Mode::Enforce
            && held.is_none()
            && !self.terms.observer.is_paused();
        if diff.differs() {
            self.note_drift(index, &diff);
        }
        if acts {
            let Some(why) = self.reason_to_end() else { return Some(diff) };
            self.leave(index, State::Blocked, why.clone());
            self.error = Some(why);
        } else if diff.differs() {
            let entry = &mut self.entries[index];
            (entry.state, entry.reason) = (State::Drifted, reasons([diff.describe(), owed, held]));
        } else {
            self.entries[index].state = State::Converged;
            self.ledger.clear(resource);
        }
        None
    }

    fn note_drift(&mut self, index: usize, diff: &Diff) {
        let entry = &mut self.entries[index];
        entry.last_drift_at = Some(report::now());
        for field in diff.fields() {
            if !entry.fields.iter().any(|known| known == field) {
                entry.fields.push(field.into());
            }
        }
    }

    fn reason_to_end(&self) -> Option<String> {
        if self.terms.observer.is_stopping() {
            Some("datum was told to stop before the pass had ended".into())
        } else {
            (Instant::now() >= self.terms.deadline)
                .then(|| "the pass ran past `reconciliation.timeout`".into())
        }
    }

    /// No resource is reported from a look that later changes may have overtaken.
    fn last_look(&mut self) {
        let open: Vec<_> = (0..self.resources.len()).filter(|&index| self.is_open(index)).collect();
        let overtaken: Vec<_> =
            open.iter().copied().filter(|&index| !self.survey.is_current(index)).collect();
        self.survey.update(overtaken.iter().copied());
        for index in overtaken {
            let Some(diff) = self.compare(index) else { continue };
            if diff.operation.is_none() || self.entries[index].state == State::Drifted {
                continue;
            }
            self.note_drift(index, &diff);
            let what = diff.describe().unwrap_or_default();
            if self.entries[index].action.is_change() {
                let failure = Failure::new(format!("it was undone later in the pass: {what}"));
                self.fail(
                    index,
                    &failure.help("see whether a package's script or a service changes it"),
                );
            } else {
                let entry = &mut self.entries[index];
                (entry.state, entry.reason) =
                    (State::Drifted, Some(format!("it changed during the pass: {what}")));
            }
        }
        for index in open {
            let resource = &self.resources[index];
            if let Some(observed) = self.survey.observation(index)
                && !(observed.warnings.is_empty() && observed.unknown.is_empty())
            {
                let warnings = Diff::new(resource, observed).warnings(resource, observed);
                self.coverage.warnings.extend(warnings.iter().map(|it| (index, it.clone())));
                self.warnings.extend(warnings);
            }
        }
    }

    pub(super) fn save_ledger(&mut self) -> Result<(), Failure> {
        if self.ledger != self.saved {
            self.state.save_ledger(&self.ledger)?;
            self.saved = self.ledger.clone();
        }
        Ok(())
    }

    /// At once after the change that calls for them, so that nothing starts before they are done.
    pub(super) fn do_chores(&mut self) {
        for chore in self.ledger.chores().to_vec() {
            let Some(provider) = self.providers.iter().find(|it| it.name() == chore.provider)
            else {
                continue;
            };
            self.terms.observer.progress(&chore.operation);
            match provider.do_chore(&chore.operation) {
                Ok(()) => self.ledger.clear_chore(&chore),
                Err(failure) => {
                    self.error =
                        Some(format!("{} is owed for {}: {failure}", chore.operation, chore.cause))
                }
            }
            self.survey.invalidate();
        }
    }
}
