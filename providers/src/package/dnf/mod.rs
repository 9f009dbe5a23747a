//! The package manager of Red Hat's family: rpm, and dnf 4 or 5.

mod locks;
mod marks;
pub(crate) mod program;
pub(super) mod rpm;
mod solve;
mod table;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use datum_manifests::{Manifest, Resource, Target, Value};

use self::locks::Locks;
use self::marks::Reasons;
use self::program::{Client, EXACT, NO_REFRESH};
use self::rpm::{Builds, split};
use super::batch::{Batch, Outcomes};
use super::manager::{self, Candidate, Group, Installed, PackageManager};
use super::refresh::Refresh;
use super::request::Request;
use super::transaction::{self, Exit};
use super::{config_files, package, repositories, running};
use crate::failure::{Failure, Until};
use crate::options::Options;
use crate::provider::{ApplyContext, Change, Forecast, Observation};

/// On newer systems, the first directory is a link to the second.
const DATABASES: [&str; 2] = ["/var/lib/rpm", "/usr/lib/sysimage/rpm"];
const LOCKS: &[&str] =
    &["/var/lib/rpm/.rpm.lock", "/usr/lib/sysimage/rpm/.rpm.lock", "/run/dnf/rpmtransaction.lock"];

pub(super) struct Dnf;

