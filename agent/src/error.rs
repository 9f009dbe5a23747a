//! The errors that end a command, and the exit codes.

use std::process::ExitCode;

use datum_manifests::Diagnostics;
use datum_providers::Failure;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Invalid(#[from] Diagnostics),
    #[error("another pass holds the lock: {0}\nhelp: run again later, or add `--wait`")]
    Locked(String),
    #[error(transparent)]
    Failed(#[from] Failure),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Done = 0,
    Failed = 1,
    Differs = 2,
    Locked = 3,
    /// The agent's program was replaced; its unit restarts it on this code.
    Replaced = 75,
}

impl Error {
    pub(crate) fn exit(&self) -> Exit {
        if matches!(self, Self::Locked(_)) { Exit::Locked } else { Exit::Failed }
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}
