//! Recognizes events that changed nothing, such as a `touch` or the agent's own write.
//!
//! Even a focused pass does a little for every resource. On a large host, that would be most of
//! what the agent does.

use datum_manifests::Manifest;
use datum_providers::{Providers, Reach};

use super::Worker;
use crate::daemon::scheduler::Due;
use crate::engine;
use crate::report::{LARGE_HOST, State};

impl Worker {
    /// Whether the due resources were right at the last pass and still are, with nothing else to do.
    pub(super) fn is_false_alarm(&self, manifest: &Manifest, due: &Due) -> bool {
        let (resources, Some(report)) = (manifest.resources(), &self.report) else { return false };
        let was_right =
            |index: &usize| super::state_of(Some(report), *index) == Some(State::Converged);
        let is_quiet = resources.len() >= LARGE_HOST
            && report.owed.is_empty()
            && report.error.is_none()
            && due.overdue.is_empty()
            && due.resources.iter().all(was_right)
            && !self.resources.warnings.iter().any(|(index, _)| due.resources.contains(index))
            && !self.problems.differ_from_the_last_report()
            && !self.other_pass_left_work();
        let Some(options) =
            is_quiet.then(|| self.settings.provider_options_for(manifest).ok()).flatten()
        else {
            return false;
        };
        let providers = Providers::of_this_host(manifest, &options);
        // The other providers run programs to observe, and may have a transaction to take up.
        let is_cheap = |&index: &usize| {
            providers.serving(&resources[index]).is_ok_and(|it| it.reach() == Reach::Target)
        };
        due.resources.iter().all(is_cheap)
            && engine::are_plainly_right(
                resources,
                &providers,
                &due.resources,
                &self.resources.identities,
            )
    }

    /// A manual pass may have been killed, or have failed, since the agent's last report.
    fn other_pass_left_work(&self) -> bool {
        let state = &self.shared.state;
        state.has_unfinished_pass()
            || !state.ledger(&mut Vec::new()).is_ok_and(|ledger| ledger.owed().is_empty())
    }
}
