//! Sends each render to a worker process, and explains a worker's death as the template's error.
//!
//! Limits inside one process can't make Jinja safe. The parser, the compiler and the dropping of a
//! value all recurse without a bound, a format width allocates before it is charged, and comparing
//! two nested lists takes exponential time within one step. None of those can be caught.
//!
//! Each render is isolated, and not the whole load. A trial of the whole load would render
//! everything twice, couldn't name the template that ended it, and wouldn't cover templates with
//! secrets, which are rendered again at each pass. Workers are reused and keep a host's variables,
//! so a render costs one round trip over a socket.

use std::ffi::OsString;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::engine;
use super::job::{Inputs, Job, Outcome, RenderError, Variables};
use super::names::HostValues;
use super::protocol::{Channel, FromWorker, ToWorker};
use super::worker::{MAX_MEMORY_MIB, MAX_PROCESSOR_SECONDS, STACK_MIB};

/// A worker's own limit is on processor time. This deadline is for a worker that is frozen, and is
/// long enough that a busy machine doesn't reach it.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(120);
/// An idle agent should have no child, and secrets should not stay in a worker's memory.
const IDLE_TIMEOUT: Duration = Duration::from_millis(500);

/// How to start a process that calls [`crate::serve_templates`] from this same build of the crate.
#[derive(Clone, Debug)]
pub struct TemplateWorker {
    program: PathBuf,
    argument: OsString,
}

impl TemplateWorker {
    pub fn new(program: impl Into<PathBuf>, argument: impl Into<OsString>) -> Self {
        Self { program: program.into(), argument: argument.into() }
    }
}

/// Renders in workers if it knows how to start them, and otherwise in this process.
/// It starts a worker only when a render finds none idle.
#[derive(Debug)]
pub(crate) struct Renderer {
    worker: Option<TemplateWorker>,
    idle: Arc<Mutex<IdleWorkers>>,
}

#[derive(Default)]
struct IdleWorkers {
    /// Each worker is listed with the time at which it became idle.
    workers: Vec<(Worker, Instant)>,
    has_reaper: bool,
}

impl std::fmt::Debug for IdleWorkers {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} idle workers", self.workers.len())
    }
}

impl Renderer {
    pub(crate) fn new(worker: Option<TemplateWorker>) -> Self {
        Self { worker, idle: Arc::default() }
    }

    pub(super) fn run(&self, job: Job, variables: &Arc<Variables>, inputs: &Inputs) -> Outcome {
        let Some(command) = &self.worker else {
            let values = HostValues::default().next_host(Arc::clone(variables));
            return engine::run(&job, &values.into(), inputs);
        };
        let job = Arc::new(job);
        let attempt = |mut worker: Worker| match worker.run(&job, variables, inputs) {
            Ok(rendered) => {
                self.keep(worker);
                Ok(rendered)
            }
            Err(error) => Err(worker.diagnose_failure(&error)),
        };
        let attempt_afresh =
            || attempt(Worker::start(command).map_err(WorkerFailure::NeverStarted)?);
        let idle = lock(&self.idle).workers.pop();
        let rendered = match idle.map(|(worker, _)| attempt(worker)) {
            // An earlier template may have leaked memory, or the idle worker may have been killed.
            // The result must not depend on either, so only a new worker's death counts.
            None | Some(Err(WorkerFailure::OutOfMemory | WorkerFailure::Other(_))) => {
                attempt_afresh()
            }
            Some(rendered) => rendered,
        };
        rendered
            .unwrap_or_else(|it| Outcome { results: vec![Err(it.into())], ..Outcome::default() })
    }

    fn keep(&self, worker: Worker) {
        let mut idle = lock(&self.idle);
        if !idle.has_reaper {
            let watched = Arc::downgrade(&self.idle);
            idle.has_reaper = std::thread::Builder::new().spawn(move || reap(&watched)).is_ok();
        }
        if idle.has_reaper {
            idle.workers.push((worker, Instant::now()));
        }
    }
}

/// Ends workers that stay idle, and returns when none is left.
fn reap(idle: &Weak<Mutex<IdleWorkers>>) {
    loop {
        std::thread::sleep(IDLE_TIMEOUT);
        let Some(idle) = idle.upgrade() else { return };
        let mut idle = lock(&idle);
        idle.workers.retain(|(_, since)| since.elapsed() < IDLE_TIMEOUT);
        if idle.workers.is_empty() {
            idle.has_reaper = false;
            return;
        }
    }
}

