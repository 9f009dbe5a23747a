//! What is asked for one path, and the checked action that carries it out.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytesize::ByteSize;
use datum_manifests::{Check, Target};
use nix::errno::Errno;
use nix::sys::stat::FileStat;
use nix::sys::statvfs::{FsFlags, fstatvfs};

use crate::failure::{Failure, Obstacle, Until, listed};
use crate::fs::path::entry::{self, FileType, OpenDirectory, OpenEntry};
use crate::fs::path::metadata::{self, Inherit, Metadata};
use crate::fs::spec::PathSpec;
use crate::provider::Change;
use crate::secret::Secret;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// Stage a new inode and rename it into place.
    Write,
    /// Change the owner or mode of the existing inode.
    Adjust,
    Remove,
}

/// Why a path is changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose<'a> {
    Converge,
    /// Puts back an earlier state, with the ACL that the file had then.
    Rollback {
        acl: Option<&'a [u8]>,
    },
}

/// What is asked for one path.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub(crate) spec: PathSpec<'a>,
    /// Whether its content or target changes, and not just its owner or mode.
    pub(crate) rewrite: bool,
    /// The file from which the new content was made. The request fails if that file has changed.
    pub(crate) based_on: Option<FileStat>,
    pub(crate) inherit: Inherit,
    pub(crate) purpose: Purpose<'a>,
}

impl<'a> Request<'a> {
    pub(crate) fn of(change: &Change<'a>) -> Result<Self, Failure> {
        let request = Self::write(PathSpec::of(change.resource)?);
        // Sensitive content moves to a new inode even for a change of owner or mode, because a
        // descriptor that is open on the old inode keeps the access that it was opened with.
        let rewrite = change.sets("content")
            || change.sets("target")
            || request.inherit != Inherit::Everything;
        Ok(Self { rewrite, ..request })
    }

    pub(crate) fn write(spec: PathSpec<'a>) -> Self {
        let is_sensitive = spec.sensitive && spec.content.is_some();
        let inherit = if is_sensitive { Inherit::SecurityLabel } else { Inherit::Everything };
        Self { spec, rewrite: true, based_on: None, inherit, purpose: Purpose::Converge }
    }

    pub(crate) fn removal(path: &'a Path, file_type: FileType) -> Self {
        let mut spec = PathSpec::plain(path, file_type);
        spec.absent = true;
        Self { rewrite: false, ..Self::write(spec) }
    }
}

pub(crate) struct Action<'a> {
    pub(crate) spec: PathSpec<'a>,
    pub(crate) step: Step,
    pub(crate) purpose: Purpose<'a>,
    pub(crate) directory: Arc<OpenDirectory>,
    pub(crate) old: Option<OpenEntry>,
    pub(crate) metadata: Metadata,
    pub(crate) secret: Option<Secret>,
    pub(crate) real_path: PathBuf,
    /// Whether the old content has to be backed up first.
    pub(crate) keep: bool,
    pub(crate) notes: Vec<String>,
}

impl<'a> Action<'a> {
    /// Returns the notes that a plan shows for this action.
    pub(crate) fn forecast_notes(self) -> Vec<String> {
        let fetch =
            self.spec.content.and_then(|it| it.fetch()).filter(|_| self.step == Step::Write);
        let fetched = fetch.map(|it| format!("downloaded from {}", it.url));
        let checked = self.validator().map(validator_note);
        self.notes.into_iter().chain(fetched).chain(checked).collect()
    }

