//! Runs a blocking call with a deadline.
//!
//! A thread that waits in the kernel, as on a dead NFS mount, can't be interrupted or joined. So
//! the call runs on a thread of its own, owns its data, and is abandoned when it takes too long.
//!
//! Every call names its *subject*, which is the thing that may not answer. While an abandoned call
//! is still waiting, further calls to the same subject fail at once. A dead subject therefore costs
//! one wait and one thread, however often it is asked.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

/// How often a waiting thread looks up from its wait.
pub(crate) const TICK: Duration = Duration::from_millis(100);
const LONGEST_WAIT_MS: u64 = 5000;
/// A call may never return although its subject has recovered, so the subject is tried again after
/// this long. The delay doubles each time, which keeps the number of abandoned threads small.
const FIRST_RETRY: Duration = Duration::from_secs(60);

static WAIT_MS: AtomicU64 = AtomicU64::new(LONGEST_WAIT_MS);
static OUTAGES: Mutex<BTreeMap<String, Outage>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// Set on the thread of a [`Worker`].
    static CURRENT_CALL: OnceCell<Arc<Call>> = const { OnceCell::new() };
}

/// Why a call gave no result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unanswered {
    #[error("{subject} did not answer within {}", humantime::format_duration(*.limit))]
    TimedOut { subject: String, limit: Duration },
    #[error("the thread that asks {subject} failed: {cause}")]
    ThreadFailed { subject: String, cause: String },
}

impl From<Unanswered> for io::Error {
    fn from(unanswered: Unanswered) -> Self {
        Self::new(io::ErrorKind::TimedOut, unanswered)
    }
}

/// How long a filesystem or the name service may stay silent: five seconds, or
/// `reconciliation.actionTimeout` if that is shorter.
pub fn short_wait() -> Duration {
    Duration::from_millis(WAIT_MS.load(Ordering::Relaxed))
}

pub(crate) fn limit_short_wait(action_timeout: Duration) {
    let milliseconds = u64::try_from(action_timeout.as_millis()).unwrap_or(u64::MAX);
    WAIT_MS.store(milliseconds.min(LONGEST_WAIT_MS), Ordering::Relaxed);
}

/// Runs `call` on a new thread, and waits at most `limit` for its result.
///
/// `subject` completes "... did not answer". The call may go on after this function has given up,
/// so it must be harmless for the call to finish late.
pub fn within<T: Send + 'static>(
    subject: &str,
    limit: Duration,
    call: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Unanswered> {
    Worker::start(subject, move |results| _ = results.send(call()))?.receive(limit)
}

/// Tells the waiting thread that a long call is getting on, which starts its wait again. Fails if
/// nobody waits any more. Outside a worker it does nothing.
pub fn report_progress() -> io::Result<()> {
    CURRENT_CALL.with(|current| match current.get() {
        Some(call) if call.is_abandoned.load(Ordering::Relaxed) => {
            Err(io::Error::other("nobody is waiting for the result any more"))
        }
        Some(call) => {
            call.has_progressed.store(true, Ordering::Relaxed);
            Ok(())
        }
        None => Ok(()),
    })
}

/// A reader that calls [`report_progress`] before each read.
pub(crate) struct Reporting<R>(pub(crate) R);

impl<R: io::Read> io::Read for Reporting<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        report_progress()?;
        self.0.read(buffer)
    }
}

#[derive(Default)]
struct Call {
    has_progressed: AtomicBool,
    is_abandoned: AtomicBool,
}

/// A subject that has not answered.
struct Outage {
    /// Dangles once the abandoned thread has ended.
    call: Weak<Call>,
    error: Unanswered,
    since: Instant,
    retry_after: Duration,
}

impl Outage {
    fn is_current(&self) -> bool {
        self.call.strong_count() > 0 && self.since.elapsed() < self.retry_after
    }
}

fn outages() -> MutexGuard<'static, BTreeMap<String, Outage>> {
    OUTAGES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A thread that sends any number of messages, and that is abandoned when this is dropped.
pub(crate) struct Worker<M> {
    subject: String,
    call: Arc<Call>,
    messages: Receiver<M>,
}

