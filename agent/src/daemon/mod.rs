//! `datum agent`. The worker's thread makes the passes. The main thread keeps answering signals,
//! systemd's watchdog and HTTP however long a pass takes, and announces a pass that is late.

mod backoff;
mod details;
mod fetcher;
mod http;
mod inbox;
mod log;
mod metrics;
mod notify;
mod problems;
mod program;
mod progress;
mod publisher;
mod scheduler;
mod shared;
mod watch;
mod worker;

use std::sync::Arc;
use std::time::{Duration, Instant};

use datum_providers::Failure;
use sd_notify::NotifyState;
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};

use self::program::Program;
use self::shared::Shared;
use self::worker::Worker;
use crate::error::{Error, Exit};
use crate::settings::Overrides;
use crate::state::StateDirectory;

pub(crate) fn run(overrides: Overrides) -> Result<Exit, Error> {
    let settings = overrides.read()?;
    let state = StateDirectory::at(settings.state()?);
    let agent_lock = state.lock_for_agent()?;
    log::install();
    let failed = |error| Failure::io("start the agent", error);
    let program = Program::this().map_err(failed)?;
    let runtime = Builder::new_current_thread().enable_all().build().map_err(failed)?;
    let shared = Arc::new(Shared::new(state, agent_lock));
    let server = http::Server::new(runtime.handle().clone(), Arc::clone(&shared.publisher));
    let worker = Worker::new(Arc::clone(&shared), server, overrides, settings);
    let exit = runtime.block_on(attend(worker, program.clone(), &shared)).map_err(failed)?;
    shared.agent_lock().mark_released();
    if exit == Exit::Replaced && std::env::var_os("NOTIFY_SOCKET").is_none() {
        // Outside systemd, nobody else would start the new program.
        return Err(Failure::io("start the new program", program.start_anew()).into());
    }
    Ok(exit)
}

async fn attend(worker: Worker, program: Program, shared: &Arc<Shared>) -> std::io::Result<Exit> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    // This comes before the first pass, which may need the lock of the apt that is starting us.
    notify::send(NotifyState::Ready);
    tracing::info!("datum {} started", env!("CARGO_PKG_VERSION"));
    tokio::spawn(announce_delays(Arc::clone(shared)));
    let mut work = tokio::task::spawn_blocking(move || worker.run(&program));
    let watchdog = sd_notify::watchdog_enabled();
    let mut pulse =
        tokio::time::interval(watchdog.map_or(Duration::from_secs(3600), |limit| limit / 3));
    let stop = || {
        notify::send(NotifyState::Stopping);
        shared.inbox.stop();
    };
    loop {
        tokio::select! {
            exit = &mut work => return exit.map_err(|error| match error.try_into_panic() {
                // A crash of the worker is a crash of the agent, and must be recorded as one.
                Ok(panic) => std::panic::resume_unwind(panic),
                Err(error) => std::io::Error::other(error),
            }),
            _ = terminate.recv() => stop(),
            _ = interrupt.recv() => stop(),
            _ = hang_up.recv() => shared.inbox.post(|mail| mail.reload = true),
            _ = pulse.tick(), if watchdog.is_some() => if !shared.is_stuck() {
                notify::send(NotifyState::Watchdog);
            },
        }
    }
}

/// No timer runs while the worker sleeps, so that an idle agent is never woken.
async fn announce_delays(shared: Arc<Shared>) {
    let mut checked = Instant::now();
    loop {
        let moved = shared.check_moved.notified();
        let Some(next_check) = shared.next_check(checked) else {
            moved.await;
            continue;
        };
        if tokio::time::timeout_at(next_check.into(), moved).await.is_err() {
            checked = Instant::now();
            // Announcing writes files, which this thread must never wait for.
            let shared = Arc::clone(&shared);
            tokio::task::spawn_blocking(move || shared.announce_delay());
        }
    }
}
