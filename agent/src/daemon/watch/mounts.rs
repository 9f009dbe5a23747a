//! Follows the mount table. A mount changes what a path leads to, and raises no inotify event.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use datum_providers::mount_table::{self, Entry, TABLE};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::interests::Dispatcher;
use crate::daemon::problems::Subject;

/// A host that runs containers has a long table that changes often.
const REST_BETWEEN_READINGS: Duration = Duration::from_millis(250);

pub(super) fn listen(dispatcher: &Dispatcher) {
    let Err(error) = follow(dispatcher);
    let warning = format!(
        "can't watch {TABLE}, so datum finds changes to mounts only at each interval: {error}"
    );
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
        // A remount counts too, because a fix that failed on a read-only mount may now work.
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

fn parse(table: &[u8]) -> HashSet<Entry> {
    mount_table::parse(table).collect()
}
