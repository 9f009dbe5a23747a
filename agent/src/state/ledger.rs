//! What changes have made due and what hasn't verifiably happened yet.

use std::collections::{BTreeMap, HashSet};

use datum_manifests::{Refresh, Resource, Target};
use datum_providers::Activity;
use datum_providers::record::Format;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::fallback::{Fallback, Rejection, Saved};
use crate::report::Owed;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Ledger {
    format: Format,
    /// By target, so that renaming a document loses nothing.
    debts: BTreeMap<String, Debt>,
    chores: Vec<Chore>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) rejections: Vec<Rejection>,
}

/// A restart or a reload.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Debt {
    #[serde(rename = "ref")]
    reference: String,
    /// The target's real name, which a later manifest may know by another alias.
    real: String,
    pub(crate) operation: Refresh,
    /// The first resource that made this operation due.
    pub(crate) cause: String,
    since: Timestamp,
    pub(crate) attempted: bool,
    /// The invocation that ran, or "" for none, when it was attempted. That was after every change
    /// behind the debt, so any other invocation has started on the new state.
    attempted_on: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    fallback: Option<Fallback>,
}

/// Work that a provider owes for someone else's change, such as `daemon-reload`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Chore {
    pub(crate) provider: String,
    pub(crate) operation: String,
    pub(crate) cause: String,
    since: Timestamp,
}

impl Ledger {
    /// Many triggers make one debt.
    pub(crate) fn owe(
        &mut self,
        debtor: &Resource,
        real: &Target,
        operation: Refresh,
        cause: &Resource,
        now: Timestamp,
    ) {
        let mut debt = Debt {
            reference: debtor.reference.to_string(),
            real: real.name().into(),
            operation,
            cause: cause.reference.to_string(),
            since: now,
            attempted: false,
            attempted_on: None,
            fallback: None,
        };
        if let Some(earlier) = self.debts.remove(debtor.target.name()) {
            (debt.since, debt.attempted, debt.fallback) =
                (earlier.since, earlier.attempted, earlier.fallback);
            if earlier.operation >= operation {
                (debt.operation, debt.cause) = (earlier.operation, earlier.cause);
            }
        }
        self.debts.insert(debtor.target.name().into(), debt);
    }

    pub(crate) fn debt(&self, debtor: &Resource) -> Option<&Debt> {
        self.debts.get(debtor.target.name()).filter(|debt| debt.is_of(debtor))
    }

    pub(crate) fn note_attempt(&mut self, debtor: &Resource, activity: &Activity) {
        if let Some(debt) =
            self.debts.get_mut(debtor.target.name()).filter(|debt| debt.is_of(debtor))
        {
            debt.attempted = true;
            debt.attempted_on = match activity {
                Activity::Running(invocation) => Some(invocation.clone()),
                Activity::Stopped | Activity::Crashed => Some(String::new()),
                // What is starting now may have read its files before they changed.
                Activity::Unsettled => None,
            };
        }
    }

    /// Gives a debt that has just arisen something to fall back on. For an older one it is too late.
    pub(crate) fn open_fallback(&mut self, debtor: &Resource, activity: Option<&Activity>) {
        let ran_as = match activity {
            Some(Activity::Running(invocation)) => Some(invocation.clone()),
            _ => None,
        };
        if let Some(debt) = self.debts.get_mut(debtor.target.name()) {
            debt.fallback = Some(Fallback { ran_as, ..Fallback::default() });
        }
    }

    /// The first checkpoint of a path stays: that is what the service ran on.
    pub(crate) fn add_to_fallback(&mut self, debtor: &Resource, saved: &[Saved]) {
        let Some(fallback) = self.fallback_mut(debtor) else { return };
        for each in saved {
            fallback.saved.entry(each.checkpoint.key()).or_insert_with(|| each.clone());
        }
    }

    pub(crate) fn fallback(&self, debtor: &Resource) -> Option<&Fallback> {
        self.debt(debtor)?.fallback.as_ref()
    }

    fn fallback_mut(&mut self, debtor: &Resource) -> Option<&mut Fallback> {
        self.debts.get_mut(debtor.target.name())?.fallback.as_mut()
    }

    pub(crate) fn begin_rollback(
        &mut self,
        debtor: &Resource,
        untouched: bool,
        rejection: Rejection,
    ) {
        if let Some(fallback) = self.fallback_mut(debtor) {
            fallback.begun = true;
            fallback.ran_as.take_if(|_| !untouched);
        }
        self.rejections
            .retain(|it| it.service != rejection.service || it.by_agent != rejection.by_agent);
        self.rejections.push(rejection);
    }

    /// Each with the name of its debtor's target.
    pub(crate) fn begun_rollbacks(&self) -> Vec<(String, Fallback)> {
        let all = self.debts.iter().filter_map(|(key, debt)| Some((key, debt.fallback.as_ref()?)));
        all.filter(|(_, it)| it.begun).map(|(key, it)| (key.clone(), it.clone())).collect()
    }

