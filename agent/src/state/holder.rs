//! What a lock's file says about the process that took the lock.

use std::fmt;
use std::fs;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::clock::BootTime;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Holder {
    command: String,
    pid: u32,
    /// When the process started, in clock ticks. This tells it from a later process with its id.
    start_time: Option<u64>,
    taken: Option<BootTime>,
    /// A process that was killed or crashed never sets this.
    pub(super) released: bool,
    #[serde(default)]
    pub(super) notice: AgentNotice,
}

/// What the running agent has to say between its reports.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct AgentNotice {
    /// Describes the pass that is running past `reconciliation.timeout`, if there is one.
    pub(crate) overrun: Option<String>,
    pub(crate) warnings: Vec<String>,
}

/// What has become of the process that last took a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Liveness {
    Running,
    /// The process holds the lock, but a signal such as SIGSTOP keeps it from running.
    Suspended,
    /// The process gave up the lock in good order.
    Stopped,
    /// The process was killed or crashed, or the machine went down.
    Died,
}

impl Liveness {
    pub(crate) fn holds_the_lock(self) -> bool {
        matches!(self, Self::Running | Self::Suspended)
    }
}

impl Holder {
    pub(super) fn this_process() -> Self {
        let words: Vec<_> =
            std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
        let pid = std::process::id();
        Self {
            command: words.join(" "),
            pid,
            start_time: process_status(pid).map(|(_, start_time)| start_time),
            taken: BootTime::now(),
            released: false,
            notice: AgentNotice::default(),
        }
    }

    pub(super) fn read(path: &Path) -> Option<Self> {
        // The record is overwritten in place, so the end of a longer record may still follow it.
        let bytes = fs::read(path).ok()?;
        serde_json::Deserializer::from_slice(&bytes).into_iter().next()?.ok()
    }

    /// Returns nothing if the lock was taken before the last reboot.
    pub(super) fn held_for(&self) -> Option<Duration> {
        BootTime::now()?.since(self.taken.as_ref()?)
    }

    pub(super) fn liveness(&self) -> Liveness {
        if self.released {
            return Liveness::Stopped;
        }
        let is_the_same = |(_, start_time): &(char, u64)| {
            Some(*start_time) == self.start_time && self.held_for().is_some()
        };
        match process_status(self.pid).filter(is_the_same) {
            None | Some(('Z' | 'X', _)) => Liveness::Died,
            Some(('T', _)) => Liveness::Suspended,
            Some(_) => Liveness::Running,
        }
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` (process {})", self.command, self.pid)
    }
}

/// Returns the state and the start time of a process, which are fields 3 and 22 in proc(5).
fn process_status(pid: u32) -> Option<(char, u64)> {
    let bytes = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    // Field 2 is the program's name in parentheses, which may itself hold spaces and parentheses.
    let mut fields = text.rsplit_once(')')?.1.split_whitespace();
    Some((fields.next()?.chars().next()?, fields.nth(18)?.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_holder_is_running_only_if_the_very_same_process_is() {
        let this = Holder::this_process;
        let earlier_boot = Some(BootTime { boot_id: "earlier".into(), uptime_ms: 0 });
        assert_eq!(this().liveness(), Liveness::Running);
        assert_eq!(Holder { released: true, ..this() }.liveness(), Liveness::Stopped);
        assert_eq!(Holder { pid: u32::MAX, ..this() }.liveness(), Liveness::Died);
        assert_eq!(Holder { start_time: Some(u64::MAX), ..this() }.liveness(), Liveness::Died);
        assert_eq!(Holder { taken: earlier_boot, ..this() }.liveness(), Liveness::Died);
    }
}
