//! A pass over only what an event concerns, and what follows from that.

use std::collections::BTreeSet;

use datum_providers::Provider;

use super::pass::Pass;
use crate::report::{Action, Entry, State};

#[derive(Clone, Copy)]
pub(crate) struct Focus<'a> {
    pub(crate) concerned: &'a BTreeSet<usize>,
    /// The entries of the last pass over the same manifest, which stand for the rest.
    pub(crate) baseline: &'a [Entry],
    /// The resources that have been put off for too long. The pass judges them as they stand.
    pub(crate) overdue: &'a BTreeSet<usize>,
}

impl Pass<'_> {
    pub(super) fn begin(&mut self) {
        let all = 0..self.resources.len();
        match self.terms.focus {
            None => {
                self.entries = all.map(|index| self.fresh(index)).collect();
                self.covered.fill(true);
            }
            Some(focus) => {
                self.entries = focus.baseline.iter().map(carried_over).collect();
                // An event may have been meant for a longer manifest than this.
                focus.concerned.range(all).for_each(|&index| self.cover(index));
            }
        }
    }

    fn fresh(&self, index: usize) -> Entry {
        Entry::new(&self.resources[index], self.survey.provider(index).map(Provider::name))
    }

    fn cover(&mut self, index: usize) {
        (self.entries[index], self.covered[index]) = (self.fresh(index), true);
    }

    /// Takes a resource up if something happened to one that it requires, or possibly to anything.
    pub(super) fn widen_to(&mut self, index: usize) {
        let required = &self.resources[index].requires;
        if !self.covered[index] && (self.disturbed || required.iter().any(|&at| self.is_news(at))) {
            self.cover(index);
        }
    }

    /// Someone's `systemctl restart`, seen halfway, is not drift. Its end will prompt another look.
    pub(super) fn put_off(&mut self, index: usize) -> bool {
        let in_flux = self.survey.observation(index).is_some_and(|observed| observed.in_flux);
        let untouched = !self.entries[index].action.is_change()
            && self.ledger.debt(&self.resources[index]).is_none();
        let Some(focus) =
            self.terms.focus.filter(|it| in_flux && untouched && !it.overdue.contains(&index))
        else {
            return false;
        };
        self.coverage.put_off.push(index);
        (self.entries[index], self.covered[index]) = (carried_over(&focus.baseline[index]), false);
        true
    }

    /// Whether it was acted on, or stands otherwise than it did. A full pass takes all as having been right.
    pub(super) fn is_news(&self, index: usize) -> bool {
        let now = &self.entries[index];
        let moved = match self.terms.focus.map(|focus| &focus.baseline[index]) {
            Some(then) if now.state == State::Drifted => {
                then.state != now.state || then.fields != now.fields
            }
            Some(then) => then.state != now.state || then.error != now.error,
            None => now.state != State::Converged,
        };
        self.covered[index] && (now.action.is_change() || moved)
    }
}

/// What was done in an earlier pass is not told again, but what is still wrong is.
fn carried_over(earlier: &Entry) -> Entry {
    let mut entry = Entry { operation: None, notes: Vec::new(), duration_ms: 0, ..earlier.clone() };
    if entry.action.is_change() {
        entry.action = Action::None;
    }
    if entry.state == State::Converged {
        (entry.fields, entry.reason) = (Vec::new(), None);
    }
    entry
}