    /// The files are back. A service that never left them owes nothing, and one that is down needs
    /// a start, which no reload gives.
    pub(crate) fn end_rollback(&mut self, key: &str, activity: &Activity) {
        let Some(debt) = self.debts.get_mut(key) else { return };
        let ran_as = debt.fallback.as_mut().map(std::mem::take).and_then(|it| it.ran_as);
        debt.attempted_on = None;
        match activity {
            Activity::Running(now) if Some(now) == ran_as.as_ref() => drop(self.debts.remove(key)),
            Activity::Running(_) => {}
            _ => debt.operation = Refresh::Restart,
        }
    }

    /// The names of the copies that some rollback may yet need.
    pub(crate) fn copies(&self) -> HashSet<&str> {
        let saved =
            self.debts.values().flat_map(|debt| &debt.fallback).flat_map(|it| it.saved.values());
        saved.filter_map(|it| it.checkpoint.copy()).collect()
    }

    pub(crate) fn clear(&mut self, debtor: &Resource) {
        // A rollback that couldn't be finished is still owed, whatever runs.
        if self.debt(debtor).is_some_and(|debt| !debt.fallback.as_ref().is_some_and(|it| it.begun))
        {
            self.debts.remove(debtor.target.name());
        }
    }

    /// Follows edits made to the manifest since: a service named by another alias, or a trigger
    /// moved from `reloadOn` to `restartOn`.
    pub(crate) fn follow<'a>(
        &mut self,
        resources: &[Resource],
        real: impl Fn(usize) -> &'a Target,
    ) {
        let keys: BTreeMap<_, _> =
            self.debts.iter().map(|(key, debt)| (debt.real.clone(), key.clone())).collect();
        if keys.is_empty() {
            return;
        }
        for (index, resource) in resources.iter().enumerate() {
            if let Some(key) = keys.get(real(index).name())
                && self.debts.get(key).is_some_and(|debt| debt.is_of(resource))
                && let Some(debt) = self.debts.remove(key)
            {
                let reference = resource.reference.to_string();
                self.debts
                    .entry(resource.target.name().into())
                    .or_insert(Debt { reference, ..debt });
            }
        }
        for cause in resources {
            for &(debtor, operation) in &cause.triggers {
                if let Some(debt) = self.debts.get_mut(resources[debtor].target.name())
                    && debt.cause == cause.reference.to_string()
                {
                    debt.operation = debt.operation.max(operation);
                }
            }
        }
    }

    pub(crate) fn add_chore(
        &mut self,
        provider: &str,
        operation: &str,
        cause: &Resource,
        since: Timestamp,
    ) {
        if !self
            .chores
            .iter()
            .any(|chore| chore.provider == provider && chore.operation == operation)
        {
            let cause = cause.reference.to_string();
            self.chores.push(Chore {
                provider: provider.into(),
                operation: operation.into(),
                cause,
                since,
            });
        }
    }

    pub(crate) fn chores(&self) -> &[Chore] {
        &self.chores
    }

    pub(crate) fn clear_chore(&mut self, done: &Chore) {
        self.chores.retain(|chore| chore != done);
    }

    pub(crate) fn owed(&self) -> Vec<Owed> {
        let owed = |reference: &str, operation, since| Owed {
            reference: reference.into(),
            operation,
            since,
        };
        let chores = self.chores.iter().map(|it| owed(&it.cause, it.operation.clone(), it.since));
        chores
            .chain(self.debts.values().map(|it| owed(&it.reference, it.owed_operation(), it.since)))
            .collect()
    }
}

impl Debt {
    /// A package and a unit may have the same name.
    fn is_of(&self, resource: &Resource) -> bool {
        self.reference.split('[').next() == Some(&resource.reference.kind().to_string())
    }

    fn owed_operation(&self) -> String {
        let is_rolling_back = self.fallback.as_ref().is_some_and(|it| it.begun);
        if is_rolling_back { "rollback".into() } else { self.operation.to_string() }
    }

    pub(crate) fn reason(&self) -> String {
        format!("a {} is owed since {} changed", self.operation, self.cause)
    }

    /// What has to be done about it. Nothing, if a start will do, or if nothing runs.
    pub(crate) fn due(&self, debtor: &Resource, activity: &Activity) -> Option<Refresh> {
        let is_due = match (debtor.desired.runs(), activity) {
            (Some(false), _) => false,
            (_, Activity::Running(now)) => {
                self.attempted_on.as_ref().is_none_or(|then| then == now)
            }
            (_, Activity::Unsettled) => true,
            // It ran until our restart failed, so it isn't simply a service that doesn't run.
            (None, Activity::Crashed) => self.attempted && self.operation == Refresh::Restart,
            _ => false,
        };
        is_due.then_some(self.operation)
    }
}
