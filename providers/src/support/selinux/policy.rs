//! Reads the files of the host's policy, and reads them again once any of them has changed.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use super::contexts::{FileContexts, bytewise};

pub(super) const CONFIG: &str = "/etc/selinux/config";
const FILES: [&str; 6] = [
    "files/file_contexts",
    "files/file_contexts.homedirs",
    "files/file_contexts.local",
    "files/file_contexts.subs",
    "files/file_contexts.subs_dist",
    "customizable_types",
];

pub(super) struct Policy {
    pub(super) contexts: FileContexts,
    /// The types that an administrator may give to any path, and that a relabelling leaves alone.
    pub(super) customizable: Vec<String>,
    versions: [Option<Version>; 6],
}

/// A file's inode, size and time of change.
type Version = (u64, u64, i64, i64);

impl Policy {
    /// A package or a Command may change the policy in the middle of a pass.
    pub(super) fn current() -> io::Result<Arc<Self>> {
        static CACHE: Mutex<Option<Arc<Policy>>> = Mutex::new(None);
        let directory = directory(&read(Path::new(CONFIG))?);
        let paths = FILES.map(|name| directory.join(name));
        let versions = paths.each_ref().map(|path| {
            path.metadata().ok().map(|it| (it.ino(), it.size(), it.ctime(), it.ctime_nsec()))
        });
        let mut cache = CACHE.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(policy) = cache.as_ref().filter(|policy| policy.versions == versions) {
            return Ok(Arc::clone(policy));
        }
        let [main, homes, local, own_aliases, aliases, customizable] = paths.map(|it| read(&it));
        let policy = Self {
            contexts: FileContexts::parse(&[&main?, &homes?, &local?], [&own_aliases?, &aliases?]),
            customizable: customizable?.lines().map(|line| line.trim().into()).collect(),
            versions,
        };
        Ok(Arc::clone(cache.insert(Arc::new(policy))))
    }
}

fn directory(config: &str) -> PathBuf {
    let name = config.lines().rev().find_map(|line| line.trim().strip_prefix("SELINUXTYPE="));
    Path::new("/etc/selinux").join(name.unwrap_or("targeted").trim()).join("contexts")
}

/// A missing file has no rules.
fn read(path: &Path) -> io::Result<String> {
    match crate::mounts::read(path) {
        Ok(bytes) => Ok(bytewise(&bytes)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        Err(error) => Err(crate::refusal::in_step("read the SELinux policy in", path, error)),
    }
}
