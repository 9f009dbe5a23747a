//! Keeps a fight with another program, or a lasting failure, from becoming a storm of repairs.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

const WINDOW: Duration = Duration::from_secs(60);
const MAX_REPAIRS: usize = 5;
const FIRST_DELAY: Duration = Duration::from_secs(2);

#[derive(Debug)]
struct History {
    /// The times of the repairs within the window.
    repairs: Vec<Instant>,
    /// This is zero while the resource is neither contested nor failing.
    delay: Duration,
    /// The time of the last repair or failure.
    since: Instant,
    contested: bool,
}

impl History {
    fn until(&self) -> Instant {
        self.since + self.delay
    }

    fn lengthen_delay(&mut self, longest: Duration) {
        self.delay = (self.delay * 2).max(FIRST_DELAY).min(longest);
    }
}

/// The recent repairs and failures of each resource, by its position in the manifest.
#[derive(Debug, Default)]
pub(super) struct Backoff(HashMap<usize, History>);

impl Backoff {
    fn note_attempt(&mut self, index: usize, now: Instant) -> &mut History {
        let new =
            || History { repairs: Vec::new(), delay: Duration::ZERO, since: now, contested: false };
        let history = self.0.entry(index).or_insert_with(new);
        history.since = now;
        history
    }

    /// Records a repair, and returns whether the resource has just become contested.
    pub(super) fn repaired(&mut self, index: usize, now: Instant, longest: Duration) -> bool {
        let history = self.note_attempt(index, now);
        history.repairs.retain(|&then| now.duration_since(then) < WINDOW);
        history.repairs.push(now);
        let was_contested = history.contested;
        history.contested |= history.repairs.len() > MAX_REPAIRS;
        if !was_contested {
            history.delay = Duration::ZERO;
        }
        if history.contested {
            history.lengthen_delay(longest);
        }
        history.contested && !was_contested
    }

    /// A failed attempt often causes the very event that would prompt the next.
    pub(super) fn failed(&mut self, index: usize, now: Instant, longest: Duration) {
        self.note_attempt(index, now).lengthen_delay(longest);
    }

    /// Forgets the resources that have been right for a minute. Says whether any was contested.
    pub(super) fn release(&mut self, now: Instant, is_right: impl Fn(usize) -> bool) -> bool {
        let before = self.contested().count();
        self.0.retain(|&index, history| now < history.since + WINDOW || !is_right(index));
        self.contested().count() < before
    }

    pub(super) fn contested(&self) -> impl Iterator<Item = usize> {
        self.0.iter().filter(|(_, history)| history.contested).map(|(&index, _)| index)
    }

    /// Returns the contested resources that are only to be compared for now.
    pub(super) fn held(&self, now: Instant) -> BTreeSet<usize> {
        self.contested().filter(|&index| self.waits_until(index, now).is_some()).collect()
    }

    pub(super) fn waits_until(&self, index: usize, now: Instant) -> Option<Instant> {
        self.0.get(&index).map(History::until).filter(|&until| until > now)
    }

    /// Returns the earliest time at which a contest could be over.
    pub(super) fn next_release(&self, now: Instant) -> Option<Instant> {
        self.0
            .values()
            .filter(|it| it.contested)
            .map(|it| it.since + WINDOW)
            .filter(|&at| at > now)
            .min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTERVAL: Duration = Duration::from_secs(20);

    #[test]
    fn the_sixth_repair_in_a_minute_starts_a_back_off_that_doubles_up_to_the_interval() {
        let (mut backoff, mut now) = (Backoff::default(), Instant::now());
        let mut waits = Vec::new();
        for _ in 0..11 {
            backoff.repaired(0, now, INTERVAL);
            let wait = backoff.waits_until(0, now).map_or(Duration::ZERO, |until| until - now);
            waits.push(wait.as_secs());
            now += wait.max(Duration::from_secs(1));
        }
        assert_eq!(waits, [0, 0, 0, 0, 0, 2, 4, 8, 16, 20, 20]);
        assert!(!backoff.release(now, |_| true) && !backoff.release(now + WINDOW, |_| false));
        assert!(backoff.release(now + WINDOW, |_| true));
    }

    #[test]
    fn five_repairs_a_minute_are_no_contest() {
        let (mut backoff, start) = (Backoff::default(), Instant::now());
        assert!((0..50).all(|n| !backoff.repaired(
            0,
            start + Duration::from_secs(12 * n),
            INTERVAL
        )));
    }
}
