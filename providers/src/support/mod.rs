//! Helpers that every provider may use. Nothing here knows about any provider.

pub mod command;
pub mod deadline;
pub(crate) mod failure;
#[cfg(test)]
pub(crate) mod fuzz;
pub mod http;
pub mod mount_table;
pub mod mounts;
pub(crate) mod os_release;
pub mod record;

use failure::Failure;

/// Fails unless datum runs as root. Without this check, the user would see another program's
/// confusing message about a lock file. `purpose` completes "only root can ...".
pub(crate) fn require_root(purpose: &str) -> Result<(), Failure> {
    if nix::unistd::geteuid().is_root() {
        return Ok(());
    }
    Err(Failure::new(format!("only root can {purpose}")).help("run datum as root"))
}
