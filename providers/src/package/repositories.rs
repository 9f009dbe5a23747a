//! Relates packages to the declared repositories that they come from.

use datum_manifests::{Desired, Manifest, Resource};

use super::request::{Refusal, Request, stale};
use crate::failure::Failure;

/// Says whether the resource is a Repository that is present and enabled.
pub(super) fn is_enabled(resource: &Resource) -> bool {
    matches!(&*resource.desired, Desired::Repository(it) if it.is_enabled())
        && !resource.desired.is_absent()
}

/// Returns the enabled repositories that a resource requires.
pub(super) fn required_by<'a>(
    resource: &'a Resource,
    manifest: &'a Manifest,
) -> impl Iterator<Item = &'a Resource> {
    let required = resource.requires.iter().filter_map(|&at| manifest.resources().get(at));
    required.filter(|it| is_enabled(it))
}

/// Returns the repository among `unfetched` from which the request is to be installed.
pub(super) fn awaited_by<'a>(
    request: &Request<'_>,
    unfetched: &[&'a Resource],
    manifest: &Manifest,
) -> Option<&'a Resource> {
    let is_required = |repository: &&Resource| {
        required_by(request.resource, manifest).any(|it| it.target == repository.target)
    };
    unfetched.iter().copied().find(|it| !request.remove && is_required(it))
}

/// Refuses a package whose own repository can't be read, so that it doesn't come from another.
pub(super) fn unfetched(repository: &Resource) -> Refusal {
    stale(
        Failure::new(format!("the index of {} has not been fetched", repository.reference))
            .help("check its `url`, `suite`, `components` and `signingKey`"),
    )
}

/// Returns a plan's note for a package from a new repository. It is not a doubt, because a plan
/// never fetches an index.
pub(super) fn awaiting_note(repository: &Resource) -> String {
    format!("checked once the index of {} has been fetched", repository.reference)
}
