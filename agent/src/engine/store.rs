//! What a pass keeps across a kill, and where it keeps it.

use std::path::PathBuf;

use datum_providers::{Displaced, Failure};

use crate::state::Locked;
use crate::state::backups::{self, Backups};
use crate::state::ledger::Ledger;

/// The state directory as the engine uses it. The model test keeps one in memory.
pub(crate) trait Store: Sync {
    /// Returns the ledger that earlier passes left.
    fn open(&self, warnings: &mut Vec<String>) -> Result<Ledger, Failure>;

    /// Returns once the ledger would survive a power cut.
    fn save_ledger(&self, ledger: &Ledger) -> Result<(), Failure>;

    /// Records that the latest report no longer describes the host.
    fn note_changes_begun(&self);

    /// The directory for the copies that a rollback would put back.
    fn rollback_copies(&self) -> PathBuf;

    /// Backs up content that is about to be overwritten or removed.
    fn keep(&self, old: Displaced<'_>) -> Result<(), Failure>;

    fn sync_kept(&self) -> Result<(), Failure>;

    /// Removes what is no longer needed. `saved` is the ledger as it is stored.
    fn close(&self, saved: &Ledger, warnings: &mut Vec<String>);
}

pub(crate) struct DiskStore<'a> {
    state: &'a Locked,
    backups: Backups,
}

impl<'a> DiskStore<'a> {
    pub(crate) fn new(state: &'a Locked) -> Self {
        Self { state, backups: Backups::open(state.path(), backups::BUDGET) }
    }
}

impl Store for DiskStore<'_> {
    fn open(&self, warnings: &mut Vec<String>) -> Result<Ledger, Failure> {
        let ledger = self.state.ledger(warnings)?;
        if self.state.follows_an_unfinished_pass() {
            warnings.push(
                "an earlier pass was interrupted while it made changes, and left no report".into(),
            );
        }
        Ok(ledger)
    }

    fn save_ledger(&self, ledger: &Ledger) -> Result<(), Failure> {
        self.state.save_ledger(ledger)
    }

    fn note_changes_begun(&self) {
        self.state.note_changes_begun();
    }

    fn rollback_copies(&self) -> PathBuf {
        self.state.rollback_copies()
    }

    fn keep(&self, old: Displaced<'_>) -> Result<(), Failure> {
        self.backups.keep(old)
    }

    fn sync_kept(&self) -> Result<(), Failure> {
        self.backups.sync()
    }

    fn close(&self, saved: &Ledger, warnings: &mut Vec<String>) {
        warnings.extend(self.state.drop_unneeded_copies(saved).err().map(|it| it.to_string()));
        warnings.extend(self.backups.prune().unwrap_or_else(|failure| Some(failure.to_string())));
    }
}

/// The ledger of a pass, and the version of it that is stored.
pub(super) struct DurableLedger<'a> {
    pub(super) current: Ledger,
    saved: Ledger,
    store: &'a dyn Store,
}

impl<'a> DurableLedger<'a> {
    pub(super) fn open(store: &'a dyn Store, warnings: &mut Vec<String>) -> Result<Self, Failure> {
        let saved = store.open(warnings)?;
        Ok(Self { current: saved.clone(), saved, store })
    }

    pub(super) fn save(&mut self) -> Result<(), Failure> {
        if self.current != self.saved {
            self.store.save_ledger(&self.current)?;
            self.saved = self.current.clone();
        }
        Ok(())
    }

    /// Makes an edit only if it can be saved.
    pub(super) fn update(&mut self, edit: impl FnOnce(&mut Ledger)) -> Result<(), Failure> {
        let before = self.current.clone();
        edit(&mut self.current);
        self.save().inspect_err(|_| self.current = before)
    }

    pub(super) fn close(mut self, warnings: &mut Vec<String>) -> Ledger {
        warnings.extend(self.save().err().map(|failure| failure.to_string()));
        self.store.close(&self.saved, warnings);
        self.current
    }
}
