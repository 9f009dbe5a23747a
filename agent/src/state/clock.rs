//! The clock that nobody can set: the time since this boot began, suspensions included.

use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// A moment that can be compared with the other moments of the same boot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct BootTime {
    pub(super) boot_id: String,
    pub(super) uptime_ms: u64,
}

/// The id is empty where /proc is not mounted, as in some image builds. Any real boot differs.
pub(crate) fn boot_id() -> String {
    BootTime::now().map(|now| now.boot_id).unwrap_or_default()
}

pub(crate) fn uptime() -> Duration {
    Duration::from_millis(BootTime::now().map_or(0, |now| now.uptime_ms))
}

impl BootTime {
    /// Returns nothing where /proc is not mounted.
    pub(super) fn now() -> Option<Self> {
        let boot_id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
        let uptime = Duration::from(clock_gettime(ClockId::CLOCK_BOOTTIME).ok()?);
        Some(Self {
            boot_id: boot_id.trim().into(),
            uptime_ms: uptime.as_millis().try_into().ok()?,
        })
    }

    pub(super) fn plus(self, length: Duration) -> Self {
        let length = u64::try_from(length.as_millis()).unwrap_or(u64::MAX);
        Self { uptime_ms: self.uptime_ms.saturating_add(length), ..self }
    }

    /// Returns zero if `earlier` is in fact later, and nothing if it belongs to another boot.
    pub(super) fn since(&self, earlier: &Self) -> Option<Duration> {
        (self.boot_id == earlier.boot_id)
            .then(|| Duration::from_millis(self.uptime_ms.saturating_sub(earlier.uptime_ms)))
    }
}
