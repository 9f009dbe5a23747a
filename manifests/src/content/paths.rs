//! Small operations on the paths of manifests and content files.

use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use nix::fcntl::OFlag;

/// A path as messages give it.
pub(crate) fn shown(path: &Path) -> String {
    path.strip_prefix(".").unwrap_or(path).display().to_string()
}

/// Without `.` and `..`; nothing if it climbs out of where it starts.
pub(crate) fn tidy(path: &Path) -> Option<PathBuf> {
    let mut tidy = PathBuf::new();
    for part in path.components().filter(|part| *part != Component::CurDir) {
        if part != Component::ParentDir {
            tidy.push(part);
        } else if !tidy.pop() {
            return None;
        }
    }
    Some(tidy)
}

/// Opening a named pipe must not hang, and a link is checked before it is followed.
pub(super) fn open(path: &Path) -> io::Result<fs::File> {
    let flags = OFlag::O_NONBLOCK | OFlag::O_NOFOLLOW;
    fs::OpenOptions::new().read(true).custom_flags(flags.bits()).open(path)
}
