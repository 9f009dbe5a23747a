//! Jinja is rendered in a child process, so that no template can crash the agent. The child is this
//! same program, started with a special argument.

use std::path::{Path, PathBuf};

use datum_manifests::TemplateWorker;

const ARGUMENT: &str = "--internal-template-worker";
/// This leads to the running program even after an upgrade has replaced its file.
const RUNNING_PROGRAM: &str = "/proc/self/exe";

pub(crate) fn command() -> TemplateWorker {
    // A chroot in which an image is being built may have no /proc.
    let program = match std::env::args_os().next() {
        Some(invoked_as) if !Path::new(RUNNING_PROGRAM).exists() => PathBuf::from(invoked_as),
        _ => PathBuf::from(RUNNING_PROGRAM),
    };
    TemplateWorker::new(program, ARGUMENT)
}

/// Whether this process was started as a worker.
pub(crate) fn is_this_process() -> bool {
    std::env::args_os().nth(1).is_some_and(|argument| argument == ARGUMENT)
}
