//! The interface between the Package provider and a package manager.
//!
//! Only what differs between package managers belongs here. The provider decides when to wait,
//! refresh, simulate and retry.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use datum_manifests::{Manifest, Resource, Value, Want};

use super::batch::{Batch, Outcomes};
use super::purpose::Purpose;
use super::refresh::Refresh;
use super::request::{Request, Solution};
use super::transaction::Exit;
use crate::failure::Failure;
use crate::options::Options;
use crate::provider::{ApplyContext, Change, Forecast, Observation};

/// Requests that can share one transaction.
pub(super) type Group<'a> = Vec<Request<'a>>;

pub(super) trait PackageManager: Sync {
    /// Returns the provider's name in reports.
    fn name(&self) -> &'static str;

    /// Returns the name of the program that runs transactions.
    fn program(&self) -> &'static str;

    /// Returns the lock files that are held while packages are installed or removed.
    fn transaction_locks(&self) -> &'static [&'static str];

    /// Returns every lock file that must be free before datum starts a transaction.
    fn all_locks(&self) -> &'static [&'static str] {
        self.transaction_locks()
    }

    // The next methods only read the host.

    /// Returns the files that change when a package, a hold or a mark changes.
    fn watched_files(&self) -> Vec<PathBuf>;

    fn installed(&self, options: &Options) -> Result<Box<dyn Installed>, Failure>;

    /// Returns one observation for each resource, in the same order.
    fn observe(
        &self,
        resources: &[&Resource],
        options: &Options,
    ) -> Result<Vec<Observation>, Failure>;

    /// Lists the installed packages that did not come as dependencies.
    fn manually_installed(&self, options: &Options) -> Result<Vec<String>, Failure>;

    /// Returns the version of each package that is fully installed.
    fn versions(&self, timeout: Duration) -> Result<BTreeMap<String, String>, Failure>;

    /// Lists the configuration files that differ from what their packages shipped.
    fn edited_config_files(&self, timeout: Duration) -> Result<BTreeSet<String>, Failure>;

    /// Splits groups further, if one command can't do everything that a group asks for.
    fn regroup<'a>(&self, groups: Vec<Group<'a>>) -> Vec<Group<'a>> {
        groups
    }

    /// Returns the declared repositories that have no index yet, if that is known before solving.
    fn unfetched_repositories<'a>(&self, _: &'a Manifest, _: &Options) -> Vec<&'a Resource> {
        Vec::new()
    }

    /// Says whether a repository that has no index after this refresh is unreadable, not empty.
    fn may_have_missed(&self, _: &Resource, _: &Refresh) -> bool {
        true
    }

    /// Says whether a plan can simulate now. It can't while a transaction is unfinished.
    fn can_simulate(&self, _: &Options) -> Result<bool, Failure> {
        Ok(true)
    }

    /// Adds to a forecast what a simulation doesn't show.
    fn complete_forecast(&self, _: &Resource, _: &Manifest, _: &mut Forecast) {}

    /// Says whether a failed transaction's output suggests that the index is out of date.
    fn is_download_failure(&self, output: &str) -> bool;

    /// Returns the last transaction's warnings, each with the batch index of its request.
    fn script_warnings(&self, _: &[Request<'_>], _: &Options) -> Vec<(usize, String)> {
        Vec::new()
    }

    /// Returns the version that a package would move to. The index has just been refreshed.
    fn candidate(
        &self,
        name: &str,
        refresh: &Refresh,
        options: &Options,
        context: &dyn ApplyContext,
    ) -> Result<Candidate, Failure>;

    // The remaining methods write to the host or to the state directory.

    /// Refreshes the index. It never fails, because one unreachable repository must not fail the
    /// packages of the others.
    fn refresh(&self, options: &Options) -> Refresh;

    /// Makes the package database ready for a transaction. The caller has waited for the locks.
    fn prepare(&self, _: &Batch<'_>) -> Result<(), Failure> {
        Ok(())
    }

    /// Answers the questions that the packages would ask. It fails the changes that it can't serve.
    fn set_answers(&self, _: &[Change<'_>], _: &Batch<'_>, _: &mut Outcomes) {}

    /// Runs a transaction with the arguments that [`Installed::solve`] found.
    fn transact(&self, arguments: &[String], batch: &Batch<'_>) -> Result<Exit, Failure>;

    /// Does what is left after the transactions, such as holds and the marks of manual installation.
    fn set_marks(
        &self,
        changes: &[Change<'_>],
        batch: &Batch<'_>,
        outcomes: &mut Outcomes,
    ) -> Result<(), Failure>;

    /// Waits for or finishes a transaction that an earlier pass left, and says what it did.
    fn recover(&self, batch: &Batch<'_>) -> Result<Option<String>, Failure>;

    /// Saves answers that are slow to get, for later passes.
    fn save_cache(&self, _: &Options) {}
}

/// The packages that were installed at one moment.
pub(super) trait Installed {
    /// Says whether the request needs no transaction.
    fn satisfies(&self, request: &Request<'_>) -> bool;

    /// Simulates one transaction for each group, starting from these packages each time.
    fn solve<'m>(
        &self,
        groups: &[Group<'m>],
        manifest: &'m Manifest,
        options: &Options,
        purpose: Purpose<'_>,
    ) -> Result<Vec<Solution<'m>>, Failure>;

    /// Says whether this package is known to have failed the transaction that printed `output`.
    fn caused_failure(&self, _: &Request<'_>, _output: &str) -> bool {
        false
    }
}

/// The version that a package would move to.
pub(super) enum Candidate {
    Version(String),
    /// The package is up to date, or held.
    Unchanged,
    /// No repository that can be read has the package.
    Unavailable,
}

/// Requires a declared package to be marked as manually installed. Otherwise autoremove would
/// remove it together with the package that brought it in.
pub(super) fn require_manual_mark(
    observation: &mut Observation,
    resource: &Resource,
    is_automatic: bool,
) {
    if observation.exists && !resource.desired.is_absent() {
        observation.fields.push(("manual", Value::Flag(!is_automatic)));
        observation.implied.push(Want::new("manual", Value::Flag(true)));
    }
}

/// A version that is new enough is spelt as the declared `minimum`.
pub(super) fn observe_minimum(
    observation: &mut Observation,
    resource: &Resource,
    installed: Option<&str>,
    compare: fn(&str, &str) -> std::cmp::Ordering,
) {
    let minimum = super::package(resource).ok().and_then(|it| it.minimum.as_deref());
    if let Some((minimum, installed)) = minimum.zip(installed) {
        let shown = if compare(installed, minimum).is_ge() { minimum } else { installed };
        observation.fields.push(("minimum", Value::text(shown)));
    }
}
