//! What a rollback needs, and what one leaves. Both are part of the ledger, so that they are on disk
//! exactly when the restart that they belong to is.

use std::collections::{BTreeMap, BTreeSet};

use datum_manifests::Digest;
use datum_providers::Checkpoint;
use serde::{Deserialize, Serialize};

/// Whether the changes behind a debt can be undone, and how far that has got.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Rollback {
    /// The service doesn't roll back, or its debt is older than its `onFailure: rollback`.
    #[default]
    Unavailable,
    /// The old files are kept, in case the service fails on the new ones.
    Prepared(Fallback),
    /// The old files are on their way back. Any pass that finds this state finishes the job.
    Restoring(Fallback),
}

/// What a service with `onFailure: rollback` last ran on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Fallback {
    /// An invocation that is known to run on exactly the state that a rollback would restore. If
    /// the service is still in this invocation after the rollback, it needs no restart.
    pub(super) unaffected_invocation: Option<String>,
    /// Each checkpoint by its key, from before the first change.
    pub(crate) saved: BTreeMap<String, Saved>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Saved {
    /// The resource whose change the checkpoint undoes.
    pub(crate) cause: String,
    pub(crate) provider: String,
    pub(crate) checkpoint: Checkpoint,
    /// The checkpoint's position among those of its [`Fallback`], from 1. Format 1 may lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) sequence: Option<usize>,
}

impl Rollback {
    pub(super) fn fallback(&self) -> Option<&Fallback> {
        match self {
            Self::Unavailable => None,
            Self::Prepared(fallback) | Self::Restoring(fallback) => Some(fallback),
        }
    }

    pub(super) fn fallback_mut(&mut self) -> Option<&mut Fallback> {
        match self {
            Self::Unavailable => None,
            Self::Prepared(fallback) | Self::Restoring(fallback) => Some(fallback),
        }
    }
}

impl Fallback {
    /// The resources that a rollback would undo.
    pub(crate) fn causes(&self) -> BTreeSet<&str> {
        self.saved.values().map(|saved| &*saved.cause).collect()
    }

    /// Records a change to `cause`. The first checkpoint with a key stays, because that is the one
    /// that the service ran on.
    pub(super) fn add(&mut self, cause: &str, checkpoints: &[Saved]) {
        for saved in checkpoints {
            let sequence = Some(self.saved.len() + 1);
            let numbered = || Saved { sequence, ..saved.clone() };
            self.saved.entry(saved.checkpoint.key()).or_insert_with(numbered);
        }
        // A change such as a package upgrade outlasts a rollback, so its restart stays owed.
        if checkpoints.is_empty() && !self.saved.values().any(|saved| saved.cause == cause) {
            self.unaffected_invocation = None;
        }
    }
}

/// Content that was rolled back, which the agent doesn't try again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Rejection {
    pub(crate) manifest: Digest,
    pub(crate) by_agent: bool,
    pub(crate) service: String,
    pub(crate) error: String,
    /// The resources, each with its provider's stamp of what it takes from outside the manifest.
    pub(crate) causes: BTreeMap<String, String>,
}
