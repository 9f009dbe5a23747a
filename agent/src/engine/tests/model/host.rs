//! A host that exists only in memory, and the faults that can strike it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};

use datum_manifests::Resource;
use datum_providers::{Displaced, Failure};

use crate::engine::PassObserver;
use crate::engine::store::Store;
use crate::state::ledger::Ledger;

/// A file's version is its mode. No service can run on a file with one of these.
pub(super) const BAD_VERSIONS: [&str; 2] = ["0666", "0667"];

#[derive(Clone, Debug, Default)]
pub(super) struct Host {
    /// The version of each file and package, by its target's name.
    pub(super) versions: BTreeMap<String, String>,
    /// The files that someone else wrote last. datum owes no restart for those.
    pub(super) edited_by_hand: BTreeSet<String>,
    pub(super) units: BTreeMap<String, Unit>,
    /// The versions that a package transaction will install, although datum has left it.
    pub(super) transaction: Option<Vec<(String, String)>>,
    /// The ledger goes through JSON, so that the model also covers the stored form.
    pub(super) stored_ledger: Option<String>,
    pub(super) invocations: u32,
}

#[derive(Clone, Debug)]
pub(super) enum Unit {
    Crashed,
    Running { invocation: u32, loaded: BTreeMap<String, String> },
}

impl Host {
    pub(super) fn ledger(&self) -> Ledger {
        self.stored_ledger.as_ref().map(|it| serde_json::from_str(it).unwrap()).unwrap_or_default()
    }

    pub(super) fn finish_transaction(&mut self) {
        self.versions.extend(self.transaction.take().into_iter().flatten());
    }

    /// Whether the unit runs on an older version of something that datum has changed since.
    pub(super) fn is_stale(&self, unit: &str) -> bool {
        let Some(Unit::Running { loaded, .. }) = self.units.get(unit) else { return false };
        loaded.iter().any(|(name, version)| {
            self.versions[name] != *version && !self.edited_by_hand.contains(name)
        })
    }
}

/// What goes wrong in a pass, and at which of its steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    None,
    /// The step fails, and changes nothing.
    Fail(u32),
    /// The step takes effect, but datum doesn't hear of it in time.
    TimeOut(u32),
    /// datum is killed before the step.
    Crash(u32),
    Stop(u32),
    Pause(u32),
}

pub(super) enum Step {
    Succeeds,
    Fails,
    TimesOut,
}

/// One pass over the host. It is also the pass's store and observer.
pub(super) struct Run {
    state: Mutex<RunState>,
    fault: Fault,
}

pub(super) struct RunState {
    pub(super) host: Host,
    /// The pass can't be cut off, so it runs to its end, and the host returns to this copy.
    pub(super) at_crash: Option<Host>,
    /// The targets that a provider was asked to change.
    pub(super) acted_on: BTreeSet<String>,
    steps: u32,
}

impl Run {
    pub(super) fn new(host: Host, fault: Fault) -> Self {
        let state = RunState { host, at_crash: None, acted_on: BTreeSet::new(), steps: 0 };
        Self { state: Mutex::new(state), fault }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, RunState> {
        self.state.lock().unwrap()
    }

    /// Every write to the host or to the ledger is a step.
    pub(super) fn step(&self) -> Step {
        let mut state = self.state();
        state.steps += 1;
        match self.fault {
            Fault::Fail(step) if step == state.steps => return Step::Fails,
            Fault::TimeOut(step) if step == state.steps => return Step::TimesOut,
            Fault::Crash(step) if step == state.steps => state.at_crash = Some(state.host.clone()),
            _ => {}
        }
        Step::Succeeds
    }
}

impl PassObserver for Run {
    fn applying(&self, _: &[&Resource]) {}

    fn progress(&self, _: &str) {}

    fn is_paused(&self) -> bool {
        matches!(self.fault, Fault::Pause(step) if step <= self.state().steps)
    }

    fn is_stopping(&self) -> bool {
        matches!(self.fault, Fault::Stop(step) if step <= self.state().steps)
    }
}

impl Store for Run {
    fn open(&self, _: &mut Vec<String>) -> Result<Ledger, Failure> {
        Ok(self.state().host.ledger())
    }

    fn save_ledger(&self, ledger: &Ledger) -> Result<(), Failure> {
        if let Step::Fails = self.step() {
            return Err(Failure::new("the disk is full"));
        }
        self.state().host.stored_ledger = Some(serde_json::to_string(ledger).unwrap());
        Ok(())
    }

    fn note_changes_begun(&self) {}

    fn rollback_copies(&self) -> PathBuf {
        PathBuf::new()
    }

    fn keep(&self, _: Displaced<'_>) -> Result<(), Failure> {
        Ok(())
    }

    fn sync_kept(&self) -> Result<(), Failure> {
        Ok(())
    }

    fn close(&self, _: &Ledger, _: &mut Vec<String>) {}
}
