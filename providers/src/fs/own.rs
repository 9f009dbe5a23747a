//! Reads and writes the files in which other providers keep their targets.
//!
//! These files are written like any File: atomically, synced, and with a backup of the old content.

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

/// No more than this is read of a file. A repository's definition or key is far smaller.
const MAX_SIZE: u64 = 16 << 20;

/// A path that a provider manages on behalf of a resource, and what should be there.
pub(crate) struct OwnFile {
    pub(crate) path: PathBuf,
    wanted: Wanted,
}

enum Wanted {
    File(Content),
    Symlink(String),
    Absent,
}

/// What is at a path where a symlink is expected.
#[derive(PartialEq, Eq)]
pub(crate) enum LinkState {
    Missing,
    RegularFile,
    LeadsTo(PathBuf),
}

impl OwnFile {
    pub(crate) fn holding(path: impl Into<PathBuf>, content: Content) -> Self {
        Self { path: path.into(), wanted: Wanted::File(content) }
    }

    /// The symlink may replace a regular file, which is backed up first.
    pub(crate) fn symlink(path: impl Into<PathBuf>, target: String) -> Self {
        Self { path: path.into(), wanted: Wanted::Symlink(target) }
    }

    pub(crate) fn gone(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), wanted: Wanted::Absent }
    }

    pub(crate) fn content(&self) -> Option<&Content> {
        match &self.wanted {
            Wanted::File(content) => Some(content),
            Wanted::Symlink(_) | Wanted::Absent => None,
        }
    }

    fn request(&self) -> Request<'_> {
        if let Wanted::Symlink(target) = &self.wanted {
            let mut spec = symlink_spec(&self.path);
            spec.link_to = Some(target);
            return Request::write(spec);
        }
        let mut spec = PathSpec::plain(&self.path, FileType::File);
        (spec.content, spec.absent) = (self.content(), self.content().is_none());
        // Everyone must be able to read these files. For example, apt reads keys as its own user.
        spec.mode = Some(datum_manifests::Mode::from_bits(0o644));
        Request::write(spec)
    }
}

fn symlink_spec(path: &Path) -> PathSpec<'_> {
    let mut spec = PathSpec::plain(path, FileType::Symlink);
    spec.replace = true;
    spec
}

impl Filesystem<'_> {
    /// Returns the content of a regular file, or `None` if the file doesn't exist.
    pub(crate) fn read_own(&self, path: impl AsRef<Path>) -> Result<Option<Vec<u8>>, Failure> {
        let spec = PathSpec::plain(path.as_ref(), FileType::File);
        let location = spec.locate(&mut self.walker(), self.options)?;
        let (Parent::Open(directory), Some(_)) = (location.parent, location.stat) else {
            return Ok(None);
        };
        let mut bytes = Vec::new();
        OpenEntry::open(&directory, spec.name(), FileType::File)
            .and_then(|found| found.file.take(MAX_SIZE).read_to_end(&mut bytes))
            .map_err(|error| spec.failed("read", error))?;
        Ok(Some(bytes))
    }

    /// Changes some lines of a file that others write to as well, and makes the file if it is
    /// missing. Its owner and mode stay, and a write by someone else meanwhile fails the change.
    pub(crate) fn edit_own(
        &self,
        path: impl AsRef<Path>,
        edit: impl FnOnce(&[u8]) -> Vec<u8>,
        context: &dyn ApplyContext,
    ) -> Result<(), Failure> {
        let mut spec = PathSpec::plain(path.as_ref(), FileType::File);
        let based_on = spec.locate(&mut self.walker(), self.options)?.stat;
        if based_on.is_some_and(|it| it.st_size.unsigned_abs() > MAX_SIZE) {
            return Err(Failure::new(format!(
                "{} is over the limit of 16 MiB",
                spec.path.display()
            )));
        }
        let old = self.read_own(spec.path)?.unwrap_or_default();
        let new = edit(&old);
        if new == old {
            return Ok(());
        }
        let content = Content::bytes(new);
        spec.content = Some(&content);
        write::apply_one(Request { based_on, ..Request::write(spec) }, self.planner(), context)
            .map(drop)
    }

    /// Makes a directory and those above it, if they are missing.
    pub(crate) fn make_own_directory(
        &self,
        path: &Path,
        context: &dyn ApplyContext,
    ) -> Result<(), Failure> {
        let inside = path.join("entry");
        let mut spec = PathSpec::plain(&inside, FileType::File);
        spec.parents = true;
        super::parents::create(self, &spec, context)
    }

    /// Reads a symlink without following it.
    pub(crate) fn read_own_link(&self, path: impl AsRef<Path>) -> Result<LinkState, Failure> {
        let spec = symlink_spec(path.as_ref());
        let location = spec.locate(&mut self.walker(), self.options)?;
        let (Parent::Open(directory), Some(stat)) = (location.parent, location.stat) else {
            return Ok(LinkState::Missing);
        };
        if FileType::of(&stat) == FileType::File {
            return Ok(LinkState::RegularFile);
        }
        OpenEntry::open(&directory, spec.name(), FileType::Symlink)
            .and_then(|link| Ok(LinkState::LeadsTo(Path::new(&link.link_target()?).into())))
            .map_err(|error| spec.failed("read", error))
    }

    fn is_up_to_date(&self, file: &OwnFile) -> Result<bool, Failure> {
        if let Wanted::Symlink(target) = &file.wanted {
            return Ok(self.read_own_link(&file.path)? == LinkState::LeadsTo(target.into()));
        }
        let held = self.read_own(&file.path)?.map(|bytes| Content::bytes(bytes).digest());
        Ok(held == file.content().map(Content::digest))
    }

    /// Says what would stop [`Self::write_own`] from writing these files.
    pub(crate) fn check_own(&self, files: &[OwnFile]) -> Vec<Obstacle> {
        let mut planner = self.planner();
        let exists = |directory: &Path| Mounts::current().ask(directory, Path::metadata).is_ok();
        let in_a_directory = files.iter().filter(|file| file.path.parent().is_some_and(exists));
        in_a_directory.filter_map(|file| planner.plan(file.request()).err()).flatten().collect()
    }

    /// Writes the files in order, so that no file exists before the files that it refers to.
    pub(crate) fn write_own(
        &self,
        files: &[OwnFile],
        context: &dyn ApplyContext,
    ) -> Result<(), Failure> {
        for file in files {
            if self.is_up_to_date(file)? {
                continue;
            }
            // No manifest declares this directory, and a minimal host may lack it.
            self.make_own_directory(file.path.parent().unwrap_or(&file.path), context)?;
            write::apply(&[file.request()], self.planner(), context)
                .into_iter()
                .try_for_each(|it| it.map(drop))?;
        }
        Ok(())
    }
}
