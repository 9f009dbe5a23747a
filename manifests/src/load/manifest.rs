//! The result of loading: one host's resources, in order.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::check::protection::AGENT_PACKAGE;
use crate::documents::document::Edge;
use crate::fleet::{Expectation, Host};
use crate::types::{Desired, Kind, Package};
use crate::values::{Digest, Reference, Target};

/// What a change to one resource does to another. With both owed, the greater wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Refresh {
    Reload,
    Restart,
}

impl fmt::Display for Refresh {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Reload => "reload",
            Self::Restart => "restart",
        })
    }
}

/// One thing on a host, and how it should be.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Resource {
    pub reference: Reference,
    pub target: Target,
    pub desired: Arc<Desired>,
    /// The positions of all that is settled first, triggers included. All are before this one.
    pub requires: Vec<usize>,
    /// The positions of the resources that a change to this one restarts or reloads.
    pub triggers: Vec<(usize, Refresh)>,
    /// `policy: observe`: it is someone else's, so it is compared and never changed.
    pub is_only_observed: bool,
    /// The document whose `names` it is one of.
    pub listed_in: Option<Arc<Reference>>,
}

impl Resource {
    pub(crate) fn new(reference: Reference, desired: Desired) -> Self {
        let target = desired.target(reference.name());
        Self {
            reference,
            target,
            desired: Arc::new(desired),
            requires: Vec::new(),
            triggers: Vec::new(),
            is_only_observed: false,
            listed_in: None,
        }
    }

    /// A package at an exact version, outside any manifest.
    pub fn pinned_package(name: &str, version: &str) -> Self {
        Self::new(
            Reference { kind: Kind::Package, name: name.into() },
            Desired::Package(Package::pinned(version)),
        )
    }

    /// What a change to this one does to the resource at a position.
    pub fn refresh_of(&self, position: usize) -> Option<Refresh> {
        self.triggers.binary_search_by_key(&position, |it| it.0).ok().map(|at| self.triggers[at].1)
    }

    /// What comes into being along with the target: a user's own group, a unit file's unit.
    pub fn supplies(&self) -> Option<Target> {
        self.desired.supplies(&self.target)
    }

    /// Every path that it manages: its target, or the files in which the host keeps that.
    pub fn paths(&self) -> impl Iterator<Item = Cow<'_, str>> {
        let own = self.desired.own_files(&self.target).into_iter().map(Cow::Owned);
        own.chain(self.desired.shared_file().map(|path| path.as_str().into()))
            .chain(self.target.borrowed().is_path().then(|| self.target.name().into()))
    }

    /// A pinned version of the agent's own package. The rest of the pass must not depend on it.
    pub(crate) fn replaces_the_agent(&self) -> bool {
        let pinned =
            matches!(&*self.desired, Desired::Package(package) if package.version.is_some());
        pinned && self.target.name().split(':').next() == Some(AGENT_PACKAGE)
    }

    /// Of the values alone.
    fn digest(&self, all: &[Self]) -> Digest {
        let mut desired = self.desired.fields();
        desired.extend(self.is_only_observed.then(|| ("policy".into(), "observe".into())));
        let requires: Vec<_> = self.requires.iter().map(|&at| &all[at].reference).collect();
        let triggers: Vec<_> =
            self.triggers.iter().map(|&(at, how)| (&all[at].reference, how)).collect();
        let whole = (&self.reference, desired, requires, triggers);
        Digest::of(&serde_json::to_vec(&whole).unwrap_or_default())
    }
}

/// One host's resources, checked, in the order in which a pass takes them.
#[derive(Clone, Debug)]
pub struct Manifest {
    host: Host,
    resources: Vec<Resource>,
    batches: Vec<Range<usize>>,
    digest: Digest,
    /// The positions, in the order of their targets. Made when first needed.
    by_target: OnceLock<Vec<usize>>,
}

/// With no resources.
impl Default for Manifest {
    fn default() -> Self {
        Self::arrange(&Host::default(), &[], &[], Vec::new())
    }
}

impl Manifest {
    /// Puts `resources` in the order of `batches`.
    pub(crate) fn arrange(
        host: &Host,
        resources: &[&Resource],
        links: &[Vec<(usize, &Edge)>],
        mut batches: Vec<Vec<usize>>,
    ) -> Self {
        let mut ranges = Vec::with_capacity(batches.len());
        let mut order = Vec::with_capacity(resources.len());
        for batch in &mut batches {
            batch.sort_unstable_by_key(|&index| &resources[index].target);
            ranges.push(order.len()..order.len() + batch.len());
            order.append(batch);
        }
        let mut place = vec![0; resources.len()];
        order.iter().enumerate().for_each(|(position, &index)| place[index] = position);
        let mut resources: Vec<_> =
            order.par_iter().map(|&index| resources[index].clone()).collect();

        for (position, &index) in order.iter().enumerate() {
            let mut edges = Vec::from_iter(
                links[index].iter().map(|(to, edge)| (place[*to], Reverse(edge.refresh))),
            );
            // Of several edges to one resource, the strongest counts.
            edges.sort_unstable();
            edges.dedup_by_key(|(to, _)| *to);
            for &(to, Reverse(refresh)) in &edges {
                resources[to].triggers.extend(refresh.map(|refresh| (position, refresh)));
            }
            resources[position].requires = edges.iter().map(|(to, _)| *to).collect();
        }
        let digests: Vec<_> = resources.par_iter().map(|each| each.digest(&resources)).collect();
        let expected = (host.expect != Expectation::default())
            .then(|| Digest::of(format!("{}", serde_json::json!(host.expect)).as_bytes()));
        let digest = Digest::of_all(digests.into_iter().chain(expected));
        // Its vars would keep the text of their files in memory.
        let host = Host {
            vars: None,
            name: host.name.clone(),
            labels: host.labels.clone(),
            expect: host.expect.clone(),
        };
        Self { host, resources, batches: ranges, digest, by_target: OnceLock::new() }
    }

    /// With the defaults of the Fleet's `inputs`. Plain manifests have none.
    pub fn labels(&self) -> &BTreeMap<String, String> {
        &self.host.labels
    }

    pub fn expectation(&self) -> &Expectation {
        &self.host.expect
    }

    pub fn host(&self) -> &str {
        &self.host.name
    }

    pub fn resources(&self) -> &[Resource] {
        &self.resources
    }

    /// The resources that a pass may change.
    pub fn enforced(&self) -> impl Iterator<Item = &Resource> {
        self.resources.iter().filter(|resource| !resource.is_only_observed)
    }

    /// The resource that manages a target, under the name by which it is declared.
    pub fn find(&self, target: &Target) -> Option<&Resource> {
        let sorted = self.by_target.get_or_init(|| {
            let mut positions = Vec::from_iter(0..self.resources.len());
            positions.sort_by_key(|&at| &self.resources[at].target);
            positions
        });
        let found = sorted.binary_search_by_key(&target, |&at| &self.resources[at].target).ok()?;
        Some(&self.resources[sorted[found]])
    }

    /// Runs of resources of one type that wait only for earlier runs.
    pub fn batches(&self) -> &[Range<usize>] {
        &self.batches
    }

    /// Covers the resolved values and content, but not file layout, order or comments.
    pub fn digest(&self) -> Digest {
        self.digest
    }
}
