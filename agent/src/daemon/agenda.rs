//! What is waiting to be done, and when.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use crate::report::Trigger;

/// An editor's save, or a script's few changes, come as a burst.
const BURST: Duration = Duration::from_millis(5);
/// A folder is read only when whatever is filling it has stopped.
const SOURCE_QUIET: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Agenda {
    interval: Duration,
    tick: Instant,
    /// A full pass that is due.
    pub(super) full: Option<Trigger>,
    source_at: Option<Instant>,
    /// Resources to look at, and from when.
    touched: BTreeMap<usize, Instant>,
    /// Nothing is done before this.
    pub(super) not_before: Instant,
}

impl Agenda {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            interval: Duration::MAX,
            tick: now,
            full: None,
            source_at: None,
            touched: BTreeMap::new(),
            not_before: now,
        }
    }

    pub(super) fn schedule(&mut self, now: Instant, interval: Duration, offset: Duration) {
        (self.interval, self.tick) =
            (interval, now + if offset.is_zero() { interval } else { offset });
    }

    /// Says whether a tick had come. Those that a long pass overran are skipped, not made up.
    pub(super) fn pass_ticks(&mut self, now: Instant) -> bool {
        let had_come = self.tick <= now;
        while self.tick <= now {
            self.tick += self.interval;
        }
        had_come
    }

    pub(super) fn source_changed(&mut self, at: Instant) {
        self.source_at = Some(at + SOURCE_QUIET);
    }

    /// Whether the source has changed, and if so whether it has been quiet for long enough.
    pub(super) fn source_is_quiet(&self, now: Instant) -> Option<bool> {
        self.source_at.map(|at| at <= now)
    }

    pub(super) fn source_read(&mut self) {
        self.source_at = None;
    }

    /// A later event doesn't put off an earlier one, or a stream of them would never be seen to.
    pub(super) fn touch(&mut self, index: usize, now: Instant, not_before: Option<Instant>) {
        let at = not_before.unwrap_or(now + BURST);
        self.touched.entry(index).and_modify(|earlier| *earlier = at.min(*earlier)).or_insert(at);
    }

    /// Nothing until one is due; then also those that soon would be.
    pub(super) fn concerned(&self, now: Instant) -> BTreeSet<usize> {
        let horizon = if self.touched.values().any(|&at| at <= now) { now + BURST } else { now };
        self.touched.iter().filter(|(_, at)| **at <= horizon).map(|(&index, _)| index).collect()
    }

    /// Without `only`, everything has been seen to.
    pub(super) fn seen_to(&mut self, only: Option<&BTreeSet<usize>>) {
        self.touched.retain(|index, _| only.is_some_and(|seen| !seen.contains(index)));
    }

    pub(super) fn next(&self) -> Instant {
        let full = self.full.map(|_| self.not_before);
        let soonest =
            [full, self.source_at, self.touched.values().min().copied()].into_iter().flatten();
        soonest.fold(self.tick, Instant::min).max(self.not_before)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_keep_to_the_offset_and_overrun_ones_are_skipped() {
        let (start, seconds) = (Instant::now(), Duration::from_secs);
        let mut agenda = Agenda::new(start);
        agenda.schedule(start, seconds(60), seconds(7));
        assert!(!agenda.pass_ticks(start + seconds(6)) && agenda.pass_ticks(start + seconds(7)));
        assert_eq!(agenda.next(), start + seconds(67));
        agenda.pass_ticks(start + seconds(200));
        assert_eq!(agenda.next(), start + seconds(247));
    }
}
