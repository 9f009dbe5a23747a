//! Compares every host of two revisions, and finds which hosts get the same change.
//!
//! Most hosts share most of their resources. So each distinct resource gets a number, and a host is
//! kept as a list of numbers. Only the resources that differ are ever described.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use serde::Serialize;

use super::difference::{Description, Difference};
use crate::diagnostic::Diagnostics;
use crate::documents::{Reference, Refresh};
use crate::fleet::Expectation;
use crate::load::{Catalog, Manifest};
use crate::types::{Claim, Extent, Kind};
use crate::values::{Digest, Target};

/// How the hosts differ between two revisions.
#[derive(Debug)]
#[non_exhaustive]
pub struct Comparison {
    /// Each host's digest in the older revision, as [`Catalog::digests`] gives them. The error says
    /// why that revision doesn't load at all.
    pub before: Result<BTreeMap<String, Option<Digest>>, Diagnostics>,
    pub after: BTreeMap<String, Option<Digest>>,
    /// The changes for the hosts that resolve in both revisions.
    pub changes: Vec<ResourceChange>,
}

/// One change to one resource, and the hosts that get it.
#[derive(Debug)]
#[non_exhaustive]
pub struct ResourceChange {
    pub hosts: Vec<String>,
    /// This is `None` for a change to the Host's own `expect` or `pattern`.
    pub reference: Option<Reference>,
    pub target: String,
    /// Whether the resource is declared in the older revision, and in the newer revision.
    pub is_declared: [bool; 2],
    /// The target that stays on the host although no resource manages it any more.
    pub left_behind: Option<String>,
    pub differences: Vec<Difference>,
}

/// The position of a resource in [`Table::resources`].
type Number = usize;

/// Every distinct resource of both revisions.
#[derive(Default)]
struct Table {
    numbers: HashMap<Digest, Number>,
    resources: Vec<Known>,
}

struct Known {
    reference: Reference,
    target: Target,
    stays: bool,
}

impl Known {
    /// Whether the target is a file or a symlink in a directory that the manifest purges.
    fn is_purged_by(&self, manifest: &Manifest) -> bool {
        let (Kind::File | Kind::Symlink, Target::Path(path)) =
            (self.reference.kind(), &self.target)
        else {
            return false;
        };
        let parent = path.rsplit_once('/').and_then(|it| manifest.find(&Target::Path(it.0.into())));
        parent.filter(|it| !it.is_only_observed).is_some_and(|directory| {
            directory.claims().any(|claim| matches!(claim, Claim::Path(_, Extent::Entries)))
        })
    }
}

struct OldHost {
    digest: Digest,
    expectation: Expectation,
    numbers: Vec<Number>,
}

/// A resource before and after a change.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Pair {
    old: Option<Number>,
    new: Option<Number>,
    leaves_its_target: bool,
}

/// What the threads gather. Each part has its own lock, and `table` is locked first.
#[derive(Default)]
struct Findings {
    table: Mutex<Table>,
    pairs: Mutex<BTreeMap<Pair, Vec<String>>>,
    descriptions: Mutex<HashMap<Number, Description>>,
    of_hosts: Mutex<Vec<ResourceChange>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn unlocked<T>(mutex: Mutex<T>) -> T {
    mutex.into_inner().unwrap_or_else(PoisonError::into_inner)
}

impl Catalog {
    /// Compares this catalog with an older one, and fails only if this catalog doesn't load. Without
    /// `with_differences`, the only changes that it lists are those to a pattern, and those that
    /// leave a target behind.
    pub fn compare(&self, older: &Self, with_differences: bool) -> Result<Comparison, Diagnostics> {
        let findings = Findings::default();
        let old_hosts = older.summarize_hosts(&|_| true, |_, manifest, digests| OldHost {
            digest: manifest.digest(),
            expectation: manifest.expectation().clone(),
            numbers: findings.number(manifest, digests),
        });
        let after = self.summarize_hosts(&|_| true, |name, manifest, digests| {
            let old = old_hosts.as_ref().ok().and_then(|all| all.get(name)?.as_ref());
            if let Some(old) = old.filter(|old| old.digest != manifest.digest()) {
                let numbers = findings.number(manifest, digests);
                findings.pair(name, old, manifest, &numbers, with_differences);
                if with_differences {
                    let unchanged = HashSet::from_iter(&old.numbers);
                    findings.describe(manifest, &numbers, |number| !unchanged.contains(&number));
                    findings.compare_key(
                        name,
                        "expect",
                        [&old.expectation, manifest.expectation()].map(Some),
                    );
                }
            }
            manifest.digest()
        })?;
        // A new pattern changes no digest, but it moves machines from one pool to another.
        for (name, host) in self.hosts.iter() {
            if let Some(old) = older.hosts.get(name) {
                findings.compare_key(name, "pattern", [old.pattern(), host.pattern()]);
            }
        }
        if with_differences && old_hosts.is_ok() {
            findings.describe_older(older)?;
        }
        let digest = |(name, host): (String, Option<OldHost>)| (name, host.map(|it| it.digest));
        let before = old_hosts.map(|all| all.into_iter().map(digest).collect());
        Ok(Comparison { before, after, changes: findings.into_changes(with_differences) })
    }
}

/// A resource's digest says what it triggers, but a reader looks for that on the triggered resource.
fn with_its_triggers(manifest: &Manifest, position: usize, digest: Digest) -> Digest {
    let resources = manifest.resources();
    let refreshes =
        resources[position].requires.iter().map(|&at| resources[at].refresh_of(position));
    if refreshes.clone().all(|refresh| refresh.is_none()) {
        return digest;
    }
    let marks = Vec::from_iter(refreshes.map(|refresh| match refresh {
        None => 0,
        Some(Refresh::Reload) => 1,
        Some(Refresh::Restart) => 2,
    }));
    Digest::of_all([digest, Digest::of(&marks)])
}

impl Findings {
    /// Returns the number of each resource in the manifest.
    fn number(&self, manifest: &Manifest, digests: &[Digest]) -> Vec<Number> {
        let Table { numbers, resources } = &mut *locked(&self.table);
        let all = manifest.resources().iter().zip(digests).enumerate();
        all.map(|(position, (resource, &digest))| {
            *numbers.entry(with_its_triggers(manifest, position, digest)).or_insert_with(|| {
                resources.push(Known {
                    reference: resource.reference.clone(),
                    target: resource.target.clone(),
                    stays: resource.leaves_something_behind(),
                });
                resources.len() - 1
            })
        })
        .collect()
    }

