//! What stands at a path, held by descriptor so that it can't be swapped.

use std::ffi::OsStr;
use std::fmt;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;

use nix::dir::Dir;
use nix::errno::Errno;
use nix::fcntl::{self, AtFlags, OFlag};
use nix::sys::stat::{self, FileStat, Mode, SFlag};

use super::walk::{HANDLE, OpenDirectory};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sort {
    File,
    Directory,
    Symlink,
    Other(&'static str),
}

impl Sort {
    pub(super) fn of(stat: &FileStat) -> Self {
        match SFlag::from_bits_truncate(stat.st_mode & SFlag::S_IFMT.bits()) {
            SFlag::S_IFREG => Self::File,
            SFlag::S_IFDIR => Self::Directory,
            SFlag::S_IFLNK => Self::Symlink,
            SFlag::S_IFIFO => Self::Other("named pipe"),
            SFlag::S_IFSOCK => Self::Other("socket"),
            _ => Self::Other("device"),
        }
    }

    /// The observed `state` of a path that holds this in place of what is declared.
    pub(super) fn state(self) -> String {
        match self {
            // Saved plans and other people's programs compare this word, so it can't change.
            Self::Directory => "folder".into(),
            other => other.to_string(),
        }
    }
}

impl fmt::Display for Sort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::File => "regular file",
            Self::Directory => "directory",
            Self::Symlink => "symlink",
            Self::Other(name) => name,
        })
    }
}

/// The entry itself: the last component of a path is never followed.
pub(super) fn look(directory: &OpenDirectory, name: &OsStr) -> nix::Result<Option<FileStat>> {
    look_in(&directory.fd, name)
}

pub(super) fn look_in(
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
pub(super) struct Found {
    pub(super) file: File,
    pub(super) stat: FileStat,
}

impl Found {
    /// Opens what `look` saw. Looking first keeps us from opening a device.
    pub(super) fn open(directory: &OpenDirectory, name: &OsStr, sort: Sort) -> io::Result<Self> {
        let read = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
        let open = |flags| fcntl::openat(&directory.fd, name, flags, Mode::empty());
        let fd = match sort {
            Sort::File | Sort::Directory => match open(read | OFlag::O_NOATIME) {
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
        if Sort::of(&stat) != sort {
            return Err(io::Error::other("it was replaced just now; run again"));
        }
        Ok(Self { file: fd.into(), stat })
    }

    pub(super) fn sort(&self) -> Sort {
        Sort::of(&self.stat)
    }

    pub(super) fn size(&self) -> u64 {
        self.stat.st_size.unsigned_abs()
    }

    pub(super) fn link_target(&self) -> nix::Result<std::ffi::OsString> {
        fcntl::readlinkat(&self.file, "")
    }

    /// Whether `now` is the same file, with no write to it since it was opened.
    pub(super) fn is_still(&self, now: &FileStat) -> bool {
        let key = |it: &FileStat| (it.st_dev, it.st_ino, it.st_size, it.st_mtime, it.st_mtime_nsec);
        key(&self.stat) == key(now)
    }
}

/// The names in an open directory, in no order, read as they are needed.
pub(super) fn names(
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

/// The names in an open directory.
pub(super) fn entries(directory: &File) -> nix::Result<Vec<std::ffi::OsString>> {
    let mut names = names(directory)?.collect::<nix::Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}
