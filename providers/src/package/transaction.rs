//! Runs a package manager so that nothing that happens to us can interrupt it.

use std::fs::{File, OpenOptions};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;

use super::request::Request;
use crate::command;
use crate::failure::Failure;
use crate::provider::Pass;
use crate::registry::Options;
use crate::service::systemd_runs_here;

const LOOK_EVERY: Duration = Duration::from_millis(25);

const TAIL: u64 = 16 * 1024;

/// A program that outlives us. Under systemd it gets a scope of its own, since stopping our unit
/// kills all that is in it.
pub(super) fn detached(program: &str, options: &Options) -> Command {
    let mut command = match command::locate(program).filter(|_| systemd_runs_here()) {
        Some(path) => {
            let mut scope = command::program("systemd-run");
            scope.args([
                "--scope",
                "--quiet",
                "--collect",
                "--description=datum package transaction",
                "--",
            ]);
            scope.arg(path);
            scope
        }
        None => command::program(program),
    };
    // Our own package's script then leaves the restart to the agent, which has a report to save.
    command.envs(options.is_agent.then_some(("DATUM_RESTARTS_ITSELF", "1")));
    command
}

pub(super) fn log(options: &Options) -> PathBuf {
    options.state.join("packages.log")
}

/// How a transaction went.
pub(super) enum End {
    Succeeded,
    /// With the last of its output.
    Failed(String),
    /// We stopped waiting; it goes on.
    Left(Failure),
}

/// Output goes to a file, because a pipe would break when we go.
pub(super) fn run(
    command: &mut Command,
    options: &Options,
    pass: &dyn Pass,
) -> Result<End, Failure> {
    let (log, timeout) = (&log(options), options.action_timeout);
    let failed = |error| Failure::io(format!("write {}", log.display()), error);
    let file = OpenOptions::new()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(log)
        .map_err(failed)?;
    let mut child = command::spawn(command.stderr(file.try_clone().map_err(failed)?).stdout(file))?;
    let start = Instant::now();
    let mut shown = String::new();
    let why = loop {
        match child.try_wait() {
            Ok(Some(status)) if status.success() => return Ok(End::Succeeded),
            Ok(Some(_)) => return Ok(End::Failed(command::last_lines(&tail(log)))),
            Ok(None) if pass.is_stopping() => break "datum was told to stop".to_owned(),
            Ok(None) if start.elapsed() > timeout => {
                break format!("{} had passed", humantime::format_duration(timeout));
            }
            Ok(None) => std::thread::sleep(LOOK_EVERY),
            Err(error) => break format!("waiting for it failed ({error})"),
        }
        let tail = tail(log);
        if let Some(line) =
            tail.split(['\n', '\r']).rfind(|line| !line.trim().is_empty()).filter(|it| *it != shown)
        {
            shown = line.into();
            pass.progress(line);
        }
    };
    command::abandon(child);
    Ok(End::Left(
        Failure::new(format!(
            "the package manager was still running when {why}; it was left to finish"
        ))
        .help(format!("its output goes to {}; run again when it has ended", log.display())),
    ))
}

pub(super) fn failure(
    manager: &str,
    request: &Request<'_>,
    output: &str,
    options: &Options,
) -> Failure {
    let log = log(options);
    Failure::new(format!("{manager} failed to {} {}", request.verb(), request.name))
        .quote(output)
        .help(format!("the whole output of the last transaction is in {}", log.display()))
}

/// The end of the log, or nothing: it is only shown.
pub(super) fn tail(log: &Path) -> String {
    let mut bytes = Vec::new();
    let _ = File::open(log).and_then(|mut file| {
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL)))?;
        file.take(TAIL).read_to_end(&mut bytes)
    });
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Who holds one of a package manager's locks. Asking takes no lock.
pub(super) fn lock_holder(locks: &[&str]) -> Option<String> {
    locks.iter().find_map(|path| {
        let mut lock =
            libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
        fcntl(File::open(path).ok()?, FcntlArg::F_GETLK(&mut lock)).ok()?;
        if i32::from(lock.l_type) == libc::F_UNLCK {
            return None;
        }
        Some(match std::fs::read_to_string(format!("/proc/{}/comm", lock.l_pid)) {
            Ok(name) => format!("{} (process {}) holds {path}", name.trim(), lock.l_pid),
            Err(_) => format!("another process holds {path}"),
        })
    })
}

pub(super) fn wait_for_locks(
    locks: &[&str],
    timeout: Duration,
    pass: &dyn Pass,
) -> Result<(), Failure> {
    let start = Instant::now();
    while let Some(holder) = lock_holder(locks) {
        if start.elapsed() > timeout || pass.is_stopping() {
            return Err(Failure::new(format!(
                "gave up waiting after {} s: {holder}",
                start.elapsed().as_secs()
            ))
            .help("run again when it has ended; never delete the lock"));
        }
        pass.progress(&format!("waiting: {holder}"));
        std::thread::sleep(LOOK_EVERY * 4);
    }
    Ok(())
}
