//! What has happened since the worker last looked. However many events come, it stays this size.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use super::problems::Subject;
use crate::source::Fetched;

#[derive(Debug, Default)]
pub(super) struct Mail {
    pub(super) reload: bool,
    /// The kernel's queue overflowed, so anything may have changed.
    pub(super) events_were_lost: bool,
    /// A directory came or went, so the watches have to be renewed.
    pub(super) rewatch: bool,
    pub(super) source_changed: Option<Instant>,
    /// Positions in the manifest that is being watched.
    pub(super) touched: BTreeSet<usize>,
    /// The positions of the resources whose file a writer has closed.
    pub(super) closed: BTreeSet<usize>,
    pub(super) fetched: Option<Fetched>,
    /// What the listening threads have found wrong, or right again.
    pub(super) problems: BTreeMap<Subject, Option<String>>,
}

#[derive(Default)]
struct Slot {
    mail: Option<Mail>,
    stopping: bool,
}

#[derive(Default)]
pub(super) struct Inbox {
    slot: Mutex<Slot>,
    arrived: Condvar,
}

impl Inbox {
    fn slot(&self) -> MutexGuard<'_, Slot> {
        self.slot.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Wakes the worker, even if `write` adds nothing.
    pub(super) fn post(&self, write: impl FnOnce(&mut Mail)) {
        write(self.slot().mail.get_or_insert_default());
        self.arrived.notify_all();
    }

    pub(super) fn stop(&self) {
        self.slot().stopping = true;
        self.arrived.notify_all();
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.slot().stopping
    }

    /// Sleeps until there is mail, the time has come, or it is time to stop.
    pub(super) fn collect(&self, until: Instant) -> Option<Mail> {
        let timeout = until.saturating_duration_since(Instant::now());
        let idle = |slot: &mut Slot| slot.mail.is_none() && !slot.stopping;
        let waited = self.arrived.wait_timeout_while(self.slot(), timeout, idle);
        waited.unwrap_or_else(PoisonError::into_inner).0.mail.take()
    }

    /// Positions mean nothing once the manifest has changed.
    pub(super) fn forget_touched(&self) {
        self.slot()
            .mail
            .iter_mut()
            .for_each(|mail| (mail.touched, mail.closed) = Default::default());
    }
}
