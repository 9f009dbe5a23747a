//! Packages on Debian and its relatives.

mod apply;
mod dpkg;
mod index;
mod solve;

use std::path::PathBuf;
use std::time::Duration;

use datum_manifests::{Kind, Manifest, RepositoryFiles, Resource, Target, Value, Want};

use self::apply::Session;
use self::dpkg::Database;
use self::index::Index;
pub(crate) use self::index::NO_WRITES;
use self::solve::Solver;
use super::occasion::Occasion;
use super::request::{self, Request};
use super::{Refreshed, running, transaction};
use crate::failure::{Failure, listed};
use crate::import::Draft;
use crate::options::Options;
use crate::provider::{
    ApplyContext, Change, Forecast, Importing, Observation, Outcome, Provider, Reach, Watch,
    Watching,
};
use crate::repository;

/// `DPkg::Lock::Timeout` covers only the first two.
pub(super) const LOCKS: [&str; 4] = [
    "/var/lib/dpkg/lock-frontend",
    "/var/lib/dpkg/lock",
    "/var/lib/apt/lists/lock",
    "/var/cache/apt/archives/lock",
];

pub(super) struct Apt<'a> {
    pub(super) manifest: &'a Manifest,
    pub(super) options: &'a Options,
    pub(super) refreshed: Refreshed,
}

impl Apt<'_> {
    fn database(&self) -> Result<Database, Failure> {
        Database::read(self.options.action_timeout)
    }

    fn marker(&self) -> PathBuf {
        self.options.state.join("dpkg-running.json")
    }

    /// The declared repositories of which apt has no index. A change to one drops its index.
    fn unfetched(&self) -> Vec<&Resource> {
        let mut enabled = Vec::from_iter(
            self.manifest.resources().iter().filter(|it| repository::is_enabled(it)),
        );
        if !enabled.is_empty() {
            // Sources that apt can't read will fail its next command, in its own words.
            let fetched = repository::index_files(self.options.action_timeout).unwrap_or_default();
            let has_index = |file: &String| fetched.get(file).is_some_and(|it| !it.is_empty());
            enabled.retain(|it| !RepositoryFiles::of_apt(it.target.name()).all().any(has_index));
        }
        enabled
    }

    /// The one of `unfetched` that a package is to come from.
    fn awaited<'r>(
        &self,
        request: &Request<'_>,
        unfetched: &[&'r Resource],
    ) -> Option<&'r Resource> {
        let required = || repository::required_by(request.resource, self.manifest.resources());
        unfetched
            .iter()
            .copied()
            .find(|it| !request.remove && required().any(|other| other.target == it.target))
    }

    fn foresee(
        &self,
        changes: &[Change<'_>],
        occasion: Occasion<'_>,
    ) -> Result<Vec<Forecast>, Failure> {
        let mut forecasts = vec![Forecast::default(); changes.len()];
        // Only root can see whether the journal belongs to a dpkg that is still at work.
        if dpkg::was_interrupted() && nix::unistd::geteuid().is_root() {
            let ours_or_running =
                self.marker().exists() || transaction::lock_holder(&LOCKS).is_some();
            return if ours_or_running { Ok(forecasts) } else { Err(interrupted()) };
        }
        let database = self.database()?;
        let index = Index { timeout: self.options.action_timeout, read_only: true };
        let solver = Solver::new(index, &database, self.manifest, occasion);
        let has_had_its_turn = |other: &Resource| {
            request::is_changed_by_then(other, changes, self.manifest, |it| it.is_met(&database))
        };
        let unfetched = self.unfetched();
        for mut group in request::by_recommends(changes, |it| it.is_met(&database))? {
            group.retain(|request| {
                let awaited = self.awaited(request, &unfetched);
                forecasts[request.index].notes.extend(awaited.map(request::awaits));
                awaited.is_none()
            });
            solver.solve(&group).foretell("apt", &mut forecasts, has_had_its_turn);
        }
        Ok(forecasts)
    }
}

fn interrupted() -> Failure {
    Failure::new("dpkg was interrupted earlier, in a transaction that was not datum's")
        .help("see what it was doing with `dpkg --audit`, and finish it with `dpkg --configure -a`")
}

pub(crate) fn wait_for_locks(timeout: Duration, context: &dyn ApplyContext) -> Result<(), Failure> {
    transaction::wait_while(|| transaction::lock_holder(&LOCKS), timeout, context)
}

