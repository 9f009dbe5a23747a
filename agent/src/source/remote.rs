//! The part of following a source that waits on a network: a Git fetch, or a bundle's upgrade.

use datum_providers::{Displaced, Failure, Pass, follow};

use super::{Reason, Refusal, Revision, git};
use crate::engine::PassObserver;
use crate::error::Error;
use crate::settings::Settings;
use crate::state::{Locked, StateFolder};

/// What the remote has. With tags there may be both: a trusted one, and a later one that isn't.
/// A bundle has neither when all is well, since it is then read where it is installed.
#[derive(Debug, Default)]
pub(crate) struct Offer {
    pub(super) revision: Option<Revision>,
    pub(super) refusal: Option<Refusal>,
}

impl From<Refusal> for Offer {
    fn from(refusal: Refusal) -> Self {
        Self { revision: None, refusal: Some(refusal) }
    }
}

impl Offer {
    pub(crate) fn is_unreachable(&self) -> bool {
        self.refusal.as_ref().is_some_and(|refusal| refusal.reason == Reason::Unreachable)
    }
}

pub(crate) struct Fetch<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) state: &'a StateFolder,
    pub(crate) observer: &'a dyn PassObserver,
    pub(crate) is_agent: bool,
    /// Takes the pass's lock. Only an install needs it, so a slow remote holds up no repair.
    pub(crate) lock: &'a dyn Fn() -> Result<Locked, Error>,
}

impl Fetch<'_> {
    /// Nothing for a source that has no remote.
    pub(crate) fn run(&self) -> Option<Offer> {
        if let Some(url) = &self.settings.git.url {
            self.observer.progress(&format!("fetching {url}"));
            return Some(git::fetch(url, &self.settings.git, self.state, &|| {
                self.observer.is_stopping()
            }));
        }
        let name = self.settings.package.as_ref()?;
        let refuse = |error| {
            let failure = Failure::new(format!("can't bring {name} up to date: {error}"));
            Refusal::new(Reason::Unreachable, None, failure).into()
        };
        Some(self.upgrade(name).map_or_else(refuse, |()| Offer::default()))
    }

    fn upgrade(&self, name: &str) -> Result<(), Error> {
        let (mut options, onlooker) = (self.settings.providing()?, Onlooker(self.observer));
        options.is_agent = self.is_agent;
        let Some(version) = follow::candidate(name, &options, &onlooker)? else { return Ok(()) };
        let _lock = (self.lock)()?;
        // Installing is a change to the host.
        if !self.observer.is_paused() {
            tracing::info!("installing {name} {version}");
            follow::install(name, &version, &options, &onlooker)?;
        }
        Ok(())
    }
}

/// What a package manager is given outside a pass.
struct Onlooker<'a>(&'a dyn PassObserver);

impl Pass for Onlooker<'_> {
    fn keep(&self, old: Displaced<'_>) -> Result<(), Failure> {
        Err(Failure::new(format!("{} can be replaced only in a pass", old.path.display())))
    }

    fn sync_kept(&self) -> Result<(), Failure> {
        Ok(())
    }

    fn progress(&self, text: &str) {
        self.0.progress(text);
    }

    fn is_stopping(&self) -> bool {
        self.0.is_stopping()
    }
}
