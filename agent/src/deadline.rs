//! Deadlines for the agent's own calls to the filesystem, which a dead mount would hold for good.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use datum_manifests::Period;
use datum_providers::Failure;

use crate::sync::locked;

/// The deadline for looking at a few paths, or for reading or writing one small file.
pub(crate) const ONE_CALL: Duration = Duration::from_secs(5);
/// The deadline for a call that walks the whole source.
pub(crate) const WHOLE_TREE: Duration = Duration::from_secs(10);

/// The steps that were given up on. Each entry lives as long as the thread that is stuck in it.
static ABANDONED: Mutex<Vec<Weak<str>>> = Mutex::new(Vec::new());

/// Runs `work` on a thread of its own, and abandons that thread after `limit`. `step` completes
/// "can't ...". While a step is still stuck it fails at once, so that threads don't pile up.
pub(crate) fn run<T: Send + 'static>(
    step: &str,
    limit: Duration,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Failure> {
    run_with_progress(step, limit, |_| work())
}

/// The same for work of any size. The work is given a function to call after each of its parts,
/// and is abandoned only if a whole `limit` passes without such a call.
pub(crate) fn run_with_progress<T: Send + 'static>(
    step: &str,
    limit: Duration,
    work: impl FnOnce(&dyn Fn()) -> T + Send + 'static,
) -> Result<T, Failure> {
    let no_answer = || {
        Failure::new(format!("can't {step}: there was no answer in {}", Period(limit)))
            .help("look for a mount whose server has gone, or for a FIFO in place of a file")
    };
    if locked(&ABANDONED).iter().any(|stuck| stuck.upgrade().is_some_and(|it| *it == *step)) {
        return Err(no_answer());
    }
    let (name, (sender, receiver)) = (Arc::<str>::from(step), mpsc::channel());
    let entry = Arc::downgrade(&name);
    let has_progressed = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&has_progressed);
    let spawned = std::thread::Builder::new().spawn(move || {
        let _held_until_the_end = name;
        let _ = sender.send(work(&|| flag.store(true, Ordering::Relaxed)));
    });
    spawned.map_err(|error| Failure::io(step, error))?;
    loop {
        match receiver.recv_timeout(limit) {
            Ok(result) => return Ok(result),
            Err(RecvTimeoutError::Timeout) if has_progressed.swap(false, Ordering::Relaxed) => {}
            Err(RecvTimeoutError::Timeout) => break,
            Err(RecvTimeoutError::Disconnected) => {
                return Err(Failure::new(format!("can't {step}: the thread has crashed")));
            }
        }
    }
    let mut abandoned = locked(&ABANDONED);
    abandoned.retain(|stuck| stuck.strong_count() > 0);
    abandoned.push(entry);
    Err(no_answer())
}
