//! What a provider may ask of the pass that runs it.

use std::io::Read;
use std::path::Path;

use datum_manifests::Resource;

use crate::failure::{Failure, Interruption};

/// The services that a pass offers to a provider while the provider changes the host.
pub trait ApplyContext: Sync {
    /// Backs up content that is about to be overwritten or removed.
    fn keep(&self, old: Displaced<'_>) -> Result<(), Failure>;

    /// Returns once every backup made so far would survive a power cut.
    fn sync_kept(&self) -> Result<(), Failure>;

    /// Tells the user what a long action is doing now.
    fn progress(&self, text: &str);

    /// Whether datum has been told to stop. If so, the provider should end any long wait.
    fn is_stopping(&self) -> bool;

    /// Says whether another action may begin. A provider asks before every action, simulations
    /// included, and gives the interruption as the outcome of each change that it leaves unmade.
    fn may_begin(&self) -> Result<(), Interruption> {
        if self.is_stopping() { Err(Interruption::Stopping) } else { Ok(()) }
    }

    /// Whether the pass already knows that it must not change this resource, because the resource
    /// depends on one that has failed or is missing. No other change may then bring it about.
    fn is_blocked(&self, _resource: &Resource) -> bool {
        false
    }
}

/// A file or a link that is about to be overwritten or removed.
#[non_exhaustive]
pub struct Displaced<'a> {
    pub path: &'a Path,
    pub uid: u32,
    pub gid: u32,
    pub mode: u32,
    /// For a symlink, `content` is the path that the link points to.
    pub is_symlink: bool,
    pub content: &'a mut dyn Read,
}

impl<'a> Displaced<'a> {
    /// Describes a regular file that only root can read.
    pub fn new(path: &'a Path, content: &'a mut dyn Read) -> Self {
        Self { path, uid: 0, gid: 0, mode: 0o600, is_symlink: false, content }
    }
}
