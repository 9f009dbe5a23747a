//! Turns changes into one transaction that removes nothing undeclared, leaving out the members
//! that can't be part of it.

use std::collections::{HashMap, HashSet};

use datum_manifests::{Manifest, Resource};

use super::dpkg::{Database, Entry};
use super::index::{Effects, Index, Offer};
use crate::failure::{Failure, listed};
use crate::options::Options;
use crate::package::manager::{Group, Installed};
use crate::package::ordering::{self, Optional};
use crate::package::package;
use crate::package::purpose::Purpose;
use crate::package::request::{
    self, Refusal, Request, Solution, Step, StepKind, Transaction, firm, stale,
};
use crate::package::version::compare_debian;

impl Request<'_> {
    fn argument(&self) -> String {
        match &self.desired.version {
            _ if self.remove => format!("{}-", self.name),
            Some(version) => format!("{}={version}", self.name),
            None => self.name.into(),
        }
    }
}

impl Installed for Database {
    fn satisfies(&self, request: &Request<'_>) -> bool {
        self.get(request.name).map_or(request.remove, |installed| {
            let pinned = request.desired.version.as_ref();
            !request.remove
                && installed.unfinished.is_none()
                && request.is_new_enough(&installed.version, compare_debian)
                && pinned.is_none_or(|it| *it == installed.version)
        })
    }

    fn solve<'m>(
        &self,
        groups: &[Group<'m>],
        manifest: &'m Manifest,
        options: &Options,
        purpose: Purpose<'_>,
    ) -> Result<Vec<Solution<'m>>, Failure> {
        let read_only = matches!(purpose, Purpose::Plan { .. });
        let index = Index { timeout: options.action_timeout, read_only };
        let solver = Solver::new(index, self, manifest, purpose);
        Ok(groups.iter().map(|group| solver.solve(group)).collect())
    }

    /// dpkg ends its output with the packages whose scripts failed, one on each line.
    fn caused_failure(&self, request: &Request<'_>, output: &str) -> bool {
        self.get(request.name).is_some_and(|it| it.unfinished.is_some())
            && output.lines().any(|line| line.trim() == request.name)
    }
}

struct Solver<'a, 'm> {
    index: Index,
    database: &'a Database,
    declared: HashMap<&'m str, &'m Resource>,
    purpose: Purpose<'a>,
}

impl<'a, 'm> Solver<'a, 'm> {
    fn new(
        index: Index,
        database: &'a Database,
        manifest: &'m Manifest,
        purpose: Purpose<'a>,
    ) -> Self {
        let packages = manifest.resources().iter().filter(|it| package(it).is_ok());
        Self {
            index,
            database,
            purpose,
            declared: packages.map(|it| (database.canonical(it.target.name()), it)).collect(),
        }
    }

