//! A resource with typed fields, as the engine and the providers see it.

use std::borrow::Cow;
use std::sync::Arc;

use crate::documents::{Reference, Refresh};
use crate::types::{Claim, CustomKind, Desired, Extent, Kind, Package};
use crate::values::{Digest, Target};

/// One thing on a host, and how it should be.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Resource {
    pub reference: Reference,
    pub target: Target,
    pub desired: Arc<Desired>,
    /// The positions of the resources that this one depends on, including those that trigger it.
    /// They all come before this resource.
    pub requires: Vec<usize>,
    /// The positions of the resources that a change to this one restarts or reloads.
    pub triggers: Vec<(usize, Refresh)>,
    /// Whether it has `policy: observe`, which means that it is compared but never changed.
    pub is_only_observed: bool,
    /// Whether it has `during: maintenance`, so that the agent changes it only in a window.
    pub waits_for_maintenance: bool,
    /// Whether it has `reboot: true`, so that a change to it needs a reboot.
    pub needs_reboot: bool,
    /// The document that lists this resource in its `names`.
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
            waits_for_maintenance: false,
            needs_reboot: false,
            listed_in: None,
        }
    }

    /// Makes a resource of a type that was declared at run time. `fields` is its `desired`.
    /// The error is a message, with any help on a second line.
    pub fn custom(kind: CustomKind, name: &str, fields: serde_json::Value) -> Result<Self, String> {
        let kind = Kind::Custom(kind);
        kind.check_name(name).map_err(|invalid| invalid.to_string())?;
        let desired = kind.read_json(fields).map_err(|error| error.to_string())?;
        Ok(Self::new(Reference { kind, name: name.into() }, desired))
    }

    /// Returns a package at an exact version, which belongs to no manifest.
    pub fn pinned_package(name: &str, version: &str) -> Self {
        Self::new(
            Reference { kind: Kind::Package, name: name.into() },
            Desired::Package(Package::pinned(version)),
        )
    }

    /// Returns what a change to this resource triggers in the resource at `position`.
    pub fn refresh_of(&self, position: usize) -> Option<Refresh> {
        self.triggers.binary_search_by_key(&position, |it| it.0).ok().map(|at| self.triggers[at].1)
    }

    /// Returns what is created along with the target, such as a user's own group or a unit file's
    /// unit.
    pub fn supplies(&self) -> Option<Target> {
        self.desired.supplies(&self.target)
    }

    /// Returns everything on a host that this resource manages.
    pub fn claims(&self) -> impl Iterator<Item = Claim<'_>> {
        self.desired.claims(&self.target).into_iter()
    }

    /// Returns every path that this resource manages, in whole or in part.
    pub fn paths(&self) -> impl Iterator<Item = Cow<'_, str>> {
        self.claims().filter_map(|claim| match claim {
            Claim::Path(_, Extent::Entries) | Claim::Named(_) => None,
            Claim::Path(path, _) => Some(path),
        })
    }

    /// Hashes the values and dependencies. Where and how they were written doesn't count.
    pub(crate) fn digest(&self, all: &[Self]) -> Digest {
        let mut desired = self.desired.fields();
        desired.extend(self.is_only_observed.then(|| ("policy".into(), "observe".into())));
        // These names have a space, because an Extension's type may have a field called `reboot`.
        let flags = [("key during", self.waits_for_maintenance), ("key reboot", self.needs_reboot)];
        desired.extend(flags.into_iter().filter(|it| it.1).map(|it| (it.0.into(), true.into())));
        let requires: Vec<_> = self.requires.iter().map(|&at| &all[at].reference).collect();
        let triggers: Vec<_> =
            self.triggers.iter().map(|&(at, how)| (&all[at].reference, how)).collect();
        let whole = (&self.reference, desired, requires, triggers);
        Digest::of(&serde_json::to_vec(&whole).unwrap_or_default())
    }
}