impl PackageManager for Dnf {
    fn name(&self) -> &'static str {
        "dnf"
    }

    fn program(&self) -> &'static str {
        program::name()
    }

    fn transaction_locks(&self) -> &'static [&'static str] {
        LOCKS
    }

    /// The database's side files are left out, because even a query touches them.
    fn watched_files(&self) -> Vec<PathBuf> {
        let directories =
            DATABASES.iter().filter_map(|directory| std::fs::canonicalize(directory).ok());
        let databases =
            directories.flat_map(|it| ["rpmdb.sqlite", "Packages"].map(|name| it.join(name)));
        let marks = locks::LISTS.into_iter().chain(marks::reason_files()).map(Into::into);
        databases.chain(marks).collect()
    }

    fn installed(&self, options: &Options) -> Result<Box<dyn Installed>, Failure> {
        Ok(Box::new(Builds::installed(options.action_timeout)?))
    }

    fn observe(
        &self,
        resources: &[&Resource],
        options: &Options,
    ) -> Result<Vec<Observation>, Failure> {
        let (installed, held) = (Builds::installed(options.action_timeout)?, Locks::read().held);
        let stays = |it: &&Resource| !it.desired.is_absent() && installed.has(it.target.name());
        let automatic = match resources.iter().any(stays) {
            true => Reasons::read(options)?.automatic,
            false => BTreeSet::new(),
        };
        Ok(resources.iter().map(|it| describe(it, &installed, &held, &automatic)).collect())
    }

    fn manually_installed(&self, options: &Options) -> Result<Vec<String>, Failure> {
        let (installed, automatic) =
            (Builds::installed(options.action_timeout)?, Reasons::read(options)?.automatic);
        // rpm keeps its trusted keys as packages of this name.
        let names = installed
            .names()
            .into_iter()
            .filter(|name| !automatic.contains(*name) && *name != "gpg-pubkey");
        Ok(names.map(String::from).collect())
    }

    fn versions(&self, timeout: Duration) -> Result<BTreeMap<String, String>, Failure> {
        Ok(Builds::installed(timeout)?.into_versions())
    }

    fn edited_config_files(&self, timeout: Duration) -> Result<BTreeSet<String>, Failure> {
        config_files::edited_under_rpm(timeout)
    }

    /// dnf has no command that both installs and removes. Installs go first, because a new package
    /// may be what allows another to be removed.
    fn regroup<'a>(&self, mut groups: Vec<Group<'a>>) -> Vec<Group<'a>> {
        let removals = groups
            .iter_mut()
            .flat_map(|group| Vec::from_iter(group.extract_if(.., |it| it.remove)));
        let removals = removals.collect();
        groups.push(removals);
        groups.retain(|group| !group.is_empty());
        groups
    }

    fn complete_forecast(&self, resource: &Resource, manifest: &Manifest, forecast: &mut Forecast) {
        let repository = repositories::required_by(resource, manifest).next();
        if let Some(repository) = repository.filter(|_| !forecast.doubts.is_empty()) {
            forecast.doubts.clear();
            forecast.notes.push(repositories::awaiting_note(repository));
        }
        if marks::wants_a_hold(resource)
            && let Err(failure) = marks::require_versionlock()
        {
            forecast.obstacles.push(failure.until(Until::AnyChanges(Vec::new()), &["hold"]));
        }
    }

    fn is_download_failure(&self, output: &str) -> bool {
        // dnf 5 says how much it needs to download before every transaction.
        let output = output.replace("Need to download", "");
        output.to_ascii_lowercase().contains("download") && !output.contains("GPG")
    }

    /// rpm counts a package as installed even if a later script fails.
    fn script_warnings(&self, accepted: &[Request<'_>], options: &Options) -> Vec<(usize, String)> {
        let output = transaction::tail(&running::log(options));
        let warning = |line: &str| {
            let is_named = |it: &&Request<'_>| line.contains(&format!("({}-", split(it.name).0));
            let request = accepted.iter().find(is_named).or(accepted.first())?;
            Some((request.index, line.trim().trim_start_matches(">>> [RPM] ").into()))
        };
        output
            .lines()
            .filter(|line| line.contains("scriptlet failed"))
            .filter_map(warning)
            .collect()
    }

    /// This simulates the upgrade, because a query would ignore priorities and holds.
    fn candidate(
        &self,
        name: &str,
        refresh: &Refresh,
        options: &Options,
        context: &dyn ApplyContext,
    ) -> Result<Candidate, Failure> {
        let dnf = Client::applying(options.action_timeout);
        let sources = dnf.ask(&["repoquery", "--queryformat", "\t%{repoid}\n", name])?.success()?;
        let mut ids = sources.lines().filter_map(|it| it.strip_prefix('\t'));
        if ids.all(|id| refresh.failures.iter().any(|line| program::was_skipped(id, line))) {
            return Ok(Candidate::Unavailable);
        }
        let verb = if Builds::installed(options.action_timeout)?.has(name) {
            "upgrade"
        } else {
            "install"
        };
        context.may_begin()?;
        let output = dnf.ask(&[verb, "--assumeno", name])?;
        let Some(effects) = table::parse(&output.stdout) else {
            return output.success().map(|_| Candidate::Unchanged);
        };
        let build = effects.installs.into_iter().find(|it| it.name == name);
        Ok(build.map_or(Candidate::Unchanged, |it| Candidate::Version(it.version)))
    }

    fn refresh(&self, options: &Options) -> Refresh {
        Client::applying(options.action_timeout).refresh()
    }

    fn transact(&self, arguments: &[String], batch: &Batch<'_>) -> Result<Exit, Failure> {
        batch.may_begin()?;
        let mut dnf = transaction::detached(program::name(), batch.options);
        batch.run(dnf.args(arguments).args(EXACT).args([NO_REFRESH, "--assumeyes"]))
    }

    fn set_marks(
        &self,
        changes: &[Change<'_>],
        batch: &Batch<'_>,
        outcomes: &mut Outcomes,
    ) -> Result<(), Failure> {
        marks::set(changes, batch, outcomes)
    }

    /// A transaction outlives the datum that started it, and would make observations out of date.
    fn recover(&self, batch: &Batch<'_>) -> Result<Option<String>, Failure> {
        let is_recent = |log: std::fs::Metadata| {
            log.modified()
                .is_ok_and(|at| at.elapsed().is_ok_and(|age| age < batch.options.action_timeout))
        };
        // A transaction that an older datum left shows only by its log and by rpm's lock.
        let may_be_ours = running::log(batch.options).metadata().is_ok_and(is_recent)
            && transaction::lock_holder(LOCKS).is_some();
        if may_be_ours || running::own_transaction(batch.options).is_some() {
            batch.wait()?;
        }
        Ok(None)
    }

    fn save_cache(&self, options: &Options) {
        Reasons::save(options);
    }
}

fn describe(
    resource: &Resource,
    installed: &Builds,
    held: &BTreeSet<String>,
    automatic: &BTreeSet<String>,
) -> Observation {
    let (declared, (name, architecture)) = (resource.target.name(), split(resource.target.name()));
    let pin = package(resource).ok().and_then(|it| it.version.as_deref());
    let versions: BTreeSet<_> = installed.of(declared).map(|build| &*build.version).collect();
    let version = match pin.filter(|pin| installed.of(declared).any(|it| it.has_version(pin))) {
        Some(pin) => pin.into(),
        None => Vec::from_iter(versions.iter().copied()).join(", "),
    };
    let mut observation = match versions.is_empty() {
        true => Observation::absent(),
        false => Observation::present()
            .with("version", Value::Text(version))
            .with("hold", Value::Flag(held.contains(name))),
    };
    let newest = installed.newest(declared).map(|it| &*it.version);
    manager::observe_minimum(&mut observation, resource, newest, super::version::compare_rpm);
    if package(resource).is_ok_and(|it| !it.debconf.is_empty()) {
        observation.unknown.push(("debconf", "only apt has debconf".into()));
    }
    manager::require_manual_mark(&mut observation, resource, automatic.contains(name));
    let canonical = architecture.map(|it| format!("{name}.{it}")).filter(|it| it != declared);
    observation.identity = canonical.map(Target::Package);
    observation
}
