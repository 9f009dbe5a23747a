//! Follows the mount table. A mount changes what a path leads to, and raises no inotify event.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::interests::Dispatcher;
use crate::daemon::problems::Subject;

const TABLE: &str = "/proc/self/mountinfo";
/// A host that runs containers has a long table that changes often.
const REST_BETWEEN_READINGS: Duration = Duration::from_millis(250);

#[derive(Debug, PartialEq, Eq, Hash)]
struct Mount {
    /// The fields that tell one mount at a path from the next: its ids, its device and its root.
    identity: Vec<u8>,
    mount_point: PathBuf,
    /// A repair that failed on a read-only mount is worth another try after a remount.
    is_read_only: bool,
}

pub(super) fn listen(dispatcher: &Dispatcher) {
    let Err(error) = follow(dispatcher);
    let warning =
        format!("mounts are noticed only at each interval: can't follow {TABLE}: {error}");
    dispatcher.set_problem(Subject::MountEvents, Some(warning));
}

fn follow(dispatcher: &Dispatcher) -> io::Result<std::convert::Infallible> {
    let table = File::open(TABLE)?;
    let mut known = parse(&fs::read(TABLE)?);
    dispatcher.set_problem(Subject::MountEvents, None);
    loop {
        // proc(5): a change to the table is a priority event on every open descriptor of it.
        match poll(&mut [PollFd::new(table.as_fd(), PollFlags::POLLPRI)], PollTimeout::NONE) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(errno) => return Err(errno.into()),
        }
        let current = parse(&fs::read(TABLE)?);
        for mount in known.symmetric_difference(&current) {
            dispatcher.path_changed(&mount.mount_point);
        }
        known = current;
        std::thread::sleep(REST_BETWEEN_READINGS);
    }
}

/// Returns the mount point that `path` lies under, unless that is the root.
pub(super) fn mount_point_of(path: &Path) -> Option<PathBuf> {
    let mount_points = parse(&fs::read(TABLE).ok()?).into_iter().map(|mount| mount.mount_point);
    mount_points.filter(|point| path.starts_with(point) && point.parent().is_some()).max()
}

fn parse(table: &[u8]) -> HashSet<Mount> {
    let mount = |line: &[u8]| {
        let fields: Vec<_> = line.split(|&byte| byte == b' ').take(6).collect();
        let [identity @ .., mount_point, options] = fields.first_chunk::<6>()?;
        Some(Mount {
            identity: identity.join(&b' '),
            mount_point: OsString::from_vec(unescape(mount_point)).into(),
            is_read_only: options.starts_with(b"ro"),
        })
    };
    table.split(|&byte| byte == b'\n').filter_map(mount).collect()
}

/// The kernel writes white space and backslashes as a backslash and three octal digits.
fn unescape(field: &[u8]) -> Vec<u8> {
    let mut parts = field.split(|&byte| byte == b'\\');
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        bytes.extend(u8::from_str_radix(&String::from_utf8_lossy(digits), 8));
        bytes.extend(rest);
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_point_is_unescaped_and_a_short_line_is_skipped() {
        let table = parse(b"36 35 98:0 / /mnt/my\\040disk\\134 ro,noatime - ext4 /dev/a rw\n1 2\n");
        let found: Vec<_> = table.iter().map(|it| (&*it.mount_point, it.is_read_only)).collect();
        assert_eq!(found, [(Path::new("/mnt/my disk\\"), true)]);
    }
}