impl<M: Send + 'static> Worker<M> {
    pub(crate) fn start(
        subject: &str,
        work: impl FnOnce(Sender<M>) + Send + 'static,
    ) -> Result<Self, Unanswered> {
        if let Some(outage) = outages().get(subject).filter(|outage| outage.is_current()) {
            return Err(outage.error.clone());
        }
        let (sender, messages) = mpsc::channel();
        let worker = Self { subject: subject.into(), call: Arc::default(), messages };
        let call = Arc::clone(&worker.call);
        // Templates are rendered on such threads, and need as much stack as on any other.
        let thread = std::thread::Builder::new().name("deadline".into()).stack_size(8 << 20);
        let started = thread.spawn(move || {
            CURRENT_CALL.with(|current| _ = current.set(call));
            work(sender);
        });
        match started {
            Ok(_) => Ok(worker),
            Err(error) => Err(worker.thread_failed(&error.to_string())),
        }
    }

    /// The next message, unless the worker makes no progress for `limit`.
    pub(crate) fn receive(&self, limit: Duration) -> Result<M, Unanswered> {
        self.poll(limit)?.ok_or_else(|| self.give_up(limit))
    }

    /// As [`Self::receive`], but silence gives `None` and leaves the decision to the caller.
    pub(crate) fn poll(&self, limit: Duration) -> Result<Option<M>, Unanswered> {
        let mut last_progress = Instant::now();
        while let Some(left) = limit.checked_sub(last_progress.elapsed()) {
            if let Some(message) = self.next_within(left.min(TICK))? {
                return Ok(Some(message));
            }
            if self.call.has_progressed.swap(false, Ordering::Relaxed) {
                last_progress = Instant::now();
            }
            // If this thread is a worker too, its own subject is not to blame for this wait.
            let _ = report_progress();
        }
        Ok(None)
    }

    /// The next message, if it comes within `wait`, whatever progress the worker makes.
    pub(crate) fn next_within(&self, wait: Duration) -> Result<Option<M>, Unanswered> {
        match self.messages.recv_timeout(wait) {
            Ok(message) => Ok(Some(message)),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => {
                Err(self.thread_failed("it ended without a result"))
            }
        }
    }

    /// Records that the subject was silent for `limit`.
    pub(crate) fn give_up(&self, limit: Duration) -> Unanswered {
        let error = Unanswered::TimedOut { subject: self.subject.clone(), limit };
        let mut outages = outages();
        outages.retain(|_, outage| outage.call.strong_count() > 0);
        let retry_after = match outages.get(&self.subject) {
            // Several threads met the same outage at the same time.
            Some(outage) if outage.is_current() => outage.retry_after,
            Some(outage) => outage.retry_after.saturating_mul(2),
            None => FIRST_RETRY,
        };
        let call = Arc::downgrade(&self.call);
        let outage = Outage { call, error: error.clone(), since: Instant::now(), retry_after };
        outages.insert(self.subject.clone(), outage);
        error
    }

    fn thread_failed(&self, cause: &str) -> Unanswered {
        Unanswered::ThreadFailed { subject: self.subject.clone(), cause: cause.into() }
    }
}

impl<M> Drop for Worker<M> {
    fn drop(&mut self) {
        self.call.is_abandoned.store(true, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LONG: Duration = Duration::from_secs(600);

    #[test]
    fn a_silent_subject_is_not_asked_again_until_its_call_returns() {
        let (release, blocked) = mpsc::channel::<()>();
        let error = within("the slow thing", Duration::from_millis(10), move || blocked.recv());
        let error = error.unwrap_err();
        assert_eq!(error.to_string(), "the slow thing did not answer within 10ms");
        assert_eq!(within("the slow thing", LONG, || 1), Err(error));
        assert_eq!(within("another thing", LONG, || 2), Ok(2));

        drop(release);
        let started = Instant::now();
        while within("the slow thing", LONG, || 3) != Ok(3) {
            assert!(started.elapsed() < FIRST_RETRY / 2, "the subject was never asked again");
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    #[test]
    fn a_long_call_learns_that_it_was_abandoned() {
        let (ended, has_ended) = mpsc::channel();
        let worker = Worker::<()>::start("the long thing", move |_| {
            while report_progress().is_ok() {
                std::thread::sleep(Duration::from_millis(1));
            }
            ended.send(()).unwrap();
        });
        drop(worker.unwrap());
        has_ended.recv_timeout(LONG).unwrap();
    }
}
