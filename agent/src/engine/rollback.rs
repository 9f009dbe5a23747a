//! `onFailure: rollback`. Each step is on disk before the next, so a later pass can finish any.
//!
//! 1. Before a trigger changes, its checkpoints go into the ledger with the restart that it owes.
//! 2. When the service fails, the ledger records that the rollback has begun.
//! 3. The checkpoints are restored, and the ledger records that the rollback has ended.
//! 4. What is left is an ordinary debt, which the service and any other debtors pay.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};

use datum_providers::{Activity, Failure, Provider};

use super::batch::Broken;
use super::context::Purpose;
use super::diff::Diff;
use super::effects::{self, positions};
use super::pass::Pass;
use super::progress::{Drift, Event, Progress};
use crate::report::State;
use crate::state::ledger::{Consequences, Debt, Fallback, Rejection, Saved, debt_key};

impl Pass<'_> {
    /// Records how to undo each change that triggers a service which rolls back. The result holds
    /// only those changes, by the position of their resources.
    pub(super) fn take_checkpoints(
        &mut self,
        work: &[(usize, Diff)],
        provider: &dyn Provider,
    ) -> HashMap<usize, Result<Vec<Saved>, Failure>> {
        let resources = self.resources();
        let debtors_of = |index: usize| {
            let debtors = resources[index].triggers.iter().map(|(debtor, _)| *debtor);
            debtors.filter(|&at| resources[at].desired.rolls_back())
        };
        let (indexes, changes): (Vec<_>, Vec<_>) = (work.iter())
            .filter(|(index, diff)| diff.triggers && debtors_of(*index).next().is_some())
            .filter_map(|(index, diff)| Some((*index, diff.change(&resources[*index])?)))
            .unzip();
        if changes.is_empty() {
            return HashMap::new();
        }
        // The ledger needs the invocation that runs on the old files.
        self.observations.update(indexes.iter().flat_map(|&index| debtors_of(index)));
        let mut answers = provider.take_checkpoints(&changes, &self.store.rollback_copies());
        let silence = Failure::new(format!("the {} provider gave no answer", provider.name()));
        answers.resize(changes.len(), Err(silence));
        let save = |(index, answer): (usize, Result<Vec<_>, _>)| {
            let saved = |checkpoint| Saved {
                cause: resources[index].reference.to_string(),
                provider: provider.name().into(),
                checkpoint,
                sequence: None,
            };
            (index, answer.map(|checkpoints| checkpoints.into_iter().map(saved).collect()))
        };
        indexes.into_iter().zip(answers).map(save).collect()
    }

    /// Rolls back the services that can be. The resources before `done` have had their turn.
    pub(super) fn roll_back(&mut self, mut broken: Vec<Broken>, done: usize) {
        let resources = self.resources();
        broken.retain(|Broken { index, .. }| {
            let service = &resources[*index];
            service.desired.rolls_back()
                && self.ledger.current.debt(service).is_some_and(Debt::can_roll_back)
        });
        if broken.is_empty() {
            return;
        }
        let positions = positions(resources);
        if let Err(failure) =
            self.begin_rollbacks(&broken, &positions).and_then(|()| self.restore(&positions))
        {
            self.error = Some(format!(
                "the rollback is unfinished, and the next pass will try again: {failure}"
            ));
            return;
        }
        self.do_follow_ups();

        let held = broken.iter().filter_map(|service| self.holds.service(service.index));
        let causes: BTreeSet<_> = held.flat_map(|service| &service.causes).copied().collect();
        for &cause in causes.iter().filter(|&&at| !resources[at].is_only_observed) {
            let reason = self.holds.restraint(cause).and_then(|restraint| restraint.reason());
            let drift = Drift { reason, is_rolled_back: true, ..Drift::default() };
            self.tracker.record(cause, Event::TakenUp);
            self.tracker.record(cause, Event::FoundDifferent(drift));
        }
        let triggered = causes.iter().flat_map(|&cause| &resources[cause].triggers);
        let mut debtors: BTreeSet<_> = triggered.map(|(debtor, _)| *debtor).collect();
        debtors.extend(broken.iter().map(|service| service.index));
        for index in debtors {
            match broken.iter().find(|service| service.index == index) {
                Some(service) => self.return_to_old_files(service),
                None if index < done => self.follow_rollback(index),
                // The service's turn is still to come, and it pays its debt then.
                None => self.tracker.record(index, Event::TakenUp),
            }
        }
    }

    fn begin_rollbacks(
        &mut self,
        broken: &[Broken],
        positions: &HashMap<String, usize>,
    ) -> Result<(), Failure> {
        let resources = self.resources();
        let mut rollbacks = Vec::new();
        for Broken { index, fault, failure } in broken {
            let service = &resources[*index];
            let Some(fallback) = self.ledger.current.fallback(service) else { continue };
            let stamp = |cause: &str| {
                let stamp = positions.get(cause).map(|&at| self.observations.stamp(at));
                (cause.to_owned(), stamp.unwrap_or_default())
            };
            let rejection = Rejection {
                manifest: self.manifest.digest(),
                by_agent: self.options.is_agent,
                service: service.reference.to_string(),
                error: failure.to_string(),
                causes: fallback.causes().into_iter().map(stamp).collect(),
            };
            rollbacks.push((service, *fault, rejection, self.undoing(fallback, positions)));
        }
        self.ledger.update(|ledger| {
            for (service, fault, rejection, undoing) in &rollbacks {
                ledger.begin_rollback(service, *fault, rejection.clone());
                undoing.iter().for_each(|change| ledger.owe(change));
            }
        })?;
        rollbacks.iter().for_each(|(_, _, rejection, _)| self.holds.add(rejection, positions));
        Ok(())
    }

    /// Putting a file back is a change like any other, and owes the same.
    fn undoing(
        &self,
        fallback: &Fallback,
        positions: &HashMap<String, usize>,
    ) -> Vec<Consequences> {
        let causes = fallback.causes().into_iter().filter_map(|cause| positions.get(cause));
        causes.map(|&cause| effects::consequences(&self.observations, cause)).collect()
    }

    /// Finishes the rollbacks that an earlier pass began.
    pub(super) fn resume_rollbacks(&mut self) {
        if self.ledger.current.unfinished_rollbacks().next().is_none() {
            return;
        }
        let positions = positions(self.resources());
        // Another service may have been restarted on the new files since, which paid its debt.
        let unfinished = self.ledger.current.unfinished_rollbacks();
        let undoing = Vec::from_iter(unfinished.flat_map(|(_, it)| self.undoing(it, &positions)));
        let owed = self.ledger.update(|ledger| undoing.iter().for_each(|it| ledger.owe(it)));
        if let Err(failure) = owed.and_then(|()| self.restore(&positions)) {
            self.error =
                Some(format!("can't finish the rollback that an earlier pass began: {failure}"));
        }
        // A focused pass has to report on the files, and to restart their services.
        let debtors = undoing.iter().flat_map(|change| &change.debtors);
        let debtors = debtors.map(|debtor| debtor.reference.to_string());
        for reference in undoing.iter().map(|change| change.cause.clone()).chain(debtors) {
            if let Some(&index) = positions.get(&reference) {
                self.tracker.record(index, Event::TakenUp);
            }
        }
    }

    /// Puts back the files of every rollback that has begun.
    fn restore(&mut self, positions: &HashMap<String, usize>) -> Result<(), Failure> {
        let resources = self.resources();
        let unfinished = self.ledger.current.unfinished_rollbacks();
        let unfinished = Vec::from_iter(unfinished.map(|(name, it)| (name.to_owned(), it.clone())));
        // A file may have become someone else's since it was changed.
        let theirs: HashSet<_> = positions
            .iter()
            .filter(|it| resources[*it.1].is_only_observed)
            .map(|it| it.0)
            .collect();
        for (name, fallback) in unfinished {
            self.store.note_changes_begun();
            self.observations.invalidate();
            let ours = fallback.saved.values().filter(|saved| !theirs.contains(&saved.cause));
            self.restore_checkpoints(ours)?;
            let debtor = resources.iter().position(|resource| debt_key(&resource.target) == name);
            self.observations.update(debtor);
            let observed = debtor.and_then(|index| self.observations.observation(index));
            let activity = observed.map_or(&Activity::Unsettled, |observed| &observed.activity);
            self.ledger.update(|ledger| ledger.end_rollback(&name, activity))?;
        }
        Ok(())
    }

    /// Gives each provider all its checkpoints of one subject together, the newest first. The
    /// subjects keep the order of their first checkpoints.
    fn restore_checkpoints<'s>(&self, all: impl Iterator<Item = &'s Saved>) -> Result<(), Failure> {
        let (mut order, mut by_subject) = (Vec::new(), HashMap::new());
        for saved in all {
            let key = (&saved.provider, saved.checkpoint.subject());
            let group = by_subject.entry(key).or_insert_with(|| {
                order.push(key);
                Vec::new()
            });
            group.push(saved);
        }
        let (copies, context) = (self.store.rollback_copies(), self.context(Purpose::RollBack));
        for (name, subject) in order {
            self.options.observer.progress(&format!("putting back {subject}"));
            let provider = (self.observations.providers().named(name))
                .ok_or_else(|| Failure::new(format!("nothing here can put back {subject}")))?;
            let mut group = by_subject.remove(&(name, subject)).unwrap_or_default();
            group.sort_by_key(|saved| Reverse(saved.sequence));
            let checkpoints = Vec::from_iter(group.iter().map(|saved| saved.checkpoint.clone()));
            provider.roll_back(&checkpoints, &copies, &context)?;
        }
        Ok(())
    }

    /// The change that has a service run on the files that are there now, if it needs one.
    fn change_after_rollback(&mut self, index: usize) -> Vec<(usize, Diff)> {
        self.observations.update([index]);
        let diff = self.judge(index, self.compare(index), None);
        Vec::from_iter(diff.map(|diff| (index, diff)))
    }

    /// Restarts another service that has read the files that were just rolled back.
    fn follow_rollback(&mut self, index: usize) {
        self.tracker.record(index, Event::TakenUp);
        let is_left_alone = self.resources()[index].is_only_observed
            || self.wait_for_window(index).is_some() && !self.tracker.was_applied(index);
        if self.tracker.progress(index).is_open() && !is_left_alone {
            let work = self.change_after_rollback(index);
            self.apply_and_record(work, Purpose::RollBack);
        }
    }

    /// The service stays failed with its first error, whatever happens on the old files.
    fn return_to_old_files(&mut self, Broken { index, failure, .. }: &Broken) {
        let work = self.change_after_rollback(*index);
        let result = self.apply(work, Purpose::RollBack).pop().map(|(_, event)| event);
        let note = match result.or_else(|| self.compare(*index).err()) {
            Some(Event::Failed(again)) => {
                format!("its files were rolled back, but it fails with the old files too: {again}")
            }
            _ => "its files were rolled back, and it doesn't fail with the old files".into(),
        };
        self.tracker.add_notes(*index, [note]);
        self.tracker.record(*index, Event::Rejected(failure.clone()));
    }

    /// A service stays failed for as long as it runs on anything but what is declared.
    pub(super) fn recall_rejection(&mut self, index: usize) {
        let Some(held) = self.holds.service(index) else { return };
        if held.causes.iter().all(|&cause| self.tracker.state(cause) == State::Converged) {
            return;
        }
        if let Progress::Failed(_) = self.tracker.progress(index) {
            let note = format!(
                "this error is with the old files, which datum has restored; with the new files, \
                 the error was: {}",
                held.error
            );
            self.tracker.add_notes(index, [note]);
        } else if self.tracker.progress(index).is_open() {
            let note = "this error is from an earlier attempt with the new files; the service \
                still uses the old files";
            self.tracker.record(index, Event::Rejected(Failure::new(&held.error)));
            self.tracker.add_notes(index, [note.into()]);
        }
    }
}
