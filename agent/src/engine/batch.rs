//! Applies one batch: record what it will owe, change, verify, and settle the record.

use std::time::Instant;

use datum_providers::{Activity, Failure, Observation, Outcome, Provider, Reach};
use jiff::Timestamp;

use super::diff::{Diff, reasons};
use super::pass::Pass;
use crate::report::{self, State};
use crate::state::ledger::Ledger;

/// A resource that the batch may change, and how it stood before.
struct Suspect {
    index: usize,
    before: Observation,
}

impl Pass<'_> {
    pub(super) fn apply(&mut self, mut work: Vec<(usize, Diff)>) {
        let Some(provider) = work.first().and_then(|(index, _)| self.survey.provider(*index))
        else {
            return;
        };
        self.state.note_changes_begun();
        for (index, _) in &work {
            if let Some(observed) = self.survey.observation(*index) {
                self.ledger.note_attempt(&self.resources[*index], &observed.activity);
            }
        }
        let (now, mut settled) = (report::now(), self.ledger.clone());
        let mut suspects = self.suspects(&work, provider);
        let mut owed = settled.clone();
        suspects.retain(|suspect| self.incur(&mut owed, suspect.index, now));
        self.ledger = owed;
        if let Err(failure) = self.save_ledger() {
            self.ledger = settled.clone();
            self.hold_back(&mut work, &std::mem::take(&mut suspects), &failure);
        }

        let outcomes = self.carry_out(&work, provider);
        self.survey.update(suspects.iter().map(|it| it.index).chain(work.iter().map(|it| it.0)));
        for Suspect { index, before } in &suspects {
            let claimed =
                work.binary_search_by_key(index, |it| it.0).is_ok_and(|at| outcomes[at].is_ok());
            let after = self.survey.observation(*index);
            let untouched = after
                .is_some_and(|it| it.fields == before.fields && it.activity == before.activity);
            if claimed || !untouched {
                self.incur(&mut settled, *index, now);
            }
        }
        self.ledger = settled;
        for ((index, diff), outcome) in work.iter().zip(outcomes) {
            if let Err(failure) = outcome.and_then(|notes| self.verify(*index, diff, notes)) {
                self.fail(*index, &failure);
            }
            self.terms.witness.applied(&self.entries[*index]);
        }
        self.do_chores();
        // What is on disk is at worst too much, and the end of the pass reports a failure to save.
        let _ = self.save_ledger();
    }

    /// The members whose change is a trigger. A package may also bring about a later resource's
    /// change, by depending on it or shipping it, and then no one else would record the restart.
    fn suspects(&self, work: &[(usize, Diff)], provider: &dyn Provider) -> Vec<Suspect> {
        let members = work.iter().filter(|(_, diff)| diff.triggers).map(|(index, _)| *index);
        let after = work
            .last()
            .filter(|_| provider.reach() == Reach::Host)
            .map_or(usize::MAX, |it| it.0 + 1);
        let later = (after..self.resources.len()).filter(|&index| {
            let resource = &self.resources[index];
            let differs = |observed| Diff::new(resource, observed).triggers;
            !resource.triggers.is_empty() && self.survey.observation(index).is_some_and(differs)
        });
        let suspect =
            |index| Some(Suspect { index, before: self.survey.observation(index)?.clone() });
        members.chain(later).filter_map(suspect).collect()
    }

    /// Adds what a change to this resource owes, and says whether that is anything.
    fn incur(&self, ledger: &mut Ledger, index: usize, now: Timestamp) -> bool {
        let (resource, mut owes) = (&self.resources[index], false);
        for &(debtor, operation) in &resource.triggers {
            // Where nothing can run, as in an image build, nothing can be out of date.
            if self.survey.provider(debtor).is_some() {
                ledger.owe(
                    &self.resources[debtor],
                    self.survey.real_target(debtor),
                    operation,
                    resource,
                    now,
                );
                owes = true;
            }
        }
        for provider in self.providers.iter() {
            let targets = [&resource.target, self.survey.real_target(index)];
            if let Some(chore) =
                targets.into_iter().find_map(|target| provider.chore_after(resource, target))
            {
                ledger.add_chore(provider.name(), chore, resource, now);
                owes = true;
            }
        }
        owes
    }

    /// A change whose restart can't be recorded is not made.
    fn hold_back(&mut self, work: &mut Vec<(usize, Diff)>, suspects: &[Suspect], cause: &Failure) {
        let failure = Failure::new(format!(
            "held back, since the restart that it owes can't be recorded: {cause}"
        ));
        let last = work.last().map_or(0, |it| it.0);
        let affects_later = suspects.last().is_some_and(|suspect| suspect.index > last);
        work.retain(|(index, _)| {
            let held = affects_later || suspects.binary_search_by_key(index, |it| it.index).is_ok();
            if held {
                self.fail(*index, &failure);
            }
            !held
        });
    }

    fn carry_out(&mut self, work: &[(usize, Diff)], provider: &dyn Provider) -> Vec<Outcome> {
        let changes: Vec<_> =
            work.iter().filter_map(|(index, diff)| diff.change(&self.resources[*index])).collect();
        if changes.is_empty() {
            return Vec::new();
        }
        self.terms.witness.applying(&Vec::from_iter(changes.iter().map(|change| change.resource)));
        let started = Instant::now();
        let mut outcomes = provider.apply(&changes, &self.workshop);
        outcomes.resize(
            work.len(),
            Err(Failure::new(format!("the {} provider gave no answer", provider.name()))),
        );
        self.survey.invalidate();
        self.disturbed |= provider.reach() == Reach::Host;
        let took = u64::try_from(started.elapsed().as_millis()).unwrap_or(u64::MAX);
        for (index, diff) in work {
            let (resource, entry) = (&self.resources[*index], &mut self.entries[*index]);
            let debt = self.ledger.debt(resource).filter(|_| diff.refresh.is_some());
            if !entry.action.is_change() {
                entry.action = diff.operation.into();
            }
            entry.operation = diff.control(resource).or(entry.operation);
            entry.reason = reasons([
                entry.reason.take(),
                debt.map(|it| format!("{} changed", it.cause)),
                diff.summarise(),
            ]);
            entry.duration_ms += took;
        }
        outcomes
    }

    /// A provider's word is not evidence.
    fn verify(&mut self, index: usize, applied: &Diff, notes: Vec<String>) -> Result<(), Failure> {
        self.entries[index].notes.extend(notes);
        let Some(left) = self.compare(index) else { return Ok(()) };
        if left.operation.is_some() {
            let what = left.describe().unwrap_or_default();
            return Err(Failure::new(format!("the change was made without an error, but {what}")));
        }
        let runs = self
            .survey
            .observation(index)
            .is_some_and(|it| matches!(it.activity, Activity::Running(_)));
        if let Some(refresh) = applied.refresh.filter(|_| !runs) {
            return Err(Failure::new(format!("it is not running after its {refresh}")));
        }
        self.ledger.clear(&self.resources[index]);
        let entry = &mut self.entries[index];
        entry.state = if left.differs() { State::Drifted } else { State::Converged };
        entry.reason = reasons([entry.reason.take(), left.describe()]);
        Ok(())
    }
}