    /// A change of owner or mode alone has no new content to check.
    pub(crate) fn validator(&self) -> Option<Check<'a>> {
        self.spec.validate.filter(|_| self.step == Step::Write)
    }

    pub(super) fn check_old(&self) -> Result<(), Obstacle> {
        let (Some(old), path) = (&self.old, self.spec.path.display()) else { return Ok(()) };
        let refuse = |hazard, message: String, help: &str| {
            Err(Failure::new(message).help(help).because_of(hazard).always())
        };
        if old.file_type() == FileType::Directory {
            return if self.step == Step::Remove { self.check_empty(old) } else { Ok(()) };
        }
        if self.step == Step::Adjust && old.stat.st_nlink > 1 {
            return refuse(
                "hard-link",
                format!("{path} has other hard links, whose owner and mode would change with it"),
                "find them with `find -samefile`, and replace this one with a copy",
            );
        }
        if self.step == Step::Remove
            || old.file_type() != FileType::File
            || self.spec.file_type != FileType::File
        {
            return Ok(());
        }
        if self.step == Step::Write
            && self.secret.is_some()
            && self.spec.mode.is_none()
            && self.metadata.mode.unwrap_or(old.stat.st_mode) & 0o004 != 0
        {
            return refuse(
                "unsafe-mode",
                format!("everyone can read {path}, and it would contain a secret"),
                "declare the `mode` that it should have",
            );
        }
        // The kernel drops capabilities and setuid on a change of owner, so that no privilege
        // passes on.
        let chown = self.metadata.changes_owner_of(&old.stat);
        if (chown || self.step == Step::Write) && metadata::has_capabilities(&old.file) {
            return refuse(
                "unsafe-mode",
                format!(
                    "{path} has file capabilities, which this change would drop or pass to new content"
                ),
                "remove them with `setcap -r`, and set them again afterwards if they are still wanted",
            );
        }
        if chown
            && self.spec.mode.is_none()
            && self.metadata.mode.unwrap_or(old.stat.st_mode) & 0o6000 != 0
        {
            return refuse(
                "unsafe-mode",
                format!(
                    "{path} is setuid or setgid, so a new owner would change the privileges that \
                     it grants"
                ),
                "declare the `mode` that it should have",
            );
        }
        Ok(())
    }

    pub(super) fn check_writable(&self) -> Result<(), Obstacle> {
        let mount = match &self.old {
            Some(old) if self.step == Step::Adjust => fstatvfs(&old.file),
            _ => fstatvfs(&self.directory.fd),
        };
        match mount.is_ok_and(|mount| mount.flags().contains(FsFlags::ST_RDONLY)) {
            true => Err(self.spec.failed("change", Errno::EROFS).always()),
            false => Ok(()),
        }
    }

    fn check_empty(&self, old: &OpenEntry) -> Result<(), Obstacle> {
        let names = entry::entries(&old.file).map_err(|errno| self.spec.failed("list", errno))?;
        if names.is_empty() {
            return Ok(());
        }
        let held = listed(names.iter().map(|name| name.display()));
        Err(Failure::new(format!("{} is not empty: it holds {held}", self.spec.path.display()))
            .help(
                "datum removes only an empty directory; declare those entries absent, and add them \
                 to the directory's `requires`",
            )
            .until(
                Until::AllGone(
                    names.iter().map(|name| target(&self.spec.path.join(name))).collect(),
                ),
                &[],
            ))
    }

    pub(super) fn decide_keeping(&mut self, largest: u64, is_sensitive: bool) {
        let Some(old) = self
            .old
            .as_ref()
            .filter(|old| self.step != Step::Adjust && old.file_type() != FileType::Directory)
        else {
            return;
        };
        let is_sensitive = is_sensitive && old.file_type() == FileType::File;
        self.keep = old.size() <= largest && !is_sensitive;
        if is_sensitive {
            self.notes
                .push("the old content is sensitive, so it is not kept in the backups".into());
        } else if !self.keep {
            let (size, largest) = (ByteSize(old.size()), ByteSize(largest));
            self.notes.push(format!(
                "the old content ({size}) is too large to keep: the limit is {largest}"
            ));
        }
    }
}

/// What a plan says of new content that a validator will check.
pub(crate) fn validator_note(validator: Check<'_>) -> String {
    format!("is installed only if the {validator} validator accepts it")
}

pub(super) fn target(path: &Path) -> Target {
    Target::Path(path.to_string_lossy().into())
}
