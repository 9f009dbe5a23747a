//! Runs other programs: an argument list, a fixed environment, a deadline and capped output.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::failure::Failure;
use crate::refusal;

pub(crate) const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// We parse standard output, so more than this is an error. Of standard error we keep the end.
const MAX_STDOUT: usize = 32 << 20;
const MAX_STDERR: usize = 64 << 10;
const QUOTED_LINES: usize = 15;

/// Where a program is installed, whatever the caller's `PATH`.
pub fn locate(program: &str) -> Option<PathBuf> {
    PATH.split(':').map(|directory| Path::new(directory).join(program)).find(|path| path.is_file())
}

/// A program to run, in a process group of its own and with nothing of our environment.
pub fn program(name: &str) -> Command {
    let mut command = Command::new(locate(name).unwrap_or_else(|| name.into()));
    command.env_clear().env("PATH", PATH).env("LC_ALL", "C.UTF-8").env("HOME", "/root");
    command.current_dir("/").stdin(Stdio::null()).process_group(0);
    command
}

/// Returns standard input that holds these bytes. A pipe would need a writer for as long as the
/// program reads, and a file would put a secret on disk.
pub(crate) fn input(bytes: &[u8]) -> io::Result<File> {
    let mut file = File::from(memfd_create("stdin", MFdFlags::MFD_CLOEXEC)?);
    file.write_all(bytes)?;
    file.rewind().map(|()| file)
}

/// The program's name and first word, for messages.
fn title(command: &Command) -> String {
    let name = Path::new(command.get_program()).file_name().unwrap_or_default().to_string_lossy();
    match command.get_args().next().and_then(OsStr::to_str).filter(|word| !word.starts_with('-')) {
        Some(word) => format!("{name} {word}"),
        None => name.into(),
    }
}

pub(crate) fn spawn(command: &mut Command) -> Result<Child, Failure> {
    command.spawn().map_err(|error| {
        let (title, program) = (title(command), Path::new(command.get_program()));
        Failure::new(format!("can't run `{title}`: {}", refusal::describe_start(&error, program)))
    })
}

/// What a program that ran to its end left.
#[derive(Debug)]
pub struct Output {
    title: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Standard output, if the program succeeded.
    pub fn success(self) -> Result<String, Failure> {
        if self.status.success() {
            return Ok(self.stdout);
        }
        let words = if self.stderr.trim().is_empty() { &self.stdout } else { &self.stderr };
        Err(Failure::new(format!("`{}` failed ({})", self.title, self.status))
            .quote_and_explain(&last_lines(words)))
    }
}

pub(crate) fn last_lines(text: &str) -> String {
    let lines = text.split(['\n', '\r']).filter(|line| !line.trim().is_empty());
    let mut last: Vec<_> =
        lines.rev().take(QUOTED_LINES).map(|line| &line[..line.floor_char_boundary(500)]).collect();
    last.reverse();
    last.join("\n")
}

/// Runs a program to its end, or kills it and its children at the deadline.
pub(crate) fn run(command: &mut Command, timeout: Duration) -> Result<Output, Failure> {
    run_within(command.stdout(Stdio::piped()), timeout, "reconciliation.actionTimeout", &|| None)
}

/// The same for a command whose standard output has been set. `setting` names the deadline, and
/// `veto` is asked every moment for a reason to stop it sooner.
pub fn run_within(
    command: &mut Command,
    timeout: Duration,
    setting: &str,
    veto: &dyn Fn() -> Option<String>,
) -> Result<Output, Failure> {
    let child = spawn(command.stderr(Stdio::piped()))?;
    finish(child, title(command), timeout, setting, veto)
}

/// Waits for a child whose standard error is a pipe, as [`run_within`] does.
pub(crate) fn finish(
    mut child: Child,
    title: String,
    timeout: Duration,
    setting: &str,
    veto: &dyn Fn() -> Option<String>,
) -> Result<Output, Failure> {
    let mut streams =
        [child.stdout.take().map(OwnedFd::from), child.stderr.take().map(OwnedFd::from)]
            .map(|pipe| Stream { pipe: pipe.map(File::from), bytes: Vec::new() });
    let watched = watch(&mut child, &mut streams, timeout, veto);
    let [stdout, stderr] =
        streams.map(|stream| String::from_utf8_lossy(&stream.bytes).into_owned());
    match watched {
        Ok(status) => Ok(Output { title, status, stdout, stderr }),
        Err(error) => {
            if let Ok(group) = i32::try_from(child.id()) {
                // It may have just ended, which is all we want.
                let _ = killpg(Pid::from_raw(group), Signal::SIGKILL);
            }
            abandon(child);
            let failure =
                Failure::new(format!("`{title}` was stopped: {error}")).quote(&last_lines(&stderr));
            Err(match error.kind() {
                io::ErrorKind::TimedOut => {
                    failure.help(format!("if it needs longer, raise `{setting}`"))
                }
                _ => failure,
            })
        }
    }
}

