//! How the work in hand is getting on, for the threads that speak for the agent meanwhile.

use std::time::{Duration, Instant};

use datum_manifests::Period;

use crate::report::HostState;

/// Most repairs end well within this time, and should not show as a moment of drift.
const LONG_REPAIR: Duration = Duration::from_secs(10);

/// How far the work in hand has outdated the last report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Delay {
    #[default]
    None,
    /// The pass has found something wrong, and the repair is taking a while.
    LongRepair,
    /// The pass is running past `reconciliation.timeout`.
    Overrun,
}

impl Delay {
    /// Returns the state to publish in place of the state in the last report.
    pub(super) fn host_state(self, reported: HostState) -> HostState {
        match (self, reported) {
            (Self::Overrun, _) => HostState::Failed,
            (Self::None, _) | (Self::LongRepair, HostState::Failed | HostState::Unknown) => {
                reported
            }
            (Self::LongRepair, _) => HostState::Drifted,
        }
    }
}

/// Everything that the worker does between two sleeps, the wait for the lock included.
pub(super) struct Work {
    began: Instant,
    timeout: Duration,
    action_timeout: Duration,
    first_change: Option<Instant>,
    last_sign_of_life: Instant,
    /// Completes the sentence "the pass is ...".
    step: String,
}

impl Work {
    pub(super) fn begin(now: Instant, timeout: Duration, action_timeout: Duration) -> Self {
        let step = "looking at the source and the host".into();
        Self {
            began: now,
            timeout,
            action_timeout,
            first_change: None,
            last_sign_of_life: now,
            step,
        }
    }

    pub(super) fn note_life(&mut self, now: Instant) {
        self.last_sign_of_life = now;
    }

    pub(super) fn note_step(&mut self, step: String, now: Instant) {
        self.step = step;
        self.note_life(now);
    }

    /// Says whether this is the first change of the pass.
    pub(super) fn note_change(&mut self, now: Instant) -> bool {
        let is_first = self.first_change.is_none();
        self.first_change.get_or_insert(now);
        is_first
    }

    pub(super) fn delay(&self, now: Instant) -> Delay {
        if self.began + self.timeout <= now {
            Delay::Overrun
        } else if self.first_change.is_some_and(|first| first + LONG_REPAIR <= now) {
            Delay::LongRepair
        } else {
            Delay::None
        }
    }

    /// Returns the next time at which [`Work::delay`] may give another answer.
    pub(super) fn next_check(&self, now: Instant) -> Option<Instant> {
        let long_repair = self.first_change.map(|first| first + LONG_REPAIR);
        long_repair.into_iter().chain([self.began + self.timeout]).filter(|&at| at > now).min()
    }

    /// Every wait in a pass has a deadline, so work that outlasts them all is stuck in the kernel.
    pub(super) fn is_stuck(&self, now: Instant) -> bool {
        now > self.last_sign_of_life + self.timeout + 2 * self.action_timeout
    }

    pub(super) fn describe_overrun(&self) -> String {
        format!(
            "the agent's pass is still running after {} (`reconciliation.timeout`); it was last {}",
            Period(self.timeout),
            self.step
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_becomes_a_long_repair_then_an_overrun_and_then_stuck() {
        let (start, seconds) = (Instant::now(), Duration::from_secs);
        let at = |second| start + seconds(second);
        let mut work = Work::begin(start, seconds(100), seconds(20));
        assert_eq!((work.delay(at(99)), work.next_check(at(1))), (Delay::None, Some(at(100))));
        assert!(work.note_change(at(5)) && !work.note_change(at(9)));
        work.note_life(at(9));
        for (second, delay, next_check, is_stuck) in [
            (14, Delay::None, Some(15), false),
            (15, Delay::LongRepair, Some(100), false),
            (100, Delay::Overrun, None, false),
            (149, Delay::Overrun, None, false),
            (150, Delay::Overrun, None, true),
        ] {
            let now = at(second);
            let found = (work.delay(now), work.next_check(now), work.is_stuck(now));
            assert_eq!(found, (delay, next_check.map(at), is_stuck), "after {second} s");
        }
    }
}
