//! Hidden siblings, and the record that lets the next pass find any that a kill left behind.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::hash::{BuildHasher, Hasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::errno::Errno;
use nix::fcntl::{self, OFlag};
use nix::sys::stat::{self, Mode};
use nix::unistd::{self, UnlinkatFlags};
use serde::{Deserialize, Serialize};

use super::download::download;
use super::found::{self, Found, Sort};
use super::job::{Job, Purpose};
use super::metadata::{self, Metadata};
use super::walk::{OpenDirectory, Parent, Walker};
use crate::failure::Failure;
use crate::provider::Pass;
use crate::record::{self, Format};
use crate::registry::Options;

const RECORD: &str = "staging.json";
const PREFIX: &str = ".datum-";

/// Where a batch may have staged something, and under which names.
#[derive(Serialize, Deserialize)]
pub(super) struct Staging {
    format: Format,
    token: String,
    directories: BTreeSet<PathBuf>,
}

impl Staging {
    pub(super) fn begin(state: &Path, directories: BTreeSet<PathBuf>) -> Result<Self, Failure> {
        // Unguessable, so that no one who shares a directory can take the names first.
        let token = format!("{:016x}", RandomState::new().build_hasher().finish());
        let staging = Self { format: Format, token, directories };
        record::write(&state.join(RECORD), &staging)?;
        Ok(staging)
    }

    pub(super) fn end(self, state: &Path) {
        // If it stays, the next pass merely looks for leftovers that aren't there.
        let _ = record::remove(&state.join(RECORD));
    }

    /// Hidden and without the file's own ending, so that no `*` or `*.conf` takes it in.
    pub(super) fn name(&self, index: usize) -> OsString {
        format!("{PREFIX}{}-{index}~", self.token).into()
    }

    /// Removes what a killed pass had staged, and counts it.
    pub(super) fn recover(state: &Path) -> Result<usize, Failure> {
        let path = state.join(RECORD);
        let mut removed = 0;
        match record::read::<Self>(&path)? {
            record::Found::Nothing => return Ok(0),
            record::Found::Corrupt(why) => {
                record::remove(&path)?;
                return Err(Failure::new(format!("{} was corrupt ({why})", path.display())).help(
                    format!("files named {PREFIX}*~ may be left beside managed ones; remove them"),
                ));
            }
            record::Found::Record(staging) => {
                for directory in &staging.directories {
                    // We staged nothing in a directory that can't be reached.
                    if let Ok(Parent::Open(directory)) = Walker::new(false).open(directory) {
                        removed += staging.sweep(&directory).map_err(|errno| {
                            Failure::io(
                                format!("remove staged files from {}", directory.path.display()),
                                errno,
                            )
                        })?;
                    }
                }
            }
        }
        record::remove(&path).map(|()| removed)
    }

    fn sweep(&self, directory: &OpenDirectory) -> nix::Result<usize> {
        let prefix = format!("{PREFIX}{}-", self.token);
        let mut names = found::entries(&directory.reopen()?)?;
        names.retain(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()));
        names.iter().try_for_each(|name| discard(directory, name)).map(|()| names.len())
    }
}

fn discard(directory: &OpenDirectory, name: &OsStr) -> nix::Result<()> {
    match unistd::unlinkat(&directory.fd, name, UnlinkatFlags::NoRemoveDir) {
        Err(Errno::EISDIR) => unistd::unlinkat(&directory.fd, name, UnlinkatFlags::RemoveDir),
        other => other,
    }
}

/// A finished inode under a hidden name. It is removed when dropped, unless it went live.
pub(super) struct Staged {
    directory: Arc<OpenDirectory>,
    pub(super) name: OsString,
    pub(super) inode: Option<Found>,
    pub(super) live: bool,
}

impl Staged {
    pub(super) fn create(
        job: &Job<'_>,
        name: OsString,
        options: &Options,
        pass: &dyn Pass,
    ) -> Result<Self, Failure> {
        let failed = |error| job.inode.failed("write", error);
        let (mut staged, inode) = Self::begin(job, name).map_err(failed)?;
        match job.inode.content.and_then(|content| content.fetch()) {
            Some(fetch) => download(fetch, &inode.file, options, pass)?,
            None => fill(job, &inode).map_err(failed)?,
        }
        set_metadata(job, &inode).map_err(failed)?;
        staged.inode = Some(inode);
        Ok(staged)
    }

    /// Even a directory is staged: a kill must not leave one without its owner and mode.
    fn begin(job: &Job<'_>, name: OsString) -> io::Result<(Self, Found)> {
        let (directory, sort) = (&job.directory, job.inode.sort);
        let file = match sort {
            Sort::Directory => stat::mkdirat(&directory.fd, &*name, Mode::S_IRWXU).map(|()| None),
            Sort::Symlink => {
                unistd::symlinkat(job.inode.link_to.unwrap_or_default(), &directory.fd, &*name)
                    .map(|()| None)
            }
            _ => {
                let flags = OFlag::O_RDWR | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
                let private = Mode::S_IRUSR | Mode::S_IWUSR;
                fcntl::openat(&directory.fd, &*name, flags, private).map(|fd| Some(File::from(fd)))
            }
        }?;
        let staged = Self { directory: Arc::clone(directory), name, inode: None, live: false };
        let inode = match file {
            Some(file) => Found { stat: stat::fstat(&file)?, file },
            None => Found::open(directory, &staged.name, sort)?,
        };
        Ok((staged, inode))
    }

    /// A symlink has no data of its own: it is synced with its directory.
    pub(super) fn sync(&self) -> io::Result<()> {
        match &self.inode {
            Some(inode) if inode.sort() != Sort::Symlink => inode.file.sync_all(),
            _ => Ok(()),
        }
    }
}

fn fill(job: &Job<'_>, inode: &Found) -> io::Result<()> {
    match (&job.secret, job.inode.content) {
        (Some(secret), _) => (&inode.file).write_all(secret.bytes())?,
        (None, Some(content)) => content.write_to(&inode.file)?,
        (None, None) => {}
    }
    Ok(())
}

fn set_metadata(job: &Job<'_>, inode: &Found) -> io::Result<()> {
    let old = job.old.as_ref().filter(|old| old.sort() == job.inode.sort);
    let metadata = match old {
        Some(old) => job.metadata.or_as(&old.stat),
        None => Metadata {
            mode: job.metadata.mode.or(Some(default_mode(inode, job.inode.sensitive))),
            ..job.metadata
        },
    };
    metadata.set_on(inode, old.filter(|_| job.inode.sort == Sort::File).map(|old| &old.file))?;
    match job.purpose {
        Purpose::Rollback { acl: Some(acl) } => metadata::set_acl(&inode.file, acl),
        _ => Ok(()),
    }
}

/// A directory keeps the setgid bit that it inherits, as with mkdir.
fn default_mode(inode: &Found, sensitive: bool) -> u32 {
    match inode.sort() {
        Sort::Directory => 0o755 | (inode.stat.st_mode & 0o2000),
        _ if sensitive => 0o600,
        _ => 0o644,
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if !self.live {
            // We are already reporting why it didn't go live.
            let _ = discard(&self.directory, &self.name);
        }
    }
}
