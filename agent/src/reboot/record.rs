//! What the host remembers of its reboots, in `reboot.json`. Every transition here is pure.

use std::time::Duration;

use datum_providers::record::Format;
use serde::{Deserialize, Serialize};

use super::{Causes, Health};

/// The agent stops after this many reboots in a row, even if each had a new cause.
pub(super) const MAX_IN_A_ROW: u32 = 3;
/// A row of reboots ends when the host has been up for this long, and has no new cause.
const SETTLED: Duration = Duration::from_secs(60 * 60);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record {
    format: Format,
    /// This is written before systemd is asked to reboot.
    pub(super) attempt: Option<Attempt>,
    /// This is written before etcd is asked for a slot, because etcd's answer may get lost.
    pub(super) claim: Option<Claim>,
    /// The causes that have had their reboot, each with its latest mark.
    pub(super) spent: Causes,
    pub(super) in_a_row: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Attempt {
    pub(super) boot_id: String,
    pub(super) causes: Causes,
}

/// A slot of the lock that this host holds, or may hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Claim {
    pub(super) group: String,
    pub(super) host: String,
    /// The boot during which the slot was first asked for.
    pub(super) boot_id: String,
}

impl Record {
    /// Counts an attempt as a reboot once the host has booted, whatever made it boot.
    pub(super) fn follow_boot(&mut self, boot_id: &str) {
        if let Some(attempt) = self.attempt.take_if(|it| it.boot_id != boot_id) {
            self.spent.extend(attempt.causes);
            self.in_a_row = self.in_a_row.saturating_add(1);
        }
    }

    pub(super) fn follow_uptime(&mut self, uptime: Duration, causes: &Causes) {
        if uptime >= SETTLED && !self.has_a_new_cause(causes) {
            self.in_a_row = 0;
        }
    }

    pub(super) fn has_a_new_cause(&self, causes: &Causes) -> bool {
        causes.iter().any(|(name, mark)| self.spent.get(name) != Some(mark))
    }

    /// Whether to give the slot back, if no reboot is about to be made.
    pub(super) fn should_release(&self, boot_id: &str, health: Health) -> bool {
        match &self.claim {
            None => false,
            // The host may be going down.
            Some(_) if self.attempt.is_some() => false,
            // The slot was never used.
            Some(claim) if claim.boot_id == boot_id => true,
            Some(_) => health == Health::Sound,
        }
    }
}
