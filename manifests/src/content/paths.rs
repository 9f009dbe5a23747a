//! Small operations on the paths of manifests and content files.

use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use nix::fcntl::OFlag;

/// Returns a path as messages show it, without a leading `./`.
pub(crate) fn shown(path: &Path) -> String {
    path.strip_prefix(".").unwrap_or(path).display().to_string()
}

/// Removes `.` and `..` from a path. Returns `None` if the path climbs above its start.
pub(crate) fn normalize(path: &Path) -> Option<PathBuf> {
    let mut normal = PathBuf::new();
    for part in path.components().filter(|part| *part != Component::CurDir) {
        if part != Component::ParentDir {
            normal.push(part);
        } else if !normal.pop() {
            return None;
        }
    }
    Some(normal)
}

/// Opens a file without waiting on a named pipe. It refuses a symlink, so that the caller can check
/// where the link leads.
pub(super) fn open(path: &Path) -> io::Result<fs::File> {
    let flags = OFlag::O_NONBLOCK | OFlag::O_NOFOLLOW;
    fs::OpenOptions::new().read(true).custom_flags(flags.bits()).open(path)
}
