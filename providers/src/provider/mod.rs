//! The interface between the engine and the providers.

mod capabilities;
mod change;
mod claims;
mod context;
pub mod import;
mod observation;
pub(crate) mod one_by_one;

use std::path::Path;
use std::slice;

use datum_manifests::{Kind, Resource, Target};

pub use capabilities::{FollowUps, Importing, Rollback, Watch, Watching};
pub use change::{Change, Forecast, Operation, Outcome};
pub use context::{ApplyContext, Displaced};
use import::Draft;
pub use observation::{Activity, Observation};

use crate::checkpoint::Checkpoint;
use crate::failure::Failure;

/// Reads and changes the resources of some types.
///
/// A provider needs only the first five methods. A method that is given a list returns one answer
/// for each item, in the same order.
pub trait Provider: Sync {
    /// The name under which reports and the state directory refer to this provider.
    fn name(&self) -> &'static str;

    /// How far the effects of this provider's changes can go.
    fn reach(&self) -> Reach;

    /// Reads what the host holds now, in bulk. It changes nothing.
    fn observe(&self, resources: &[&Resource]) -> Vec<Result<Observation, Failure>>;

    /// Says what would stop [`Provider::apply`] from making these changes. It changes nothing.
    fn forecast(&self, changes: &[Change<'_>]) -> Vec<Forecast>;

    /// Makes changes. None of them depends on another.
    fn apply(&self, changes: &[Change<'_>], context: &dyn ApplyContext) -> Vec<Outcome>;

    // The next methods offer the optional abilities, which `capabilities.rs` describes.

    fn as_watching(&self) -> Option<&dyn Watching> {
        None
    }

    fn as_importing(&self) -> Option<&dyn Importing> {
        None
    }

    fn as_rollback(&self) -> Option<&dyn Rollback> {
        None
    }

    fn as_follow_ups(&self) -> Option<&dyn FollowUps> {
        None
    }

    // The next methods refine converging. Their defaults suit most providers. A new one has to be
    // passed on in `fs/labels.rs`.

    /// Says why the provider can do nothing for this resource on this host. It is then skipped.
    fn declines(&self, _resource: &Resource) -> Option<&'static str> {
        None
    }

    /// Like [`Provider::observe`], but a long wait ends once `may_wait` returns false.
    fn observe_while(
        &self,
        resources: &[&Resource],
        _may_wait: &dyn Fn() -> bool,
    ) -> Vec<Result<Observation, Failure>> {
        self.observe(resources)
    }

    /// Like [`Provider::forecast`], for a plan that can answer [`ApplyContext::is_blocked`].
    fn forecast_with_blocked(
        &self,
        changes: &[Change<'_>],
        _is_blocked: &dyn Fn(&Resource) -> bool,
    ) -> Vec<Forecast> {
        self.forecast(changes)
    }

    /// Whether an observation means nothing until the resource's requirements are in place. A plan
    /// then leaves it open if one of them is still to change.
    fn observes_through_requirements(&self) -> bool {
        false
    }

    /// Cleans up after a pass that was killed, and says what it did.
    fn recover(&self, _context: &dyn ApplyContext) -> Result<Option<String>, Failure> {
        Ok(None)
    }

    /// Says why the agent should wait before it fixes drift, such as another program's transaction.
    fn busy(&self) -> Option<String> {
        None
    }

    /// Records what later passes must know about this manifest, and may return a warning. Even a
    /// pass that only observes calls it.
    fn remember(&self) -> Result<Option<String>, Failure> {
        Ok(None)
    }

    /// Returns the target's content for a diff, unless it is sensitive or longer than `limit`.
    fn content(&self, _resource: &Resource, _limit: u64) -> Option<Vec<u8>> {
        None
    }

    // The remaining methods keep older providers and callers working. Each passes its call on to
    // the ability that replaces it.

    #[deprecated(note = "use `Watching::watches`")]
    #[doc(hidden)]
    fn cues(&self, resource: &Resource, real: &Target) -> Vec<Watch> {
        let mut watches = claims::watches(resource, real);
        watches.extend(self.as_watching().into_iter().flat_map(|it| it.watches(resource, real)));
        watches
    }

    #[deprecated(note = "use `Importing::list_targets`")]
    #[doc(hidden)]
    fn list(&self, kind: Kind) -> Result<Vec<String>, Failure> {
        self.as_importing().ok_or_else(import::unlisted)?.list_targets(kind)
    }

    #[deprecated(note = "use `Importing::import`")]
    #[doc(hidden)]
    fn adopt(&self, probe: &Resource, draft: &mut Draft, is_named: bool) -> Result<(), Failure> {
        self.as_importing().map_or(Ok(()), |it| it.import(probe, draft, is_named))
    }

    #[deprecated(note = "use `Rollback::take_checkpoints`")]
    #[doc(hidden)]
    fn checkpoint(&self, change: &Change<'_>, copies: &Path) -> Result<Vec<Checkpoint>, Failure> {
        let take = |it: &dyn Rollback| it.take_checkpoints(slice::from_ref(change), copies).pop();
        self.as_rollback().and_then(take).unwrap_or(Ok(Vec::new()))
    }

    #[deprecated(note = "use `Rollback::roll_back`")]
    #[doc(hidden)]
    fn restore(
        &self,
        checkpoint: &Checkpoint,
        copies: &Path,
        context: &dyn ApplyContext,
    ) -> Result<(), Failure> {
        let unable =
            || Failure::new(format!("{} can't put back {}", self.name(), checkpoint.subject()));
        self.as_rollback().ok_or_else(unable)?.roll_back(
            slice::from_ref(checkpoint),
            copies,
            context,
        )
    }

    #[deprecated(note = "use `Rollback::input_fingerprint`")]
    #[doc(hidden)]
    fn stamp(&self, resource: &Resource) -> String {
        self.as_rollback().map_or_else(String::new, |it| it.input_fingerprint(resource))
    }

    #[deprecated(note = "use `FollowUps::follow_up_after`")]
    #[doc(hidden)]
    fn chore_after(&self, resource: &Resource, target: &Target) -> Option<&'static str> {
        self.as_follow_ups()?.follow_up_after(resource, target)
    }

    #[deprecated(note = "use `FollowUps::run_follow_up`")]
    #[doc(hidden)]
    fn do_chore(&self, operation: &str) -> Result<(), Failure> {
        let unable = || Failure::new(format!("{} doesn't know how to {operation}", self.name()));
        self.as_follow_ups().ok_or_else(unable)?.run_follow_up(operation)
    }
}

/// How far the effects of a provider's changes can go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// A change affects only its own target.
    Target,
    /// A change starts programs, which may create things that later resources need.
    Programs,
    /// A change may add, replace or start anything, as a package does.
    Host,
}