/// Reaps a child whenever it ends, without our waiting for that.
pub(crate) fn abandon(mut child: Child) {
    // Without a thread it stays a zombie until we exit, which harms nothing.
    let _ = std::thread::Builder::new().spawn(move || child.wait());
}

struct Stream {
    pipe: Option<File>,
    bytes: Vec<u8>,
}

fn watch(
    child: &mut Child,
    streams: &mut [Stream; 2],
    timeout: Duration,
    veto: &dyn Fn() -> Option<String>,
) -> io::Result<ExitStatus> {
    let deadline = Instant::now() + timeout;
    let mut nap = Duration::from_micros(100);
    let mut drained = 0;
    loop {
        // Asked before reading, so that all it wrote is in the pipes by then. A grandchild may
        // hold those open, or go on filling them, so their end is not waited for.
        let status = child.try_wait()?;
        let wait = if status.is_some() { PollTimeout::ZERO } else { PollTimeout::from(20_u8) };
        let open = streams.iter().any(|stream| stream.pipe.is_some());
        let read = open && read_some(streams, wait)?;
        if let Some(status) = status {
            drained += 1;
            if !read || drained > 32 {
                return Ok(status);
            }
        } else if Instant::now() >= deadline {
            let why = format!("it did not finish in {}", humantime::format_duration(timeout));
            return Err(io::Error::new(io::ErrorKind::TimedOut, why));
        } else if let Some(why) = veto() {
            return Err(io::Error::other(why));
        } else if !open {
            std::thread::sleep(nap);
            nap = (nap * 2).min(Duration::from_millis(20));
        }
        if streams[0].bytes.len() > MAX_STDOUT {
            return Err(io::Error::other("it printed more than 32 MiB"));
        }
        let stderr = &mut streams[1].bytes;
        stderr.drain(..stderr.len().saturating_sub(MAX_STDERR));
    }
}

/// Whether any pipe had something to give, be it only its end.
fn read_some(streams: &mut [Stream; 2], wait: PollTimeout) -> io::Result<bool> {
    let pipes = streams.iter().filter_map(|stream| stream.pipe.as_ref());
    let mut polled: Vec<_> =
        pipes.map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN)).collect();
    match poll(&mut polled, wait) {
        Err(nix::Error::EINTR) => return Ok(true),
        other => other?,
    };
    let ready: Vec<bool> = polled.iter().map(|pipe| pipe.any().unwrap_or(true)).collect();
    let mut buffer = [0; 64 * 1024];
    for (stream, _) in
        streams.iter_mut().filter(|it| it.pipe.is_some()).zip(&ready).filter(|it| *it.1)
    {
        match stream.pipe.as_mut().map_or(Ok(0), |pipe| pipe.read(&mut buffer))? {
            0 => stream.pipe = None,
            read => stream.bytes.extend_from_slice(&buffer[..read]),
        }
    }
    Ok(ready.contains(&true))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str, timeout_ms: u64) -> Result<Output, Failure> {
        run(program("sh").args(["-c", script]), Duration::from_millis(timeout_ms))
    }

    #[test]
    fn a_child_gets_a_fixed_environment_and_no_input() {
        let output = run(&mut program("env"), Duration::from_secs(30)).unwrap();
        assert_eq!(output.stdout, format!("HOME=/root\nLC_ALL=C.UTF-8\nPATH={PATH}\n"));
        assert_eq!(shell("cat; echo end", 30_000).unwrap().stdout, "end\n");
    }

    #[test]
    fn a_failure_quotes_the_program() {
        let failure =
            shell("echo no such thing >&2; exit 3", 30_000).unwrap().success().unwrap_err();
        assert_eq!(failure.to_string(), "`sh` failed (exit status: 3)\n  no such thing");
    }

    #[test]
    fn a_child_that_hangs_or_prints_for_ever_is_stopped() {
        for (script, timeout, cause) in [
            ("sleep 600", 100, "did not finish in 100ms"),
            ("exec >&- 2>&-; sleep 600", 100, "did not finish in 100ms"),
            ("yes >&2", 100, "did not finish in 100ms"),
            ("yes", 60_000, "more than 32 MiB"),
        ] {
            let failure = shell(script, timeout).unwrap_err().to_string();
            assert!(failure.contains(cause) && failure.len() < 1000, "{script}: {failure}");
        }
    }

    #[test]
    fn a_grandchild_that_holds_the_pipe_is_not_waited_for() {
        let output = shell("sleep 600 & echo $!", 30_000).unwrap();
        let grandchild = Pid::from_raw(output.stdout.trim().parse().unwrap());
        nix::sys::signal::kill(grandchild, Signal::SIGKILL).unwrap();
    }

    #[test]
    fn long_output_arrives_whole() {
        assert_eq!(shell("seq 200000", 30_000).unwrap().stdout.lines().count(), 200_000);
    }
}
