//! Turns requests into a dnf transaction that removes nothing undeclared.

use std::collections::{BTreeSet, HashMap, HashSet};

use datum_manifests::{Kind, Manifest};

use super::locks::Locks;
use super::program::{self, Client, Offers};
use super::rpm::{Build, Builds, split};
use super::table;
use crate::failure::{Failure, listed};
use crate::options::Options;
use crate::package::manager::{Group, Installed};
use crate::package::ordering::{self, Optional};
use crate::package::purpose::Purpose;
use crate::package::repositories;
use crate::package::request::{
    self, Refusal, Request, Solution, Step, StepKind, Transaction, firm, stale,
};
use crate::package::version::compare_rpm;

const ERASING: &str = "--allowerasing";

/// Neither version can lift one hold alone. dnf 4 lifts all of versionlock's list, and dnf 5 lifts
/// every exclude as well. The solver therefore checks what dnf chooses against both.
const LIFT_ON_DNF4: &str = "--disableplugin=versionlock";
const LIFT_ON_DNF5: &str = "--setopt=disable_excludes=*";

impl Installed for Builds {
    /// Several builds may be installed, and any of them satisfies a pinned version.
    fn satisfies(&self, request: &Request<'_>) -> bool {
        match &request.desired.version {
            Some(version) => self.of(request.name).any(|build| build.has_version(version)),
            None if request.remove => !self.has(request.name),
            None => self
                .newest(request.name)
                .is_some_and(|it| request.is_new_enough(&it.version, compare_rpm)),
        }
    }

    fn solve<'m>(
        &self,
        groups: &[Group<'m>],
        manifest: &'m Manifest,
        options: &Options,
        purpose: Purpose<'_>,
    ) -> Result<Vec<Solution<'m>>, Failure> {
        let dnf = match purpose {
            Purpose::Plan { .. } => Client::read_only(options.action_timeout)?,
            Purpose::Apply(_) => Client::applying(options.action_timeout),
        };
        let solver = Solver::new(&dnf, self, manifest, purpose);
        Ok(groups.iter().map(|group| solver.solve(group)).collect())
    }
}

struct Solver<'a, 'm> {
    dnf: &'a Client,
    installed: &'a Builds,
    locks: Locks,
    manifest: &'m Manifest,
    purpose: Purpose<'a>,
    /// By name without architecture.
    declared: HashMap<&'m str, Vec<Request<'m>>>,
}

impl<'a, 'm> Solver<'a, 'm> {
    fn new(
        dnf: &'a Client,
        installed: &'a Builds,
        manifest: &'m Manifest,
        purpose: Purpose<'a>,
    ) -> Self {
        let mut declared: HashMap<_, Vec<_>> = HashMap::new();
        for request in manifest
            .resources()
            .iter()
            .filter(|it| it.reference.kind() == Kind::Package)
            .flat_map(|it| Request::new(0, it))
        {
            declared.entry(split(request.name).0).or_default().push(request);
        }
        Self { dnf, installed, locks: Locks::read(), manifest, purpose, declared }
    }

