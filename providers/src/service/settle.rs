//! Waiting to see whether a unit stays up, and saying why it didn't.

use std::time::{Duration, Instant};

use super::systemctl::{Systemctl, Unit};
use crate::failure::Failure;

/// How often a long wait looks whether it can end early.
pub(super) const LOOK_EVERY: Duration = Duration::from_secs(1);

/// What became of an active unit.
pub(super) enum Fate {
    Lasted(Unit),
    /// It is down, or another invocation has taken its place.
    Ended(Unit),
    /// The wait was cut short.
    Unproven(Unit),
}

/// Watches each unit for its time, all at once. `carry_on` can end the wait.
pub(super) fn watch(
    systemctl: Systemctl,
    units: &[(&Unit, Duration)],
    carry_on: &dyn Fn() -> bool,
) -> Vec<Result<Fate, Failure>> {
    let start = Instant::now();
    let mut fates: Vec<_> = (units.iter())
        .map(|(unit, wait)| wait.is_zero().then(|| Ok(Fate::Lasted((*unit).clone()))))
        .collect();
    loop {
        let open: Vec<usize> = (0..units.len()).filter(|&index| fates[index].is_none()).collect();
        let longest = open.iter().map(|&index| units[index].1).max();
        let Some(longest) = longest.filter(|_| carry_on()) else { break };
        std::thread::sleep(longest.saturating_sub(start.elapsed()).min(LOOK_EVERY));
        let waited = start.elapsed();
        let ids: Vec<_> = open.iter().map(|&index| units[index].0.id()).collect();
        for (&index, now) in open.iter().zip(systemctl.show(&ids)) {
            let (before, wait) = units[index];
            fates[index] = match now {
                Ok(now) if !now.is_active() || now.invocation() != before.invocation() => {
                    Some(Ok(Fate::Ended(now)))
                }
                Ok(now) => (waited >= wait).then_some(Ok(Fate::Lasted(now))),
                Err(failure) => Some(Err(failure)),
            };
        }
    }
    let or_unproven = |(fate, (unit, _)): (Option<_>, &(&Unit, Duration))| {
        fate.unwrap_or_else(|| Ok(Fate::Unproven((*unit).clone())))
    };
    fates.into_iter().zip(units).map(or_unproven).collect()
}

/// systemd's account of a unit that should be running and isn't. `what` follows its name.
pub(super) fn explain(unit: &Unit, what: &str, last_words: &str) -> Failure {
    let id = unit.id();
    let unmet =
        unit.get("ConditionResult") == "no" && unit.get("ConditionTimestampMonotonic") != "0";
    let cause = match (unit.get("Result"), unit.get("ExecMainCode"), unit.get("ExecMainStatus")) {
        _ if unmet => "one of its start conditions is not met".into(),
        _ if unit.is_active() => "it ended, and systemd started it again".into(),
        ("exit-code", "1", status) if status != "0" => format!("result exit-code, status {status}"),
        (result @ ("signal" | "core-dump"), _, signal) => {
            format!("result {result}, signal {signal}")
        }
        ("success", "1", _) => "it exited with status 0".into(),
        ("success" | "", ..) => format!("it is {}", unit.get("ActiveState")),
        (result, ..) => format!("result {result}"),
    };
    Failure::new(format!("{id} {what}: {cause}"))
        .quote(last_words)
        .help(format!("`journalctl -u {id}` has more"))
}

impl Fate {
    pub(super) fn unit(&self) -> &Unit {
        let (Self::Lasted(unit) | Self::Ended(unit) | Self::Unproven(unit)) = self;
        unit
    }
}
