//! What a rollback needs, and what one leaves. Both are part of the ledger, so that they are on disk
//! exactly when the restart that they belong to is.

use std::collections::{BTreeMap, BTreeSet};

use datum_manifests::Digest;
use datum_providers::Checkpoint;
use serde::{Deserialize, Serialize};

/// What a service with `onFailure: rollback` last ran on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Fallback {
    /// The invocation that was running before the first change, unless it may since have reloaded.
    pub(crate) ran_as: Option<String>,
    /// By path, each as it was before its first change.
    pub(crate) saved: BTreeMap<String, Saved>,
    /// Whether the files are on their way back. Any pass that finds this finishes the job.
    pub(crate) begun: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Saved {
    /// The resource that changed it, and its provider.
    pub(crate) cause: String,
    pub(crate) provider: String,
    pub(crate) checkpoint: Checkpoint,
}

impl Fallback {
    pub(crate) fn causes(&self) -> BTreeSet<&str> {
        self.saved.values().map(|saved| &*saved.cause).collect()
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
