//! Runs checks on threads that see the filesystem read-only. This catches mistakes, and not malice.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread::{Builder, scope};

use nix::errno::Errno;
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};

use crate::deadline::TICK;
use crate::failure::Failure;
use crate::{mount_table, mounts};

/// Programs need these for their sockets, locks and temporary files.
const WRITABLE: [&str; 4] = ["/tmp", "/run", "/dev", "/proc"];
const NOTHING: Option<&str> = None;

/// Runs `work` on `count` threads at once. A mount namespace belongs to a thread, and is inherited by
/// the threads and programs that it starts. So the rest of datum is not affected.
pub(crate) fn on_threads(count: usize, work: &(dyn Fn() + Sync)) -> Result<(), Failure> {
    let first = || {
        restrict_this_thread()?;
        scope(|threads| {
            // Fewer threads only take longer.
            (1..count).for_each(|_| _ = Builder::new().spawn_scoped(threads, work));
            work();
        });
        Ok(())
    };
    scope(|threads| {
        let thread = Builder::new()
            .spawn_scoped(threads, first)
            .map_err(|error| Failure::io("start a thread", error))?;
        thread.join().unwrap_or_else(|_| Err(Failure::new("the thread of the checks has failed")))
    })
}

fn restrict_this_thread() -> Result<(), Failure> {
    let failed = |errno| Failure::io("make the filesystem read-only for a check", errno);
    // A user other than root, or root in most containers, can't have a namespace. In a chroot, `/`
    // is no mount point.
    let private = || mount(NOTHING, "/", NOTHING, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NOTHING);
    match unshare(CloneFlags::CLONE_NEWNS).and_then(|()| private()) {
        Err(Errno::EPERM | Errno::EACCES | Errno::EINVAL) => return Ok(()),
        other => other.map_err(failed)?,
    }
    let table = std::fs::read("/proc/thread-self/mountinfo")
        .map_err(|error| Failure::io("list the mounts", error))?;
    let entries = Vec::from_iter(mount_table::parse(&table));
    for path in WRITABLE
        .into_iter()
        .filter(|path| entries.iter().all(|it| it.mount_point.as_os_str() != *path))
    {
        match mount(Some(path), path, NOTHING, MsFlags::MS_BIND | MsFlags::MS_REC, NOTHING) {
            Err(Errno::ENOENT) => {}
            other => other.map_err(failed)?,
        }
    }
    for entry in entries {
        let (path, options) = (&entry.mount_point, &entry.options);
        let is_spared =
            WRITABLE.iter().any(|it| path.starts_with(it)) || entry.filesystem_type == "autofs";
        if is_spared || options.starts_with("ro") || mounts::check_answers(path).is_err() {
            continue;
        }
        let kept = [
            ("nosuid", MsFlags::MS_NOSUID),
            ("nodev", MsFlags::MS_NODEV),
            ("noexec", MsFlags::MS_NOEXEC),
        ];
        let kept = kept.into_iter().filter(|(name, _)| options.split(',').any(|it| it == *name));
        let flags = MsFlags::from_iter(kept.map(|(_, flag)| flag))
            | MsFlags::MS_REMOUNT
            | MsFlags::MS_BIND
            | MsFlags::MS_RDONLY;
        // A mount that another one hides, or that belongs to a user's FUSE, can't be reached.
        match mount(NOTHING, path, NOTHING, flags, NOTHING) {
            Err(errno) if path.parent().is_none() => return Err(failed(errno)),
            _ => {}
        }
    }
    Ok(())
}

/// Runs `work` on another thread, and tells it when `may_wait`, which only this thread may call,
/// has become false.
pub(crate) fn relaying<T: Default + Send>(
    may_wait: &dyn Fn() -> bool,
    work: impl FnOnce(&(dyn Fn() -> bool + Sync)) -> T + Send,
) -> T {
    let (is_stopped, (sender, result)) = (&AtomicBool::new(false), mpsc::channel());
    scope(|threads| {
        let run = move || _ = sender.send(work(&|| is_stopped.load(Ordering::Relaxed)));
        let _ = Builder::new().spawn_scoped(threads, run);
        loop {
            match result.recv_timeout(TICK) {
                Err(mpsc::RecvTimeoutError::Timeout) => {
                    is_stopped.store(!may_wait(), Ordering::Relaxed)
                }
                other => return other.unwrap_or_default(),
            }
        }
    })
}
