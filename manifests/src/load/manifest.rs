//! The result of loading: one host's resources, in order.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use crate::check::Checked;
use crate::content::Content;
use crate::facts::HostFacts;
use crate::fleet::{Expectation, Host};
use crate::resolve::Resource;
use crate::types::Kind;
use crate::values::{Digest, SecretName, Target};

/// One host's resources, checked, in the order in which a pass takes them.
#[derive(Clone, Debug)]
pub struct Manifest {
    host: Host,
    resources: Vec<Resource>,
    batches: Vec<Range<usize>>,
    digest: Digest,
    encrypted_secrets: BTreeMap<SecretName, Content>,
    facts: Option<Arc<HostFacts>>,
    /// The positions of the resources, sorted by target. The index is built when first needed.
    by_target: OnceLock<Vec<usize>>,
    /// The positions of the resources with sensitive content. The list is built when first needed.
    sensitive: OnceLock<Vec<usize>>,
}

/// The default manifest has no resources.
impl Default for Manifest {
    fn default() -> Self {
        Self::arrange(&Host::default(), Checked::default(), BTreeMap::new())
    }
}

impl Manifest {
    /// Puts the checked resources in the order of their batches, and computes the digest.
    pub(crate) fn arrange(
        host: &Host,
        checked: Checked<'_>,
        encrypted_secrets: BTreeMap<SecretName, Content>,
    ) -> Self {
        Self::arrange_with_digests(host, checked, encrypted_secrets).0
    }

    /// Also returns a digest of each resource, which covers the encrypted secrets that it uses.
    pub(crate) fn arrange_with_digests(
        host: &Host,
        checked: Checked<'_>,
        encrypted_secrets: BTreeMap<SecretName, Content>,
    ) -> (Self, Vec<Digest>) {
        let Checked { resources, graph, mut batches, .. } = checked;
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
                graph.links[index].iter().map(|(to, edge)| (place[*to], Reverse(edge.refresh))),
            );
            // Of several dependencies on one resource, only the strongest is kept.
            edges.sort_unstable();
            edges.dedup_by_key(|(to, _)| *to);
            for &(to, Reverse(refresh)) in &edges {
                resources[to].triggers.extend(refresh.map(|refresh| (position, refresh)));
            }
            resources[position].requires = edges.iter().map(|(to, _)| *to).collect();
        }
        // A rotation changes the digest, so that it is a revision like any other change.
        let digest_of = |resource: &Resource| {
            let own = resource.digest(&resources);
            let secrets =
                Vec::from_iter(encrypted_among(&encrypted_secrets, resource).map(|it| it.1));
            if secrets.is_empty() { own } else { Digest::of_all(secrets.into_iter().chain([own])) }
        };
        let digests: Vec<_> = resources.par_iter().map(digest_of).collect();
        let expected = (host.expect != Expectation::default())
            .then(|| Digest::of(format!("{}", serde_json::json!(host.expect)).as_bytes()));
        let digest = Digest::of_all(digests.iter().copied().chain(expected));
        // The host's vars are dropped, because they would keep the text of their files in memory.
        let host = Host {
            name: host.name.clone(),
            labels: host.labels.clone(),
            expect: host.expect.clone(),
            ..Host::default()
        };
        let manifest = Self {
            host,
            resources,
            batches: ranges,
            digest,
            encrypted_secrets,
            facts: None,
            by_target: OnceLock::new(),
            sensitive: OnceLock::new(),
        };
        (manifest, digests)
    }

    /// Returns the name and the digest of each encrypted secret that a resource uses.
    pub fn encrypted_secrets_of<'a>(
        &'a self,
        resource: &'a Resource,
    ) -> impl Iterator<Item = (&'a SecretName, Digest)> {
        encrypted_among(&self.encrypted_secrets, resource)
    }

    /// Holds resources that are only to be observed. Nothing about them has been checked.
    pub fn of_probes(resources: Vec<Resource>) -> Self {
        let batches = (0..resources.len()).map(|position| position..position + 1).collect();
        Self { resources, batches, ..Self::default() }
    }

    pub(super) fn resting_on(self, facts: &Arc<HostFacts>) -> Self {
        Self { facts: Some(Arc::clone(facts)), ..self }
    }

    /// Reads the facts that this manifest was resolved with again, and names those that have
    /// changed. If there are any, loading again may give another manifest.
    pub fn changed_facts(&self) -> Vec<&'static str> {
        self.facts.as_deref().map(HostFacts::changed).unwrap_or_default()
    }

    /// Returns the host's labels, with the defaults from the Fleet's `inputs`. Plain manifests have
    /// no labels.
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

    /// Returns the encrypted files of the secrets that the resources use.
    pub fn encrypted_secrets(&self) -> &BTreeMap<SecretName, Content> {
        &self.encrypted_secrets
    }

    /// Returns the resources that a pass may change.
    pub fn enforced(&self) -> impl Iterator<Item = &Resource> {
        self.resources.iter().filter(|resource| !resource.is_only_observed)
    }

    /// Returns the resources of one type, without a look at each resource of the other types.
    pub fn of_type(&self, kind: Kind) -> impl Iterator<Item = &Resource> {
        let batches = self.batches.iter().map(|range| &self.resources[range.clone()]);
        let may_hold_it = move |batch: &&[Resource]| {
            batch.first().is_some_and(|first| first.reference.kind().batch() == kind.batch())
        };
        batches.filter(may_hold_it).flatten().filter(move |it| it.reference.kind() == kind)
    }

    /// Returns the resources whose content must never be shown.
    pub fn sensitive(&self) -> impl Iterator<Item = &Resource> {
        let is_sensitive = |&at: &usize| self.resources[at].desired.has_sensitive_content();
        let find = || (0..self.resources.len()).filter(is_sensitive).collect();
        self.sensitive.get_or_init(find).iter().map(|&at| &self.resources[at])
    }

    /// Returns the resource that manages a target. The target must be spelt as it is declared.
    pub fn find(&self, target: &Target) -> Option<&Resource> {
        let sorted = self.by_target.get_or_init(|| {
            let mut positions = Vec::from_iter(0..self.resources.len());
            positions.sort_by_key(|&at| &self.resources[at].target);
            positions
        });
        let found = sorted.binary_search_by_key(&target, |&at| &self.resources[at].target).ok()?;
        Some(&self.resources[sorted[found]])
    }

    /// Returns the ranges of resources that have one type and depend only on earlier ranges.
    /// Settings share their ranges with Blocks.
    pub fn batches(&self) -> &[Range<usize>] {
        &self.batches
    }

    /// Returns a digest of the resolved values and content. Comments, and the layout and order of
    /// the files, don't change it.
    pub fn digest(&self) -> Digest {
        self.digest
    }
}

fn encrypted_among<'a>(
    files: &'a BTreeMap<SecretName, Content>,
    resource: &'a Resource,
) -> impl Iterator<Item = (&'a SecretName, Digest)> {
    let names = (!files.is_empty()).then(|| resource.desired.secret_names()).into_iter().flatten();
    names.filter_map(|name| Some((name, files.get(name)?.digest())))
}
