//! `onFailure: rollback`. Each step is on disk before the next, so a later pass can finish any.

use std::collections::{BTreeSet, HashMap};

use datum_providers::{Activity, Failure, Provider};

use super::diff::Diff;
use super::pass::Pass;
use crate::report::{self, Mode, State};
use crate::state::fallback::{Rejection, Saved};

/// A resource whose new configuration failed it.
pub(super) struct Broken {
    pub(super) index: usize,
    /// Whether it is certain that nothing has had it read the new files, short of a new start.
    pub(super) untouched: bool,
}

impl Pass<'_> {
    /// What a change would take from the services that it triggers, if any of them rolls back.
    pub(super) fn save_for_rollback(
        &mut self,
        index: usize,
        diff: &Diff,
        provider: &dyn Provider,
    ) -> Result<Vec<Saved>, Failure> {
        let resource = &self.resources[index];
        let debtors = resource.triggers.iter().map(|it| it.0);
        let debtors = Vec::from_iter(debtors.filter(|&at| self.resources[at].desired.rolls_back()));
        let Some(change) = diff.change(resource).filter(|_| !debtors.is_empty()) else {
            return Ok(Vec::new());
        };
        self.survey.update(debtors);
        let saved = |checkpoint| Saved {
            cause: resource.reference.to_string(),
            provider: provider.name().into(),
            checkpoint,
        };
        Ok(provider
            .checkpoint(&change, &self.state.rollback_copies())?
            .into_iter()
            .map(saved)
            .collect())
    }

    fn positions(&self) -> HashMap<String, usize> {
        self.resources.iter().enumerate().map(|(at, it)| (it.reference.to_string(), at)).collect()
    }

    fn stamp(&self, index: usize) -> String {
        self.survey.provider(index).map(|it| it.stamp(&self.resources[index])).unwrap_or_default()
    }

    /// A changed manifest or secret, or a pass by hand, tries again what was rolled back.
    pub(super) fn review_rejections(&mut self) {
        if self.ledger.rejections.is_empty() {
            return;
        }
        let (positions, digest) = (self.positions(), self.manifest.digest());
        let mut all = std::mem::take(&mut self.ledger.rejections);
        let is_same = |(cause, stamp): (&String, &String)| {
            positions.get(cause).is_none_or(|&at| self.stamp(at) == *stamp)
        };
        all.retain(|it| match self.terms.is_agent {
            true => it.manifest == digest && it.causes.iter().all(is_same),
            false => {
                let is_tried = it.causes.keys().any(|cause| {
                    positions.get(cause).is_none_or(|&at| self.terms.selection.has(at))
                });
                it.manifest != digest || self.terms.mode == Mode::Observe || !is_tried
            }
        });
        for rejection in all.iter().filter(|it| it.manifest == digest) {
            self.hold(rejection, &positions);
        }
        self.ledger.rejections = all;
    }

    fn hold(&mut self, rejection: &Rejection, positions: &HashMap<String, usize>) {
        let causes =
            Vec::from_iter(rejection.causes.keys().filter_map(|it| positions.get(it).copied()));
        for &cause in &causes {
            self.rolled_back.insert(cause, rejection.service.clone());
        }
        if let Some(&service) = positions.get(&rejection.service) {
            self.rejected_by.insert(service, (rejection.error.clone(), causes));
        }
    }

    /// A service stays failed for as long as it runs on anything but what is declared.
    pub(super) fn recall_rejection(&mut self, index: usize) {
        let Some((error, causes)) = self.rejected_by.get(&index).filter(|_| self.is_open(index))
        else {
            return;
        };
        if causes.iter().any(|&cause| self.entries[cause].state != State::Converged) {
            self.fail(index, &Failure::new(error));
            self.entries[index].rolled_back = true;
            self.entries[index]
                .notes
                .push("that was when its new files were tried; it is kept on the old ones".into());
        }
    }

    /// `done` is how many resources have had their turn.
    pub(super) fn roll_back(&mut self, mut broken: Vec<Broken>, done: usize) {
        broken.retain(|it| {
            let resource = &self.resources[it.index];
            resource.desired.rolls_back()
                && self.ledger.fallback(resource).is_some_and(|it| !it.saved.is_empty())
        });
        if broken.is_empty() {
            return;
        }
        let (positions, before) = (self.positions(), self.ledger.clone());
        let rejections: Vec<_> =
            broken.iter().map(|it| self.begin_rollback(it, &positions)).collect();
        let begun = self.save_ledger().inspect_err(|_| self.ledger = before);
        let outcome = begun.and_then(|()| {
            rejections.iter().for_each(|rejection| self.hold(rejection, &positions));
            self.finish_rollbacks()
        });
        if let Err(failure) = outcome {
            self.error = Some(format!(
                "the rollback is unfinished, and the next pass will try again: {failure}"
            ));
            return;
        }
        let causes: BTreeSet<_> =
            broken.iter().flat_map(|it| &self.rejected_by[&it.index].1).copied().collect();
        for &cause in causes.iter().filter(|&&at| !self.resources[at].is_only_observed) {
            let entry = &mut self.entries[cause];
            (entry.state, entry.rolled_back) = (State::Drifted, true);
            (entry.reason, self.covered[cause]) =
                (self.rolled_back.get(&cause).map(|it| why_held(it)), true);
        }
        // Those whose turn is still to come pay in it.
        let debtors =
            causes.iter().flat_map(|&cause| &self.resources[cause].triggers).map(|it| it.0);
        let debtors = debtors.filter(|&at| at < done).chain(broken.iter().map(|it| it.index));
        for index in BTreeSet::from_iter(debtors) {
            self.return_to_service(index, broken.iter().any(|it| it.index == index));
        }
    }

    /// Owes what putting the files back will, as for any other change.
    fn begin_rollback(
        &mut self,
        Broken { index, untouched }: &Broken,
        positions: &HashMap<String, usize>,
    ) -> Rejection {
        let (service, now) = (&self.resources[*index], report::now());
        let mut ledger = std::mem::take(&mut self.ledger);
        let causes = ledger.fallback(service).map(|it| it.causes()).unwrap_or_default();
        let causes = Vec::from_iter(
            causes.into_iter().map(|it| (it.to_owned(), positions.get(it).copied())),
        );
        for at in causes.iter().filter_map(|(_, at)| *at) {
            self.incur(&mut ledger, at, &[], now);
        }
        let rejection = Rejection {
            manifest: self.manifest.digest(),
            by_agent: self.terms.is_agent,
            service: service.reference.to_string(),
            error: self.entries[*index].error.clone().unwrap_or_default(),
            causes: causes
                .into_iter()
                .map(|(it, at)| (it, at.map(|at| self.stamp(at)).unwrap_or_default()))
                .collect(),
        };
        ledger.begin_rollback(service, *untouched, rejection.clone());
        self.ledger = ledger;
        rejection
    }

    /// Puts back the files of every rollback that has begun. What is left is an ordinary debt.
    pub(super) fn finish_rollbacks(&mut self) -> Result<(), Failure> {
        let copies = self.state.rollback_copies();
        for (key, fallback) in self.ledger.begun_rollbacks() {
            self.state.note_changes_begun();
            self.survey.invalidate();
            // A file may have become someone else's since it was changed.
            let theirs = self
                .resources
                .iter()
                .filter(|it| it.is_only_observed)
                .map(|it| it.reference.to_string());
            let theirs = BTreeSet::from_iter(theirs);
            for Saved { provider, checkpoint, .. } in
                fallback.saved.values().filter(|it| !theirs.contains(&it.cause))
            {
                self.terms.observer.progress(&format!("putting back {}", checkpoint.path()));
                let provider = self.providers.iter().find(|it| it.name() == provider);
                let missing =
                    || Failure::new(format!("nothing here can put back {}", checkpoint.path()));
                provider.ok_or_else(missing)?.restore(checkpoint, &copies, &self.workshop)?;
            }
            let debtor = self
                .resources
                .iter()
                .position(|it| self.ledger.debt(it).is_some() && it.target.name() == key);
            self.survey.update(debtor);
            let activity = debtor.and_then(|at| self.survey.observation(at)).map(|it| &it.activity);
            self.ledger.end_rollback(&key, activity.unwrap_or(&Activity::Unsettled));
            self.save_ledger()?;
        }
        self.do_chores();
        Ok(())
    }

    /// Has a service run on the files that are there now. Neither a pause nor the deadline holds
    /// this back, since it is what undoes the harm.
    fn return_to_service(&mut self, index: usize, is_broken: bool) {
        let (resource, failure) = (&self.resources[index], self.entries[index].error.take());
        let had_turn = self.is_open(index) || !self.covered[index];
        if (is_broken || had_turn) && !resource.is_only_observed {
            self.covered[index] = true;
            self.survey.update([index]);
            let due = |it: &datum_providers::Observation| {
                self.ledger.debt(resource)?.due(resource, &it.activity)
            };
            let due = self.survey.observation(index).and_then(due);
            match self.compare(index).map(|diff| diff.with_refresh(due)) {
                Some(diff) if diff.operation.is_some() => drop(self.apply(vec![(index, diff)])),
                Some(_) => self.ledger.clear(resource),
                None => {}
            }
        }
        let entry = &mut self.entries[index];
        if !is_broken {
            entry.error = entry.error.take().or(failure);
            return;
        }
        entry.notes.push(match std::mem::replace(&mut entry.error, failure) {
            None => "its files were rolled back, and nothing fails on the old ones".into(),
            Some(again) => {
                format!("its files were rolled back, but it fails on those too: {again}")
            }
        });
        (entry.state, entry.rolled_back) = (State::Failed, true);
    }
}

pub(super) fn why_held(service: &str) -> String {
    format!(
        "rolled back, since {service} failed on it; a changed manifest or `datum converge` tries again"
    )
}
