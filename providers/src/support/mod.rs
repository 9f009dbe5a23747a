//! Helpers that every provider may use. Nothing here knows about any provider.

pub mod command;
pub mod deadline;
pub(crate) mod failure;
#[cfg(test)]
pub(crate) mod fuzz;
pub mod http;
pub(crate) mod lines;
pub mod mount_table;
pub mod mounts;
pub(crate) mod os_release;
pub mod record;
pub(crate) mod refusal;
pub mod selinux;

use failure::Failure;

/// Fails unless datum runs as root. Without this check, the user would see another program's
/// confusing message about a lock file. `purpose` completes "only root can ...".
pub(crate) fn require_root(purpose: &str) -> Result<(), Failure> {
    if nix::unistd::geteuid().is_root() {
        return Ok(());
    }
    Err(Failure::new(format!("only root can {purpose}")).help("run datum as root"))
}

/// The reason why a value of the running kernel is unknown.
pub(crate) const IN_A_CHROOT: &str = "in a chroot, only the file for the next boot is written";

/// Whether this process has another root than the host's first process. The kernel that it sees is
/// then not the one that its files are for. A builder that hides this can say so in systemd's way.
pub(crate) fn is_in_a_chroot() -> bool {
    use std::os::unix::fs::MetadataExt;
    let inode = |path: &str| std::fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
    std::env::var_os("SYSTEMD_OFFLINE").is_some_and(|it| it == "1")
        || !std::path::Path::new("/proc/self").exists()
        || inode("/proc/1/root").is_some_and(|root| Some(root) != inode("/"))
}
