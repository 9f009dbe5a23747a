//! The latest observation of each resource, taken in bulk.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use datum_manifests::{Resource, Target};
use datum_providers::{Activity, Failure, Observation, Provider, Providers};
use rayon::prelude::*;

use super::diff::Diff;

/// What is known of one resource.
pub(crate) enum ObservationResult<'a> {
    Seen(&'a Observation),
    Failed(Failure),
    /// This host has no provider for it, for this reason.
    Unserved(&'a str),
}

pub(crate) struct Observations<'a> {
    resources: &'a [Resource],
    providers: &'a Providers<'a>,
    seen: Vec<Option<Box<Result<Observation, Failure>>>>,
    /// How many batches had been applied when each was observed, and how many have been by now.
    seen_at: Vec<usize>,
    applied: usize,
    /// The resources that reach a target under another name.
    aliases: HashMap<Target, BTreeSet<usize>>,
    /// This is built when the first alias is found.
    owners: HashMap<&'a Target, usize>,
    /// Whether a provider may go on waiting, as it does for a young service to settle.
    may_wait: Box<dyn Fn() -> bool + Sync + 'a>,
}

/// Whether these resources are as declared, with no warning, and under the real names that are known.
pub(crate) fn are_plainly_right(
    resources: &[Resource],
    providers: &Providers<'_>,
    indexes: &BTreeSet<usize>,
    identities: &HashMap<usize, Target>,
) -> bool {
    let chosen = Vec::from_iter(indexes.iter().map(|&index| resources[index].clone()));
    let mut observations = Observations::new(&chosen, providers);
    observations.update(0..chosen.len());
    indexes.iter().enumerate().all(|(at, index)| match observations.result(at) {
        ObservationResult::Seen(seen) => {
            !Diff::new(&chosen[at], seen).differs()
                && !seen.in_flux
                && seen.warnings.is_empty()
                && seen.unknown.is_empty()
                && seen.identity.as_ref() == identities.get(index)
        }
        _ => false,
    })
}

/// Freeing a large host's observations needn't delay its report.
impl Drop for Observations<'_> {
    fn drop(&mut self) {
        let seen = std::mem::take(&mut self.seen);
        rayon::spawn(move || drop(seen));
    }
}

impl<'a> Observations<'a> {
    pub(crate) fn new(resources: &'a [Resource], providers: &'a Providers<'a>) -> Self {
        let (aliases, owners) = Default::default();
        let (seen, seen_at) = (vec![None; resources.len()], vec![0; resources.len()]);
        Self {
            resources,
            providers,
            seen,
            seen_at,
            applied: 0,
            aliases,
            owners,
            may_wait: Box::new(|| true),
        }
    }

    pub(super) fn waiting_while(mut self, may_wait: impl Fn() -> bool + Sync + 'a) -> Self {
        self.may_wait = Box::new(may_wait);
        self
    }

