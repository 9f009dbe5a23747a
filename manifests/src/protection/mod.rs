//! The agent's self-protection. No manifest may disable the agent, so that a bad manifest can
//! always be followed by a good one.
//!
//! Each `harm_` method returns words that complete "this resource would", or `None` if it is safe.

mod unit;

use std::path::{Path, PathBuf};

pub use self::unit::{AGENT_UNIT, Edit};
use crate::values::{Account, Mode};

pub const AGENT_PACKAGE: &str = "datum-agent";
/// A host that has no identity of its own decrypts secrets with this key.
pub const SSH_HOST_KEY: &str = "/etc/ssh/ssh_host_ed25519_key";

/// Whether `path` is `directory` or lies below it. This runs for each pair of a resource and a
/// protected path, so it first compares one byte, which rules out most pairs.
fn is_within(path: &Path, directory: &Path) -> bool {
    let initial = |path: &Path| {
        path.as_os_str().as_encoded_bytes().get(1).copied().filter(u8::is_ascii_alphanumeric)
    };
    initial(path).zip(initial(directory)).is_none_or(|(one, other)| one == other)
        && path.starts_with(directory)
}

/// The files, directories and packages that the agent depends on.
#[derive(Clone, Debug, Default)]
pub struct Protection {
    paths: Vec<(PathBuf, &'static str)>,
    packages: Vec<&'static str>,
    bundle: Option<String>,
    sources: Vec<PathBuf>,
    /// The names and ids of the ordinary user who runs datum, and of that user's group.
    own_accounts: Vec<Account>,
    /// Another user already controls these paths, so a manifest can't make them less safe.
    foreign: Vec<PathBuf>,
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

    /// Protects the directory of the manifests, and those below it, from being purged.
    pub fn add_source(&mut self, directory: PathBuf) {
        self.sources.push(directory);
    }

    /// Protects the bundle that the manifests come in, or that is followed.
    pub fn add_bundle(&mut self, name: &str) {
        self.bundle = Some(name.into());
    }

    /// Lets manifests give the agent's directories to this account, because datum runs as it.
    pub fn add_own_account(&mut self, account: Account) {
        self.own_accounts.push(account);
    }

    /// Lets manifests choose the owner and mode of a path that another user controls already.
    pub fn add_foreign(&mut self, path: PathBuf) {
        self.foreign.push(path);
    }

    /// Whether `path` with this mode is one of the system's sticky directories for everyone.
    pub fn is_shared(path: &Path, mode: u32) -> bool {
        let shared = ["/tmp", "/var/tmp", "/dev/shm"];
        mode & 0o1000 != 0 && shared.iter().any(|directory| path == Path::new(directory))
    }

    /// Says what letting another user write to `path` would do to the agent.
    pub fn harm_of_giving_away(&self, path: &Path) -> Option<String> {
        if self.foreign.iter().any(|foreign| foreign == path) {
            return None;
        }
        let harm = |role: &str, protected: &Path| {
            format!("give another user control of the agent's {role}, {}", protected.display())
        };
        let is_in_source = |source: &PathBuf| {
            is_within(source, path) || (is_within(path, source) && !self.foreign.contains(source))
        };
        if let Some((protected, role)) = self.paths.iter().find(|(it, _)| is_within(it, path)) {
            return Some(harm(role, protected));
        }
        if let Some(source) = self.sources.iter().find(|source| is_in_source(source)) {
            return Some(harm("manifests", source));
        }
        unit::is_controlled_by(path).then(|| harm("unit", Path::new(AGENT_UNIT)))
    }

    /// Says what a declared owner, group and mode would do to the agent. The provider checks again
    /// on the host, where the undeclared fields are known too.
    pub(crate) fn harm_of_access(
        &self,
        path: &Path,
        owner: Option<&Account>,
        group: Option<&Account>,
        mode: Option<Mode>,
    ) -> Option<String> {
        let is_other = |account: &Account| match account {
            Account::Id(0) => false,
            Account::Name(name) if name == "root" => false,
            account => !self.own_accounts.contains(account),
        };
        let mode = mode.map_or(0, Mode::bits);
        let opens = owner.is_some_and(is_other)
            || (mode & 0o020 != 0 && group.is_some_and(is_other))
            || (mode & 0o002 != 0 && !Self::is_shared(path, mode));
        opens.then(|| self.harm_of_giving_away(path)).flatten()
    }

    /// Says what this edit of `path` would do to the agent's unit.
    pub fn harm_to_unit(&self, path: &Path, edit: Edit<'_>) -> Option<String> {
        unit::is_disabled_by(path, edit)
            .then(|| format!("disable the agent's own unit, {AGENT_UNIT}"))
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

    /// Says what purging the entries of `directory` would do to the agent.
    pub fn harm_of_purging(&self, directory: &Path) -> Option<String> {
        if let Some(source) = self.sources.iter().find(|it| directory.starts_with(it)) {
            return Some(format!("purge the agent's manifests, {}", source.display()));
        }
        let (protected, role) = self.paths.iter().find(|(it, _)| it.parent() == Some(directory))?;
        Some(format!("purge the directory that holds the agent's {role}, {}", protected.display()))
    }

    /// Says what replacing anything at or below `root` would do to the agent.
    pub fn harm_of_replacing_tree(&self, root: &Path) -> Option<String> {
        if let Some(source) = self.sources.iter().find(|source| is_within(source, root)) {
            return Some(format!("change the agent's manifests, {}", source.display()));
        }
        self.harm_at(root, true).or_else(|| {
            unit::is_controlled_by(root).then(|| format!("change the agent's unit, {AGENT_UNIT}"))
        })
    }

    /// Says what managing `path` would do to the agent. A directory above a protected path may be
    /// managed, unless the resource `displaces` it by removing or replacing it.
    pub fn harm_at(&self, path: &Path, displaces: bool) -> Option<String> {
        let (protected, role) = self.paths.iter().find(|(protected, _)| {
            is_within(path, protected) || (displaces && is_within(protected, path))
        })?;
        Some(format!("change the agent's {role}, {}", protected.display()))
    }
}
