//! A resource with typed fields, as the engine and the providers see it.

use std::borrow::Cow;
use std::sync::Arc;

use crate::documents::{Reference, Refresh};
use crate::types::{Desired, Kind, Package};
use crate::values::{Digest, Target};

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

    /// Of the values alone.
    pub(crate) fn digest(&self, all: &[Self]) -> Digest {
        let mut desired = self.desired.fields();
        desired.extend(self.is_only_observed.then(|| ("policy".into(), "observe".into())));
        let requires: Vec<_> = self.requires.iter().map(|&at| &all[at].reference).collect();
        let triggers: Vec<_> =
            self.triggers.iter().map(|&(at, how)| (&all[at].reference, how)).collect();
        let whole = (&self.reference, desired, requires, triggers);
        Digest::of(&serde_json::to_vec(&whole).unwrap_or_default())
    }
}
