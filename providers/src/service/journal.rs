//! What a unit said before it failed. The journal only adds to an error, so its own faults are
//! ignored.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::systemctl::{Systemctl, Unit};
use crate::command;

/// The id of systemd's message "Failed with result", from its catalog.
const UNIT_FAILED: &str = "MESSAGE_ID=d9b373ed55a64feb8242e02dbe79a49c";

/// The journal since a batch began. What a unit logged before that belongs to another story.
#[derive(Clone, Copy)]
pub(super) struct Journal {
    timeout: Duration,
    since: Duration,
}

impl Journal {
    pub(super) fn starting_now(systemctl: Systemctl) -> Self {
        Self {
            timeout: systemctl.timeout.min(Duration::from_secs(10)),
            since: SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default(),
        }
    }

    /// The last lines of the invocation that was running when `unit` was read.
    pub(super) fn of_invocation(self, unit: &Unit) -> String {
        self.sync();
        self.last_lines(unit.id(), unit.get("InvocationID"))
    }

    /// The last lines of a start that failed. In a restart loop the next one may be under way.
    pub(super) fn of_failed_start(self, unit: &Unit) -> String {
        self.sync();
        let failed = unit.get("SubState").starts_with("start").then(|| {
            let of_unit = format!("UNIT={}", unit.id());
            self.query(&["--lines=1", "--output-fields=INVOCATION_ID", UNIT_FAILED, &of_unit])
        });
        self.last_lines(unit.id(), failed.flatten().as_deref().unwrap_or(unit.get("InvocationID")))
    }

    /// journald may not learn the invocation of a process that exits at once. And if the unit said
    /// nothing at all, systemd's own lines are the best that there is.
    fn last_lines(self, unit: &str, invocation: &str) -> String {
        let filters = [
            format!("_SYSTEMD_INVOCATION_ID={invocation}"),
            format!("_SYSTEMD_UNIT={unit}"),
            format!("--unit={unit}"),
        ];
        filters.iter().find_map(|filter| self.query(&["--lines=10", filter])).unwrap_or_default()
    }

    /// Without this, the unit's last words may still be on their way.
    fn sync(self) {
        let _ = command::run(command::program("journalctl").arg("--sync"), self.timeout);
    }

    fn query(self, arguments: &[&str]) -> Option<String> {
        let since = format!("--since=@{}.{:06}", self.since.as_secs(), self.since.subsec_micros());
        let mut journalctl = command::program("journalctl");
        journalctl.args([&since, "--output=cat", "--quiet", "--no-pager"]).args(arguments);
        let output = command::run(&mut journalctl, self.timeout).ok()?;
        Some(command::last_lines(&output.stdout)).filter(|lines| !lines.is_empty())
    }
}
