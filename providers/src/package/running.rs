//! Whether a transaction that datum started is still running, even if that datum is gone.
//!
//! The package manager's own locks can't tell: it holds none while it starts, waits or resolves.
//! So the transaction inherits a locked log file as its output, and the kernel keeps that lock for
//! as long as the transaction lives. A daemon that a package's script starts may inherit the log
//! too, so the process id is recorded as well, and has the last word.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

use crate::options::Options;

pub(super) fn log(options: &Options) -> PathBuf {
    options.state.join("packages.log")
}

fn pid_file(options: &Options) -> PathBuf {
    options.state.join("packages.pid")
}

/// Makes the locked log for a transaction that is about to start. The log is a new file, since a
/// daemon may still have the old one open.
pub(super) fn open_log(options: &Options) -> io::Result<File> {
    for path in [log(options), pid_file(options)] {
        match fs::remove_file(path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(log(options))?;
    file.lock()?;
    Ok(file)
}

/// If this fails the lock alone decides, which errs on the side of waiting.
pub(super) fn record_start(options: &Options, pid: u32) {
    let _ = fs::write(pid_file(options), pid.to_string());
}

pub(super) fn record_end(options: &Options, log: &File) {
    // While a daemon could still hold the lock, the process id has to stay.
    if log.unlock().is_ok() {
        let _ = fs::remove_file(pid_file(options));
    }
}

/// Describes datum's own transaction, if one is running.
pub(super) fn own_transaction(options: &Options) -> Option<String> {
    let log = File::open(log(options)).ok()?;
    if !matches!(log.try_lock_shared(), Err(TryLockError::WouldBlock)) {
        return None;
    }
    let what = "a package transaction that datum started is still running";
    let recorded = fs::read_to_string(pid_file(options)).ok();
    let Some(pid) = recorded.and_then(|text| text.parse::<u32>().ok()) else {
        return Some(what.into());
    };
    // A process that has since been given the same id doesn't write to this log.
    let inode = |file: io::Result<fs::Metadata>| file.ok().map(|it| (it.dev(), it.ino()));
    let is_log = |fd| inode(fs::metadata(format!("/proc/{pid}/fd/{fd}"))) == inode(log.metadata());
    (is_log(1) || is_log(2)).then(|| format!("{what} (process {pid})"))
}

#[cfg(test)]
mod tests {
    use std::process::{Child, Command, Stdio};

    use super::*;

    fn writing_to(log: &File) -> Child {
        Command::new("cat").stdin(Stdio::piped()).stdout(log.try_clone().unwrap()).spawn().unwrap()
    }

    #[test]
    fn a_transaction_runs_until_its_own_process_ends_whatever_it_leaves_behind() {
        let state = tempfile::tempdir().unwrap();
        let options = Options::new(state.path().into());
        assert_eq!(own_transaction(&options), None);

        let log = open_log(&options).unwrap();
        let (mut transaction, mut daemon) = (writing_to(&log), writing_to(&log));
        drop(log);
        assert!(own_transaction(&options).is_some(), "killed before it recorded the process");
        record_start(&options, transaction.id());
        assert!(own_transaction(&options).is_some());

        transaction.wait().unwrap();
        assert_eq!(own_transaction(&options), None);
        open_log(&options).unwrap();
        daemon.wait().unwrap();
    }
}
