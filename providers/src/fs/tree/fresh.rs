//! Makes a tree that doesn't exist yet. It is built under a hidden name, synced once, and renamed
//! into place, so it appears whole or not at all.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use nix::errno::Errno;
use nix::fcntl::{self, AtFlags, OFlag, RenameFlags};
use nix::sys::stat::{self, FchmodatFlags, Mode};
use nix::unistd::{self, Gid, Uid};

use super::Tree;
use super::change::protect_agent;
use super::compare::Share;
use super::listing::{Body, Listing, Member, Name};
use crate::failure::{Failure, clear};
use crate::fs::Filesystem;
use crate::fs::path::entry::{FileType, HANDLE, OpenDirectory, OpenEntry};
use crate::fs::path::metadata::Metadata;
use crate::fs::write::action::{Action, Request};
use crate::fs::write::staging::discard;
use crate::provider::ApplyContext;
use crate::selinux::{EntryKind, Labeller};

/// A private directory that takes the content of files, under their positions in the source. Their
/// real names are used only once the whole source has been checked.
pub(super) struct Intake(OwnedFd);

impl Intake {
    pub(super) fn create(&self, position: usize) -> io::Result<File> {
        let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
        Ok(fcntl::openat(&self.0, &*position.to_string(), flags, Mode::S_IRUSR | Mode::S_IWUSR)?
            .into())
    }
}

/// The new root under its hidden name. Only we can enter it until it is finished.
struct StagedRoot {
    parent: Arc<OpenDirectory>,
    name: OsString,
    entry: OpenEntry,
}

impl Drop for StagedRoot {
    /// Once the tree is in place, there is nothing under the hidden name.
    fn drop(&mut self) {
        let _ = discard(&self.parent, &self.name);
    }
}

impl StagedRoot {
    fn begin(parent: &Arc<OpenDirectory>, name: OsString) -> io::Result<(Self, Intake)> {
        stat::mkdirat(&parent.fd, &*name, Mode::S_IRWXU)?;
        let entry = OpenEntry::open(parent, &name, FileType::Directory)?;
        if entry.stat.st_uid != unistd::geteuid().as_raw() || entry.stat.st_mode & 0o077 != 0 {
            return Err(io::Error::other("a private directory can't be made beside it"));
        }
        let root = Self { parent: Arc::clone(parent), name, entry };
        // The intake has the root's own random name, which no member can have.
        stat::mkdirat(&root.entry.file, &*root.name, Mode::S_IRWXU)?;
        let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
        let intake = fcntl::openat(&root.entry.file, &*root.name, flags, Mode::empty())?;
        Ok((root, Intake(intake)))
    }

    fn lay_out(&self, tree: &Tree<'_>, intake: &Intake, metadata: Metadata) -> io::Result<()> {
        let (root, mut placed) = (&self.entry.file, HashMap::<usize, &Path>::new());
        let members =
            tree.members.iter().filter(|(name, it)| tree.share_of(name, it) != Share::Nothing);
        for (name, member) in members.clone() {
            let name = name.as_path();
            match &member.body {
                Body::Directory => stat::mkdirat(root, name, Mode::S_IRWXU)?,
                Body::Symlink(target) => unistd::symlinkat(&**target, root, name)?,
                Body::File { position, .. } => match *placed.entry(*position).or_insert(name) {
                    first if first == name => {
                        fcntl::renameat(&intake.0, &*position.to_string(), root, name)?
                    }
                    first => unistd::linkat(root, first, root, name, AtFlags::empty())?,
                },
            }
        }
        self.label(tree, members.clone())?;
        // A directory gets its mode after its entries, because the mode may forbid writing.
        let (uid, gid) = (metadata.uid.map(Uid::from_raw), metadata.gid.map(Gid::from_raw));
        for (name, member) in members.rev() {
            if uid.is_some() || gid.is_some() {
                unistd::fchownat(root, name.as_path(), uid, gid, AtFlags::AT_SYMLINK_NOFOLLOW)?;
            }
            if member.file_type() != FileType::Symlink {
                let mode = Mode::from_bits_truncate(tree.mode_of(member, None));
                stat::fchmodat(root, name.as_path(), mode, FchmodatFlags::FollowSymlink)?;
            }
        }
        let inside =
            OpenDirectory { fd: root.try_clone()?.into(), path: self.parent.path.join(&self.name) };
        Ok(discard(&inside, &self.name)?)
    }

    /// Each entry gets the SELinux label of the path that it is going to have.
    fn label<'m>(
        &self,
        tree: &Tree<'_>,
        members: impl Iterator<Item = (&'m Name, &'m Member)>,
    ) -> io::Result<()> {
        let Some(labeller) = Labeller::current()? else { return Ok(()) };
        let (root, made_in) = (&self.entry.file, &self.parent.path);
        for (name, member) in members {
            let Some(kind) = member.file_type().labelled_as() else { continue };
            let entry = fcntl::openat(root, name.as_path(), HANDLE, Mode::empty())?;
            labeller.label_new(entry, &tree.root.join(&name.0), kind, made_in)?;
        }
        labeller.label_new(root, &tree.root, EntryKind::Directory, made_in)
    }

    fn go_live(&self, action: &Action<'_>) -> io::Result<()> {
        let usual = 0o755 | self.entry.stat.st_mode & 0o2000;
        Metadata { mode: action.metadata.mode.or(Some(usual)), ..action.metadata }
            .set_on(&self.entry, None)?;
        // One sync of the filesystem is much faster than a sync for each of thousands of files.
        unistd::syncfs(&self.entry.file)?;
        let (fd, from, to) = (&self.parent.fd, &*self.name, action.spec.name());
        match fcntl::renameat2(fd, from, fd, to, RenameFlags::RENAME_NOREPLACE) {
            // NFS doesn't support the flag. A plain rename replaces only an empty directory.
            Err(Errno::EINVAL) => fcntl::renameat(fd, from, fd, to)?,
            other => other?,
        }
        self.parent.reopen()?.sync_all()
    }
}

impl Tree<'_> {
    /// `fill` writes the content of the files, and returns the members.
    pub(super) fn create(
        &mut self,
        files: &Filesystem<'_>,
        pass: &dyn ApplyContext,
        fill: impl FnOnce(&Self, &Intake) -> Result<Listing, Failure>,
    ) -> Result<(), Failure> {
        pass.may_begin()?;
        let spec = self.spec;
        let action = match files.planner().plan(Request::write(spec)) {
            Ok(action) => action,
            Err(obstacles) => return clear(obstacles),
        };
        let staging = files.staging.begin([spec.directory().into()].into())?;
        let failed = |error| spec.failed("write", error);
        let (root, intake) =
            StagedRoot::begin(&action.directory, staging.name(0)).map_err(failed)?;
        self.members = fill(self, &intake)?;
        self.members.iter().try_for_each(|(name, it)| {
            protect_agent(files, &self.root.join(&name.0), !it.is_directory())
        })?;
        root.lay_out(self, &intake, action.metadata)
            .and_then(|()| root.go_live(&action))
            .map_err(failed)
    }
}
