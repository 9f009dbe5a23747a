//! The files in which other providers keep their targets. They are written like any File: whole,
//! synced, and with their old content kept.

use std::io::Read;
use std::path::{Path, PathBuf};

use datum_manifests::Content;

use super::found::{Found, Sort};
use super::inode::Inode;
use super::job::Task;
use super::walk::Parent;
use super::{Filesystem, apply};
use crate::failure::{Failure, Obstacle};
use crate::mounts::Mounts;
use crate::provider::Pass;

/// No definition or key comes near this.
const LARGEST: u64 = 16 << 20;

/// A path, and what it should hold; nothing if it should be gone.
pub(crate) struct OwnFile {
    pub(crate) path: PathBuf,
    pub(crate) content: Option<Content>,
}

impl OwnFile {
    pub(crate) fn holding(path: impl Into<PathBuf>, content: Content) -> Self {
        Self { path: path.into(), content: Some(content) }
    }

    pub(crate) fn gone(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), content: None }
    }

    fn task(&self) -> Task<'_> {
        let mut inode = Inode::bare(&self.path, Sort::File);
        (inode.content, inode.absent) = (self.content.as_ref(), self.content.is_none());
        // apt reads keys as a user of its own.
        inode.mode = Some(datum_manifests::Mode::from_bits(0o644));
        Task::write(inode)
    }
}

impl Filesystem<'_> {
    pub(crate) fn read_own(&self, path: impl AsRef<Path>) -> Result<Option<Vec<u8>>, Failure> {
        let inode = Inode::bare(path.as_ref(), Sort::File);
        let site = inode.locate(&mut self.walker(), self.options)?;
        let (Parent::Open(directory), Some(_)) = (site.parent, site.stat) else { return Ok(None) };
        let mut bytes = Vec::new();
        Found::open(&directory, inode.name(), Sort::File)
            .and_then(|found| found.file.take(LARGEST).read_to_end(&mut bytes))
            .map_err(|error| inode.failed("read", error))?;
        Ok(Some(bytes))
    }

    /// What would stand in the way of [`Self::write_own`].
    pub(crate) fn check_own(&self, files: &[OwnFile]) -> Vec<Obstacle> {
        let mut planner = self.planner();
        let exists = |directory: &Path| Mounts::current().ask(directory, Path::metadata).is_ok();
        let in_a_directory = files.iter().filter(|file| file.path.parent().is_some_and(exists));
        in_a_directory.filter_map(|file| planner.job(file.task()).err()).flatten().collect()
    }

    /// One after the other, so that none is there before those that it names.
    pub(crate) fn write_own(&self, files: &[OwnFile], pass: &dyn Pass) -> Result<(), Failure> {
        for file in files {
            let held = self.read_own(&file.path)?.map(|bytes| Content::bytes(bytes).digest());
            if held == file.content.as_ref().map(Content::digest) {
                continue;
            }
            // The directory is the type's own affair, and a bare host may lack it.
            let directory = file.path.parent().unwrap_or(&file.path);
            std::fs::create_dir_all(directory)
                .map_err(|error| Failure::io(format!("create {}", directory.display()), error))?;
            apply::apply(&[file.task()], self.planner(), pass)
                .into_iter()
                .try_for_each(|it| it.map(drop))?;
        }
        Ok(())
    }
}
