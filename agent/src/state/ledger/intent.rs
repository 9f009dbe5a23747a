//! Writing ahead. Before a batch runs, [`Ledger::begin`] records all that its changes could owe.
//! Afterwards, [`Ledger::commit`] takes back only what provably didn't happen.

use datum_manifests::{Digest, Reference, Refresh};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::rollback::Saved;
use super::{FollowUp, Ledger};

/// Everything that a change to one resource makes due.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Consequences {
    /// The resource that changes.
    pub(crate) cause: String,
    pub(crate) since: Timestamp,
    pub(crate) debtors: Vec<Debtor>,
    pub(crate) follow_ups: Vec<FollowUp>,
    /// How to undo the change. The list is empty if it can't be undone, or if no debtor would.
    pub(crate) checkpoints: Vec<Saved>,
    /// If the change needs a reboot, this is the id of the boot that has to end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) reboot_after: Option<String>,
}

/// A resource that a change restarts or reloads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Debtor {
    #[serde(rename = "ref")]
    pub(crate) reference: Reference,
    /// The key of its debt, by the name that the manifest gives its target.
    pub(crate) name: String,
    pub(crate) real_name: String,
    pub(crate) operation: Refresh,
    pub(crate) rolls_back: bool,
    /// The invocation that runs before the change, if that is known.
    pub(crate) invocation: Option<String>,
}

/// A change by a program that may outlive datum, or a side effect that such a program may have.
/// It stays in the ledger until the program has ended and the resource has been observed again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PossibleChange {
    pub(crate) consequences: Consequences,
    /// The provider that runs the program.
    pub(crate) provider: String,
    /// The fingerprint of the resource before the program ran, if it could be observed.
    pub(crate) before: Option<Digest>,
}

#[derive(Clone, Debug)]
pub(crate) enum Intent {
    /// A change that ends when datum does. If datum is killed, the change counts as made.
    Change(Consequences),
    PossibleChange(PossibleChange),
}

/// What became of an intent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Changed,
    /// The action has ended, and an observation shows the resource as it was.
    Unchanged,
    /// The action goes on, or the resource can't be observed.
    Unknown,
}

/// The intents of a batch that has begun, and the ledger as it was without them.
#[must_use = "the ledger owes too much until the batch is committed"]
pub(crate) struct OpenBatch {
    before: Ledger,
    intents: Vec<Intent>,
}

impl Consequences {
    pub(crate) fn is_empty(&self) -> bool {
        self.debtors.is_empty() && self.follow_ups.is_empty() && self.reboot_after.is_none()
    }
}

impl Ledger {
    /// Assumes the worst of every intent. The caller saves the ledger before it changes anything.
    pub(crate) fn begin(&mut self, intents: Vec<Intent>) -> OpenBatch {
        let before = self.clone();
        for intent in &intents {
            self.record(intent, Effect::Unknown);
        }
        OpenBatch { before, intents }
    }

    /// Takes one effect for each intent, in order. An intent without one stays unknown.
    pub(crate) fn commit(&mut self, batch: OpenBatch, effects: &[Effect]) {
        *self = batch.before;
        for (position, intent) in batch.intents.iter().enumerate() {
            self.record(intent, effects.get(position).copied().unwrap_or(Effect::Unknown));
        }
    }

    /// Takes back every intent of a batch of which nothing was run.
    pub(crate) fn abandon(&mut self, batch: OpenBatch) {
        *self = batch.before;
    }

    /// Settles a possible change that an earlier batch left.
    pub(crate) fn resolve(&mut self, cause: &str, effect: Effect) {
        if effect != Effect::Unknown
            && let Some(change) = self.possible_changes.remove(cause)
            && effect == Effect::Changed
        {
            self.owe(&change.consequences);
        }
    }

    fn record(&mut self, intent: &Intent, effect: Effect) {
        match (intent, effect) {
            (_, Effect::Unchanged) => {}
            (Intent::Change(consequences), _) => self.owe(consequences),
            (Intent::PossibleChange(change), Effect::Changed) => self.owe(&change.consequences),
            (Intent::PossibleChange(change), Effect::Unknown) => self.add_possible_change(change),
        }
    }

    /// An earlier record keeps its fingerprint, because that is the state that the debtors run on.
    fn add_possible_change(&mut self, change: &PossibleChange) {
        let cause = change.consequences.cause.clone();
        let known = self.possible_changes.entry(cause).or_insert_with(|| change.clone());
        if change.consequences.reboot_after.is_some() {
            known.consequences.reboot_after.clone_from(&change.consequences.reboot_after);
        }
        for debtor in &change.consequences.debtors {
            if !known
                .consequences
                .debtors
                .iter()
                .any(|known| known.name == debtor.name && known.operation >= debtor.operation)
            {
                known.consequences.debtors.push(debtor.clone());
            }
        }
    }
}
