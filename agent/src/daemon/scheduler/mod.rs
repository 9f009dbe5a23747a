//! Decides what the agent does next. The scheduler reads no clock and does no I/O: it is told
//! what has happened and what the time is, so that every transition can be tested.
//!
//! Resources are named by their positions in the manifest.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use crate::report::Trigger;
use crate::source::Writing;

/// An editor's save, or a script's few changes, come as a burst of events.
const BURST: Duration = Duration::from_millis(5);
/// Once the writer has closed the file, only a script's next write may follow, and that comes at once.
const AFTER_CLOSE: Duration = Duration::from_micros(500);
/// A program that rewrites a shared file may pause between its writes. If the file were replaced in
/// such a pause, the rest would go to the old file, and be in no backup.
const SHARED_FILE_QUIET: Duration = Duration::from_millis(500);
/// A shared file that never goes quiet is looked at this often all the same.
const MAX_SHARED_FILE_WAIT: Duration = Duration::from_secs(5);
/// The source is read when whatever is writing to it has stopped for this long.
const SOURCE_QUIET: Duration = Duration::from_secs(1);
/// A source that never goes quiet is read this often all the same.
const MAX_SOURCE_WAIT: Duration = Duration::from_secs(5);
/// A resource that someone else is changing is left alone for this long before it is judged.
const MAX_FLUX_WAIT: Duration = Duration::from_secs(15);
/// A prompt that someone left open must not stop full passes, or hide drift, for good.
const MAX_BUSY_WAIT: Duration = Duration::from_secs(10);
const BUSY_RETRY: Duration = Duration::from_millis(250);
/// The time until the next attempt at a repair that a pass could only report.
const REPAIR_RETRY: Duration = Duration::from_secs(2);
/// The time until the next attempt after a pass that couldn't begin, as on a read-only disk.
const FAILURE_RETRY: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug)]
pub(super) enum Event {
    FullPassWanted(Trigger),
    /// Something was written in the source.
    SourceChanged,
    /// A reload or a finished fetch calls for the source to be read as it stands.
    SourceWanted,
    SourceRead,
    /// The source could not be read yet, because a package manager may be unpacking it.
    SourceDeferred,
    /// The resource may have drifted.
    Touched(usize),
    /// The resource manages a part of a file, and another program may be writing that file.
    SharedFileTouched(usize),
    /// A writer has closed the resource's file. That alone is no reason to look at it.
    Closed(usize),
    /// The resource is to be looked at when its back-off ends.
    BackedOff(usize, Instant),
    /// A pass did not judge the resource, because someone else was changing it.
    PutOff(usize),
    /// A pass compared the resource, but was not allowed to repair it.
    RepairWithheld(usize),
    PassCouldNotBegin,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Decision {
    /// Sleep until this time, or until the next event.
    Wait(Instant),
    /// Look at the due resources. If the source has new manifests, this becomes a full pass.
    FocusedPass(Due),
    FullPass(Due),
}

/// The work whose time has come.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Due {
    pub(super) resources: BTreeSet<usize>,
    /// The resources that have been put off for too long. They are among `resources` too.
    pub(super) overdue: BTreeSet<usize>,
    /// Whether to read the source, and if so whether it is still being written to.
    pub(super) source: Option<Writing>,
}

/// Whether a pass that is due may go ahead beside someone else's transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Admission {
    Proceed,
    /// The pass reports drift, and the repairs go on waiting.
    CompareOnly,
    Postpone,
}

#[derive(Clone, Copy, Debug)]
enum SourceState {
    Read,
    Changing { first: Instant, last: Instant },
    Wanted,
}

#[derive(Debug)]
pub(super) struct Scheduler {
    interval: Duration,
    next_tick: Instant,
    full_pass: Option<Trigger>,
    source: SourceState,
    /// The resources to look at, each with the time from which it is due.
    touched: BTreeMap<usize, Instant>,
    /// The `touched` resources that wait for a shared file to go quiet, each with its deadline.
    awaiting_quiet: BTreeMap<usize, Instant>,
    /// The resources that are in flux, each with the time at which it becomes overdue.
    put_off: BTreeMap<usize, Instant>,
    busy_since: Option<Instant>,
    /// No pass begins before this.
    not_before: Instant,
}

impl Scheduler {
    pub(super) fn new(now: Instant, interval: Duration, offset: Duration) -> Self {
        let mut scheduler = Self {
            interval,
            next_tick: now,
            full_pass: Some(Trigger::Start),
            source: SourceState::Read,
            touched: BTreeMap::new(),
            awaiting_quiet: BTreeMap::new(),
            put_off: BTreeMap::new(),
            busy_since: None,
            not_before: now,
        };
        scheduler.set_interval(now, interval, offset);
        scheduler
    }

    pub(super) fn set_interval(&mut self, now: Instant, interval: Duration, offset: Duration) {
        self.interval = interval;
        self.next_tick = now + if offset.is_zero() { interval } else { offset };
    }

