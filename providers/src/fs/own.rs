//! The files in which other providers keep their targets. They are written like any File: whole,
//! synced, and with their old content kept.

use std::io::Read;
use std::path::{Path, PathBuf};

use datum_manifests::Content;

use super::path::entry::{FileType, OpenEntry};
use super::path::walk::Parent;
use super::spec::PathSpec;
use super::write::action::Request;
use super::{Filesystem, write};
use crate::failure::{Failure, Obstacle};
use crate::mounts::Mounts;
use crate::provider::ApplyContext;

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

    fn request(&self) -> Request<'_> {
        let mut spec = PathSpec::plain(&self.path, FileType::File);
        (spec.content, spec.absent) = (self.content.as_ref(), self.content.is_none());
        // apt reads keys as a user of its own.
        spec.mode = Some(datum_manifests::Mode::from_bits(0o644));
        Request::write(spec)
    }
}

impl Filesystem<'_> {
    pub(crate) fn read_own(&self, path: impl AsRef<Path>) -> Result<Option<Vec<u8>>, Failure> {
        let spec = PathSpec::plain(path.as_ref(), FileType::File);
        let location = spec.locate(&mut self.walker(), self.options)?;
        let (Parent::Open(directory), Some(_)) = (location.parent, location.stat) else {
            return Ok(None);
        };
        let mut bytes = Vec::new();
        OpenEntry::open(&directory, spec.name(), FileType::File)
            .and_then(|found| found.file.take(LARGEST).read_to_end(&mut bytes))
            .map_err(|error| spec.failed("read", error))?;
        Ok(Some(bytes))
    }

    /// What would stand in the way of [`Self::write_own`].
    pub(crate) fn check_own(&self, files: &[OwnFile]) -> Vec<Obstacle> {
        let mut planner = self.planner();
        let exists = |directory: &Path| Mounts::current().ask(directory, Path::metadata).is_ok();
        let in_a_directory = files.iter().filter(|file| file.path.parent().is_some_and(exists));
        in_a_directory.filter_map(|file| planner.plan(file.request()).err()).flatten().collect()
    }

    /// One after the other, so that none is there before those that it names.
    pub(crate) fn write_own(
        &self,
        files: &[OwnFile],
        pass: &dyn ApplyContext,
    ) -> Result<(), Failure> {
        for file in files {
            let held = self.read_own(&file.path)?.map(|bytes| Content::bytes(bytes).digest());
            if held == file.content.as_ref().map(Content::digest) {
                continue;
            }
            // The directory is the type's own affair, and a bare host may lack it.
            let directory = file.path.parent().unwrap_or(&file.path);
            std::fs::create_dir_all(directory)
                .map_err(|error| Failure::io(format!("create {}", directory.display()), error))?;
            write::apply(&[file.request()], self.planner(), pass)
                .into_iter()
                .try_for_each(|it| it.map(drop))?;
        }
        Ok(())
    }
}
