//! The mounts that can stop answering, and reading a path that may lie on one of them.
//!
//! A call to a local filesystem returns, so it is made directly. A call to a filesystem that has a
//! server may never return, so it is made on a thread that can be abandoned.

use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use nix::fcntl::OFlag;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::mount_table::{self, Entry};
use crate::command;
use crate::deadline::{self, Unanswered};

/// The filesystems that wait for a server or a daemon. A type such as `fuse.sshfs` counts by its
/// first word.
const REMOTE_TYPES: &str = "9p afs autofs beegfs ceph cifs coda fuse fuseblk gfs2 glusterfs gpfs \
                            lustre nfs nfs4 ocfs2 pvfs2 smb3 vboxsf virtiofs";
/// As many as the kernel follows.
const MAX_LINKS: usize = 40;
const PROBE_VALID_FOR: Duration = Duration::from_secs(1);
const MAX_FILE_BYTES: u64 = 256 << 20;

pub(crate) struct Mount {
    pub(crate) point: PathBuf,
    /// Holds the mount's id, so that a new mount at the same point starts with a clean record.
    pub(crate) subject: String,
    is_fuse: bool,
    last_answer: Mutex<Option<Instant>>,
}

impl Mount {
    /// Returns `None` for a local filesystem.
    fn if_remote(entry: Entry) -> Option<Self> {
        let Entry { id, mount_point: point, filesystem_type: kind, .. } = entry;
        let family = kind.split('.').next()?;
        REMOTE_TYPES.split(' ').find(|remote| *remote == family)?;
        // Nothing runs without the root filesystem, and nothing is managed in the kernel's own.
        if point == Path::new("/") || point.starts_with("/proc") || point.starts_with("/sys") {
            return None;
        }
        Some(Self {
            subject: format!("the {kind} filesystem at {} (mount {id})", point.display()),
            is_fuse: family.starts_with("fuse"),
            point,
            last_answer: Mutex::default(),
        })
    }

    /// Checks that the server answers at all. An error from the server is an answer.
    pub(crate) fn probe(&self) -> Result<(), Unanswered> {
        let mut last_answer = self.last_answer.lock().unwrap_or_else(PoisonError::into_inner);
        if last_answer.is_some_and(|then| then.elapsed() < PROBE_VALID_FOR) {
            return Ok(());
        }
        let (point, is_fuse) = (self.point.clone(), self.is_fuse);
        deadline::within(&self.subject, deadline::short_wait(), move || {
            if is_fuse {
                // Once a FUSE server has taken a request, not even SIGKILL ends the wait for its
                // answer. A thread of ours would keep datum from exiting, so a child asks.
                let mut stat = command::program("timeout");
                stat.args(["--foreground", "60", "stat", "--file-system"]).arg(point);
                let _ = stat.stdout(Stdio::null()).stderr(Stdio::null()).status();
            } else {
                let _ = nix::sys::statvfs::statvfs(&point);
            }
        })?;
        *last_answer = Some(Instant::now());
        Ok(())
    }

    pub(crate) fn run<T: Send + 'static>(
        &self,
        call: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Unanswered> {
        self.probe()?;
        deadline::within(&self.subject, deadline::short_wait(), call)
    }
}

/// The remote mounts of this moment. Most hosts have none, and then no question costs a system call.
#[derive(Clone, Default)]
pub(crate) struct Mounts(Arc<[Arc<Mount>]>);

impl Mounts {
    pub(crate) fn current() -> Self {
        static CACHE: Mutex<Option<(File, Mounts)>> = Mutex::new(None);
        let mut cache = CACHE.lock().unwrap_or_else(PoisonError::into_inner);
        // The kernel raises POLLPRI on the open table when anything is mounted or unmounted.
        if let Some((table, mounts)) = &*cache
            && poll(&mut [PollFd::new(table.as_fd(), PollFlags::POLLPRI)], PollTimeout::ZERO)
                == Ok(0)
        {
            return mounts.clone();
        }
        let read = || -> io::Result<_> {
            let (mut table, mut bytes) = (File::open(mount_table::TABLE)?, Vec::new());
            table.read_to_end(&mut bytes)?;
            Ok((table, Self::parse(&bytes)))
        };
        // Without /proc, as in an image build, every filesystem counts as local.
        *cache = read().ok();
        cache.as_ref().map(|(_, mounts)| mounts.clone()).unwrap_or_default()
    }

