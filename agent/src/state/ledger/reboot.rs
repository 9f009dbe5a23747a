//! The reboots that changes have made due. Any new boot pays them all.

use datum_manifests::Digest;
use serde::{Deserialize, Serialize};

use super::Ledger;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct OwedReboot {
    /// The boot during which the change was made.
    pub(super) boot_id: String,
    /// Sums up what the change led to, so that the same change can be recognised after the reboot.
    /// It is added when the pass ends.
    pub(super) mark: Option<Digest>,
}

impl Ledger {
    /// Returns the resources that need a reboot, each with its mark. A possible change counts as
    /// made, since nothing has disproved it.
    pub(crate) fn reboots_owed(&self, boot_id: &str) -> Vec<(&str, Option<Digest>)> {
        let possible = self.possible_changes().map(|change| &change.consequences);
        let possible = possible.filter(|it| it.reboot_after.as_deref() == Some(boot_id));
        let certain = self.reboots.iter().filter(|(_, owed)| owed.boot_id == boot_id);
        (possible.map(|it| (it.cause.as_str(), None)))
            .chain(certain.map(|(cause, owed)| (cause.as_str(), owed.mark)))
            .collect()
    }

    pub(crate) fn mentions_a_reboot(&self) -> bool {
        !self.reboots.is_empty()
            || self.possible_changes().any(|change| change.consequences.reboot_after.is_some())
    }

    /// Drops the reboots that have happened. A transaction that a boot cut short is finished on this
    /// boot, so its changes need another.
    pub(crate) fn follow_boot(&mut self, boot_id: &str) {
        self.reboots.retain(|_, owed| owed.boot_id == boot_id);
        for change in self.possible_changes.values_mut() {
            if let Some(boot) = &mut change.consequences.reboot_after {
                boot_id.clone_into(boot);
            }
        }
    }

    pub(crate) fn mark_reboots(&mut self, mark_of: impl Fn(&str) -> Option<Digest>) {
        for (cause, owed) in self.reboots.iter_mut().filter(|(_, owed)| owed.mark.is_none()) {
            owed.mark = mark_of(cause);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Consequences, Effect, Intent, PossibleChange};
    use super::*;

    #[test]
    fn a_reboot_is_owed_unless_the_change_is_disproved_or_the_host_has_booted() {
        let consequences = Consequences {
            cause: "Package[kernel]".into(),
            since: jiff::Timestamp::UNIX_EPOCH,
            debtors: Vec::new(),
            follow_ups: Vec::new(),
            checkpoints: Vec::new(),
            reboot_after: Some("first".into()),
        };
        let file = Intent::Change(consequences.clone());
        let provider = "apt".into();
        let package =
            Intent::PossibleChange(PossibleChange { consequences, provider, before: None });
        // The last two columns say whether a reboot is owed on the first boot, and on the second.
        for (intent, effect, expected) in [
            (&file, Effect::Changed, [true, false]),
            (&file, Effect::Unknown, [true, false]),
            (&file, Effect::Unchanged, [false, false]),
            (&package, Effect::Changed, [true, false]),
            (&package, Effect::Unknown, [true, true]),
            (&package, Effect::Unchanged, [false, false]),
        ] {
            let mut ledger = Ledger::default();
            let batch = ledger.begin(vec![intent.clone()]);
            assert_eq!(ledger.reboots_owed("first").len(), 1, "it is written ahead");
            ledger.commit(batch, &[effect]);
            let found = ["first", "second"].map(|boot| {
                ledger.follow_boot(boot);
                !ledger.reboots_owed(boot).is_empty()
            });
            assert_eq!(found, expected, "{intent:?} {effect:?}");
        }
    }
}
