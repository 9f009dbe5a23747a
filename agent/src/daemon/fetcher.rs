//! Fetches on a thread of its own, so that enforcing goes on while a remote is slow or gone.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use datum_manifests::Resource;
use datum_providers::Failure;

use super::shared::Shared;
use crate::engine::PassObserver;
use crate::settings::Settings;
use crate::source::{Fetch, Fetched, Reason, Refusal};

/// A remote that stays away is tried every eighth interval.
const MAX_DOUBLINGS: u32 = 3;

#[derive(Default)]
pub(super) struct Fetcher {
    /// The settings of the fetch that is running, and whether another is wanted after it.
    running: Option<(Settings, bool)>,
    failures: u32,
    ticks_to_skip: u32,
    /// The result of the last fetch, until a pass uses it.
    pub(super) offer: Option<Fetched>,
    /// A new bundle may have changed the host's own way to the next one, and that is yet to be seen.
    pub(super) unconfirmed: bool,
}

impl Fetcher {
    pub(super) fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// Whether this tick is one for fetching.
    pub(super) fn tick(&mut self) -> bool {
        let skipped = self.ticks_to_skip.checked_sub(1).inspect(|&left| self.ticks_to_skip = left);
        skipped.is_none() && self.running.is_none()
    }

    pub(super) fn start(&mut self, settings: &Settings, shared: &Arc<Shared>) {
        if let Some((_, again)) = &mut self.running {
            *again = true;
            return;
        }
        if !settings.has_remote() {
            return;
        }
        let (used, inbox, shared) = (settings.clone(), &shared.inbox, Arc::clone(shared));
        let fetch = move || {
            let offer = catch_unwind(AssertUnwindSafe(|| fetch(&used, &shared)));
            // Without an answer, the worker would never begin another fetch.
            let offer = offer.unwrap_or_else(|_| failed("the fetch has crashed"));
            shared.inbox.post(|mail| mail.fetched = Some(offer));
        };
        self.running = Some((settings.clone(), false));
        if let Err(error) = std::thread::Builder::new().name("fetch".into()).spawn(fetch) {
            let offer = failed(&format!("can't start a fetch: {error}"));
            inbox.post(|mail| mail.fetched = Some(offer));
        }
    }

    /// Says whether another fetch is wanted at once. What was trusted under other settings is dropped.
    pub(super) fn finished(&mut self, offer: Fetched, settings: &Settings) -> bool {
        self.failures = if offer.is_unreachable() { self.failures.saturating_add(1) } else { 0 };
        self.ticks_to_skip = (1 << self.failures.saturating_sub(1).min(MAX_DOUBLINGS)) - 1;
        let Some((used, again)) = self.running.take() else { return false };
        self.offer =
            (used.git == settings.git && used.package == settings.package).then_some(offer);
        again
    }
}

fn fetch(settings: &Settings, shared: &Shared) -> Fetched {
    let (state, observer) = (&shared.state, &FetchObserver(shared));
    let lock = &|| state.lock(|_| !shared.inbox.is_stopping());
    let fetch = Fetch { settings, mode: settings.mode, state, observer, is_agent: true, lock };
    fetch.run().unwrap_or_default()
}

fn failed(message: &str) -> Fetched {
    Refusal::new(Reason::Unreachable, None, Failure::new(message)).into()
}

/// A fetch's progress is not passed on, because it is no sign that the worker is alive.
struct FetchObserver<'a>(&'a Shared);

impl PassObserver for FetchObserver<'_> {
    fn applying(&self, _: &[&Resource]) {}

    fn progress(&self, _: &str) {}

    /// A reload may have switched to observe mode since the fetch began.
    fn is_paused(&self) -> bool {
        self.0.is_paused() || self.0.is_observing.load(Ordering::SeqCst)
    }

    fn is_stopping(&self) -> bool {
        self.0.is_stopping()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failing_fetch_backs_off_to_eight_intervals_and_a_good_one_ends_that() {
        let (mut fetcher, git) = (Fetcher::default(), Settings::default());
        let gaps = [[Reason::Unreachable; 6].as_slice(), &[Reason::Unsigned]]
            .concat()
            .into_iter()
            .map(|reason| {
                fetcher.finished(Refusal::new(reason, None, Failure::new("no")).into(), &git);
                (1..).find(|_| fetcher.tick()).unwrap()
            });
        assert_eq!(Vec::from_iter(gaps), [1, 2, 4, 8, 8, 8, 1]);
    }
}
