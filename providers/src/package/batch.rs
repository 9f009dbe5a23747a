//! The state that the transactions of one batch of changes share.

use std::cell::Cell;
use std::process::Command;

use super::transaction::{self, End, Exit};
use crate::failure::Failure;
use crate::options::Options;
use crate::provider::{ApplyContext, Outcome};

/// Runs transactions one at a time, and begins nothing more once one has been left running.
pub(super) struct Batch<'a> {
    pub(super) options: &'a Options,
    pub(super) context: &'a dyn ApplyContext,
    locks: &'static [&'static str],
    has_left_one_running: Cell<bool>,
}

impl<'a> Batch<'a> {
    pub(super) fn new(
        locks: &'static [&'static str],
        options: &'a Options,
        context: &'a dyn ApplyContext,
    ) -> Self {
        Self { options, context, locks, has_left_one_running: Cell::new(false) }
    }

    pub(super) fn has_left_one_running(&self) -> bool {
        self.has_left_one_running.get()
    }

    /// Fails if the batch must not begin another action.
    pub(super) fn may_begin(&self) -> Result<(), Failure> {
        if self.has_left_one_running() {
            return Err(transaction::not_begun());
        }
        Ok(self.context.may_begin()?)
    }

    /// Waits until no other transaction is running.
    pub(super) fn wait(&self) -> Result<(), Failure> {
        if self.has_left_one_running() {
            return Err(transaction::not_begun());
        }
        transaction::wait_until_idle(self.locks, self.options, self.context)
    }

    /// Runs a transaction. It is an error if the transaction may still be running afterwards.
    pub(super) fn run(&self, command: &mut Command) -> Result<Exit, Failure> {
        match transaction::run(command, self.options, self.context)? {
            End::Exited(exit) => Ok(exit),
            End::LeftRunning(failure) => {
                self.has_left_one_running.set(true);
                Err(failure)
            }
        }
    }
}

/// The outcome of each change, by its index in the batch.
pub(super) struct Outcomes(pub(super) Vec<Outcome>);

impl Outcomes {
    pub(super) fn is_ok(&self, index: usize) -> bool {
        self.0[index].is_ok()
    }

    pub(super) fn set(&mut self, index: usize, outcome: Outcome) {
        self.0[index] = outcome;
    }

    /// Fails these changes. A change that has already failed keeps its first failure.
    pub(super) fn fail(&mut self, indices: impl IntoIterator<Item = usize>, failure: &Failure) {
        for index in indices {
            if self.is_ok(index) {
                self.set(index, Err(failure.clone()));
            }
        }
    }

    pub(super) fn add_note(&mut self, index: usize, note: String) {
        if let Ok(notes) = &mut self.0[index] {
            notes.push(note);
        }
    }
}
