//! Asks the providers whether orphans are still on the host.

use datum_manifests::{Catalog, Kind, Manifest, Resource, Value};
use datum_providers::{Observation, Options, Providers};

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
        let mut fields = orphan.fields.clone();
        // A unit's mask is observed only if it is declared.
        if orphan.reference.kind() == Kind::Service {
            fields.insert("masked".into(), true.into());
        }
        probes.push(Resource::left_behind(&orphan.reference, fields, catalog)?);
        Ok(probes.len() - 1)
    }));
    let manifest = Manifest::of_probes(probes);
    let providers = Providers::of_this_host(&manifest, options);
    let mut observations = Observations::new(manifest.resources(), &providers);
    observations.update(0..manifest.resources().len());
    let existence = |at: usize| match observations.result(at) {
        ObservationResult::Seen(seen) if is_left(&manifest.resources()[at], seen) => {
            Existence::Exists
        }
        ObservationResult::Seen(_) => Existence::Gone,
        ObservationResult::Failed(failure) => Existence::Unknown(failure.to_string()),
        ObservationResult::Unserved(reason) => Existence::Unknown(reason.into()),
    };
    positions
        .into_iter()
        .map(|position| position.map_or_else(Existence::Unknown, existence))
        .collect()
}

/// A Service never creates its unit. All that it can leave is a unit that runs, is enabled or is masked.
fn is_left(probe: &Resource, seen: &Observation) -> bool {
    if probe.reference.kind() != Kind::Service {
        return seen.exists;
    }
    let is_set = |field| seen.get(field) == Some(&Value::Flag(true));
    is_set("enabled") || is_set("masked") || seen.get("state") != Some(&Value::text("stopped"))
}