/// See [`super::upgrade::candidate`].
pub(super) fn candidate(
    name: &str,
    options: &Options,
    context: &dyn ApplyContext,
) -> Result<Option<String>, Failure> {
    let index = Index { timeout: options.action_timeout, read_only: false };
    transaction::wait_for_turn(&LOCKS, options, context)?;
    let complaints = index.refresh();
    context.may_begin()?;
    let offer = index.offers(&[name])?.remove(name).unwrap_or_default();
    // apt goes on with its old index of a source that it can't read.
    if offer.sources.iter().all(|source| complaints.contains(source)) {
        return Err(super::upgrade::unavailable(name, &complaints));
    }
    let database = Database::read(index.timeout)?;
    let is_there = |version: &String| {
        database.get(name).is_some_and(|it| it.version == *version && it.unfinished.is_none())
    };
    Ok(offer.candidate.filter(|version| !database.is_held(name) && !is_there(version)))
}

fn describe(resource: &Resource, database: &Database) -> Observation {
    let name = resource.target.name();
    let mut observation = match database.get(name) {
        None => Observation::absent(),
        Some(installed) => Observation::present()
            .with("state", Value::text(installed.unfinished.as_deref().unwrap_or("present")))
            .with("version", Value::text(&installed.version))
            .with("hold", Value::Flag(database.is_held(name))),
    };
    if observation.exists && !resource.desired.is_absent() {
        // Or autoremove would take it when whatever brought it in goes.
        observation.fields.push(("manual", Value::Flag(!database.is_automatic(name))));
        observation.implied.push(Want::new("manual", Value::Flag(true)));
    }
    if !observation.exists && resource.desired.is_absent() {
        let providers = database.providers(name);
        observation.warnings.extend((!providers.is_empty()).then(|| {
            format!(
                "no package is named {name}, but {} provides it and stays installed",
                listed(providers)
            )
        }));
    }
    let canonical = database.canonical(name);
    observation.identity = (canonical != name).then(|| Target::Package(canonical.into()));
    observation
}

impl Provider for Apt<'_> {
    fn name(&self) -> &'static str {
        "apt"
    }

    fn reach(&self) -> Reach {
        Reach::Host
    }

    fn observe(&self, resources: &[&Resource]) -> Vec<Result<Observation, Failure>> {
        let database = self.database();
        let observe =
            |resource| database.as_ref().map(|it| describe(resource, it)).map_err(Clone::clone);
        resources.iter().copied().map(observe).collect()
    }

    fn forecast(&self, changes: &[Change<'_>]) -> Vec<Forecast> {
        self.forecast_with_blocked(changes, &|_| false)
    }

    fn forecast_with_blocked(
        &self,
        changes: &[Change<'_>],
        is_blocked: &dyn Fn(&Resource) -> bool,
    ) -> Vec<Forecast> {
        self.foresee(changes, Occasion::Plan { is_blocked })
            .unwrap_or_else(|failure| vec![Forecast::refused(failure); changes.len()])
    }

    fn apply(&self, changes: &[Change<'_>], context: &dyn ApplyContext) -> Vec<Outcome> {
        Session::new(self, context).apply(changes)
    }

    /// Someone else's refresh of the index, or download, changes nothing that we manage.
    fn busy(&self) -> Option<String> {
        transaction::in_progress(&LOCKS[..2], self.options)
    }

    fn recover(&self, context: &dyn ApplyContext) -> Result<Option<String>, Failure> {
        if !self.marker().exists() && running::own_transaction(self.options).is_none() {
            return Ok(None);
        }
        // It may still be running, and what we observed meanwhile would be out of date.
        transaction::wait_for_turn(&LOCKS, self.options, context)?;
        let finished = Session::new(self, context).finish_ours()?;
        Ok(finished.then(|| "finished a package transaction that had been interrupted".into()))
    }

    fn as_watching(&self) -> Option<&dyn Watching> {
        Some(self)
    }

    fn as_importing(&self) -> Option<&dyn Importing> {
        Some(self)
    }
}

impl Watching for Apt<'_> {
    fn watches(&self, _: &Resource, _: &Target) -> Vec<Watch> {
        ["/var/lib/dpkg/status", dpkg::AUTO_MARKS].map(|path| Watch::Path(path.into())).into()
    }
}

impl Importing for Apt<'_> {
    fn list_targets(&self, _: Kind) -> Result<Vec<String>, Failure> {
        self.database().map(|database| database.manual())
    }

    fn import(&self, _: &Resource, draft: &mut Draft, _: bool) -> Result<(), Failure> {
        super::listing::import(draft)
    }
}