    /// Notes each resource of a host that differs, with the older resource of the same reference.
    fn pair(
        &self,
        host: &str,
        old: &OldHost,
        manifest: &Manifest,
        new: &[Number],
        with_differences: bool,
    ) {
        let only_in = |ours: &[Number], theirs: &[Number]| {
            let theirs = HashSet::from_iter(theirs);
            Vec::from_iter(ours.iter().filter(|number| !theirs.contains(number)).copied())
        };
        let (gone, come) = (only_in(&old.numbers, new), only_in(new, &old.numbers));
        let table = locked(&self.table);
        let known = &table.resources;
        let targets = HashSet::from_iter(come.iter().map(|&number| &known[number].target));
        let mut unpaired = HashMap::from_iter(come.iter().map(|&it| (&known[it].reference, it)));
        let mut pairs = Vec::from_iter(gone.iter().map(|&number| Pair {
            old: Some(number),
            new: unpaired.remove(&known[number].reference),
            leaves_its_target: known[number].stays
                && !targets.contains(&known[number].target)
                && !known[number].is_purged_by(manifest),
        }));
        let added = |number| Pair { old: None, new: Some(number), leaves_its_target: false };
        pairs.extend(unpaired.into_values().map(added));
        let mut all = locked(&self.pairs);
        for pair in pairs.into_iter().filter(|pair| with_differences || pair.leaves_its_target) {
            all.entry(pair).or_default().push(host.into());
        }
    }

    fn describe(
        &self,
        manifest: &Manifest,
        numbers: &[Number],
        is_wanted: impl Fn(Number) -> bool,
    ) {
        for (position, &number) in numbers.iter().enumerate().filter(|it| is_wanted(*it.1)) {
            // The lock is not held while a description is made, so that the threads don't take turns.
            if locked(&self.descriptions).contains_key(&number) {
                continue;
            }
            let description = Description::of(manifest, position);
            locked(&self.descriptions).insert(number, description);
        }
    }

    /// Resolves one host again for each older resource that has changed. Keeping a description of
    /// every older resource instead would take the memory of the whole fleet's content.
    fn describe_older(&self, older: &Catalog) -> Result<(), Diagnostics> {
        let (mut wanted, mut hosts) = (HashSet::default(), BTreeSet::new());
        for (pair, names) in &*locked(&self.pairs) {
            if pair.old.is_some_and(|number| wanted.insert(number)) {
                hosts.extend(names.first().cloned());
            }
        }
        if hosts.is_empty() {
            return Ok(());
        }
        let describe = |_: &str, manifest: &Manifest, digests: &[Digest]| {
            self.describe(manifest, &self.number(manifest, digests), |it| wanted.contains(&it));
        };
        older.summarize_hosts(&|name| hosts.contains(name), describe).map(drop)
    }

    /// Notes a change to one of a Host's own keys.
    fn compare_key<T: Serialize + PartialEq>(&self, host: &str, key: &str, sides: [Option<T>; 2]) {
        if sides[0] != sides[1] {
            let [from, to] = sides.map(|side| side.map(|it| serde_json::json!(it)));
            locked(&self.of_hosts).push(ResourceChange {
                hosts: vec![host.into()],
                reference: None,
                target: String::new(),
                is_declared: [true; 2],
                left_behind: None,
                differences: vec![Difference::Value { field: key.into(), from, to }],
            });
        }
    }

    fn into_changes(self, with_differences: bool) -> Vec<ResourceChange> {
        let (known, descriptions) = (unlocked(self.table).resources, unlocked(self.descriptions));
        let change = |(pair, hosts): (Pair, Vec<String>)| {
            let (first, last) = (&known[pair.old.or(pair.new)?], &known[pair.new.or(pair.old)?]);
            let [old, new] = [pair.old, pair.new].map(|number| descriptions.get(&number?));
            let differences = match (pair.old, old, new) {
                (_, Some(old), Some(new)) => new.differences_from(old),
                (None, _, Some(new)) => new.differences_from(&Description::default()),
                // An older resource that can't be described again rests on something that varies.
                (Some(_), None, Some(_)) => vec![Difference::Hidden { field: "desired".into() }],
                (.., None) => Vec::new(),
            };
            // Such a resource differs only in what it triggers, which the other resource shows.
            let is_empty = with_differences && differences.is_empty();
            let is_declared = [pair.old.is_some(), pair.new.is_some()];
            (!is_empty || is_declared != [true; 2]).then(|| ResourceChange {
                hosts,
                reference: Some(last.reference.clone()),
                target: last.target.name().into(),
                is_declared,
                left_behind: pair.leaves_its_target.then(|| first.target.name().into()),
                differences,
            })
        };
        let mut changes: Vec<_> = unlocked(self.pairs).into_par_iter().filter_map(change).collect();
        changes.extend(unlocked(self.of_hosts));
        changes
    }
}
