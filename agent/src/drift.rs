//! Tells a change on the host from a change that new manifests have asked for.

use std::collections::HashSet;

use datum_manifests::{Digest, Manifest, Resource};
use datum_providers::record::{self, Format};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::report::{Entry, PreviousReport};
use crate::state::Locked;

const RECORD: &str = "declared.json";

/// How each resource of a manifest was declared. Only a pass over a new manifest reads or writes it.
#[derive(Serialize, Deserialize)]
struct Declarations {
    format: Format,
    manifest: String,
    fingerprints: Vec<u64>,
}

fn fingerprint(manifest: &Manifest, resource: &Resource) -> u64 {
    let secrets = manifest.encrypted_secrets_of(resource).map(|(_, digest)| digest);
    let start = |digest: Digest| u64::from_str_radix(&digest.hex()[..16], 16).unwrap_or(0);
    secrets.map(start).fold(start(resource.declaration_digest()), u64::wrapping_add)
}

/// Stores a new manifest's declarations, and says for each resource whether the previous pass had
/// the same. The record only informs `status`, so a fault in it must not disturb a pass.
fn replace_declarations(
    manifest: &Manifest,
    previous: &PreviousReport,
    state: &Locked,
) -> Vec<bool> {
    let old: Option<Declarations> =
        state.directory().read(RECORD, false, &mut Vec::new()).ok().flatten();
    let old = old.filter(|old| Some(&old.manifest) == previous.manifest.as_ref());
    let old: HashSet<_> = old.into_iter().flat_map(|old| old.fingerprints).collect();
    let fingerprints: Vec<_> =
        manifest.resources().par_iter().map(|it| fingerprint(manifest, it)).collect();
    let is_same = fingerprints.iter().map(|it| old.contains(it)).collect();
    let new =
        Declarations { format: Format, manifest: manifest.digest().to_string(), fingerprints };
    let _ = record::write(&state.path().join(RECORD), &new);
    is_same
}

/// Marks the resources among `news` that differ although the previous pass left them as they are
/// declared now. A focused pass has the earlier entries at hand, and marks them itself.
pub(crate) fn mark_changes_on_host(
    entries: &mut [Entry],
    news: &[usize],
    manifest: &Manifest,
    previous: &PreviousReport,
    state: &Locked,
) {
    let is_new_manifest = previous.manifest != Some(manifest.digest().to_string());
    let is_same = is_new_manifest.then(|| replace_declarations(manifest, previous, state));
    let mut unsettled = None;
    for &index in news {
        let Some(entry) = entries.get_mut(index) else { continue };
        // A restart or a run that a trigger caused has no fields.
        if entry.fields.is_empty() || is_same.as_ref().is_some_and(|same| !same[index]) {
            continue;
        }
        let was_converged =
            !unsettled.get_or_insert_with(|| previous.unsettled()).contains(&*entry.reference);
        entry.changed_on_host_at = entry.last_drift_at.filter(|_| was_converged);
    }
}
