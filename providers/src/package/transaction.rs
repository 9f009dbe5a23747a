//! Runs a package manager so that nothing that happens to us can interrupt it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;

use super::request::Request;
use super::running::{self, log};
use crate::command;
use crate::failure::{Ending, Failure};
use crate::options::Options;
use crate::provider::ApplyContext;
use crate::service::systemd_runs_here;

const POLL_INTERVAL: Duration = Duration::from_millis(25);

const TAIL_BYTES: u64 = 16 * 1024;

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

/// The result of a transaction that ran to its end.
pub(super) enum Exit {
    Succeeded,
    /// The text is the last lines of the transaction's output.
    Failed(String),
}

/// How the wait for a transaction ended.
pub(super) enum End {
    Exited(Exit),
    /// The transaction may still be running: datum stopped waiting, or its child was killed.
    LeftRunning(Failure),
}

/// The caller has asked [`ApplyContext::may_begin`]. Output goes to a file, because a pipe would break when we go.
pub(super) fn run(
    command: &mut Command,
    options: &Options,
    context: &dyn ApplyContext,
) -> Result<End, Failure> {
    let (log, timeout) = (&log(options), options.action_timeout);
    let failed = |error| Failure::io(format!("write {}", log.display()), error);
    let file = running::open_log(options).map_err(failed)?;
    command.stdout(file.try_clone().map_err(failed)?).stderr(file.try_clone().map_err(failed)?);
    let mut child = command::spawn(command).inspect_err(|_| running::record_end(options, &file))?;
    running::record_start(options, child.id());
    let start = Instant::now();
    let mut shown = String::new();
    let why = loop {
        match child.try_wait() {
            Ok(Some(status)) => {
                running::record_end(options, &file);
                if status.success() {
                    return Ok(End::Exited(Exit::Succeeded));
                }
                if let Some(signal) = status.signal() {
                    return Ok(End::LeftRunning(killed(signal, log)));
                }
                return Ok(End::Exited(Exit::Failed(command::last_lines(&tail(log)))));
            }
            Ok(None) if context.is_stopping() => break "datum was told to stop".to_owned(),
            Ok(None) if start.elapsed() > timeout => {
                break format!("{} had passed", humantime::format_duration(timeout));
            }
            Ok(None) => std::thread::sleep(POLL_INTERVAL),
            Err(error) => break format!("waiting for it failed ({error})"),
        }
        let tail = tail(log);
        if let Some(line) =
            tail.split(['\n', '\r']).rfind(|line| !line.trim().is_empty()).filter(|it| *it != shown)
        {
            shown = line.into();
            context.progress(line);
        }
    };
    command::abandon(child);
    Ok(End::LeftRunning(
        Failure::new(format!(
            "the package manager was still running when {why}; it was left to finish"
        ))
        .help(format!("its output goes to {}; run again when it has ended", log.display()))
        .still_running(),
    ))
}

/// dpkg outlives the apt-get that started it, so what the host shows now is not the outcome.
fn killed(signal: i32, log: &Path) -> Failure {
    Failure::new(format!(
        "the package manager was killed by signal {signal}; what it started may still be running"
    ))
    .quote(&command::last_lines(&tail(log)))
    .help(format!("its output is in {}; run again to finish the transaction", log.display()))
    .still_running()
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
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
        file.take(TAIL_BYTES).read_to_end(&mut bytes)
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

/// The transaction that is running: one of datum's own, or whichever holds one of `locks`.
pub(super) fn in_progress(locks: &[&str], options: &Options) -> Option<String> {
    running::own_transaction(options).or_else(|| lock_holder(locks))
}

/// Waits until no transaction is [`in_progress`], and another action may begin.
pub(super) fn wait_until_idle(
    locks: &[&str],
    options: &Options,
    context: &dyn ApplyContext,
) -> Result<(), Failure> {
    wait_while(|| in_progress(locks, options), options.action_timeout, context).map_err(|failure| {
        let is_ours = running::own_transaction(options).is_some();
        if is_ours && failure.ending() == Ending::Failed {
            failure.still_running()
        } else {
            failure
        }
    })
}

pub(super) fn wait_while(
    obstacle: impl Fn() -> Option<String>,
    timeout: Duration,
    context: &dyn ApplyContext,
) -> Result<(), Failure> {
    let start = Instant::now();
    loop {
        context.may_begin()?;
        let Some(obstacle) = obstacle() else { return Ok(()) };
        if start.elapsed() > timeout {
            let waited = start.elapsed().as_secs();
            return Err(Failure::new(format!("gave up waiting after {waited} s: {obstacle}"))
                .help("run again when it has ended; never delete the lock"));
        }
        context.progress(&format!("waiting: {obstacle}"));
        std::thread::sleep(POLL_INTERVAL * 4);
    }
}

/// The outcome of each change that has to wait for a transaction that its batch left running.
/// That transaction may yet make the change, as a dependency.
pub(super) fn not_begun() -> Failure {
    Failure::new(
        "this change was not begun, because an earlier package transaction was left to finish",
    )
    .help("run again when it has ended")
    .still_running()
}
