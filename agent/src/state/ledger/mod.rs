//! The restarts, reloads and follow-ups that are due and have not been seen to happen. They are
//! stored in `owed.json`.
//!
//! Nothing here reads the host or the clock, so every transition can be tested by table.

mod debt;
mod intent;
mod reboot;
mod rollback;
mod stored;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use datum_manifests::{Resource, Target};
use datum_providers::record::Format;
use datum_providers::{Activity, ConfigFault};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub(crate) use self::debt::Debt;
pub(crate) use self::intent::{Consequences, Debtor, Effect, Intent, OpenBatch, PossibleChange};
use self::reboot::OwedReboot;
pub(crate) use self::rollback::{Fallback, Rejection, Saved};
use crate::report::Owed;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Ledger {
    format: Format,
    /// These are keyed by [`debt_key`], so that renaming a document loses nothing.
    debts: BTreeMap<String, Debt>,
    #[serde(rename = "chores")]
    follow_ups: Vec<FollowUp>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) rejections: Vec<Rejection>,
    /// These are keyed by the resource that may have changed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    possible_changes: BTreeMap<String, PossibleChange>,
    /// The resources that earlier rounds have changed, each with the debtors that it had then. A
    /// later round may declare more debtors, because it has other facts.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) earlier_changes: BTreeMap<String, BTreeSet<String>>,
    /// These are keyed by the resource whose change needs the reboot.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    reboots: BTreeMap<String, OwedReboot>,
}

/// Work that a provider owes for another provider's change, such as `daemon-reload`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FollowUp {
    pub(crate) provider: String,
    pub(crate) operation: String,
    pub(crate) cause: String,
    pub(crate) since: Timestamp,
}

impl Ledger {
    /// Records a change as made.
    pub(crate) fn owe(&mut self, change: &Consequences) {
        for debtor in &change.debtors {
            let debt = self.debts.entry(debtor.name.clone());
            debt.or_insert_with(|| Debt::new(debtor, change)).add_change(debtor, change);
        }
        if let Some(boot_id) = change.reboot_after.clone() {
            self.reboots.insert(change.cause.clone(), OwedReboot { boot_id, mark: None });
        }
        for follow_up in &change.follow_ups {
            let is_same = |known: &FollowUp| {
                known.provider == follow_up.provider && known.operation == follow_up.operation
            };
            if !self.follow_ups.iter().any(is_same) {
                self.follow_ups.push(follow_up.clone());
            }
        }
    }

    pub(crate) fn debt(&self, debtor: &Resource) -> Option<&Debt> {
        self.debts.get(&*debt_key(&debtor.target))
    }

    fn debt_mut(&mut self, debtor: &Resource) -> Option<&mut Debt> {
        self.debts.get_mut(&*debt_key(&debtor.target))
    }

    /// Records that the debtor is about to be started, restarted or reloaded.
    pub(crate) fn begin_attempt(&mut self, debtor: &Resource, activity: &Activity) {
        // Until a `daemon-reload` is done, even a new invocation starts on the old definition.
        let is_premature = !self.follow_ups.is_empty();
        if let Some(debt) = self.debt_mut(debtor) {
            debt.begin_attempt(activity);
            if is_premature {
                debt.outdate_attempt();
            }
        }
    }

    /// Drops a debt that has been paid, or that nothing running is left to pay.
    pub(crate) fn clear(&mut self, debtor: &Resource) {
        // A rollback that couldn't be finished is still owed, whatever runs.
        if self.debt(debtor).is_some_and(|debt| !debt.is_rolling_back()) {
            self.debts.remove(&*debt_key(&debtor.target));
        }
    }

    pub(crate) fn fallback(&self, debtor: &Resource) -> Option<&Fallback> {
        self.debt(debtor)?.rollback.fallback()
    }

    pub(crate) fn begin_rollback(
        &mut self,
        debtor: &Resource,
        fault: ConfigFault,
        rejection: Rejection,
    ) {
        if let Some(debt) = self.debt_mut(debtor) {
            debt.begin_rollback(fault);
        }
        self.rejections
            .retain(|old| old.service != rejection.service || old.by_agent != rejection.by_agent);
        self.rejections.push(rejection);
    }

