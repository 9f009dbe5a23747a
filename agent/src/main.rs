//! `datum`: brings a Linux host to what its manifests declare, and says truthfully how that went.
//!
//! Data runs one way: manifest, observations, plan or report. Text and JSON are views of those.

mod bundle;
mod cli;
mod converge;
mod daemon;
mod drift;
mod engine;
mod error;
mod fleet;
mod import;
mod orphans;
mod paths;
mod reboot;
mod report;
mod review;
mod saved_plan;
mod secrets;
mod settings;
mod source;
mod state;
mod sync;
mod template_worker;
mod text_diff;
mod tree_details;
mod view;
mod windows;

use std::process::ExitCode;

use nix::sys::stat::{Mode, umask};

/// Reading and hashing small files gets no faster with more threads than this.
const MAX_THREADS: usize = 8;

fn main() -> ExitCode {
    if template_worker::is_this_process() {
        return serve_templates();
    }
    // The programs that datum runs inherit the umask, and must behave the same for every caller.
    umask(Mode::from_bits_truncate(0o022));
    // The pool needs two threads, because a pass may run on one and wait for work on the other.
    let threads =
        std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, MAX_THREADS));
    if let Err(error) =
        rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(8 << 20).build_global()
    {
        view::err(&view::error_line(&format!("can't start a thread: {error}")));
        return ExitCode::FAILURE;
    }
    cli::run().into()
}

fn serve_templates() -> ExitCode {
    match datum_manifests::serve_templates() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            view::err(&error.to_string());
            ExitCode::FAILURE
        }
    }
}
