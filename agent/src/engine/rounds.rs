//! Carries changes from one round to the next. A service that only a later round declares still has
//! to be restarted for a file that an earlier round changed.

use super::effects;
use super::pass::Pass;
use super::progress::Event;
use crate::report::Entry;
use crate::state::ledger::debt_key;

impl Pass<'_> {
    /// Makes the restarts due that earlier rounds didn't know of.
    pub(super) fn owe_for_earlier_rounds(&mut self) {
        if self.ledger.current.earlier_changes.is_empty() {
            return;
        }
        for (index, resource) in self.resources().iter().enumerate() {
            let changes = &mut self.ledger.current.earlier_changes;
            let Some(known) = changes.get_mut(&resource.reference.to_string()) else { continue };
            let mut change = effects::consequences(&self.observations, index);
            change.debtors.retain(|debtor| known.insert(debtor.name.clone()));
            change.follow_ups.clear();
            change.reboot_after = None;
            self.ledger.current.owe(&change);
            for &(debtor, _) in resource.triggers.iter().filter(|_| !change.debtors.is_empty()) {
                self.tracker.record(debtor, Event::TakenUp);
            }
        }
    }

    /// Records this round's changes if another round may follow, and otherwise forgets them all.
    pub(super) fn keep_changes_for_next_round(&mut self, entries: &[Entry]) {
        let resources = self.resources();
        let is_new = |&at: &usize| self.tracker.was_applied(at) && entries[at].was_changed();
        let changed = Vec::from_iter((0..resources.len()).filter(is_new));
        let earlier = &mut self.ledger.current.earlier_changes;
        if changed.is_empty() && earlier.is_empty() || self.manifest.changed_facts().is_empty() {
            return earlier.clear();
        }
        for resource in changed.into_iter().map(|index| &resources[index]) {
            let debtors = resource.triggers.iter().map(|&(at, _)| &resources[at].target);
            let debtors = debtors.map(|target| debt_key(target).into());
            earlier.insert(resource.reference.to_string(), debtors.collect());
        }
    }
}
