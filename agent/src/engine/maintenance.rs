//! What `during: maintenance` and `reboot: true` add to a pass.

use std::ops::Range;

use datum_manifests::{Digest, Reference};
use jiff::Timestamp;

use super::decide::Restraint;
use super::effects;
use super::pass::Pass;
use super::progress::{Drift, Event};
use crate::state::boot_id;
use crate::windows::Phase;

impl<'a> Pass<'a> {
    /// Notes which resources of the batch require one that waits, however indirectly.
    pub(super) fn follow_waiting_requirements(&mut self, batch: Range<usize>) {
        if self.options.window == Phase::Unrestricted {
            return;
        }
        // A window that has closed stays closed for this pass, even if the clock is set back.
        if let Some(wait) = self.options.window.wait(Timestamp::now()) {
            self.options.window = Phase::Closed { opens: wait.until };
        }
        for index in batch {
            let waiting = self.resources()[index].requires.iter().find_map(|&at| {
                let earlier = self.waiting_requirements.get(&at).copied();
                earlier.or(self.tracker.is_waiting(at).then_some(at))
            });
            match waiting {
                Some(requirement) => self.waiting_requirements.insert(index, requirement),
                None => self.waiting_requirements.remove(&index),
            };
        }
    }

    /// Whether the last pass left the resource waiting for a requirement that no longer waits.
    pub(super) fn has_stopped_waiting(&self, index: usize) -> bool {
        self.options.window.is_closed()
            && self.tracker.is_waiting(index)
            && self.wait_for_window(index).is_none()
    }

    /// The restraint of a resource that may not be changed before the next window.
    pub(super) fn wait_for_window(&self, index: usize) -> Option<Restraint> {
        let Phase::Closed { opens } = self.options.window else { return None };
        let (resources, wait) = (self.resources(), crate::windows::Wait { until: opens });
        let behind = self.waiting_requirements.get(&index);
        let requirement = behind.map(|&at| resources[at].reference.to_string());
        (requirement.is_some() || resources[index].waits_for_maintenance)
            .then_some(Restraint::Window { wait, requirement })
    }

    /// It is no failure that a resource can't be observed before its requirement is there, as a
    /// database can't before its server is installed.
    pub(super) fn excuse_if_waiting(&self, index: usize, event: Event) -> Event {
        match (event, self.wait_for_window(index)) {
            (
                Event::Failed(failure),
                Some(why @ Restraint::Window { wait, requirement: Some(_) }),
            ) => {
                let reason = Some(format!("{why}; at the moment, {failure}"));
                Event::FoundDifferent(Drift { reason, wait: Some(wait), ..Drift::default() })
            }
            (event, _) => event,
        }
    }

    /// The resources that another package must not bring along now.
    pub(super) fn kept_for_the_window(&self) -> impl Iterator<Item = &'a Reference> {
        let resources = if self.options.window.is_closed() { self.resources() } else { &[] };
        resources.iter().filter(|it| it.waits_for_maintenance).map(|it| &it.reference)
    }

    pub(super) fn drop_paid_reboots(&mut self) {
        if self.ledger.current.mentions_a_reboot() {
            self.ledger.current.follow_boot(&boot_id());
        }
    }

    /// A mark covers the declarations, encrypted secrets and observed fields of the resource and its
    /// triggers. The fields matter because a package without a pin is declared alike for every version.
    pub(super) fn mark_owed_reboots(&mut self) {
        if !self.ledger.current.mentions_a_reboot() {
            return;
        }
        let (manifest, resources, observations) =
            (self.manifest, self.resources(), &self.observations);
        let positions = effects::positions(resources);
        self.ledger.current.mark_reboots(|cause| {
            let index = *positions.get(cause)?;
            let required = resources[index].requires.iter().copied();
            let triggers = required.filter(|&at| resources[at].refresh_of(index).is_some());
            observations.observation(index)?;
            let mut text = String::new();
            for at in [index].into_iter().chain(triggers) {
                let secrets = Vec::from_iter(manifest.encrypted_secrets_of(&resources[at]));
                text +=
                    &format!("{:?}{secrets:?}", observations.observation(at).map(|it| &it.fields));
                text += &serde_json::to_string(&resources[at].desired).ok()?;
            }
            Some(Digest::of(text.as_bytes()))
        });
    }
}