    /// `requests` are all removals, or all installs with the same `recommends`.
    fn solve(&self, requests: &[Request<'m>]) -> Solution<'m> {
        let installs = Vec::from_iter(requests.iter().filter(|it| !it.remove));
        let answers = self.ask_index(&installs);
        let check = |request: &Request<'_>| {
            let (offers, unreadable) = answers.as_ref().map_err(Clone::clone)?;
            self.check(request, &offers.builds, unreadable)
        };
        let none = Builds::default();
        let offers = answers.as_ref().map_or(&none, |(offers, _)| &offers.builds);
        Solution::find(requests, check, |requests| self.attempt(requests, offers))
    }

    /// Returns what the index has of these packages, and the ids of the repositories that they
    /// require and dnf can't read.
    fn ask_index(&self, installs: &[&Request<'m>]) -> Result<(Offers, Vec<&'m str>), Refusal> {
        if installs.is_empty() {
            return Ok(Default::default());
        }
        let required =
            installs.iter().flat_map(|it| repositories::required_by(it.resource, self.manifest));
        let required = BTreeSet::from_iter(required.map(|it| it.target.name()));
        // This comes first, so that the offers include each repository that it manages to load.
        let mut unreadable = Vec::new();
        for &id in required.iter().filter(|_| program::is_dnf5()) {
            self.purpose.may_begin()?;
            unreadable.extend((!self.dnf.can_load(id).map_err(stale)?).then_some(id));
        }
        self.purpose.may_begin()?;
        let names = Vec::from_iter(installs.iter().map(|it| split(it.name).0));
        let offers = self.dnf.offers(&names).map_err(stale)?;
        unreadable.extend(required.into_iter().filter(|id| offers.skipped(id)));
        Ok((offers, unreadable))
    }

    fn is_held(&self, name: &str) -> bool {
        self.locks.held.contains(split(name).0)
    }

    /// dnf reads a name that it doesn't know as a version or a capability, so only known ones may
    /// reach it.
    fn check(
        &self,
        request: &Request<'_>,
        offers: &Builds,
        unreadable: &[&str],
    ) -> Result<(), Refusal> {
        let name = request.name;
        if self.is_held(name) && request.desired.hold.is_none() && self.installed.has(name) {
            return Err(request::unmanaged_hold(name, "dnf versionlock delete"));
        }
        if request.remove {
            return Ok(());
        }
        let mut required = repositories::required_by(request.resource, self.manifest);
        if let Some(skipped) = required.find(|it| unreadable.contains(&it.target.name())) {
            return Err(repositories::unfetched(skipped));
        }
        let versions: BTreeSet<_> = offers.of(name).map(|build| &build.version).collect();
        if versions.is_empty() {
            self.purpose.may_begin()?;
            let providers = self.dnf.offers(&["--whatprovides", name]).map_err(firm)?.builds;
            return Err(stale(match providers.names() {
                real if real.is_empty() => Failure::new(format!("dnf has no package named {name}"))
                    .help("check the spelling, and that an enabled repository has it"),
                real => Failure::new(format!("{name} is only provided by other packages"))
                    .help(format!("specify the real package that you want: {}", listed(real))),
            }));
        }
        let Some(pin) = &request.desired.version else {
            return request.check_minimum(offers.newest(name).map(|it| &*it.version), compare_rpm);
        };
        if offers.of(name).any(|build| build.has_version(pin)) {
            return Ok(());
        }
        // With its epoch or its release left out, or both.
        let is_meant = |full: &&&String| {
            let forms = [full.as_str(), full.rsplit(':').next().unwrap_or_default()];
            forms.iter().any(|it| it == pin || it.rsplit_once('-').is_some_and(|it| it.0 == pin))
        };
        let help = match versions.iter().find(is_meant) {
            Some(full) => format!("write the version in full: \"{full}\""),
            None => format!("it has {}", listed(&versions)),
        };
        Err(stale(Failure::new(format!("dnf has no version {pin} of {name}")).help(help)))
    }

    fn arguments(
        &self,
        requests: &[Request<'_>],
        offers: &Builds,
        optional: Optional<'_>,
    ) -> Vec<String> {
        let mut arguments = Vec::from_iter(requests.first().map(|it| it.verb().to_owned()));
        let recommends = match optional {
            Optional::None => Some(false),
            _ => requests.first().and_then(|it| it.desired.recommends),
        };
        arguments
            .extend(recommends.map(|it| format!("--setopt=install_weak_deps={}", u8::from(it))));
        if self.lifts_locks(requests) {
            arguments.push(if program::is_dnf5() { LIFT_ON_DNF5 } else { LIFT_ON_DNF4 }.into());
        }
        for request in requests {
            let (name, architecture) = split(request.name);
            let pinned = |pin: &String| offers.of(request.name).find(|it| it.has_version(pin));
            // `dnf install` leaves an installed package as it is, unless it is given a version.
            let newest =
                || request.desired.minimum.as_ref().and_then(|_| offers.newest(request.name));
            let version =
                request.desired.version.as_ref().and_then(pinned).or_else(newest).map(|build| {
                    let exact = build.exact();
                    exact[name.len()..exact.len() - build.architecture.len() - 1].to_owned()
                });
            match request.remove {
                true => arguments.extend(self.installed.of(request.name).map(Build::exact)),
                false => arguments.push(format!(
                    "{name}{}{}",
                    version.unwrap_or_default(),
                    architecture.map(|it| format!(".{it}")).unwrap_or_default()
                )),
            }
        }
        arguments
    }

    fn ask_effects(&self, arguments: &[String]) -> Result<table::Effects, Failure> {
        let words = Vec::from_iter(arguments.iter().map(String::as_str).chain(["--assumeno"]));
        let output = self.dnf.ask(&words)?;
        match table::parse(&output.stdout) {
            Some(effects) if effects != table::Effects::default() => Ok(effects),
            None if output.stdout.contains("Transaction Summary") => {
                Err(Failure::new("can't understand what dnf says it would do")
                    .quote(&crate::command::last_lines(&output.stdout)))
            }
            _ => Err(Failure::new("dnf can't do this").quote(&program::complaints(&output.stderr))),
        }
    }

    fn lifts_locks(&self, requests: &[Request<'_>]) -> bool {
        requests.iter().any(|request| self.is_held(request.name))
    }

    /// Returns a build that the host excludes, and that dnf chose only because locks were lifted.
    fn find_excluded<'e>(&self, installs: &'e [Build]) -> Result<Option<&'e Build>, Refusal> {
        let barred = installs.iter().find(|build| self.locks.bars(build));
        if barred.is_some() || installs.is_empty() || !program::is_dnf5() {
            return Ok(barred);
        }
        self.purpose.may_begin()?;
        let names = Vec::from_iter(installs.iter().map(|build| &*build.name));
        let allowed = self.dnf.offers(&names).map_err(stale)?.builds;
        Ok(installs.iter().find(|build| !allowed.of(&build.name).any(|it| it == *build)))
    }

    /// Changes the arguments so that dnf does without an excluded build, or fails if it can't.
    fn avoid(
        &self,
        excluded: &Build,
        offers: &Builds,
        arguments: &mut Vec<String>,
    ) -> Result<(), Refusal> {
        let exclusion = format!("--exclude={}", excluded.exact());
        if !program::is_dnf5() && !arguments.contains(&exclusion) {
            arguments.push(exclusion);
            return Ok(());
        }
        // dnf 5 now ignores `--exclude` too, but a requested package can be given a version.
        let allowed = offers
            .of(&excluded.name)
            .filter(|it| it.architecture == excluded.architecture && !self.locks.bars(it))
            .max_by(|a, b| compare_rpm(&a.version, &b.version));
        let requested = arguments.iter_mut().skip(1).find(|it| excluded.answers_to(it));
        if let Some((argument, allowed)) = requested.zip(allowed) {
            *argument = allowed.exact();
            return Ok(());
        }
        let Build { name, version, .. } = excluded;
        let message = format!(
            "to change a package that is on hold, dnf would install {name} {version}, which this \
             host excludes"
        );
        Err(firm(Failure::new(message).help(
            "lift the hold with `dnf versionlock delete`, so that dnf obeys the excludes; datum sets a declared hold again",
        )))
    }

    fn attempt(
        &self,
        requests: &[Request<'_>],
        offers: &Builds,
    ) -> Result<Transaction<'m>, Refusal> {
        let (transaction, effects) = ordering::find_transaction(self.purpose, |optional| {
            self.simulate(requests, offers, optional)
        })?;
        self.check_effects(&effects, requests).map_err(firm)?;
        Ok(transaction)
    }

    /// What comes along must not undo another resource, and dnf may well have a way that doesn't.
    /// So it is asked again, with each such build excluded, until none comes.
    fn simulate(
        &self,
        requests: &[Request<'_>],
        offers: &Builds,
        optional: Optional<'_>,
    ) -> Result<(Transaction<'m>, table::Effects), Refusal> {
        let is_removal = requests.iter().any(|request| request.remove);
        let refuse = if is_removal { firm } else { stale };
        let mut arguments = self.arguments(requests, offers, optional);
        let mut conflict = None;
        loop {
            self.purpose.may_begin()?;
            let mut answer = self.ask_effects(&arguments);
            if answer.is_err() && !is_removal && !arguments.iter().any(|it| it == ERASING) {
                // It may conflict with a package that is declared absent. Any other is then named.
                arguments.push(ERASING.into());
                self.purpose.may_begin()?;
                answer = self.ask_effects(&arguments).or(answer);
            }
            let effects = answer.map_err(|failure| match &conflict {
                Some(conflict) => stale(failure.help(conflict)),
                None => refuse(failure),
            })?;
            if self.lifts_locks(requests)
                && let Some(excluded) = self.find_excluded(&effects.installs)?
            {
                self.avoid(excluded, offers, &mut arguments)?;
                conflict = Some(format!("this host excludes {}", excluded.exact()));
                continue;
            }
            let (steps, known) = (self.steps(&effects, requests), arguments.len());
            for (build, step) in effects.installs.iter().zip(&steps) {
                let conflicting = match self.forbids(build) {
                    Some(conflicting) => Some(conflicting.resource),
                    None if optional.excludes(step) => step.declared,
                    None => continue,
                };
                let conflicting =
                    conflicting.map_or_else(|| build.name.clone(), |it| it.reference.to_string());
                let reason = format!("this conflicts with {conflicting}");
                let exclusion = format!("--exclude={}", build.exact());
                if arguments.contains(&exclusion) {
                    return Err(firm(Failure::new(reason)));
                }
                arguments.push(exclusion);
                conflict = Some(reason);
            }
            if arguments.len() == known {
                return Ok((Transaction { arguments, steps }, effects));
            }
        }
    }

    /// The installs come first, in their order.
    fn steps(&self, effects: &table::Effects, requests: &[Request<'_>]) -> Vec<Step<'m>> {
        let requested: HashSet<_> = requests.iter().map(|request| request.name).collect();
        let step = |build: &Build, kind| Step {
            name: build.name.clone(),
            kind,
            declared: self.all_declarations(build).next().map(|it| it.resource),
            is_requested: requested.contains(&*build.name)
                || self.all_declarations(build).any(|it| requested.contains(it.name)),
        };
        let installs = effects.installs.iter().map(|build| {
            let is_there = self.installed.has(&build.name);
            step(build, if is_there { StepKind::Replace } else { StepKind::Install })
        });
        installs.chain(effects.removals.iter().map(|it| step(it, StepKind::Remove))).collect()
    }

    fn all_declarations(&self, build: &Build) -> impl Iterator<Item = &Request<'m>> {
        self.declared.get(&*build.name).into_iter().flatten().filter(|it| build.answers_to(it.name))
    }

    /// The declarations that a pass enforces.
    fn declarations(&self, build: &Build) -> impl Iterator<Item = &Request<'m>> {
        self.all_declarations(build).filter(|it| !it.resource.is_only_observed)
    }

    /// The resource that is absent, or pinned to another version.
    fn forbids(&self, build: &Build) -> Option<&Request<'m>> {
        let pins_another = |it: &Request<'_>| {
            it.desired.version.as_ref().is_some_and(|pin| !build.has_version(pin))
        };
        self.declarations(build).find(|it| it.remove || pins_another(it))
    }

    fn check_effects(
        &self,
        effects: &table::Effects,
        requests: &[Request<'_>],
    ) -> Result<(), Failure> {
        let undeclared =
            effects.removals.iter().filter(|it| !self.declarations(it).any(|it| it.remove));
        request::refuse_removals("dnf", &Vec::from_iter(undeclared.map(|build| &*build.name)))?;
        let is_asked = |build: &Build| requests.iter().any(|it| build.answers_to(it.name));
        let touched = effects.installs.iter().chain(&effects.removals);
        // While the locks are lifted, dnf may also choose any version of one that isn't installed.
        let is_lifted = self.lifts_locks(requests);
        let mut held = touched
            .filter(|it| self.is_held(&it.name) && (is_lifted || self.installed.has(&it.name)));
        if let Some(build) = held.find(|it| !is_asked(it)) {
            return Err(Failure::new(format!(
                "dnf would have to change packages that are on hold: {}",
                build.name
            ))
            .help("if the hold is no longer wanted, lift it with `dnf versionlock delete`"));
        }
        let is_missed = |it: &&Request<'_>| {
            !it.remove && !effects.installs.iter().any(|build| build.answers_to(it.name))
        };
        requests.iter().find(is_missed).map_or(Ok(()), |missed| {
            let instead = listed(effects.installs.iter().map(|build| &build.name));
            Err(Failure::new(format!("asked for {}, dnf would install {instead}", missed.name))
                .help("name the package that you want"))
        })
    }
}
