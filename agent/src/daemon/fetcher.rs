//! Fetches on a thread of its own, so that enforcing goes on while a remote is slow or gone.

use std::sync::Arc;

use super::Shared;
use crate::settings::Settings;
use crate::source::{Fetch, Offer};

/// A remote that stays away is tried every eighth interval.
const MOST_DOUBLINGS: u32 = 3;

#[derive(Default)]
pub(super) struct Fetcher {
    /// The settings of the fetch that is running, and whether another is wanted after it.
    running: Option<(Settings, bool)>,
    failures: u32,
    ticks_to_skip: u32,
    /// Fetched, and waiting for a pass to take it up.
    pub(super) offer: Option<Offer>,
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
        let (used, shared) = (settings.clone(), Arc::clone(shared));
        let fetch = move || {
            let (state, observer) = (&shared.state, &*shared);
            let lock = || state.lock(|_| !shared.inbox.is_stopping());
            let offer =
                Fetch { settings: &used, state, observer, is_agent: true, lock: &lock }.run();
            shared.inbox.post(|mail| mail.fetched = offer);
        };
        match std::thread::Builder::new().name("fetch".into()).spawn(fetch) {
            Ok(_) => self.running = Some((settings.clone(), false)),
            Err(error) => tracing::error!("can't start a fetch: {error}"),
        }
    }

    /// Says whether another fetch is wanted at once. What was trusted under other settings is dropped.
    pub(super) fn finished(&mut self, offer: Offer, settings: &Settings) -> bool {
        self.failures = if offer.is_unreachable() { self.failures.saturating_add(1) } else { 0 };
        self.ticks_to_skip = (1 << self.failures.saturating_sub(1).min(MOST_DOUBLINGS)) - 1;
        let Some((used, again)) = self.running.take() else { return false };
        self.offer =
            (used.git == settings.git && used.package == settings.package).then_some(offer);
        again
    }
}

#[cfg(test)]
mod tests {
    use datum_providers::Failure;

    use super::*;
    use crate::settings::Settings;
    use crate::source::{Reason, Refusal};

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
