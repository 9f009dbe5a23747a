//! The part of following a source that waits on a network: a Git fetch, or a bundle's upgrade.

use datum_providers::{ApplyContext, Displaced, Ending, Failure, Interruption, upgrade};

use super::{Reason, Refusal, Revision, git};
use crate::engine::PassObserver;
use crate::error::Error;
use crate::report::Mode;
use crate::settings::Settings;
use crate::state::{Locked, StateDirectory};

/// The result of a fetch. With signed tags there may be both a trusted revision and a refusal of a
/// later one. A good bundle gives neither, because it is read from where it is installed.
#[derive(Debug, Default)]
pub(crate) struct Fetched {
    pub(super) revision: Option<Revision>,
    pub(super) refusal: Option<Refusal>,
    pub(super) trusted_keys: Vec<String>,
    /// A pause or a stop cut the fetch short, so it says nothing about the remote.
    pub(super) was_interrupted: bool,
}

impl From<Refusal> for Fetched {
    fn from(refusal: Refusal) -> Self {
        Self { refusal: Some(refusal), ..Self::default() }
    }
}

impl Fetched {
    pub(crate) fn is_unreachable(&self) -> bool {
        self.refusal.as_ref().is_some_and(|refusal| refusal.reason == Reason::Unreachable)
    }
}

pub(crate) struct Fetch<'a> {
    pub(crate) settings: &'a Settings,
    /// In observe mode no bundle is upgraded. A Git fetch changes only the state directory.
    pub(crate) mode: Mode,
    pub(crate) state: &'a StateDirectory,
    pub(crate) observer: &'a dyn PassObserver,
    pub(crate) is_agent: bool,
    /// Takes the pass's lock. Only an install needs it, so a slow remote holds up no repair.
    pub(crate) lock: &'a dyn Fn() -> Result<Locked, Error>,
}

impl Fetch<'_> {
    /// Fetches from the remote. Returns nothing if the source has no remote.
    pub(crate) fn run(&self) -> Option<Fetched> {
        if let Some(url) = &self.settings.git.url {
            self.observer.progress(&format!("fetching {url}"));
            return Some(git::fetch(url, &self.settings.git, self.state, &|| {
                self.observer.is_stopping()
            }));
        }
        let name = self.settings.package.as_ref()?;
        // Even refreshing the package index is a change to the host.
        if self.mode == Mode::Observe {
            return Some(Fetched::default());
        }
        Some(match self.upgrade(name) {
            Ok(()) => Fetched::default(),
            Err(Error::Failed(failure)) if matches!(failure.ending(), Ending::Interrupted(_)) => {
                Fetched { was_interrupted: true, ..Fetched::default() }
            }
            Err(error) => {
                let failure = Failure::new(format!("can't bring {name} up to date: {error}"));
                Refusal::new(Reason::Unreachable, None, failure).into()
            }
        })
    }

    fn upgrade(&self, name: &str) -> Result<(), Error> {
        let (mut options, context) =
            (self.settings.provider_options()?, UpgradeContext(self.observer));
        options.is_agent = self.is_agent;
        context.may_begin().map_err(Failure::from)?;
        let Some(version) = upgrade::candidate(name, &options, &context)? else { return Ok(()) };
        let _lock = (self.lock)()?;
        // This is asked under the lock, so that nothing changes once `datum pause` has returned.
        context.may_begin().map_err(Failure::from)?;
        tracing::info!("installing {name} {version}");
        Ok(upgrade::install(name, &version, &options, &context)?)
    }
}

/// What a package manager is given while it upgrades the bundle, outside any pass.
struct UpgradeContext<'a>(&'a dyn PassObserver);

impl ApplyContext for UpgradeContext<'_> {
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

    fn may_begin(&self) -> Result<(), Interruption> {
        if self.0.is_stopping() {
            Err(Interruption::Stopping)
        } else if self.0.is_paused() {
            Err(Interruption::Paused)
        } else {
            Ok(())
        }
    }
}
