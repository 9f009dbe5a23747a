//! New entries are staged under hidden names beside their paths. A record of those names lets the
//! next pass remove whatever a killed pass left behind.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::hash::{BuildHasher, Hasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use nix::errno::Errno;
use nix::fcntl::{self, OFlag};
use nix::sys::stat::{self, Mode};
use nix::unistd::{self, UnlinkatFlags};
use serde::{Deserialize, Serialize};

use super::action::{Action, Purpose};
use super::download;
use crate::failure::Failure;
use crate::fs::path::entry::{self, FileType, OpenDirectory, OpenEntry};
use crate::fs::path::metadata::{self, Inherit, Metadata};
use crate::fs::path::walk::{Parent, Walker};
use crate::options::Options;
use crate::provider::ApplyContext;
use crate::record::{self, Format};
use crate::selinux::{EntryKind, Labeller};

const RECORD: &str = "staging.json";
const PREFIX: &str = ".datum-";

/// The record goes on naming the directories of earlier batches, up to this many in all.
const MAX_KEPT_DIRECTORIES: usize = 256;

/// Keeps the record for a whole pass. Writing it takes two syncs, so a batch whose directories it
/// already names doesn't write it again. It is removed when this is dropped.
pub(crate) struct StagingLog {
    path: PathBuf,
    on_disk: Mutex<Option<StagingRecord>>,
}

/// The names under which one batch stages its entries.
pub(crate) struct Staging {
    prefix: String,
}

/// Where a pass may have staged something, and under which names.
#[derive(Serialize, Deserialize)]
pub(crate) struct StagingRecord {
    format: Format,
    token: String,
    directories: BTreeSet<PathBuf>,
}

impl StagingLog {
    pub(crate) fn new(state: &Path) -> Self {
        Self { path: state.join(RECORD), on_disk: Mutex::default() }
    }

    /// Returns once a power cut would leave a record of these directories. The entries of the
    /// batch before must be live or removed by now.
    pub(crate) fn begin(&self, mut directories: BTreeSet<PathBuf>) -> Result<Staging, Failure> {
        let mut on_disk = self.on_disk.lock().unwrap_or_else(PoisonError::into_inner);
        let record = match on_disk.take() {
            Some(known) if known.directories.is_superset(&directories) => known,
            earlier => {
                let earlier = earlier.map(|it| it.directories).unwrap_or_default();
                if earlier.len() + directories.len() <= MAX_KEPT_DIRECTORIES {
                    directories.extend(earlier);
                }
                let record = StagingRecord { format: Format, token: random_token(), directories };
                record::write(&self.path, &record)?;
                record
            }
        };
        Ok(Staging {
            prefix: format!("{PREFIX}{}-{}", on_disk.insert(record).token, random_token()),
        })
    }
}

/// Each batch's names are random, so that nobody who shares a directory can take them first.
fn random_token() -> String {
    format!("{:016x}", RandomState::new().build_hasher().finish())
}

impl Drop for StagingLog {
    fn drop(&mut self) {
        if self.on_disk.get_mut().is_ok_and(|record| record.is_some()) {
            // If the record stays, the next pass only looks for leftovers that aren't there.
            let _ = record::remove(&self.path);
        }
    }
}

impl Staging {
    /// The name is hidden and has no extension, so that no pattern such as `*.conf` matches it.
    pub(crate) fn name(&self, index: usize) -> OsString {
        format!("{}-{index}~", self.prefix).into()
    }
}

impl StagingRecord {
    /// Removes the entries that a killed pass had staged, and returns their number.
    pub(crate) fn recover(state: &Path) -> Result<usize, Failure> {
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
                            Failure::io_at("remove staged files from", &directory.path, errno)
                        })?;
                    }
                }
            }
        }
        record::remove(&path).map(|()| removed)
    }

    fn sweep(&self, directory: &OpenDirectory) -> nix::Result<usize> {
        let prefix = format!("{PREFIX}{}-", self.token);
        let mut names = entry::entries(&directory.reopen()?)?;
        names.retain(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()));
        names.iter().try_for_each(|name| discard(directory, name)).map(|()| names.len())
    }
}

/// Removes a staged entry, which may be a whole tree.
pub(crate) fn discard(directory: &OpenDirectory, name: &OsStr) -> nix::Result<()> {
    match unistd::unlinkat(&directory.fd, name, UnlinkatFlags::NoRemoveDir) {
        Err(Errno::EISDIR) => {
            let inner = directory.enter(name)?;
            entry::entries(&inner.reopen()?)?.iter().try_for_each(|name| discard(&inner, name))?;
            unistd::unlinkat(&directory.fd, name, UnlinkatFlags::RemoveDir)
        }
        other => other,
    }
}

