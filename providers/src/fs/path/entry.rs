//! The entry at a path. It is held by descriptor, so that nobody can swap it for another.

use std::ffi::OsStr;
use std::fmt;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{self, AtFlags, OFlag};
use nix::sys::stat::{self, FileStat, Mode, SFlag};

use crate::selinux::EntryKind;

/// Opens an entry only to refer to it. This neither follows a symlink nor wakes a device.
pub(crate) const HANDLE: OFlag = OFlag::O_PATH.union(OFlag::O_NOFOLLOW).union(OFlag::O_CLOEXEC);

/// An open directory, and its path without symlinks.
#[derive(Debug)]
pub(crate) struct OpenDirectory {
    pub(crate) fd: OwnedFd,
    pub(crate) path: PathBuf,
}

impl OpenDirectory {
    /// Opens a directory inside this one. It fails on a symlink.
    pub(crate) fn enter(&self, name: &OsStr) -> nix::Result<Self> {
        let fd = fcntl::openat(&self.fd, name, HANDLE | OFlag::O_DIRECTORY, Mode::empty())?;
        Ok(Self { fd, path: self.path.join(name) })
    }

    /// Opens the directory for listing or syncing, which an `O_PATH` descriptor doesn't allow.
    pub(crate) fn reopen(&self) -> nix::Result<File> {
        let flags = OFlag::O_RDONLY | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
        fcntl::openat(&self.fd, ".", flags, Mode::empty()).map(File::from)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileType {
    File,
    Directory,
    Symlink,
    Other(&'static str),
}

impl FileType {
    pub(crate) fn of(stat: &FileStat) -> Self {
        match SFlag::from_bits_truncate(stat.st_mode & SFlag::S_IFMT.bits()) {
            SFlag::S_IFREG => Self::File,
            SFlag::S_IFDIR => Self::Directory,
            SFlag::S_IFLNK => Self::Symlink,
            SFlag::S_IFIFO => Self::Other("named pipe"),
            SFlag::S_IFSOCK => Self::Other("socket"),
            _ => Self::Other("device"),
        }
    }

    /// Returns `None` for a type that datum never makes.
    pub(crate) fn labelled_as(self) -> Option<EntryKind> {
        match self {
            Self::File => Some(EntryKind::File),
            Self::Directory => Some(EntryKind::Directory),
            Self::Symlink => Some(EntryKind::Symlink),
            Self::Other(_) => None,
        }
    }

    /// The observed `state` of a path that holds this in place of what is declared.
    pub(crate) fn state(self) -> String {
        match self {
            // Saved plans and other people's programs compare this word, so it can't change.
            Self::Directory => "folder".into(),
            other => other.to_string(),
        }
    }
}

impl fmt::Display for FileType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::File => "regular file",
            Self::Directory => "directory",
            Self::Symlink => "symlink",
            Self::Other(name) => name,
        })
    }
}

/// Returns the status of the entry itself. A symlink in the last component is not followed.
pub(crate) fn stat(directory: &OpenDirectory, name: &OsStr) -> nix::Result<Option<FileStat>> {
    stat_in(&directory.fd, name)
}

pub(crate) fn stat_in(
    directory: impl std::os::fd::AsFd,
    name: &OsStr,
) -> nix::Result<Option<FileStat>> {
    match stat::fstatat(directory, name, AtFlags::AT_SYMLINK_NOFOLLOW) {
        Err(Errno::ENOENT) => Ok(None),
        other => other.map(Some),
    }
}

/// An open file, directory or symlink.
#[derive(Debug)]
pub(crate) struct OpenEntry {
    pub(crate) file: File,
    pub(crate) stat: FileStat,
}

impl OpenEntry {
    /// Opens an entry of the type that [`stat`] reported. Knowing the type avoids opening a device.
    pub(crate) fn open(
        directory: &OpenDirectory,
        name: &OsStr,
        file_type: FileType,
    ) -> io::Result<Self> {
        let read = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
        let open = |flags| fcntl::openat(&directory.fd, name, flags, Mode::empty());
        let fd = match file_type {
            FileType::File | FileType::Directory => match open(read | OFlag::O_NOATIME) {
                // Only root and the owner may read without leaving an access time.
                Err(Errno::EPERM) => open(read),
                other => other,
            },
            _ => open(HANDLE),
        };
        let fd = fd.map_err(|errno| match errno {
            Errno::EWOULDBLOCK => io::Error::other("another process holds a lease on it"),
            other => other.into(),
        })?;
        let stat = stat::fstat(&fd)?;
        if FileType::of(&stat) != file_type {
            return Err(io::Error::other("it was replaced just now; run again"));
        }
        Ok(Self { file: fd.into(), stat })
    }

    pub(crate) fn file_type(&self) -> FileType {
        FileType::of(&self.stat)
    }

    pub(crate) fn size(&self) -> u64 {
        self.stat.st_size.unsigned_abs()
    }

    pub(crate) fn link_target(&self) -> nix::Result<std::ffi::OsString> {
        fcntl::readlinkat(&self.file, "")
    }

    /// Whether `now` is the same file, with no write to it since it was opened.
    pub(crate) fn is_unchanged(&self, now: &FileStat) -> bool {
        is_unchanged(&self.stat, now)
    }
}

/// Whether both describe the same file, with no write to it in between.
pub(crate) fn is_unchanged(then: &FileStat, now: &FileStat) -> bool {
    let key = |it: &FileStat| (it.st_dev, it.st_ino, it.st_size, it.st_mtime, it.st_mtime_nsec);
    key(then) == key(now)
}

/// The names in an open directory, in no order, read as they are needed.
pub(crate) fn names(
    directory: &File,
) -> nix::Result<impl Iterator<Item = nix::Result<std::ffi::OsString>> + use<>> {
    let flags = OFlag::O_RDONLY | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
    let entries = Dir::openat(directory, ".", flags, Mode::empty())?.into_iter();
    let names = entries.map(|entry| {
        crate::deadline::report_progress().map_err(|_| Errno::ECANCELED)?;
        Ok(OsStr::from_bytes(entry?.file_name().to_bytes()).to_owned())
    });
    Ok(names.filter(|name| !name.as_ref().is_ok_and(|name| name == "." || name == "..")))
}

/// Returns the names in an open directory, sorted.
pub(crate) fn entries(directory: &File) -> nix::Result<Vec<std::ffi::OsString>> {
    let mut names = names(directory)?.collect::<nix::Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}
