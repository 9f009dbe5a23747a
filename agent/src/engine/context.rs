//! What a provider may ask of the pass while it applies changes.

use std::collections::HashSet;
use std::sync::OnceLock;
use std::time::Instant;

use datum_manifests::{Reference, Resource};
use datum_providers::{Displaced, Failure, Interruption};

use super::options::PassObserver;
use super::store::Store;

/// Decides whether another action may begin.
pub(super) struct Gate<'a> {
    observer: &'a dyn PassObserver,
    deadline: Instant,
    /// A gate that has closed stays closed. If a pause ended in the middle of a pass, resources
    /// would otherwise be changed although those that they depend on had been left out.
    closed: OnceLock<Interruption>,
}

impl<'a> Gate<'a> {
    pub(super) fn new(observer: &'a dyn PassObserver, deadline: Instant) -> Self {
        Self { observer, deadline, closed: OnceLock::new() }
    }

    pub(super) fn check(&self) -> Result<(), Interruption> {
        let interruption = if let Some(&earlier) = self.closed.get() {
            earlier
        } else if self.observer.is_paused() {
            Interruption::Paused
        } else if self.observer.is_stopping() {
            Interruption::Stopping
        } else if Instant::now() >= self.deadline {
            Interruption::OutOfTime
        } else {
            return Ok(());
        };
        Err(*self.closed.get_or_init(|| interruption))
    }
}

/// Why the engine calls a provider.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    Converge,
    /// A rollback undoes harm that datum has done, so no pause, stop or deadline holds it back.
    RollBack,
}

pub(super) struct ApplyContext<'a> {
    pub(super) store: &'a dyn Store,
    pub(super) gate: &'a Gate<'a>,
    pub(super) purpose: Purpose,
    /// The resources that the changes must not bring about as a side effect.
    pub(super) blocked: HashSet<&'a Reference>,
}

impl datum_providers::ApplyContext for ApplyContext<'_> {
    fn keep(&self, old: Displaced<'_>) -> Result<(), Failure> {
        self.store.keep(old)
    }

    fn sync_kept(&self) -> Result<(), Failure> {
        self.store.sync_kept()
    }

    fn progress(&self, text: &str) {
        self.gate.observer.progress(text);
    }

    fn is_stopping(&self) -> bool {
        self.gate.observer.is_stopping()
    }

    fn may_begin(&self) -> Result<(), Interruption> {
        match self.purpose {
            Purpose::Converge => self.gate.check(),
            Purpose::RollBack => Ok(()),
        }
    }

    fn is_blocked(&self, resource: &Resource) -> bool {
        self.blocked.contains(&resource.reference)
    }
}
