//! The locks of the state directory. They are the kernel's, so they go when their holder does.
//!
//! A lock on a file excludes nobody once that file has been deleted. So each lock has a second
//! part, its reservation, which lies in the runtime directory and outlasts the state directory.

use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use datum_manifests::Digest;
use datum_providers::Failure;
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;

use super::holder::{AgentNotice, Holder, Liveness};
use crate::error::Error;

const RETRY_EVERY: Duration = Duration::from_millis(20);

pub(crate) struct Lock {
    path: PathBuf,
    file: File,
    holder: Holder,
    _reservation: Option<Reservation>,
}

impl Lock {
    /// `keep_waiting` is told who holds the lock, for as long as someone does.
    pub(crate) fn take(
        path: &Path,
        mut keep_waiting: impl FnMut(&str) -> bool,
    ) -> Result<Self, Error> {
        let reservation = Reservation::open(path);
        let file = loop {
            if reservation.as_ref().is_none_or(Reservation::try_take)
                && let Some(file) = try_lock(path)?
            {
                break file;
            }
            let holder = describe_holder(path);
            if !keep_waiting(&holder) {
                return Err(Error::Locked(holder));
            }
            std::thread::sleep(RETRY_EVERY);
        };
        let holder = Holder::this_process();
        let lock = Self { path: path.into(), file, holder, _reservation: reservation };
        lock.write_holder();
        Ok(lock)
    }

    pub(crate) fn file_was_deleted(&self) -> bool {
        !is_at(&self.file, &self.path)
    }

    /// Makes and locks the file again after it was deleted.
    pub(crate) fn restore_file(&mut self) -> Result<(), Failure> {
        self.file = try_lock(&self.path)?.ok_or_else(|| {
            let (path, holder) = (self.path.display(), describe_holder(&self.path));
            Failure::new(format!("{path} was deleted, and is now locked by {holder}"))
        })?;
        self.write_holder();
        Ok(())
    }

    /// Changes what `datum status` reads from the agent's lock.
    pub(crate) fn update_notice(&mut self, update: impl FnOnce(&mut AgentNotice)) {
        let before = self.holder.notice.clone();
        update(&mut self.holder.notice);
        if self.holder.notice != before {
            self.write_holder();
        }
    }

    /// Records that the holder is ending in good order.
    pub(crate) fn mark_released(&mut self) {
        self.holder.released = true;
        self.write_holder();
    }

    /// The record only informs others, so a full disk must not keep anyone from the lock.
    /// Overwriting in place needs no new block, and so works even then.
    fn write_holder(&self) {
        let Ok(record) = serde_json::to_vec(&self.holder) else { return };
        let length = self.file.write_all_at(&record, 0).map_or(0, |()| record.len());
        let _ = self.file.set_len(length as u64);
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.mark_released();
        }
    }
}

/// Returns what has become of the last holder, and what a live holder has to say. It returns
/// nothing if nobody has ever taken the lock.
pub(super) fn inspect(path: &Path) -> Option<(Liveness, AgentNotice)> {
    let Some(holder) = Holder::read(path) else {
        // An earlier version took the lock, or the disk was full. Only the kernel can tell more.
        let is_held = File::open(path).ok()?.try_lock_shared().is_err();
        let liveness = if is_held { Liveness::Running } else { Liveness::Stopped };
        return Some((liveness, AgentNotice::default()));
    };
    let liveness = holder.liveness();
    Some((liveness, if liveness.holds_the_lock() { holder.notice } else { AgentNotice::default() }))
}

fn describe_holder(path: &Path) -> String {
    match Holder::read(path) {
        Some(holder) if holder.liveness().holds_the_lock() => holder.to_string(),
        Some(holder) => format!(
            "see `fuser {}`; the last datum process to take the lock was {holder}",
            path.display()
        ),
        None if path.exists() => format!("see `fuser {}`", path.display()),
        None => {
            format!("a datum process that locked {} before that file was deleted", path.display())
        }
    }
}

fn open_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(path)
}

fn is_at(file: &File, path: &Path) -> bool {
    let inode = |metadata: std::fs::Metadata| (metadata.dev(), metadata.ino());
    matches!((file.metadata().map(inode), path.metadata().map(inode)), (Ok(a), Ok(b)) if a == b)
}

/// Returns the locked file, or nothing if another process has locked it.
fn try_lock(path: &Path) -> Result<Option<File>, Failure> {
    let failed = |error| Failure::io_at("lock", path, error);
    let opened = open_private(path).or_else(|error| match path.parent() {
        // The state directory was deleted while this process waited.
        Some(directory) if error.kind() == io::ErrorKind::NotFound => {
            datum_providers::selinux::create_directories(directory, 0o700)?;
            open_private(path)
        }
        _ => Err(error),
    });
    let file = opened.map_err(failed)?;
    match file.try_lock() {
        Ok(()) => Ok(is_at(&file, path).then_some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(failed(error)),
    }
}

/// A lock on one byte of an empty file. The lock's path decides which byte, so that one file
/// serves every lock of every state directory, and nothing has to be cleaned up.
struct Reservation {
    file: File,
    offset: libc::off_t,
}

impl Reservation {
    /// Returns nothing if there is no runtime directory to write to, as in some chroots.
    fn open(lock: &Path) -> Option<Self> {
        let directory = if nix::unistd::geteuid().is_root() {
            PathBuf::from("/run")
        } else {
            PathBuf::from(std::env::var_os("XDG_RUNTIME_DIR")?)
        };
        let real = lock.parent()?.canonicalize().ok()?.join(lock.file_name()?);
        // A chroot may share /run with its host, and still mean another directory by this path.
        let root = Path::new("/").metadata().ok()?;
        let name = format!("{} {} {}", root.dev(), root.ino(), real.display());
        let hash = u64::from_str_radix(Digest::of(name.as_bytes()).hex().get(..16)?, 16).ok()?;
        let offset = (hash % libc::off_t::MAX.unsigned_abs()).try_into().ok()?;
        Some(Self { file: open_private(&directory.join("datum.lock")).ok()?, offset })
    }

    /// Taking a reservation again does no harm. Where the kernel offers no such locks, the lock
    /// on the file has to be enough.
    fn try_take(&self) -> bool {
        let byte = libc::flock {
            l_type: libc::F_WRLCK as libc::c_short,
            l_whence: libc::SEEK_SET as libc::c_short,
            l_start: self.offset,
            l_len: 1,
            l_pid: 0,
        };
        let taken = fcntl(&self.file, FcntlArg::F_OFD_SETLK(&byte));
        !matches!(taken, Err(Errno::EAGAIN | Errno::EACCES))
    }
}
