//! Packages on Debian and its relatives.

mod apply;
mod dpkg;
mod index;
mod solve;

use std::collections::BTreeMap;
use std::path::PathBuf;

use datum_manifests::{Manifest, Resource, Target, Value, Want};

use self::apply::Session;
use self::dpkg::Database;
use self::index::Index;
use self::solve::{Request, Solver};
use super::{package, transaction};
use crate::failure::{Failure, listed};
use crate::provider::{Change, Cue, Forecast, Observation, Outcome, Pass, Provider, Reach};
use crate::registry::Options;

/// `DPkg::Lock::Timeout` covers only the first two.
const LOCKS: [&str; 4] = [
    "/var/lib/dpkg/lock-frontend",
    "/var/lib/dpkg/lock",
    "/var/lib/apt/lists/lock",
    "/var/cache/apt/archives/lock",
];

pub(super) struct Apt<'a> {
    pub(super) manifest: &'a Manifest,
    pub(super) options: &'a Options,
}

impl Apt<'_> {
    fn database(&self) -> Result<Database, Failure> {
        Database::read(self.options.action_timeout)
    }

    fn marker(&self) -> PathBuf {
        self.options.state.join("dpkg-running.json")
    }

    fn foresee(&self, changes: &[Change<'_>]) -> Result<Vec<Forecast>, Failure> {
        let mut forecasts = vec![Forecast::default(); changes.len()];
        // Only root can see whether the journal belongs to a dpkg that is still at work.
        if dpkg::was_interrupted() && nix::unistd::geteuid().is_root() {
            let ours_or_running =
                self.marker().exists() || transaction::lock_holder(&LOCKS).is_some();
            return if ours_or_running { Ok(forecasts) } else { Err(interrupted()) };
        }
        let database = self.database()?;
        let index = Index { timeout: self.options.action_timeout, read_only: true };
        let solver = Solver::new(index, &database, self.manifest);
        for group in by_recommends(changes, &database)? {
            let solution = solver.solve(&group);
            if let Some(first) = solution.accepted.first() {
                forecasts[first.index].notes.extend(extras_note(&solution.extras));
            }
            for (request, refusal) in solution.refused {
                let forecast = &mut forecasts[request.index];
                if refusal.stale {
                    // A plan fetches nothing, so it can't know.
                    let doubt = format!(
                        "fails unless a refresh of apt's index mends this: {}",
                        refusal.failure
                    );
                    forecast.doubts.push(doubt);
                } else {
                    forecast.obstacles.push(refusal.failure.always());
                }
            }
        }
        Ok(forecasts)
    }
}

fn interrupted() -> Failure {
    Failure::new("dpkg was interrupted earlier, in a transaction that was not datum's")
        .help("see what it was doing with `dpkg --audit`, and finish it with `dpkg --configure -a`")
}

fn extras_note(extras: &[String]) -> Option<String> {
    (!extras.is_empty())
        .then(|| format!("the transaction also installs or upgrades {}", listed(extras)))
}

/// What needs a transaction, and not just a mark. One transaction has one setting of `recommends`.
fn by_recommends<'a>(
    changes: &[Change<'a>],
    database: &Database,
) -> Result<Vec<Vec<Request<'a>>>, Failure> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (index, Change { resource, .. }) in changes.iter().enumerate() {
        let (name, remove) = (resource.target.name(), resource.desired.is_absent());
        let request = Request { index, name, desired: package(resource)?, remove };
        if !request.is_met(database) {
            groups.entry(request.desired.recommends).or_default().push(request);
        }
    }
    Ok(groups.into_values().collect())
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
        self.foresee(changes)
            .unwrap_or_else(|failure| vec![Forecast::refused(failure); changes.len()])
    }

    fn apply(&self, changes: &[Change<'_>], pass: &dyn Pass) -> Vec<Outcome> {
        Session::new(self, pass).apply(changes)
    }

    fn cues(&self, _: &Resource, _: &Target) -> Vec<Cue> {
        ["/var/lib/dpkg/status", dpkg::AUTO_MARKS].map(|path| Cue::Path(path.into())).into()
    }

    /// Refreshing the index or downloading changes nothing that we manage.
    fn busy(&self) -> Option<String> {
        transaction::lock_holder(&LOCKS[..2])
    }

    fn recover(&self, pass: &dyn Pass) -> Result<Option<String>, Failure> {
        if !self.marker().exists() {
            return Ok(None);
        }
        // It may still be running, and what we observed meanwhile would be out of date.
        transaction::wait_for_locks(&LOCKS, self.options.action_timeout, pass)?;
        let finished = Session::new(self, pass).finish_ours()?;
        Ok(finished.then(|| "finished a package transaction that had been interrupted".into()))
    }
}
