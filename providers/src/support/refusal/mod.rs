//! Finds out why the kernel refused something. Its own answer, "Permission denied", tells root
//! nothing. This code runs only after a failure.

mod path;
mod process;

use std::io;
use std::path::Path;

use nix::errno::Errno;
use nix::unistd::geteuid;

/// The error in words, and a `help:` line if there is something to say of its cause.
pub(crate) fn describe(error: &io::Error, path: Option<&Path>) -> String {
    let Some(errno) = error.raw_os_error().map(Errno::from_raw) else { return error.to_string() };
    match help(errno, path) {
        Some(help) => format!("{}\nhelp: {help}", errno.desc()),
        None => errno.desc().into(),
    }
}

/// Describes the failure of a step that is a part of some larger one, and concerns another path.
pub(crate) fn in_step(verb: &str, path: &Path, error: io::Error) -> io::Error {
    let cause = describe(&error, Some(path));
    io::Error::new(error.kind(), format!("can't {verb} {}: {cause}", path.display()))
}

fn help(errno: Errno, path: Option<&Path>) -> Option<String> {
    Some(match errno {
        Errno::ENOSPC | Errno::EDQUOT => "the disk is full; free some space on it".into(),
        Errno::EROFS => path
            .and_then(path::why_read_only)
            .unwrap_or_else(|| "mount the filesystem read-write".into()),
        Errno::EACCES | Errno::EPERM if !geteuid().is_root() => "run datum as root".into(),
        Errno::EACCES | Errno::EPERM => why_root_was_refused(errno, path),
        _ => return None,
    })
}

/// A cause that the path shows is certain. A limit on this process is only a likely cause, because
/// the kernel doesn't say which of its checks has failed.
fn why_root_was_refused(errno: Errno, path: Option<&Path>) -> String {
    if let Some(cause) = path.and_then(|path| path::why_refused(errno, path)) {
        return cause;
    }
    let limits = process::limits(errno, path.and_then(path::label).as_deref());
    if limits.is_empty() {
        return "datum found no limit on root that explains this; look for a denial in \
                `journalctl -k`, and for an immutable file with `lsattr`"
            .into();
    }
    limits.join("\nhelp: ")
}

/// As [`describe`], for a program that couldn't be started.
pub(crate) fn describe_start(error: &io::Error, program: &Path) -> String {
    let is_refused = error.raw_os_error() == Some(Errno::EACCES as i32);
    match is_refused.then(|| path::why_not_executable(program)).flatten() {
        Some(help) => format!("{}\nhelp: {help}", Errno::EACCES.desc()),
        None => describe(error, program.is_absolute().then_some(program)),
    }
}

/// Says why a program that ran as root was refused something, if its output says that it was.
pub(crate) fn why_program_was_refused(output: &str) -> Option<String> {
    let explain = |line: &str| {
        let words = line.split(|it: char| it.is_whitespace() || "'\"`‘’():,;".contains(it));
        let mut paths = words.filter(|it| it.starts_with('/') && !it.starts_with("//"));
        let path = paths.next_back().map(Path::new);
        let has = |errno: &Errno| line.contains(errno.desc());
        match [Errno::EACCES, Errno::EPERM, Errno::EROFS].into_iter().find(has) {
            // ssh has the same words for a server that refuses a login.
            Some(_) if line.contains("denied (publickey") || line.contains("denied, please") => {
                None
            }
            Some(errno) => help(errno, path),
            // useradd and its relatives don't say why they can't open a file.
            None if line.contains("cannot open") => path::why_refused(Errno::EPERM, path?),
            None => None,
        }
    };
    geteuid().is_root().then(|| output.lines().find_map(explain))?
}
