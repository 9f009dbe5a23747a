//! What the agent's threads have in common.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use datum_manifests::Resource;
use tokio::sync::Notify;

use super::inbox::Inbox;
use super::log::PassLog;
use super::notify;
use super::progress::{Delay, Work};
use super::publisher::Publisher;
use crate::engine::PassObserver;
use crate::report::Entry;
use crate::settings::Settings;
use crate::state::{Lock, StateDirectory};
use crate::sync::locked;

pub(super) struct Shared {
    pub(super) inbox: Arc<Inbox>,
    pub(super) state: StateDirectory,
    pub(super) publisher: Arc<Publisher>,
    /// Whether the settings in force say `observe`. A fetch may have begun under older settings.
    pub(super) is_observing: AtomicBool,
    /// Wakes whoever waits for [`Shared::next_check`], because that time has moved.
    pub(super) check_moved: Notify,
    agent_lock: Mutex<Lock>,
    log: Mutex<PassLog>,
    work: Mutex<Option<Work>>,
    /// Keeps an older delay from being published after a newer one.
    announcing: Mutex<()>,
}

impl Shared {
    pub(super) fn new(state: StateDirectory, agent_lock: Lock) -> Self {
        Self {
            inbox: Arc::default(),
            state,
            publisher: Arc::default(),
            is_observing: AtomicBool::new(false),
            check_moved: Notify::new(),
            agent_lock: Mutex::new(agent_lock),
            log: Mutex::new(PassLog::new()),
            work: Mutex::new(None),
            announcing: Mutex::new(()),
        }
    }

    pub(super) fn log(&self) -> MutexGuard<'_, PassLog> {
        locked(&self.log)
    }

    pub(super) fn agent_lock(&self) -> MutexGuard<'_, Lock> {
        locked(&self.agent_lock)
    }

    pub(super) fn begin_work(&self, settings: &Settings) {
        let work = Work::begin(Instant::now(), settings.timeout, settings.action_timeout);
        *locked(&self.work) = Some(work);
        self.check_moved.notify_one();
    }

    pub(super) fn end_work(&self) {
        *locked(&self.work) = None;
        self.check_moved.notify_one();
        self.announce_delay();
    }

    /// `step` completes the sentence "the pass is ...".
    pub(super) fn note_step(&self, step: String) {
        if let Some(work) = &mut *locked(&self.work) {
            work.note_step(step, Instant::now());
        }
    }

    pub(super) fn is_stuck(&self) -> bool {
        locked(&self.work).as_ref().is_some_and(|work| work.is_stuck(Instant::now()))
    }

    /// Returns the first time after `since` at which [`Shared::announce_delay`] should be called.
    pub(super) fn next_check(&self, since: Instant) -> Option<Instant> {
        locked(&self.work).as_ref()?.next_check(since)
    }

    /// Tells the metrics, the log, systemd and `datum status` how late the work in hand is.
    pub(super) fn announce_delay(&self) {
        let _in_order = locked(&self.announcing);
        let (delay, overrun) = locked(&self.work).as_ref().map_or((Delay::None, None), |work| {
            let delay = work.delay(Instant::now());
            (delay, (delay == Delay::Overrun).then(|| work.describe_overrun()))
        });
        if self.publisher.set_delay(delay) == delay {
            return;
        }
        if let Some(overrun) = &overrun {
            tracing::error!("{overrun}");
            notify::say(&format!("failed: {overrun}"));
        }
        self.agent_lock().update_notice(|notice| notice.overrun = overrun);
    }
}

impl PassObserver for Shared {
    fn applying(&self, resources: &[&Resource]) {
        let names: Vec<_> = resources.iter().take(3).map(|it| it.reference.to_string()).collect();
        let more = if resources.len() > names.len() { " and more" } else { "" };
        let step = format!("applying {}{more}", names.join(", "));
        notify::say(&step);
        self.note_step(step);
        if locked(&self.work).as_mut().is_some_and(|work| work.note_change(Instant::now())) {
            self.check_moved.notify_one();
        }
    }

    fn applied(&self, entry: &Entry) {
        self.log().resource(entry);
    }

    fn is_paused(&self) -> bool {
        matches!(self.state.paused(false, &mut Vec::new()), Ok(Some(_)))
    }

    fn progress(&self, _: &str) {
        if let Some(work) = &mut *locked(&self.work) {
            work.note_life(Instant::now());
        }
    }

    fn is_stopping(&self) -> bool {
        self.inbox.is_stopping()
    }
}
