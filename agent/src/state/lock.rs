//! The one lock that covers a pass. It is the kernel's, so it goes when its holder does.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use datum_providers::Failure;

use crate::error::Error;

const RETRY_EVERY: Duration = Duration::from_millis(20);

pub(crate) struct Lock {
    _file: File,
}

impl Lock {
    pub(crate) fn take(
        path: &Path,
        mut keep_waiting: impl FnMut(&str) -> bool,
    ) -> Result<Self, Error> {
        let failed = |error| Failure::io(format!("lock {}", path.display()), error);
        let mut options = OpenOptions::new();
        let mut file = options
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(path)
            .map_err(failed)?;
        loop {
            match file.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(error)) => return Err(failed(error).into()),
                Err(TryLockError::WouldBlock) => {
                    let holder = holder(path);
                    if !keep_waiting(&holder) {
                        return Err(Error::Locked(holder));
                    }
                    std::thread::sleep(RETRY_EVERY);
                }
            }
        }
        let words: Vec<_> =
            std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
        // The name is a courtesy to whoever waits; a full disk must not keep us from the lock.
        let _ = file
            .set_len(0)
            .and_then(|()| write!(file, "`{}` (process {})", words.join(" "), std::process::id()));
        Ok(Self { _file: file })
    }
}

/// Whether the process that last took the lock is still there. Asking takes no lock.
pub(super) fn holder_runs(path: &Path) -> Option<bool> {
    let holder = fs::read_to_string(path).ok()?;
    let (words, pid) = holder.strip_prefix('`')?.strip_suffix(')')?.rsplit_once("` (process ")?;
    let running = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    Some(running.trim_end_matches('\0').replace('\0', " ") == words)
}

fn holder(path: &Path) -> String {
    let name = fs::read_to_string(path).ok().filter(|name| !name.is_empty());
    name.unwrap_or_else(|| format!("see `fuser {}`", path.display()))
}
