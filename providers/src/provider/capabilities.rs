//! The optional abilities of a provider.
//!
//! To offer one, implement its trait and return `Some(self)` from the matching `as_` method of
//! [`Provider`]. To use one, call its method on `dyn Provider`, which also answers for providers
//! that lack the ability.

use std::path::{Path, PathBuf};

use datum_manifests::{Kind, Resource, Target};

use super::import::{self, Draft};
use super::{ApplyContext, Change, Provider};
use crate::checkpoint::Checkpoint;
use crate::failure::Failure;

/// Lets the agent notice drift at once in things that a resource doesn't claim, such as a package
/// database. The paths that a resource claims are watched without this ability.
pub trait Watching {
    /// Returns the further things to watch for a resource. `real` is the real name of its target.
    fn watches(&self, resource: &Resource, real: &Target) -> Vec<Watch>;
}

/// Something that the agent can watch for changes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Watch {
    /// Any change to the entry at this path.
    Path(PathBuf),
    /// Any change to an entry directly inside this directory.
    Entries(PathBuf),
    /// Any event that [`crate::UnitEvents`] reports for this unit.
    Unit(String),
}

/// Lets `datum import` find targets and write better documents for them.
pub trait Importing {
    /// Lists the targets that are worth importing, for a type that [`import::can_list`] accepts.
    fn list_targets(&self, _kind: Kind) -> Result<Vec<String>, Failure> {
        Err(import::unlisted())
    }

    /// Edits a draft of the observed fields into the document to declare, or says why the target
    /// can't be imported. `is_named` says whether the user asked for the target by name.
    fn import(&self, probe: &Resource, draft: &mut Draft, is_named: bool) -> Result<(), Failure>;
}

/// Lets the engine undo changes after they have broken a service.
pub trait Rollback {
    /// Records the present state of everything that each change touches. Any copies go in the
    /// directory `copies`. A change that has no checkpoint is never rolled back.
    fn take_checkpoints(
        &self,
        changes: &[Change<'_>],
        copies: &Path,
    ) -> Vec<Result<Vec<Checkpoint>, Failure>>;

    /// Restores checkpoints that all have the same subject, so that one write can be enough.
    /// After a crash, it may be called again.
    fn roll_back(
        &self,
        checkpoints: &[Checkpoint],
        copies: &Path,
        context: &dyn ApplyContext,
    ) -> Result<(), Failure>;

    /// Returns text that changes whenever an input from outside the manifest does, such as a
    /// secret. The engine tries a rolled-back change again when the text differs.
    fn input_fingerprint(&self, _resource: &Resource) -> String {
        String::new()
    }
}

/// Lets a provider act after another provider's change, as `daemon-reload` follows a unit file.
pub trait FollowUps {
    /// Names the operation that must follow a change to `resource` at `target`. The name is
    /// stored in the state directory, so it must stay the same in later versions.
    fn follow_up_after(&self, resource: &Resource, target: &Target) -> Option<&'static str>;

    /// Runs an operation that [`FollowUps::follow_up_after`] named.
    fn run_follow_up(&self, operation: &str) -> Result<(), Failure>;
}

/// Each method here goes through its deprecated twin on [`Provider`]. An older provider overrides
/// that twin, and the twin's default calls the trait that the comment names.
#[allow(
    deprecated,
    reason = "an older provider overrides these, and their defaults call the traits"
)]
impl dyn Provider + '_ {
    /// Returns a watch for each path that the resource claims, and adds [`Watching::watches`].
    pub fn watches(&self, resource: &Resource, real: &Target) -> Vec<Watch> {
        self.cues(resource, real)
    }

    /// Calls [`Importing::list_targets`]. Without that ability, the user must name each target.
    pub fn list_targets(&self, kind: Kind) -> Result<Vec<String>, Failure> {
        self.list(kind)
    }

    /// Calls [`Importing::import`]. Without that ability, the draft keeps the observed fields.
    pub fn import(
        &self,
        probe: &Resource,
        draft: &mut Draft,
        is_named: bool,
    ) -> Result<(), Failure> {
        self.adopt(probe, draft, is_named)
    }

    /// Calls [`Rollback::take_checkpoints`]. Without that ability, there are no checkpoints.
    pub fn take_checkpoints(
        &self,
        changes: &[Change<'_>],
        copies: &Path,
    ) -> Vec<Result<Vec<Checkpoint>, Failure>> {
        match self.as_rollback() {
            Some(rollback) => rollback.take_checkpoints(changes, copies),
            None => changes.iter().map(|change| self.checkpoint(change, copies)).collect(),
        }
    }

    /// Calls [`Rollback::roll_back`]. Without that ability, it fails.
    pub fn roll_back(
        &self,
        checkpoints: &[Checkpoint],
        copies: &Path,
        context: &dyn ApplyContext,
    ) -> Result<(), Failure> {
        match self.as_rollback() {
            Some(rollback) => rollback.roll_back(checkpoints, copies, context),
            None => checkpoints.iter().try_for_each(|it| self.restore(it, copies, context)),
        }
    }

    /// Calls [`Rollback::input_fingerprint`]. Without that ability, the text is empty.
    pub fn input_fingerprint(&self, resource: &Resource) -> String {
        self.stamp(resource)
    }

    /// Calls [`FollowUps::follow_up_after`]. Without that ability, nothing follows.
    pub fn follow_up_after(&self, resource: &Resource, target: &Target) -> Option<&'static str> {
        self.chore_after(resource, target)
    }

    /// Calls [`FollowUps::run_follow_up`]. Without that ability, it fails.
    pub fn run_follow_up(&self, operation: &str) -> Result<(), Failure> {
        self.do_chore(operation)
    }
}
