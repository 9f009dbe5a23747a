//! Applies one batch: record what it will owe, change, verify, and settle the record.

use std::collections::HashSet;
use std::time::Instant;

use datum_manifests::Refresh;
use datum_providers::{Activity, Blame, Failure, Observation, Outcome, Provider, Reach};
use jiff::Timestamp;

use super::diff::{Diff, reasons};
use super::pass::Pass;
use super::rollback::Broken;
use crate::report::{self, State};
use crate::state::fallback::Saved;
use crate::state::ledger::Ledger;

/// A resource that the batch may change, and how it stood before.
struct Suspect {
    index: usize,
    before: Observation,
    /// For a rollback.
    saved: Vec<Saved>,
}

impl Pass<'_> {
    /// Gives those that their configuration failed.
    pub(super) fn apply(&mut self, mut work: Vec<(usize, Diff)>) -> Vec<Broken> {
        let Some(provider) = work.first().and_then(|(index, _)| self.survey.provider(*index))
        else {
            return Vec::new();
        };
        self.state.note_changes_begun();
        let was_attempted = |it: &&(usize, Diff)| {
            self.ledger.debt(&self.resources[it.0]).is_some_and(|debt| debt.attempted)
        };
        let tried_before: HashSet<_> = work.iter().filter(was_attempted).map(|it| it.0).collect();
        for (index, _) in &work {
            if let Some(observed) = self.survey.observation(*index) {
                self.ledger.note_attempt(&self.resources[*index], &observed.activity);
            }
        }
        let (now, mut settled) = (report::now(), self.ledger.clone());
        let mut suspects = self.suspects(&work, provider);
        self.prepare_rollback(&mut work, &mut suspects, provider);
        let mut owed = settled.clone();
        suspects.retain(|suspect| self.incur(&mut owed, suspect.index, &suspect.saved, now));
        self.ledger = owed;
        if let Err(failure) = self.save_ledger() {
            self.ledger = settled.clone();
            self.hold_back(&mut work, &std::mem::take(&mut suspects), &failure);
        }

        let outcomes = self.carry_out(&work, provider);
        self.survey.update(suspects.iter().map(|it| it.index).chain(work.iter().map(|it| it.0)));
        for Suspect { index, before, saved } in &suspects {
            let claimed =
                work.binary_search_by_key(index, |it| it.0).is_ok_and(|at| outcomes[at].is_ok());
            let after = self.survey.observation(*index);
            let untouched = after
                .is_some_and(|it| it.fields == before.fields && it.activity == before.activity);
            if claimed || !untouched {
                self.incur(&mut settled, *index, saved, now);
            }
        }
        self.ledger = settled;
        let mut broken = Vec::new();
        for ((index, diff), outcome) in work.iter().zip(outcomes) {
            if let Err(failure) = outcome.and_then(|notes| self.verify(*index, diff, notes)) {
                self.fail(*index, &failure);
                // A reload leaves no trace by which to tell that it took.
                let is_reload = self
                    .ledger
                    .debt(&self.resources[*index])
                    .is_some_and(|it| it.operation == Refresh::Reload);
                let never_ran =
                    failure.blame() == Some(Blame::Rejected) && !tried_before.contains(index);
                broken.extend(
                    failure
                        .blame()
                        .map(|_| Broken { index: *index, untouched: never_ran || !is_reload }),
                );
            }
            self.terms.observer.applied(&self.entries[*index]);
        }
        self.do_chores();
        // What is on disk is at worst too much, and the end of the pass reports a failure to save.
        let _ = self.save_ledger();
        broken
    }

    /// A change that couldn't be rolled back is not made.
    fn prepare_rollback(
        &mut self,
        work: &mut Vec<(usize, Diff)>,
        suspects: &mut Vec<Suspect>,
        provider: &dyn Provider,
    ) {
        suspects.retain_mut(|suspect| {
            let Ok(at) = work.binary_search_by_key(&suspect.index, |it| it.0) else { return true };
            let saved = self.save_for_rollback(suspect.index, &work[at].1, provider);
            saved
                .map(|saved| suspect.saved = saved)
                .map_err(|cause| {
                    self.fail(
                        suspect.index,
                        &Failure::new(format!(
                            "held back, since it couldn't be rolled back: {cause}"
                        )),
                    );
                    work.remove(at);
                })
                .is_ok()
        });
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
        let suspect = |index| {
            Some(Suspect {
                index,
                before: self.survey.observation(index)?.clone(),
                saved: Vec::new(),
            })
        };
        members.chain(later).filter_map(suspect).collect()
    }

    /// Adds what a change to this resource owes, and says whether that is anything.
    pub(super) fn incur(
        &self,
        ledger: &mut Ledger,
        index: usize,
        saved: &[Saved],
        now: Timestamp,
    ) -> bool {
        let (resource, mut owes) = (&self.resources[index], false);
        for &(debtor, operation) in &resource.triggers {
            // Where nothing can run, as in an image build, nothing can be out of date.
            let service = &self.resources[debtor];
            if self.survey.provider(debtor).is_some() && !service.is_only_observed {
                let is_new = ledger.debt(service).is_none();
                ledger.owe(service, self.survey.real_target(debtor), operation, resource, now);
                if is_new && service.desired.rolls_back() {
                    ledger.open_fallback(
                        service,
                        self.survey.observation(debtor).map(|it| &it.activity),
                    );
                }
                ledger.add_to_fallback(service, saved);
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
        self.terms.observer.applying(&Vec::from_iter(changes.iter().map(|change| change.resource)));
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
            if diff.triggers {
                self.terms.selection.follow(resource);
            }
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
            return Err(Failure::new(format!("it is not running after its {refresh}"))
                .blaming(Blame::Broke));
        }
        self.ledger.clear(&self.resources[index]);
        let entry = &mut self.entries[index];
        entry.state = if left.differs() { State::Drifted } else { State::Converged };
        entry.reason = reasons([entry.reason.take(), left.describe()]);
        Ok(())
    }
}