    pub(super) fn handle(&mut self, event: Event, now: Instant) {
        match event {
            Event::FullPassWanted(trigger) => self.full_pass = self.full_pass.or(Some(trigger)),
            Event::SourceChanged => {
                self.source = match self.source {
                    SourceState::Read => SourceState::Changing { first: now, last: now },
                    SourceState::Changing { first, .. } => {
                        SourceState::Changing { first, last: now }
                    }
                    SourceState::Wanted => SourceState::Wanted,
                }
            }
            Event::SourceWanted => self.source = SourceState::Wanted,
            Event::SourceRead => self.source = SourceState::Read,
            Event::SourceDeferred => self.source = SourceState::Changing { first: now, last: now },
            Event::Touched(index) => self.touch(index, now + BURST),
            Event::SharedFileTouched(index) => {
                let limit = self.awaiting_quiet.entry(index).or_insert(now + MAX_SHARED_FILE_WAIT);
                self.touched.insert(index, (now + SHARED_FILE_QUIET).min(*limit));
            }
            Event::Closed(index) => {
                if self.touched.get(&index).is_some_and(|due| *due <= now + BURST) {
                    self.touch(index, now + AFTER_CLOSE);
                }
            }
            Event::BackedOff(index, until) => self.touch(index, until),
            Event::PutOff(index) => _ = self.put_off.entry(index).or_insert(now + MAX_FLUX_WAIT),
            Event::RepairWithheld(index) => self.touch(index, now + REPAIR_RETRY),
            Event::PassCouldNotBegin => {
                self.full_pass.get_or_insert(Trigger::Drift);
                self.not_before = now + FAILURE_RETRY.min(self.interval);
            }
        }
    }

    /// A later event doesn't delay an earlier one, or a stream of events would never be handled.
    fn touch(&mut self, index: usize, due: Instant) {
        let earliest = self.touched.entry(index).or_insert(due);
        *earliest = due.min(*earliest);
    }

    /// Makes a full pass due if the interval has ended, and says whether it had.
    pub(super) fn tick(&mut self, now: Instant) -> bool {
        let has_ended = self.next_tick <= now;
        if has_ended {
            self.full_pass.get_or_insert(Trigger::Schedule);
            self.skip_ticks(now);
        }
        has_ended
    }

    /// The ticks that a long full pass overran are skipped, not made up for.
    pub(super) fn skip_ticks(&mut self, now: Instant) {
        while self.next_tick <= now {
            self.next_tick += self.interval;
        }
    }

    pub(super) fn decide(&self, now: Instant) -> Decision {
        if now < self.not_before {
            return Decision::Wait(self.not_before);
        }
        let mut due = self.due(now);
        if self.full_pass.is_some() {
            // A full pass reads the source too, in case a change raised no event.
            if matches!(self.source, SourceState::Read) {
                due.source = Some(Writing::Finished);
            }
            return Decision::FullPass(due);
        }
        if due != Due::default() {
            return Decision::FocusedPass(due);
        }
        let source = match self.source {
            SourceState::Changing { first, last } => {
                Some((last + SOURCE_QUIET).min(first + MAX_SOURCE_WAIT))
            }
            SourceState::Read | SourceState::Wanted => None,
        };
        let resources = self.touched.values().chain(self.put_off.values()).copied();
        Decision::Wait(resources.chain(source).fold(self.next_tick, Instant::min))
    }

    fn due(&self, now: Instant) -> Due {
        let due_by = |times: &BTreeMap<usize, Instant>, limit: Instant| -> BTreeSet<usize> {
            times.iter().filter(|(_, due)| **due <= limit).map(|(&index, _)| index).collect()
        };
        // Once one resource is due, the rest of its burst joins the same pass.
        let is_any_due = self.touched.values().any(|&due| due <= now);
        let mut resources = due_by(&self.touched, if is_any_due { now + BURST } else { now });
        let overdue = due_by(&self.put_off, now);
        resources.extend(&overdue);
        let source = match self.source {
            SourceState::Wanted => Some(Writing::Finished),
            SourceState::Changing { last, .. } if last + SOURCE_QUIET <= now => {
                Some(Writing::Finished)
            }
            SourceState::Changing { first, .. } if first + MAX_SOURCE_WAIT <= now => {
                Some(Writing::Continuing)
            }
            SourceState::Changing { .. } | SourceState::Read => None,
        };
        Due { resources, overdue, source }
    }

    /// `is_busy` says whether someone else's transaction is running.
    pub(super) fn admit(&mut self, due: &Due, is_busy: bool, now: Instant) -> Admission {
        self.busy_since = is_busy.then(|| self.busy_since.unwrap_or(now));
        match self.busy_since {
            Some(since) if now < since + MAX_BUSY_WAIT => {
                self.not_before = now + BUSY_RETRY;
                Admission::Postpone
            }
            Some(_) if self.full_pass.is_none() && due.source.is_none() => Admission::CompareOnly,
            _ => Admission::Proceed,
        }
    }

    pub(super) fn is_waiting_for_a_transaction(&self) -> bool {
        self.busy_since.is_some()
    }

    /// Takes the work of a pass off the list. Returns the trigger if it is to be a full pass.
    pub(super) fn begin_pass(&mut self, due: &Due) -> Option<Trigger> {
        if self.full_pass.is_some() {
            self.touched.clear();
            self.put_off.clear();
        } else {
            self.touched.retain(|index, _| !due.resources.contains(index));
            self.put_off.retain(|index, _| !due.overdue.contains(index));
        }
        self.awaiting_quiet.retain(|index, _| self.touched.contains_key(index));
        self.full_pass.take()
    }

    /// A resource that a pass has judged is no longer waiting for its flux to end.
    pub(super) fn end_pass(&mut self, was_judged: impl Fn(usize) -> bool) {
        self.put_off.retain(|&index, _| !was_judged(index));
    }
}