/// A finished inode under a hidden name. It is removed when dropped, unless it went live.
pub(crate) struct Staged {
    directory: Arc<OpenDirectory>,
    pub(crate) name: OsString,
    pub(crate) entry: Option<OpenEntry>,
    pub(crate) live: bool,
}

impl Staged {
    pub(crate) fn create(
        action: &Action<'_>,
        name: OsString,
        labeller: &io::Result<Option<Labeller>>,
        options: &Options,
        pass: &dyn ApplyContext,
    ) -> Result<Self, Failure> {
        let failed = |error| action.spec.failed("write", error);
        let (mut staged, entry) = Self::begin(action, name).map_err(failed)?;
        match action.spec.content.and_then(|content| content.fetch()) {
            Some(fetch) => download::file(fetch, &entry.file, options, pass)?,
            None => fill(action, &entry).map_err(failed)?,
        }
        set_metadata(action, &entry).map_err(failed)?;
        if let Some(labeller) = labeller.as_ref().map_err(Failure::new)? {
            set_label(action, &entry, labeller).map_err(failed)?;
        }
        staged.entry = Some(entry);
        Ok(staged)
    }

    /// Even a directory is staged: a kill must not leave one without its owner and mode.
    fn begin(action: &Action<'_>, name: OsString) -> io::Result<(Self, OpenEntry)> {
        let (directory, file_type) = (&action.directory, action.spec.file_type);
        let file = match file_type {
            FileType::Directory => {
                stat::mkdirat(&directory.fd, &*name, Mode::S_IRWXU).map(|()| None)
            }
            FileType::Symlink => {
                unistd::symlinkat(action.spec.link_to.unwrap_or_default(), &directory.fd, &*name)
                    .map(|()| None)
            }
            _ => {
                let flags = OFlag::O_RDWR | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
                let private = Mode::S_IRUSR | Mode::S_IWUSR;
                fcntl::openat(&directory.fd, &*name, flags, private).map(|fd| Some(File::from(fd)))
            }
        }?;
        let staged = Self { directory: Arc::clone(directory), name, entry: None, live: false };
        let entry = match file {
            Some(file) => OpenEntry { stat: stat::fstat(&file)?, file },
            None => OpenEntry::open(directory, &staged.name, file_type)?,
        };
        Ok((staged, entry))
    }

    /// A symlink has no data of its own: it is synced with its directory.
    pub(crate) fn sync(&self) -> io::Result<()> {
        match &self.entry {
            Some(entry) if entry.file_type() != FileType::Symlink => entry.file.sync_all(),
            _ => Ok(()),
        }
    }
}

fn fill(action: &Action<'_>, entry: &OpenEntry) -> io::Result<()> {
    match (&action.secret, action.spec.content) {
        (Some(secret), _) => (&entry.file).write_all(secret.bytes())?,
        (None, Some(content)) => content.write_to(&entry.file)?,
        (None, None) => {}
    }
    Ok(())
}

fn set_metadata(action: &Action<'_>, entry: &OpenEntry) -> io::Result<()> {
    let old = action.old.as_ref().filter(|old| old.file_type() == action.spec.file_type);
    let metadata = match old {
        Some(old) => action.metadata.or_as(&old.stat),
        None => Metadata {
            mode: action.metadata.mode.or(Some(default_mode(entry, action.spec.sensitive))),
            ..action.metadata
        },
    };
    metadata.set_on(
        entry,
        old.filter(|_| action.spec.file_type == FileType::File).map(|old| &old.file),
    )?;
    match action.purpose {
        Purpose::Rollback { acl: Some(acl) } => metadata::set_acl(&entry.file, acl),
        _ => Ok(()),
    }
}

/// A file that has taken the label of the file before it keeps as much as restorecon would.
fn set_label(action: &Action<'_>, entry: &OpenEntry, labeller: &Labeller) -> io::Result<()> {
    let (path, Some(kind)) = (&action.real_path, entry.file_type().labelled_as()) else {
        return Ok(());
    };
    let follows_a_file = action.old.as_ref().is_some_and(|old| old.file_type() == FileType::File);
    if follows_a_file && kind == EntryKind::File && action.metadata.inherit != Inherit::Nothing {
        labeller.correct(&entry.file, path, kind)
    } else {
        labeller.label_new(&entry.file, path, kind, &action.directory.path)
    }
}

/// A directory keeps the setgid bit that it inherits, as with mkdir.
fn default_mode(entry: &OpenEntry, sensitive: bool) -> u32 {
    match entry.file_type() {
        FileType::Directory => 0o755 | (entry.stat.st_mode & 0o2000),
        _ if sensitive => 0o600,
        _ => 0o644,
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if !self.live {
            // The caller is already reporting why the entry didn't go live.
            let _ = discard(&self.directory, &self.name);
        }
    }
}
