//! Turns changes into one transaction that removes nothing undeclared, leaving out the members
//! that can't be part of it.

use std::collections::{HashMap, HashSet};

use datum_manifests::{Manifest, Resource};

use super::dpkg::{Database, Installed};
use super::index::{Effects, Index, Offer};
use crate::failure::{Failure, listed};
use crate::package::occasion::Occasion;
use crate::package::package;
use crate::package::request::{
    self, Refusal, Request, Solution, Step, StepKind, Transaction, firm, stale,
};
use crate::package::turns::{self, Optional};

impl Request<'_> {
    fn argument(&self) -> String {
        match &self.desired.version {
            _ if self.remove => format!("{}-", self.name),
            Some(version) => format!("{}={version}", self.name),
            None => self.name.into(),
        }
    }

    pub(super) fn is_met(&self, database: &Database) -> bool {
        database.get(self.name).map_or(self.remove, |installed| {
            let pinned = self.desired.version.as_ref();
            !self.remove
                && installed.unfinished.is_none()
                && pinned.is_none_or(|it| *it == installed.version)
        })
    }
}

pub(super) struct Solver<'a, 'm> {
    index: Index,
    database: &'a Database,
    declared: HashMap<&'m str, &'m Resource>,
    occasion: Occasion<'a>,
}

impl<'a, 'm> Solver<'a, 'm> {
    pub(super) fn new(
        index: Index,
        database: &'a Database,
        manifest: &'m Manifest,
        occasion: Occasion<'a>,
    ) -> Self {
        let packages = manifest.resources().iter().filter(|it| package(it).is_ok());
        Self {
            index,
            database,
            occasion,
            declared: packages.map(|it| (database.canonical(it.target.name()), it)).collect(),
        }
    }

    /// All of `requests` have the same `recommends`.
    pub(super) fn solve(&self, requests: &[Request<'m>]) -> Solution<'m> {
        let wanted: Vec<_> = requests.iter().filter(|it| !it.remove).map(|it| it.name).collect();
        let offers =
            self.occasion.may_begin().and_then(|()| self.index.offers(&wanted).map_err(firm));
        let check =
            |request: &Request<'_>| self.check(request, offers.as_ref().map_err(Clone::clone)?);
        Solution::find(requests, check, |requests| self.attempt(requests))
    }

    /// apt-get reads a name that it doesn't know as syntax, so only known ones may reach it.
    fn check(&self, request: &Request<'_>, offers: &HashMap<String, Offer>) -> Result<(), Refusal> {
        let name = request.name;
        if self.database.is_held(name) && request.desired.hold.is_none() {
            let help = format!(
                "add `hold: true` or `hold: false` to it, or lift the hold with `apt-mark unhold {name}`"
            );
            return Err(firm(
                Failure::new(format!(
                    "{name} is on hold, and its resource doesn't manage the hold"
                ))
                .help(help),
            ));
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
            self.occasion.may_begin()?;
        }
        match &request.desired.version {
            _ if offer.versions.is_empty() => match self.index.providers(name).map_err(firm)? {
                real if real.is_empty() => Err(unknown()),
                real => Err(stale(
                    Failure::new(format!("{name} is a virtual package"))
                        .help(format!("name the real one that you want: {}", listed(real))),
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
            _ => Ok(()),
        }
    }

    fn attempt(&self, requests: &[Request<'_>]) -> Result<Transaction<'m>, Refusal> {
        let (mut transaction, effects) =
            turns::respect(self.occasion, |optional| self.simulate(requests, optional))?;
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
            |it: &Request<'_>| self.database.get(it.name).is_some_and(Installed::is_half_installed);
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
        let mut rivals = Vec::new();
        loop {
            self.occasion.may_begin()?;
            let effects = self.index.simulate(&arguments).map_err(|failure| {
                if rivals.is_empty() {
                    return stale(failure);
                }
                stale(failure.help(format!("this conflicts with {}", listed(&rivals))))
            })?;
            let (steps, known) = (self.steps(&effects, requests), arguments.len());
            for step in steps.iter().filter(|it| it.kind != StepKind::Remove && !it.is_requested) {
                let guard = if optional.excludes(step) {
                    Some(self.leave_as_it_is(&step.name))
                } else {
                    hold_to_declaration(step)
                };
                if let Some(guard) = guard.filter(|it| !arguments.contains(it)) {
                    arguments.push(guard);
                    rivals.extend(step.declared.map(|it| &it.reference));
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
        let casualties = effects.removals.iter().map(String::as_str).filter(|it| !is_absent(it));
        request::casualties("apt", &Vec::from_iter(casualties))?;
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
                "apt would have to change {}, on hold",
                listed(held)
            ))
            .help("if the hold is no longer wanted, lift it with `apt-mark unhold`"));
        }
        Ok(())
    }
}

/// The argument that holds a package to its declaration, if it is absent or pinned.
fn hold_to_declaration(step: &Step<'_>) -> Option<String> {
    let resource = step.declared.filter(|it| !it.is_only_observed)?;
    let request = Request { name: &step.name, ..Request::new(0, resource).ok()? };
    (request.remove || request.desired.version.is_some()).then(|| request.argument())
}
