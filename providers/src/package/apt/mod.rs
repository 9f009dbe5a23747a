//! The package manager of Debian and its relatives.

mod debconf;
mod dpkg;
mod index;
mod marks;
mod solve;
pub(crate) mod sources;
mod transact;
mod update;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use datum_manifests::{Desired, Manifest, Resource, Target, Value};

use self::dpkg::Database;
use self::index::Index;
use super::batch::{Batch, Outcomes};
use super::manager::{self, Candidate, Installed, PackageManager};
use super::refresh::Refresh;
use super::transaction::{self, Exit};
use super::{config_files, running};
use crate::failure::{Failure, listed};
use crate::options::Options;
use crate::provider::{ApplyContext, Change, Forecast, Observation};

/// dpkg holds the first two locks, and `DPkg::Lock::Timeout` covers only those.
const LOCKS: &[&str] = &[
    "/var/lib/dpkg/lock-frontend",
    "/var/lib/dpkg/lock",
    "/var/lib/apt/lists/lock",
    "/var/cache/apt/archives/lock",
];

pub(crate) fn wait_for_locks(timeout: Duration, context: &dyn ApplyContext) -> Result<(), Failure> {
    transaction::wait_while(|| transaction::lock_holder(LOCKS), timeout, context)
}

pub(super) struct Apt;

impl PackageManager for Apt {
    fn name(&self) -> &'static str {
        "apt"
    }

    fn program(&self) -> &'static str {
        "apt-get"
    }

    fn transaction_locks(&self) -> &'static [&'static str] {
        &LOCKS[..2]
    }

    fn all_locks(&self) -> &'static [&'static str] {
        LOCKS
    }

    fn watched_files(&self) -> Vec<PathBuf> {
        ["/var/lib/dpkg/status", dpkg::AUTO_MARKS, debconf::ANSWERS].map(PathBuf::from).into()
    }

    fn installed(&self, options: &Options) -> Result<Box<dyn Installed>, Failure> {
        Ok(Box::new(Database::read(options.action_timeout)?))
    }

    fn observe(
        &self,
        resources: &[&Resource],
        options: &Options,
    ) -> Result<Vec<Observation>, Failure> {
        let database = Database::read(options.action_timeout)?;
        let mut observations = Vec::from_iter(resources.iter().map(|it| describe(it, &database)));
        debconf::observe(resources, &mut observations, options);
        Ok(observations)
    }

    fn manually_installed(&self, options: &Options) -> Result<Vec<String>, Failure> {
        Ok(Database::read(options.action_timeout)?.manual())
    }

    fn versions(&self, timeout: Duration) -> Result<BTreeMap<String, String>, Failure> {
        Ok(Database::read(timeout)?.into_versions())
    }

    fn edited_config_files(&self, timeout: Duration) -> Result<BTreeSet<String>, Failure> {
        config_files::edited_under_dpkg(timeout)
    }

    fn unfetched_repositories<'a>(
        &self,
        manifest: &'a Manifest,
        options: &Options,
    ) -> Vec<&'a Resource> {
        sources::unfetched(manifest, options.action_timeout)
    }

    fn may_have_missed(&self, repository: &Resource, refresh: &Refresh) -> bool {
        let Desired::Repository(desired) = &*repository.desired else { return true };
        update::may_have_missed(desired.url.as_deref().unwrap_or_default(), refresh)
    }

    fn can_simulate(&self, options: &Options) -> Result<bool, Failure> {
        // Only root can see whether the journal belongs to a dpkg that is still running.
        if !dpkg::was_interrupted() || !nix::unistd::geteuid().is_root() {
            return Ok(true);
        }
        let is_ours_or_running =
            transact::marker(options).exists() || transaction::lock_holder(LOCKS).is_some();
        if is_ours_or_running { Ok(false) } else { Err(interrupted()) }
    }

    fn complete_forecast(&self, resource: &Resource, _: &Manifest, forecast: &mut Forecast) {
        debconf::complete_forecast(resource, forecast);
    }

    fn set_answers(&self, changes: &[Change<'_>], batch: &Batch<'_>, outcomes: &mut Outcomes) {
        debconf::set_answers(changes, batch, outcomes);
    }

    fn is_download_failure(&self, output: &str) -> bool {
        output.contains("Unable to fetch")
    }

    fn candidate(
        &self,
        name: &str,
        refresh: &Refresh,
        options: &Options,
        _: &dyn ApplyContext,
    ) -> Result<Candidate, Failure> {
        let index = Index { timeout: options.action_timeout, read_only: false };
        let offer = index.offers(&[name])?.remove(name).unwrap_or_default();
        // apt goes on with its old index of a source that it can't read.
        if offer.sources.iter().all(|source| source.has_failed(refresh)) {
            return Ok(Candidate::Unavailable);
        }
        let database = Database::read(index.timeout)?;
        let is_installed = |version: &String| {
            database.get(name).is_some_and(|it| it.version == *version && it.unfinished.is_none())
        };
        let version = offer.candidate.filter(|it| !database.is_held(name) && !is_installed(it));
        Ok(version.map_or(Candidate::Unchanged, Candidate::Version))
    }

    fn refresh(&self, options: &Options) -> Refresh {
        Index { timeout: options.action_timeout, read_only: false }.refresh()
    }

    fn prepare(&self, batch: &Batch<'_>) -> Result<(), Failure> {
        transact::finish_interrupted(LOCKS, batch)?;
        if dpkg::was_interrupted() { Err(interrupted()) } else { Ok(()) }
    }

    fn transact(&self, arguments: &[String], batch: &Batch<'_>) -> Result<Exit, Failure> {
        transact::run(transact::install_command(batch.options).args(arguments), batch)
    }

    fn set_marks(
        &self,
        changes: &[Change<'_>],
        batch: &Batch<'_>,
        outcomes: &mut Outcomes,
    ) -> Result<(), Failure> {
        debconf::finish(changes, batch, outcomes)?;
        marks::set(changes, batch, outcomes)
    }

    fn recover(&self, batch: &Batch<'_>) -> Result<Option<String>, Failure> {
        let options = batch.options;
        if !transact::marker(options).exists() && running::own_transaction(options).is_none() {
            return Ok(None);
        }
        // The transaction may still be running, and would make any observation out of date.
        batch.wait()?;
        let finished = transact::finish_interrupted(LOCKS, batch)?;
        Ok(finished.then(|| "finished a package transaction that had been interrupted".into()))
    }
}

fn interrupted() -> Failure {
    Failure::new("dpkg was interrupted earlier, in a transaction that datum did not start")
        .help("see what it was doing with `dpkg --audit`, and finish it with `dpkg --configure -a`")
}

fn describe(resource: &Resource, database: &Database) -> Observation {
    let name = resource.target.name();
    let purges = resource.desired.is_absent() && super::package(resource).is_ok_and(|it| it.purge);
    let mut observation = match database.get(name) {
        None if purges && database.has_left_files(name) => {
            Observation::present().with("state", Value::text("config-files"))
        }
        None => Observation::absent(),
        Some(installed) => Observation::present()
            .with("state", Value::text(installed.unfinished.as_deref().unwrap_or("present")))
            .with("version", Value::text(&installed.version))
            .with("hold", Value::Flag(database.is_held(name))),
    };
    let installed = database.get(name).map(|it| &*it.version);
    manager::observe_minimum(&mut observation, resource, installed, super::version::compare_debian);
    manager::require_manual_mark(&mut observation, resource, database.is_automatic(name));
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
