//! Runs an extension's program, and makes sure that nothing of it is left running.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use datum_manifests::{Content, Extension, ExtensionProgram, Kind};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::protocol::Verb;
use crate::command::{self, Output};
use crate::commands::running;
use crate::failure::Failure;
use crate::options::Options;

/// Every pass and every plan waits for `observe`, so its default is shorter than that of an action.
const OBSERVE_TIMEOUT: Duration = Duration::from_secs(60);
/// A child that is ending as the program ends, such as the last part of a pipeline, has this long.
const GRACE: Duration = Duration::from_secs(1);

pub(super) fn timeout(extension: &Extension, verb: Verb, options: &Options) -> Duration {
    extension.timeout().unwrap_or(match verb {
        Verb::Observe => OBSERVE_TIMEOUT.min(options.action_timeout),
        Verb::Apply => options.action_timeout,
    })
}

pub(super) fn run(
    kind: Kind,
    extension: &Extension,
    verb: Verb,
    input: &[u8],
    options: &Options,
    is_stopped: &dyn Fn() -> bool,
) -> Result<Output, Failure> {
    let (path, _kept_open) = match extension.program() {
        ExtensionProgram::Installed(name) => (installed(name)?, None),
        ExtensionProgram::Source(content) => {
            in_memory(content).map(|(path, file)| (path, Some(file))).map_err(|error| {
                Failure::io(format!("load the program of the extension {kind}"), error)
            })?
        }
    };
    let stdin = command::input(input).map_err(|error| Failure::io("prepare the request", error))?;
    let mut program = command::program(&path.to_string_lossy());
    program.arg(verb.to_string()).stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped());
    let child = program.spawn().map_err(|error| {
        let why = match error.kind() {
            std::io::ErrorKind::NotFound => "the interpreter on its first line is not installed\n\
                 help: name the interpreter's Package in the `requires` of this resource"
                .into(),
            _ => crate::refusal::describe_start(&error, &path),
        };
        Failure::new(format!("can't start the extension {kind}: {why}"))
    })?;
    let (group, title) = (i32::try_from(child.id()), format!("{kind} {verb}"));
    let _record = (verb == Verb::Apply).then(|| running::Record::of(&child, options));
    let veto = || is_stopped().then(|| "datum was told to stop".to_owned());
    let limit = timeout(extension, verb, options);
    let output = command::finish(child, title.clone(), limit, "timeout", &veto)?;
    if group.is_ok_and(|group| kill_leftovers(Pid::from_raw(group))) {
        let failure = Failure::new(format!("`{title}` left a process running, which datum killed"));
        return Err(failure.quote(&command::last_lines(&output.stderr)).help(
            "an extension must wait for its child processes; to run a daemon, use a Service",
        ));
    }
    Ok(output)
}

fn installed(name: &str) -> Result<PathBuf, Failure> {
    let path = Path::new(Extension::DIRECTORY).join(name);
    if !path.is_file() {
        return Err(Failure::new(format!(
            "the extension's program {} does not exist",
            path.display()
        ))
        .help("add the Package that installs the program to the `requires` of this resource"));
    }
    crate::trust::check_trusted(&path, "extension").map(|()| path)
}

/// Copies the program into memory. So exactly the bytes in the manifest's digest are run, whatever
/// the file's mode, and whether or not its filesystem allows programs.
///
/// The path goes through datum's own process, because a script's interpreter opens it again after
/// the child has closed its copy of the descriptor.
fn in_memory(content: &Content) -> std::io::Result<(PathBuf, File)> {
    let mut file = File::from(memfd_create("extension", MFdFlags::MFD_CLOEXEC)?);
    content.write_to(&mut file)?;
    let process = fs::canonicalize("/proc/self")?;
    Ok((process.join(format!("fd/{}", file.as_raw_fd())), file))
}

/// Kills what is left of a process group, and says whether there was anything.
fn kill_leftovers(group: Pid) -> bool {
    let deadline = Instant::now() + GRACE;
    while killpg(group, None).is_ok() && has_a_live_member(group) {
        if Instant::now() > deadline {
            return killpg(group, Signal::SIGKILL).is_ok();
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    false
}

/// A zombie counts as a member for `killpg`, and some containers have nobody who reaps them.
fn has_a_live_member(group: Pid) -> bool {
    let is_member = |entry: fs::DirEntry| {
        let status = fs::read_to_string(entry.path().join("stat")).ok()?;
        let mut fields = status.rsplit_once(") ")?.1.split(' ');
        Some(fields.next()? != "Z" && fields.nth(1)?.parse() == Ok(group.as_raw()))
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().any(|it| is_member(it) == Some(true))
}