    pub(super) fn resources(&self) -> &'a [Resource] {
        self.resources
    }

    pub(super) fn providers(&self) -> &'a Providers<'a> {
        self.providers
    }

    /// Changes whenever something that the resource takes from outside the manifest does.
    pub(super) fn stamp(&self, index: usize) -> String {
        self.provider(index)
            .map(|it| it.input_fingerprint(&self.resources[index]))
            .unwrap_or_default()
    }

    pub(crate) fn provider(&self, index: usize) -> Option<&'a dyn Provider> {
        self.providers.serving(&self.resources[index]).ok()
    }

    /// Any change may have touched anything, so all that was seen before it is out of date.
    pub(super) fn invalidate(&mut self) {
        self.applied += 1;
    }

    pub(super) fn is_current(&self, index: usize) -> bool {
        self.seen[index].is_some() && self.seen_at[index] == self.applied
    }

    /// Observes those that are out of date: one call to each provider, all at the same time.
    pub(crate) fn update(&mut self, indexes: impl IntoIterator<Item = usize>) {
        let mut calls: BTreeMap<&str, (&dyn Provider, Vec<usize>)> = BTreeMap::new();
        for index in indexes.into_iter().filter(|&index| !self.is_current(index)) {
            if let Some(provider) = self.provider(index) {
                calls.entry(provider.name()).or_insert((provider, Vec::new())).1.push(index);
            }
        }
        for (_, indexes) in calls.values_mut() {
            indexes.sort_unstable();
            indexes.dedup();
        }
        let (resources, may_wait) = (self.resources, &*self.may_wait);
        let call = |(provider, indexes): &(&dyn Provider, Vec<usize>)| {
            let wanted = Vec::from_iter(indexes.iter().map(|&index| &resources[index]));
            provider.observe_while(&wanted, may_wait)
        };
        let answers: Vec<_> = std::thread::scope(|scope| {
            // The largest stays on this thread, which would otherwise only wait.
            let largest =
                calls.iter().max_by_key(|(_, (_, indexes))| indexes.len()).map(|(name, _)| *name);
            let spawn = |name, it| {
                (Some(name) != largest)
                    .then(|| std::thread::Builder::new().spawn_scoped(scope, move || call(it)))
            };
            let threads: Vec<_> = calls.iter().map(|(name, it)| (it, spawn(*name, it))).collect();
            let mut own = largest.map(|name| call(&calls[name]));
            let finish = |(it, thread): (
                _,
                Option<std::io::Result<std::thread::ScopedJoinHandle<'_, _>>>,
            )| match thread {
                Some(Ok(thread)) => thread.join().unwrap_or_default(),
                Some(Err(_)) => call(it),
                None => own.take().unwrap_or_default(),
            };
            threads.into_iter().map(finish).collect()
        });
        for ((provider, indexes), answers) in calls.into_values().zip(answers) {
            let mut answers = answers.into_iter();
            for index in indexes {
                let silent = || {
                    Err(Failure::new(format!("the {} provider gave no answer", provider.name())))
                };
                self.record(index, answers.next().unwrap_or_else(silent));
            }
        }
    }

    /// Says for each resource whether the host already matches it. On a large host, comparing is worth every core.
    pub(super) fn as_declared(&self, indexes: &[usize]) -> Vec<bool> {
        let is_right = |&index: &usize| match self.result(index) {
            ObservationResult::Seen(observed) => {
                !Diff::new(&self.resources[index], observed).differs()
            }
            _ => false,
        };
        indexes.par_iter().with_min_len(256).map(is_right).collect()
    }

    fn record(&mut self, index: usize, answer: Result<Observation, Failure>) {
        if let Some(old) = self.identity(index).cloned() {
            self.aliases.entry(old).or_default().remove(&index);
        }
        (self.seen[index], self.seen_at[index]) = (Some(answer.into()), self.applied);
        if let Some(new) = self.identity(index).cloned() {
            self.aliases.entry(new).or_default().insert(index);
            if self.owners.is_empty() {
                self.owners =
                    self.resources.iter().enumerate().map(|(at, it)| (&it.target, at)).collect();
            }
        }
    }

    pub(super) fn observation(&self, index: usize) -> Option<&Observation> {
        self.seen[index].as_deref()?.as_ref().ok()
    }

    /// What runs of the resource. Nothing is known to run if it couldn't be observed.
    pub(super) fn activity(&self, index: usize) -> &Activity {
        self.observation(index).map_or(&Activity::Stopped, |observed| &observed.activity)
    }

    pub(super) fn identity(&self, index: usize) -> Option<&Target> {
        self.observation(index)?.identity.as_ref()
    }

    /// The target under its real name.
    pub(super) fn real_target(&self, index: usize) -> &Target {
        self.identity(index).unwrap_or(&self.resources[index].target)
    }

    pub(crate) fn result(&self, index: usize) -> ObservationResult<'_> {
        if let Err(reason) = self.providers.serving(&self.resources[index]) {
            return ObservationResult::Unserved(reason);
        }
        match self.seen[index].as_deref() {
            Some(Ok(observation)) => self
                .rivalry(index)
                .map_or(ObservationResult::Seen(observation), ObservationResult::Failed),
            Some(Err(failure)) => ObservationResult::Failed(failure.clone()),
            None => ObservationResult::Failed(Failure::new("it was not observed")),
        }
    }

    /// The loader's check for two resources on one target, now that real names are known.
    fn rivalry(&self, index: usize) -> Option<Failure> {
        let real = self.real_target(index);
        let owner = self.owners.get(real).filter(|&&owner| self.identity(owner).is_none());
        let rival = self.aliases.get(real)?.iter().chain(owner).find(|&&other| other != index)?;
        let names = (&self.resources[index].reference, &self.resources[*rival].reference);
        let failure =
            Failure::new(format!("{} and {} are both {real} on this host", names.0, names.1));
        Some(failure.help("each resource would undo the other's changes; keep only one of them"))
    }
}
