//! Asks the providers whether orphans are still on the host.

use datum_manifests::{Catalog, Manifest, Resource};
use datum_providers::{Options, Providers};

use super::Managed;
use crate::engine::{ObservationResult, Observations};

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Existence {
    Exists,
    Gone,
    /// datum can't tell, for this reason.
    Unknown(String),
}

/// `catalog` has the Extensions that may be run.
pub(crate) fn look_for(
    orphans: &[Managed],
    catalog: Option<&Catalog>,
    options: &Options,
) -> Vec<Existence> {
    let mut probes = Vec::new();
    let positions = Vec::from_iter(orphans.iter().map(|orphan| {
        probes.push(Resource::left_behind(&orphan.reference, orphan.fields.clone(), catalog)?);
        Ok(probes.len() - 1)
    }));
    let manifest = Manifest::of_probes(probes);
    let providers = Providers::of_this_host(&manifest, options);
    let mut observations = Observations::new(manifest.resources(), &providers);
    observations.update(0..manifest.resources().len());
    let existence =
        |position: Result<usize, String>| match position.map(|it| observations.result(it)) {
            Ok(ObservationResult::Seen(seen)) if seen.exists => Existence::Exists,
            Ok(ObservationResult::Seen(_)) => Existence::Gone,
            Ok(ObservationResult::Failed(failure)) => Existence::Unknown(failure.to_string()),
            Ok(ObservationResult::Unserved(reason)) => Existence::Unknown(reason.into()),
            Err(reason) => Existence::Unknown(reason),
        };
    positions.into_iter().map(existence).collect()
}
