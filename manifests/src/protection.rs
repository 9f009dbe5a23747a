//! What no manifest may touch, so that a bad one can always be followed by a good one.

use std::path::{Path, PathBuf};

pub const AGENT_UNIT: &str = "datum.service";
pub const AGENT_PACKAGE: &str = "datum-agent";

/// Every resource is compared with every protected path, and their first bytes settle most.
fn is_within(path: &Path, folder: &Path) -> bool {
    let initial = |path: &Path| {
        path.as_os_str().as_encoded_bytes().get(1).copied().filter(u8::is_ascii_alphanumeric)
    };
    initial(path).zip(initial(folder)).is_none_or(|(one, other)| one == other)
        && path.starts_with(folder)
}

/// The agent's own files and folders.
#[derive(Clone, Debug, Default)]
pub struct Protection {
    paths: Vec<(PathBuf, &'static str)>,
    packages: Vec<&'static str>,
    bundle: Option<String>,
    sources: Vec<PathBuf>,
}

impl Protection {
    /// Protects `path` and all below it. `role` completes "the agent's ...".
    pub fn add(&mut self, path: PathBuf, role: &'static str) {
        if !self.paths.iter().any(|(known, _)| *known == path) {
            self.paths.push((path, role));
        }
    }

    /// Protects a package, without which the agent couldn't reach its source.
    pub fn add_package(&mut self, name: &'static str) {
        self.packages.push(name);
    }

    /// Protects the folder of the manifests, and those below it, from being purged.
    pub fn add_source(&mut self, folder: PathBuf) {
        self.sources.push(folder);
    }

    /// Protects the bundle that the manifests come in, or that is followed.
    pub fn add_bundle(&mut self, name: &str) {
        self.bundle = Some(name.into());
    }

    pub(crate) fn harm_of_pinning(&self, package: &str) -> Option<String> {
        let name = self.bundle.as_deref().filter(|name| package.split(':').next() == Some(name))?;
        Some(format!("keep the bundle {name} from being upgraded"))
    }

    pub(crate) fn harm_of_removing(&self, package: &str) -> Option<String> {
        match package.split(':').next()? {
            AGENT_PACKAGE => Some("remove the agent's own package".into()),
            name if self.bundle.as_deref() == Some(name) => {
                Some(format!("remove the bundle {name}"))
            }
            name => self
                .packages
                .contains(&name)
                .then(|| format!("remove {name}, which the agent's source needs")),
        }
    }

    /// What purging the entries of `folder` would do to the agent.
    pub fn harm_of_purging(&self, folder: &Path) -> Option<String> {
        if let Some(source) = self.sources.iter().find(|it| folder.starts_with(it)) {
            return Some(format!("purge the agent's manifests, {}", source.display()));
        }
        let (protected, role) = self.paths.iter().find(|(it, _)| it.parent() == Some(folder))?;
        Some(format!("purge the folder that holds the agent's {role}, {}", protected.display()))
    }

    /// What managing `path` would do to the agent. A folder above a protected path may be managed,
    /// but not by something that `displaces` it.
    pub fn harm_at(&self, path: &Path, displaces: bool) -> Option<String> {
        let (protected, role) = self.paths.iter().find(|(protected, _)| {
            is_within(path, protected) || (displaces && is_within(protected, path))
        })?;
        Some(format!("change the agent's {role}, {}", protected.display()))
    }
}
