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

/// Opens a file without waiting on a named pipe. It refuses a symlink, so that the caller can check
/// where the link leads.
pub(super) fn open(path: &Path) -> io::Result<fs::File> {
    let flags = OFlag::O_NONBLOCK | OFlag::O_NOFOLLOW;
    fs::OpenOptions::new().read(true).custom_flags(flags.bits()).open(path)
}