fn lock(idle: &Mutex<IdleWorkers>) -> MutexGuard<'_, IdleWorkers> {
    idle.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Worker {
    process: Child,
    channel: Channel,
    /// The variables that the worker was last sent.
    variables: Weak<Variables>,
}

impl Worker {
    fn start(command: &TemplateWorker) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(ANSWER_TIMEOUT))?;
        ours.set_write_timeout(Some(ANSWER_TIMEOUT))?;
        let process = Command::new(&command.program)
            .arg(&command.argument)
            // The agent's unit tunes the allocator for a small idle size, at a cost in speed.
            .env_remove("GLIBC_TUNABLES")
            .env("RUST_BACKTRACE", "0")
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            // Ctrl-C is for the parent, which decides how to stop.
            .process_group(0)
            .spawn()?;
        Ok(Self { process, channel: Channel::new(ours), variables: Weak::new() })
    }

    fn run(
        &mut self,
        job: &Arc<Job>,
        variables: &Arc<Variables>,
        inputs: &Inputs,
    ) -> io::Result<Outcome> {
        if self.variables.as_ptr() != Arc::as_ptr(variables) {
            self.channel.send(&ToWorker::Variables(Arc::clone(variables)))?;
            self.variables = Arc::downgrade(variables);
        }
        self.channel.send(&ToWorker::Job(Arc::clone(job)))?;
        loop {
            match self.channel.receive()? {
                FromWorker::Done(outcome) => return Ok(outcome),
                FromWorker::Request(request) => {
                    self.channel.send(&ToWorker::Answer(inputs(request)))?;
                }
            }
        }
    }

    /// Ends the worker and finds out why it failed. `error` came from talking to the worker.
    fn diagnose_failure(mut self, error: &io::Error) -> WorkerFailure {
        // A process that is already exiting keeps its own status.
        let _ = self.process.kill();
        let status = self.process.wait();
        if error.kind() == io::ErrorKind::WouldBlock {
            return WorkerFailure::Silent;
        }
        // Rust aborts in the same way on a full stack and a failed allocation. Only its message
        // differs.
        let mut error_output = String::new();
        if let Some(stderr) = self.process.stderr.take() {
            let _ = stderr.take(4096).read_to_string(&mut error_output);
        }
        match status {
            Ok(status) if status.signal() == Some(Signal::SIGXCPU as i32) => {
                WorkerFailure::OutOfTime
            }
            _ if error_output.contains("overflowed its stack") => WorkerFailure::OutOfStack,
            _ if error_output.contains("memory allocation of") => WorkerFailure::OutOfMemory,
            Ok(status) => {
                WorkerFailure::Other(format!("{status} {error_output}").trim_end().into())
            }
            Err(error) => WorkerFailure::Other(error.to_string()),
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // Both calls fail only if the process is gone already.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

enum WorkerFailure {
    OutOfTime,
    OutOfMemory,
    OutOfStack,
    Silent,
    NeverStarted(io::Error),
    Other(String),
}

impl From<WorkerFailure> for RenderError {
    fn from(failure: WorkerFailure) -> Self {
        let over = |limit: String, help| {
            Self::stopped(format!("this template is over the limit of {limit}"), help)
        };
        match failure {
            WorkerFailure::OutOfTime => over(
                format!("{MAX_PROCESSOR_SECONDS} seconds of processor time"),
                "look for a very large or deeply nested value that is compared, searched or printed",
            ),
            WorkerFailure::OutOfMemory => over(
                format!("{MAX_MEMORY_MIB} MiB of memory"),
                "look for a huge width or repetition, or a value that doubles in a loop",
            ),
            WorkerFailure::OutOfStack => over(
                format!("{STACK_MIB} MiB of stack"),
                "look for a very long chain of `elif`, operators or filters, and use a map or a \
                 loop instead; or look for a value that is nested inside itself",
            ),
            WorkerFailure::Silent => Self::stopped(
                format!(
                    "the process that renders this template gave no answer for {} seconds",
                    ANSWER_TIMEOUT.as_secs()
                ),
                "check whether this machine is overloaded, and try again",
            ),
            WorkerFailure::NeverStarted(error) => Self::stopped(
                format!("can't start a process to render this template: {error}"),
                "check this machine's free memory and its limits on processes and open files",
            ),
            WorkerFailure::Other(status) => Self::stopped(
                format!("the process that renders this template ended early ({status})"),
                "look for a huge number or value in the template, and check this machine's free memory",
            ),
        }
    }
}