    fn parse(table: &[u8]) -> Self {
        Self(mount_table::parse(table).filter_map(Mount::if_remote).map(Arc::new).collect())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The innermost remote mount at or above a path that has no symlinks.
    pub(crate) fn covering(&self, path: &Path) -> Option<&Arc<Mount>> {
        let above = self.0.iter().filter(|mount| path.starts_with(&mount.point));
        above.max_by_key(|mount| mount.point.as_os_str().len())
    }

    /// Follows the symlinks of `path` until it enters a remote mount, and keeps the rest as it is.
    pub(crate) fn resolve_locally(&self, path: &Path) -> PathBuf {
        let mut path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        'links: for _ in 0..MAX_LINKS {
            let (mut real, mut ahead) = (PathBuf::new(), path.components());
            while let Some(component) = ahead.next() {
                if component == Component::ParentDir {
                    real.pop();
                    continue;
                }
                real.push(component);
                if self.covering(&real).is_some() {
                    real.extend(ahead);
                    return real;
                }
                if let Ok(target) = real.read_link() {
                    real.pop();
                    path = real.join(target).join(ahead.as_path());
                    continue 'links;
                }
            }
            return real;
        }
        path
    }

    /// The remote mount that a call on `path` would reach.
    pub(crate) fn holding(&self, path: &Path) -> Option<&Arc<Mount>> {
        if self.is_empty() { None } else { self.covering(&self.resolve_locally(path)) }
    }

    /// Makes a call that only reads `path`, with a deadline if the path is on a remote mount.
    pub(crate) fn ask<T: Send + 'static>(
        &self,
        path: &Path,
        call: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let Some(mount) = self.holding(path) else { return call(path) };
        let path = path.to_owned();
        mount.run(move || call(&path))?
    }
}

/// Runs a call that uses `path` through [`deadline::within`]. The path's mount is checked first,
/// because a thread that waits for a FUSE server would keep this process from ever ending.
pub fn with_deadline<T: Send + 'static>(
    path: &Path,
    subject: &str,
    limit: Duration,
    call: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Unanswered> {
    let silence =
        |_| Unanswered::TimedOut { subject: subject.into(), limit: deadline::short_wait() };
    check_answers(path).map_err(silence)?;
    deadline::within(subject, limit, call)
}

/// Checks that the remote mount which holds `path` answers. A local path costs nothing.
pub fn check_answers(path: &Path) -> Result<(), Unanswered> {
    Mounts::current().holding(path).map_or(Ok(()), |mount| mount.probe())
}

/// Like [`std::fs::read`], but a named pipe, a device, a lease or a dead mount gives an error.
pub(crate) fn read(path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
    Mounts::current().ask(path.as_ref(), |path| {
        let flags = OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
        let file = OpenOptions::new().read(true).custom_flags(flags.bits()).open(path)?;
        let metadata = file.metadata()?;
        // Reading a directory fails by itself, with the usual error.
        if !metadata.is_file() && !metadata.is_dir() {
            return Err(io::Error::other("it is not a regular file"));
        }
        if metadata.len() > MAX_FILE_BYTES {
            return Err(io::Error::other("it is over the limit of 256 MiB"));
        }
        let mut bytes = Vec::with_capacity(usize::try_from(metadata.len()).unwrap_or(0));
        file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        Ok(bytes)
    })
}

/// As [`read`], with anything that is not UTF-8 replaced.
pub(crate) fn read_text(path: impl AsRef<Path>) -> io::Result<String> {
    read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_belongs_to_the_innermost_remote_mount_that_its_symlinks_lead_to() {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        let shown = root.display();
        let table = format!(
            "1 0 0:1 / / rw - nfs4 server:/ rw\n\
             2 1 0:2 / {shown}/my\\040home rw shared:1 - autofs systemd-1 rw\n\
             3 2 0:3 / {shown}/my\\040home/ann rw - fuse.sshfs ann@server: rw\n\
             4 1 8:1 / {shown}/disk rw - ext4 /dev/sda1 rw\n"
        );
        let mounts = Mounts::parse(table.as_bytes());
        std::os::unix::fs::symlink("disk/../my home", root.join("link")).unwrap();
        std::os::unix::fs::symlink("loop", root.join("loop")).unwrap();
        let point = |path| mounts.holding(&root.join(path)).map(|mount| mount.point.clone());
        assert_eq!(point("link/ann/file"), Some(root.join("my home/ann")));
        assert_eq!(point("my home/anna"), Some(root.join("my home")));
        assert_eq!(point("disk/file"), None);
        assert_eq!(point("loop/file"), None);
    }

    #[test]
    fn a_named_pipe_or_a_device_is_not_read() {
        let directory = tempfile::tempdir().unwrap();
        let pipe = directory.path().join("pipe");
        nix::unistd::mkfifo(&pipe, nix::sys::stat::Mode::S_IRWXU).unwrap();
        for path in [&pipe, Path::new("/dev/zero")] {
            assert_eq!(read(path).unwrap_err().to_string(), "it is not a regular file");
        }
    }
}
