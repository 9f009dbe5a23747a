//! What no manifest may touch, so that a bad one can always be followed by a good one.

use std::path::{Path, PathBuf};

pub(crate) const AGENT_UNIT: &str = "datum.service";
pub(crate) const AGENT_PACKAGE: &str = "datum-agent";

/// The agent's own files and folders.
#[derive(Clone, Debug, Default)]
pub struct Protection {
    paths: Vec<(PathBuf, &'static str)>,
}

impl Protection {
    /// Protects `path` and all below it. `role` completes "the agent's ...".
    pub fn add(&mut self, path: PathBuf, role: &'static str) {
        if !self.paths.iter().any(|(known, _)| *known == path) {
            self.paths.push((path, role));
        }
    }

    /// What managing `path` would do to the agent. A folder above a protected path may be managed,
    /// but not by something that `displaces` it.
    pub fn harm_at(&self, path: &Path, displaces: bool) -> Option<String> {
        let (protected, role) = self.paths.iter().find(|(protected, _)| {
            path.starts_with(protected) || (displaces && protected.starts_with(path))
        })?;
        Some(format!("change the agent's {role}, {}", protected.display()))
    }
}