    /// All of `requests` have the same `recommends`.
    fn solve(&self, requests: &[Request<'m>]) -> Solution<'m> {
        let wanted: Vec<_> = requests.iter().filter(|it| !it.remove).map(|it| it.name).collect();
        let offers =
            self.purpose.may_begin().and_then(|()| self.index.offers(&wanted).map_err(firm));
        let check =
            |request: &Request<'_>| self.check(request, offers.as_ref().map_err(Clone::clone)?);
        Solution::find(requests, check, |requests| self.attempt(requests))
    }

    /// apt-get reads a name that it doesn't know as syntax, so only known ones may reach it.
    fn check(&self, request: &Request<'_>, offers: &HashMap<String, Offer>) -> Result<(), Refusal> {
        let name = request.name;
        if self.database.is_held(name) && request.desired.hold.is_none() {
            return Err(request::unmanaged_hold(name, "apt-mark unhold"));
        }
        if request.remove {
            return Ok(());
        }
        let unknown = || {
            stale(
                Failure::new(format!("apt has no package named {name}"))
                    .help("check the spelling, and that an enabled source has it"),
            )
        };
        let offer = offers.get(self.database.canonical(name)).ok_or_else(unknown)?;
        if offer.versions.is_empty() {
            self.purpose.may_begin()?;
        }
        match &request.desired.version {
            _ if offer.versions.is_empty() => match self.index.providers(name).map_err(firm)? {
                real if real.is_empty() => Err(unknown()),
                real => Err(stale(
                    Failure::new(format!("{name} is a virtual package"))
                        .help(format!("specify the real package that you want: {}", listed(real))),
                )),
            },
            Some(version) if !offer.versions.contains(version) => {
                let without_epoch =
                    |it: &&String| it.split_once(':').is_some_and(|(_, rest)| rest == version);
                let help = match offer.versions.iter().find(without_epoch) {
                    Some(full) => format!("write the version with its epoch: \"{full}\""),
                    None => format!("it has {}", listed(&offer.versions)),
                };
                Err(stale(
                    Failure::new(format!("apt has no version {version} of {name}")).help(help),
                ))
            }
            None if offer.candidate.is_none() => Err(stale(
                Failure::new(format!("apt has no version of {name} that it may install"))
                    .help(format!("see `apt-cache policy {name}`")),
            )),
            None => request.check_minimum(offer.candidate.as_deref(), compare_debian),
            Some(_) => Ok(()),
        }
    }

    fn attempt(&self, requests: &[Request<'_>]) -> Result<Transaction<'m>, Refusal> {
        let (mut transaction, effects) =
            ordering::find_transaction(self.purpose, |optional| self.simulate(requests, optional))?;
        self.check_effects(&effects, requests).map_err(firm)?;
        if effects.removals.is_empty() {
            transaction.arguments.insert(0, "--no-remove".into());
        }
        Ok(transaction)
    }

    fn options(&self, requests: &[Request<'_>], optional: Optional<'_>) -> Vec<String> {
        let mut options = Vec::new();
        if matches!(optional, Optional::None) {
            options.push("-oAPT::Install-Recommends=false".into());
            options.push("-oAPT::Install-Suggests=false".into());
        } else if let Some(wanted) = requests.first().and_then(|it| it.desired.recommends) {
            options.push(format!("-oAPT::Install-Recommends={wanted}"));
        }
        if requests.iter().any(|it| self.database.is_held(it.name)) {
            options.push("--allow-change-held-packages".into());
        }
        let is_half =
            |it: &Request<'_>| self.database.get(it.name).is_some_and(Entry::is_half_installed);
        if requests.iter().any(|request| !request.remove && is_half(request)) {
            options.push("--reinstall".into());
        }
        options
    }

    /// What comes along must not undo another resource, and apt may well have a way that doesn't.
    /// So it is asked again, with an argument for each such package, until nothing new comes.
    fn simulate(
        &self,
        requests: &[Request<'_>],
        optional: Optional<'_>,
    ) -> Result<(Transaction<'m>, Effects), Refusal> {
        let mut arguments = self.options(requests, optional);
        arguments.push("--".into());
        arguments.extend(requests.iter().map(Request::argument));
        let mut conflicts = Vec::new();
        loop {
            self.purpose.may_begin()?;
            let effects = self.index.simulate(&arguments).map_err(|failure| {
                if conflicts.is_empty() {
                    return stale(failure);
                }
                stale(failure.help(format!("this conflicts with {}", listed(&conflicts))))
            })?;
            let (steps, known) = (self.steps(&effects, requests), arguments.len());
            for step in steps.iter().filter(|it| it.kind != StepKind::Remove && !it.is_requested) {
                let guard = if optional.excludes(step) {
                    Some(self.leave_as_it_is(&step.name))
                } else {
                    declared_constraint(step)
                };
                if let Some(guard) = guard.filter(|it| !arguments.contains(it)) {
                    arguments.push(guard);
                    conflicts.extend(step.declared.map(|it| &it.reference));
                }
            }
            if arguments.len() == known {
                return Ok((Transaction { arguments, steps }, effects));
            }
        }
    }

    fn steps(&self, effects: &Effects, requests: &[Request<'_>]) -> Vec<Step<'m>> {
        let requested: HashSet<_> =
            requests.iter().map(|request| self.database.canonical(request.name)).collect();
        let step = |name: &str, kind| {
            let name = self.database.canonical(name);
            let declared = self.declared.get(name).copied();
            Step { name: name.into(), kind, declared, is_requested: requested.contains(name) }
        };
        let installs = effects.installs.iter().map(|name| match self.database.get(name) {
            Some(_) => step(name, StepKind::Replace),
            None => step(name, StepKind::Install),
        });
        installs.chain(effects.removals.iter().map(|name| step(name, StepKind::Remove))).collect()
    }

    /// The argument that keeps a transaction from changing a package.
    fn leave_as_it_is(&self, name: &str) -> String {
        match self.database.get(name) {
            Some(installed) => format!("{name}={}", installed.version),
            None => format!("{name}-"),
        }
    }

    fn check_effects(&self, effects: &Effects, requests: &[Request<'_>]) -> Result<(), Failure> {
        let is_absent = |name: &str| {
            self.declared
                .get(self.database.canonical(name))
                .is_some_and(|it| it.desired.is_absent() && !it.is_only_observed)
        };
        let undeclared = effects.removals.iter().map(String::as_str).filter(|it| !is_absent(it));
        request::refuse_removals("apt", &Vec::from_iter(undeclared))?;
        let asked = |name: &str| {
            requests
                .iter()
                .any(|it| self.database.canonical(it.name) == self.database.canonical(name))
        };
        let touched = effects.installs.iter().chain(&effects.removals);
        let held: Vec<_> =
            touched.filter(|name| self.database.is_held(name) && !asked(name)).collect();
        if !held.is_empty() {
            return Err(Failure::new(format!(
                "apt would have to change packages that are on hold: {}",
                listed(held)
            ))
            .help("if the hold is no longer wanted, lift it with `apt-mark unhold`"));
        }
        Ok(())
    }
}

/// The argument that holds a package to its declaration, if it is absent or pinned.
fn declared_constraint(step: &Step<'_>) -> Option<String> {
    let resource = step.declared.filter(|it| !it.is_only_observed)?;
    let request = Request { name: &step.name, ..Request::new(0, resource).ok()? };
    (request.remove || request.desired.version.is_some()).then(|| request.argument())
}
