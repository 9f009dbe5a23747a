//! Content that was rolled back stays rolled back, until there is a reason to try it again.

use std::collections::HashMap;

use datum_manifests::Manifest;

use super::decide::Restraint;
use super::effects::positions;
use super::observations::Observations;
use super::options::PassOptions;
use crate::report::Mode;
use crate::state::ledger::{Ledger, Rejection};

/// The ledger's rejections that hold in this pass, by the positions of their resources.
#[derive(Default)]
pub(super) struct Holds {
    /// For each resource that stays rolled back, the service that failed on it.
    rolled_back: HashMap<usize, String>,
    services: HashMap<usize, HeldService>,
}

/// A service that is kept on its old files.
pub(super) struct HeldService {
    /// How the service failed on the new files.
    pub(super) error: String,
    /// The resources that were rolled back.
    pub(super) causes: Vec<usize>,
}

impl Holds {
    /// Drops the rejections that this pass tries again, and returns the others. The agent tries
    /// again after a change to the manifest or a secret. `datum converge` always does.
    pub(super) fn review(
        ledger: &mut Ledger,
        manifest: &Manifest,
        observations: &Observations<'_>,
        options: &PassOptions<'_>,
    ) -> Self {
        let mut holds = Self::default();
        if ledger.rejections.is_empty() {
            return holds;
        }
        let positions = positions(manifest.resources());
        let is_of_this_manifest = |rejection: &Rejection| rejection.manifest == manifest.digest();
        ledger.rejections.retain(|rejection| {
            let mut causes = rejection.causes.iter().map(|(it, stamp)| (positions.get(it), stamp));
            if options.is_agent {
                is_of_this_manifest(rejection)
                    && causes.all(|(at, then)| at.is_none_or(|&at| observations.stamp(at) == *then))
            } else {
                // A pass over other manifests leaves the agent's rejections to the agent.
                let tries_again = is_of_this_manifest(rejection)
                    && options.mode == Mode::Enforce
                    && causes.any(|(at, _)| at.is_none_or(|&at| options.selection.has(at)));
                !tries_again
            }
        });
        for rejection in ledger.rejections.iter().filter(|it| is_of_this_manifest(it)) {
            holds.add(rejection, &positions);
        }
        holds
    }

    pub(super) fn add(&mut self, rejection: &Rejection, positions: &HashMap<String, usize>) {
        let causes =
            Vec::from_iter(rejection.causes.keys().filter_map(|it| positions.get(it).copied()));
        for &cause in &causes {
            self.rolled_back.insert(cause, rejection.service.clone());
        }
        if let Some(&service) = positions.get(&rejection.service) {
            self.services.insert(service, HeldService { error: rejection.error.clone(), causes });
        }
    }

    pub(super) fn restraint(&self, index: usize) -> Option<Restraint> {
        let service = self.rolled_back.get(&index)?.clone();
        Some(Restraint::RolledBack { service })
    }

    pub(super) fn service(&self, index: usize) -> Option<&HeldService> {
        self.services.get(&index)
    }
}
