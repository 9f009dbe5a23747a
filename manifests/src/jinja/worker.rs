//! The template worker: a child process that renders under limits that the kernel enforces.

use std::io;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigEvent, SigSet, SigevNotify, Signal};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::time::ClockId;

use super::engine;
use super::job::{Answer, Inputs, Request};
use super::names::HostValues;
use super::protocol::{Channel, FromWorker, ToWorker};

pub(super) const MAX_PROCESSOR_SECONDS: u64 = 2;
pub(super) const MAX_MEMORY_MIB: u64 = 512;
/// A fixed size gives a template the same room in every command, whatever `ulimit -s` says.
pub(super) const STACK_MIB: usize = 32;

/// The body of the process that a [`crate::TemplateWorker`] starts. It lowers this process's
/// resource limits, and then renders templates until the parent closes standard input.
pub fn serve_templates() -> io::Result<()> {
    confine()?;
    // A panic's message could quote a secret.
    std::panic::set_hook(Box::new(|_| {}));
    let socket = io::stdin().as_fd().try_clone_to_owned()?;
    let thread = std::thread::Builder::new().stack_size(STACK_MIB << 20);
    let served = thread.spawn(move || serve(Channel::new(socket.into())))?.join();
    served.unwrap_or_else(|_| Err(io::Error::other("the template engine panicked")))
}

fn confine() -> io::Result<()> {
    // If the host runs out of memory first, the kernel should end this process and no other.
    // That is only a preference, so a system that refuses it can still render.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    // A core dump would hold secrets. A handler such as systemd-coredump is started whatever the
    // size limit says, so dumping is switched off altogether.
    nix::sys::prctl::set_dumpable(false)?;
    let (current, hard) = getrlimit(Resource::RLIMIT_DATA)?;
    setrlimit(Resource::RLIMIT_DATA, current.min((MAX_MEMORY_MIB << 20) as _), hard)?;
    // A blocked signal is inherited from the parent, and would not stop a render.
    Ok(SigSet::from(Signal::SIGXCPU).thread_unblock()?)
}

fn serve(channel: Channel) -> io::Result<()> {
    let channel = Arc::new(Mutex::new(channel));
    let to_parent = Arc::clone(&channel);
    let inputs: Inputs = Arc::new(move |request| {
        ask(&mut lock(&to_parent), request).unwrap_or_else(|error| Err(error.to_string()))
    });
    // RLIMIT_CPU counts whole seconds over the life of a process. A timer can start afresh.
    let signal = SigEvent::new(SigevNotify::SigevSignal { signal: Signal::SIGXCPU, si_value: 0 });
    let mut timer = Timer::new(ClockId::CLOCK_PROCESS_CPUTIME_ID, signal)?;
    let mut set_timer = |seconds| {
        let expiration = Expiration::OneShot(Duration::from_secs(seconds).into());
        timer.set(expiration, TimerSetTimeFlags::empty())
    };
    let mut values = Arc::new(HostValues::default());
    loop {
        let message = lock(&channel).receive();
        match message {
            Ok(ToWorker::Variables(variables)) => values = values.next_host(variables).into(),
            Ok(ToWorker::Job(job)) => {
                set_timer(MAX_PROCESSOR_SECONDS)?;
                let outcome = engine::run(&job, &values, &inputs);
                // Zero disarms the timer.
                set_timer(0)?;
                lock(&channel).send(&FromWorker::Done(outcome))?;
            }
            Ok(ToWorker::Answer(_)) => return Err(io::ErrorKind::InvalidData.into()),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
            Err(error) => return Err(error),
        }
    }
}

fn ask(channel: &mut Channel, request: Request) -> io::Result<Answer> {
    channel.send(&FromWorker::Request(request))?;
    match channel.receive()? {
        ToWorker::Answer(answer) => Ok(answer),
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}

fn lock(channel: &Mutex<Channel>) -> MutexGuard<'_, Channel> {
    channel.lock().unwrap_or_else(PoisonError::into_inner)
}
