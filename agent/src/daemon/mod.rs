//! `datum agent`. One thread makes the passes; this one keeps answering signals, systemd's
//! watchdog and HTTP however long they take.

mod agenda;
mod brakes;
mod fetcher;
mod http;
mod inbox;
mod interests;
mod log;
mod metrics;
mod notify;
mod pass;
mod watch;
mod worker;

use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use datum_manifests::Resource;
use datum_providers::Failure;
use hyper::body::Bytes;
use sd_notify::NotifyState;
use tokio::runtime::{Builder, Handle};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinHandle;

use self::inbox::Inbox;
use self::worker::Worker;
use crate::engine::PassObserver;
use crate::error::{Error, Exit};
use crate::report::Entry;
use crate::settings::{Overrides, Settings};
use crate::state::StateFolder;

pub(crate) fn run(overrides: Overrides) -> Result<Exit, Error> {
    let settings = overrides.read()?;
    let state = StateFolder::at(settings.state()?);
    let _only_agent = state.claim_for_agent()?;
    log::install();
    let failed = |error| Failure::io("start the agent", error);
    let program = Program::this().map_err(failed)?;
    let runtime = Builder::new_current_thread().enable_all().build().map_err(failed)?;
    let shared = Arc::new(Shared::new(runtime.handle().clone(), state.clone()));
    let worker = Worker::new(Arc::clone(&shared), overrides, settings, state);
    let exit = runtime.block_on(attend(worker, program.clone(), &shared)).map_err(failed)?;
    if exit == Exit::Replaced && std::env::var_os("NOTIFY_SOCKET").is_none() {
        // No one else would start the new program.
        let error =
            std::process::Command::new(&program.path).args(std::env::args_os().skip(1)).exec();
        return Err(Failure::io("start the new program", error).into());
    }
    Ok(exit)
}

async fn attend(worker: Worker, program: Program, shared: &Shared) -> std::io::Result<Exit> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut hang_up = signal(SignalKind::hangup())?;
    // Before the first pass: the apt that is starting us holds a lock which that pass may need.
    notify::send(NotifyState::Ready);
    tracing::info!("datum {} started", env!("CARGO_PKG_VERSION"));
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
            exit = &mut work => return exit.map_err(std::io::Error::other),
            _ = terminate.recv() => stop(),
            _ = interrupt.recv() => stop(),
            _ = hang_up.recv() => shared.inbox.post(|mail| mail.reload = true),
            _ = pulse.tick(), if watchdog.is_some() => if !shared.is_stuck() {
                notify::send(NotifyState::Watchdog);
            },
        }
    }
}

/// The file that we were started from.
#[derive(Clone)]
struct Program {
    path: PathBuf,
    inode: (u64, u64),
}

impl Program {
    fn this() -> std::io::Result<Self> {
        let path = std::env::current_exe()?;
        path.metadata().map(|it| Self { inode: (it.dev(), it.ino()), path })
    }

    fn was_replaced(&self) -> bool {
        self.path.metadata().is_ok_and(|it| (it.dev(), it.ino()) != self.inode)
    }
}

/// What the threads have in common.
struct Shared {
    inbox: Arc<Inbox>,
    runtime: Handle,
    state: StateFolder,
    story: Mutex<log::Story>,
    metrics: Mutex<Bytes>,
    server: Mutex<Option<(SocketAddr, JoinHandle<()>)>>,
    /// While there is work in hand: its latest sign of life, and how long it may go without one.
    life: Mutex<Option<(Instant, Duration)>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Shared {
    fn new(runtime: Handle, state: StateFolder) -> Self {
        let (inbox, metrics, server, life) = Default::default();
        Self { inbox, runtime, state, story: Mutex::new(log::Story::new()), metrics, server, life }
    }

    fn story(&self) -> MutexGuard<'_, log::Story> {
        locked(&self.story)
    }

    fn metrics(&self) -> Bytes {
        locked(&self.metrics).clone()
    }

    fn set_metrics(&self, text: String) {
        *locked(&self.metrics) = text.into();
    }

    /// Serves the metrics at this address, if it doesn't already.
    fn listen(self: &Arc<Self>, address: Option<SocketAddr>) -> Result<(), Failure> {
        let mut server = locked(&self.server);
        if server.as_ref().map(|(held, _)| *held) == address {
            return Ok(());
        }
        if let Some((_, task)) = server.take() {
            task.abort();
            // The new address may share the old one's port, which is free only once this has ended.
            let _ = self.runtime.block_on(task);
        }
        let Some(address) = address else { return Ok(()) };
        let listener =
            self.runtime.block_on(tokio::net::TcpListener::bind(address)).map_err(|error| {
                Failure::io(format!("serve metrics on {address}"), error)
                    .help("change `metrics.listen`, or free the port")
            })?;
        *server = Some((address, self.runtime.spawn(http::serve(listener, Arc::clone(self)))));
        Ok(())
    }

    /// Every wait in a pass has a deadline, so work that outlasts them all is stuck in the kernel.
    fn working(&self, settings: Option<&Settings>) {
        *locked(&self.life) =
            settings.map(|it| (Instant::now(), it.timeout + 2 * it.action_timeout));
    }

    fn alive(&self) {
        locked(&self.life).iter_mut().for_each(|(seen, _)| *seen = Instant::now());
    }

    fn is_stuck(&self) -> bool {
        locked(&self.life).is_some_and(|(seen, allowed)| seen.elapsed() > allowed)
    }
}

impl PassObserver for Shared {
    fn applying(&self, resources: &[&Resource]) {
        self.alive();
        let names: Vec<_> = resources.iter().take(3).map(|it| it.reference.to_string()).collect();
        notify::say(&format!(
            "applying {}{}",
            names.join(", "),
            if resources.len() > 3 { " and more" } else { "" }
        ));
    }

    fn applied(&self, entry: &Entry) {
        self.story().resource(entry);
    }

    fn is_paused(&self) -> bool {
        matches!(self.state.paused(false, &mut Vec::new()), Ok(Some(_)))
    }

    fn progress(&self, _: &str) {
        self.alive();
    }

    fn is_stopping(&self) -> bool {
        self.inbox.is_stopping()
    }
}
