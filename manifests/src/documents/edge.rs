//! Dependencies between resources, as they are written.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::reference::Reference;
use crate::diagnostic::Span;
use crate::types::Kind;

/// These keys hold dependencies. Each is listed with what a change to the dependency triggers.
pub(super) const EDGES: [(&str, Option<Refresh>); 4] = [
    ("requires", None),
    ("reloadOn", Some(Refresh::Reload)),
    ("restartOn", Some(Refresh::Restart)),
    ("runOn", Some(Refresh::Restart)),
];

/// What a change to one resource triggers in another. If both are due, the restart wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Refresh {
    Reload,
    Restart,
}

impl fmt::Display for Refresh {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Reload => "reload",
            Self::Restart => "restart",
        })
    }
}

/// One dependency of a document.
#[derive(Clone, Debug)]
pub(crate) struct Edge {
    pub(crate) to: Reference,
    pub(crate) refresh: Option<Refresh>,
    pub(crate) span: Span,
}

impl Edge {
    /// Returns the key under which a document of this type has the dependency.
    pub(crate) fn key(&self, kind: Kind) -> &'static str {
        let found =
            EDGES.iter().find(|(key, how)| *how == self.refresh && kind.envelope().contains(key));
        found.map_or("requires", |(key, _)| key)
    }
}
