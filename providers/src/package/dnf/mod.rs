//! Packages on Red Hat's family, through rpm and dnf 4 or 5.

mod apply;
mod marks;
mod program;
mod rpm;
mod solve;
mod table;

use std::collections::BTreeSet;

use datum_manifests::{Kind, Manifest, Resource, Target, Value, Want};

use self::marks::Reasons;
use self::program::Dnf;
use self::rpm::{Builds, split};
use self::solve::Solver;
use super::occasion::Occasion;
use super::request::{self, Request};
use super::{Refreshed, package, running, transaction};
use crate::failure::{Failure, Until};
use crate::import::Draft;
use crate::options::Options;
use crate::provider::{
    ApplyContext, Change, Forecast, Importing, Observation, Outcome, Provider, Reach, Watch,
    Watching,
};
use crate::repository;

/// The first is a link to the second on newer systems.
const DATABASES: [&str; 2] = ["/var/lib/rpm", "/usr/lib/sysimage/rpm"];
pub(super) const LOCKS: [&str; 3] =
    ["/var/lib/rpm/.rpm.lock", "/usr/lib/sysimage/rpm/.rpm.lock", "/run/dnf/rpmtransaction.lock"];

pub(super) struct Rpms<'a> {
    pub(super) manifest: &'a Manifest,
    pub(super) options: &'a Options,
    pub(super) refreshed: Refreshed,
}

/// dnf has no command that both installs and removes. Installs go first, since one of them may be
/// what lets another package go.
fn transactions<'a>(
    changes: &[Change<'a>],
    installed: &Builds,
) -> Result<Vec<Vec<Request<'a>>>, Failure> {
    let mut groups = request::by_recommends(changes, |request| installed.meet(request))?;
    let removals =
        groups.iter_mut().flat_map(|group| Vec::from_iter(group.extract_if(.., |it| it.remove)));
    let removals = removals.collect();
    groups.push(removals);
    groups.retain(|group| !group.is_empty());
    Ok(groups)
}

/// See [`super::upgrade::candidate`]. A simulation heeds priorities and holds, as a query would not.
pub(super) fn candidate(
    name: &str,
    options: &Options,
    context: &dyn ApplyContext,
) -> Result<Option<String>, Failure> {
    let dnf = Dnf::applying(options.action_timeout);
    transaction::wait_for_turn(&LOCKS, options, context)?;
    let complaints = dnf.refresh();
    context.may_begin()?;
    let sources = dnf.ask(&["repoquery", "--queryformat", "\t%{repoid}\n", name])?.success()?;
    if sources
        .lines()
        .filter_map(|it| it.strip_prefix('\t'))
        .all(|id| solve::was_skipped(id, &complaints))
    {
        return Err(super::upgrade::unavailable(name, &complaints));
    }
    let verb =
        if Builds::installed(options.action_timeout)?.has(name) { "upgrade" } else { "install" };
    context.may_begin()?;
    let output = dnf.ask(&[verb, "--assumeno", name])?;
    match table::parse(&output.stdout) {
        Some(effects) => {
            Ok(effects.installs.into_iter().find(|it| it.name == name).map(|it| it.version))
        }
        None => output.success().map(|_| None),
    }
}

fn wants_a_hold(resource: &Resource) -> bool {
    package(resource).is_ok_and(|it| it.hold == Some(true)) && !resource.desired.is_absent()
}