    /// The rollbacks that have begun, each with the key of its debt.
    pub(crate) fn unfinished_rollbacks(&self) -> impl Iterator<Item = (&str, &Fallback)> {
        let rolling_back = self.debts.iter().filter(|(_, debt)| debt.is_rolling_back());
        rolling_back.filter_map(|(name, debt)| Some((name.as_str(), debt.rollback.fallback()?)))
    }

    /// Records that the old files of the debtor with this name are back.
    pub(crate) fn end_rollback(&mut self, name: &str, activity: &Activity) {
        if let Some(debt) = self.debts.remove(name).and_then(|debt| debt.end_rollback(activity)) {
            self.debts.insert(name.into(), debt);
        }
    }

    /// The names of the copies that some rollback may yet need.
    pub(crate) fn copies(&self) -> HashSet<&str> {
        let fallbacks = self.debts.values().filter_map(|debt| debt.rollback.fallback());
        let possible = self.possible_changes().flat_map(|change| &change.consequences.checkpoints);
        let saved = fallbacks.flat_map(|fallback| fallback.saved.values()).chain(possible);
        saved.flat_map(|saved| saved.checkpoint.copies()).map(String::as_str).collect()
    }

    pub(crate) fn possible_changes(&self) -> impl Iterator<Item = &PossibleChange> {
        self.possible_changes.values()
    }

    /// A trigger of the resource at `debtor` that a program of ours may still be changing.
    pub(crate) fn undecided_trigger(&self, resources: &[Resource], debtor: usize) -> Option<&str> {
        if self.possible_changes.is_empty() || resources[debtor].is_only_observed {
            return None;
        }
        let required = resources[debtor].requires.iter().map(|&index| &resources[index]);
        required
            .filter(|trigger| trigger.refresh_of(debtor).is_some())
            .find_map(|trigger| self.possible_changes.get(&trigger.reference.to_string()))
            .map(|change| change.consequences.cause.as_str())
    }

    /// Follows edits made to the manifest since the debts arose: a service that is named by another
    /// alias, or a trigger that has moved from `reloadOn` to `restartOn`.
    pub(crate) fn follow<'a>(
        &mut self,
        resources: &[Resource],
        real_target: impl Fn(usize) -> &'a Target,
    ) {
        if self.debts.is_empty() {
            return;
        }
        let by_real_name: BTreeMap<_, _> =
            self.debts.iter().map(|(name, debt)| (debt.real_name.clone(), name.clone())).collect();
        for (index, resource) in resources.iter().enumerate() {
            if let Some(name) = by_real_name.get(&*debt_key(real_target(index)))
                && let Some(debt) = self.debts.remove(name)
            {
                let renamed = Debt { debtor: resource.reference.clone(), ..debt };
                self.debts.entry(debt_key(&resource.target).into()).or_insert(renamed);
            }
        }
        for cause in resources {
            for &(debtor, operation) in &cause.triggers {
                if let Some(debt) = self.debt_mut(&resources[debtor])
                    && debt.cause == cause.reference.to_string()
                {
                    debt.raise_to(operation);
                }
            }
        }
    }

    pub(crate) fn follow_ups(&self) -> &[FollowUp] {
        &self.follow_ups
    }

    pub(crate) fn clear_follow_up(&mut self, done: &FollowUp) {
        self.follow_ups.retain(|follow_up| follow_up != done);
    }

    /// What reports show. A possible change counts as made, since nothing has disproved it.
    pub(crate) fn owed(&self) -> Vec<Owed> {
        let mut worst_case = self.clone();
        self.possible_changes().for_each(|change| worst_case.owe(&change.consequences));
        let follow_ups = worst_case.follow_ups.into_iter().map(|follow_up| Owed {
            reference: follow_up.cause,
            operation: follow_up.operation,
            since: follow_up.since,
        });
        let debts = worst_case.debts.values().map(|debt| Owed {
            reference: debt.debtor.to_string(),
            operation: match debt.is_rolling_back() {
                true => "rollback".into(),
                false => debt.word().into(),
            },
            since: debt.since,
        });
        follow_ups.chain(debts).collect()
    }
}

/// Returns the key under which a target's debt is stored. Targets of different types may share a
/// name, so only a unit goes by its bare name, as it does in every released state directory.
pub(crate) fn debt_key(target: &Target) -> Cow<'_, str> {
    match target {
        Target::Unit(name) => name.into(),
        Target::Named(kind, name) => format!("{kind} {name}").into(),
        other => format!("{other:?}").into(),
    }
}
