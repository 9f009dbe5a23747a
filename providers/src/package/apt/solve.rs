//! Turns changes into one transaction that removes nothing undeclared, leaving out the members
//! that can't be part of it.

use std::collections::HashMap;

use datum_manifests::{Manifest, Resource};

use super::dpkg::{Database, Installed};
use super::index::{Effects, Index, Offer};
use crate::failure::{Failure, listed};
use crate::package::package;
use crate::package::request::{self, Refusal, Request, Solution, Transaction, firm, stale};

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

pub(super) struct Solver<'a> {
    index: Index,
    database: &'a Database,
    declared: HashMap<&'a str, &'a Resource>,
}

impl<'a> Solver<'a> {
    pub(super) fn new(index: Index, database: &'a Database, manifest: &'a Manifest) -> Self {
        let packages = manifest.resources().iter().filter(|it| package(it).is_ok());
        Self {
            index,
            database,
            declared: packages.map(|it| (database.canonical(it.target.name()), it)).collect(),
        }
    }

    /// All of `requests` have the same `recommends`.
    pub(super) fn solve<'r>(&self, requests: &[Request<'r>]) -> Solution<'r> {
        let wanted: Vec<_> = requests.iter().filter(|it| !it.remove).map(|it| it.name).collect();
        let offers = self.index.offers(&wanted).map_err(firm);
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

    fn attempt(&self, requests: &[Request<'_>]) -> Result<Transaction, Refusal> {
        let mut options = Vec::new();
        if let Some(wanted) = requests.first().and_then(|it| it.desired.recommends) {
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
        let mut names: Vec<_> = requests.iter().map(Request::argument).collect();
        let arguments =
            |options: &[String], names: &[String]| [options, &["--".into()], names].concat();
        let mut effects = self.index.simulate(&arguments(&options, &names)).map_err(stale)?;
        // What comes along must not undo another resource; apt may well have a way that doesn't.
        loop {
            let guards: Vec<_> = effects
                .installs
                .iter()
                .filter_map(|name| self.guard(name))
                .filter(|it| !names.contains(&it.1))
                .collect();
            if guards.is_empty() {
                break;
            }
            names.extend(guards.iter().map(|(_, argument)| argument.clone()));
            effects = self.index.simulate(&arguments(&options, &names)).map_err(|failure| {
                stale(failure.help(format!(
                    "this conflicts with {}",
                    listed(guards.iter().map(|it| &it.0.reference))
                )))
            })?;
        }
        self.check_effects(&effects, requests).map_err(firm)?;
        if effects.removals.is_empty() {
            options.push("--no-remove".into());
        }
        effects.installs.retain(|name| !self.declared.contains_key(self.database.canonical(name)));
        effects.installs.sort();
        Ok(Transaction { arguments: arguments(&options, &names), extras: effects.installs })
    }

    /// The argument that holds a package to its declaration, if it is absent or pinned.
    fn guard(&self, name: &str) -> Option<(&'a Resource, String)> {
        let (&name, &resource) = self.declared.get_key_value(self.database.canonical(name))?;
        let request = Request { name, ..Request::new(0, resource).ok()? };
        let is_bound = request.remove || request.desired.version.is_some();
        (is_bound && !resource.is_only_observed).then(|| (resource, request.argument()))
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