impl Rpms<'_> {
    fn installed(&self) -> Result<Builds, Failure> {
        Builds::installed(self.options.action_timeout)
    }

    fn foresee(
        &self,
        changes: &[Change<'_>],
        occasion: Occasion<'_>,
    ) -> Result<Vec<Forecast>, Failure> {
        let mut forecasts = vec![Forecast::default(); changes.len()];
        let (installed, dnf) = (self.installed()?, Dnf::read_only(self.options.action_timeout)?);
        let solver = Solver::new(&dnf, &installed, self.manifest, occasion);
        let has_had_its_turn = |other: &Resource| {
            request::is_changed_by_then(other, changes, self.manifest, |it| installed.meet(it))
        };
        for group in transactions(changes, &installed)? {
            solver.solve(&group).foretell("dnf", &mut forecasts, has_had_its_turn);
        }
        for (change, forecast) in changes.iter().zip(&mut forecasts) {
            let mut repositories =
                repository::required_by(change.resource, self.manifest.resources());
            if let Some(repository) = repositories.next().filter(|_| !forecast.doubts.is_empty()) {
                forecast.doubts.clear();
                forecast.notes.push(request::awaits(repository));
            }
            let lacking =
                marks::require_versionlock().err().filter(|_| wants_a_hold(change.resource));
            forecast
                .obstacles
                .extend(lacking.map(|it| it.until(Until::AnyChanges(Vec::new()), &["hold"])));
        }
        Ok(forecasts)
    }

    fn describe_all(&self, resources: &[&Resource]) -> Result<Vec<Observation>, Failure> {
        let (installed, held) = (self.installed()?, marks::held());
        let stays = |it: &&Resource| !it.desired.is_absent() && installed.has(it.target.name());
        let automatic = match resources.iter().any(stays) {
            true => Reasons::read(self.options)?.automatic,
            false => BTreeSet::new(),
        };
        Ok(resources.iter().map(|it| describe(it, &installed, &held, &automatic)).collect())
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
    if observation.exists && !resource.desired.is_absent() {
        // Or autoremove would take it when whatever brought it in goes.
        observation.fields.push(("manual", Value::Flag(!automatic.contains(name))));
        observation.implied.push(Want::new("manual", Value::Flag(true)));
    }
    let canonical = architecture.map(|it| format!("{name}.{it}")).filter(|it| it != declared);
    observation.identity = canonical.map(Target::Package);
    observation
}

impl Provider for Rpms<'_> {
    fn name(&self) -> &'static str {
        "dnf"
    }

    fn reach(&self) -> Reach {
        Reach::Host
    }

    fn observe(&self, resources: &[&Resource]) -> Vec<Result<Observation, Failure>> {
        match self.describe_all(resources) {
            Ok(all) => all.into_iter().map(Ok).collect(),
            Err(failure) => vec![Err(failure); resources.len()],
        }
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
        apply::apply(self, changes, context)
    }

    /// A transaction of ours outlives us, and what we observed while it ran would be out of date.
    fn recover(&self, context: &dyn ApplyContext) -> Result<Option<String>, Failure> {
        let is_recent = |log: std::fs::Metadata| {
            log.modified()
                .is_ok_and(|at| at.elapsed().is_ok_and(|age| age < self.options.action_timeout))
        };
        // A transaction that an older datum left shows only by its log and by rpm's lock.
        let may_be_ours = running::log(self.options).metadata().is_ok_and(is_recent)
            && transaction::lock_holder(&LOCKS).is_some();
        if may_be_ours || running::own_transaction(self.options).is_some() {
            transaction::wait_for_turn(&LOCKS, self.options, context)?;
        }
        Ok(None)
    }

    fn remember(&self) -> Result<Option<String>, Failure> {
        if self.manifest.resources().iter().any(|it| it.reference.kind() == Kind::Package) {
            Reasons::keep(self.options);
        }
        Ok(None)
    }

    fn busy(&self) -> Option<String> {
        transaction::in_progress(&LOCKS, self.options)
    }

    fn as_watching(&self) -> Option<&dyn Watching> {
        Some(self)
    }

    fn as_importing(&self) -> Option<&dyn Importing> {
        Some(self)
    }
}

impl Watching for Rpms<'_> {
    /// Not the database's side files, which even a query touches.
    fn watches(&self, _: &Resource, _: &Target) -> Vec<Watch> {
        let directories =
            DATABASES.iter().filter_map(|directory| std::fs::canonicalize(directory).ok());
        let databases =
            directories.flat_map(|it| ["rpmdb.sqlite", "Packages"].map(|name| it.join(name)));
        let marks = marks::LOCK_LISTS.into_iter().chain(marks::reason_files()).map(Into::into);
        databases.chain(marks).map(Watch::Path).collect()
    }
}

impl Importing for Rpms<'_> {
    fn list_targets(&self, _: Kind) -> Result<Vec<String>, Failure> {
        let (installed, automatic) = (self.installed()?, Reasons::read(self.options)?.automatic);
        // rpm keeps its trusted keys as packages of this name.
        let names = installed
            .names()
            .into_iter()
            .filter(|name| !automatic.contains(*name) && *name != "gpg-pubkey");
        Ok(names.map(String::from).collect())
    }

    fn import(&self, _: &Resource, draft: &mut Draft, _: bool) -> Result<(), Failure> {
        super::listing::import(draft)
    }
}
