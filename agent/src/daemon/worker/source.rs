//! Takes up new manifests at the start of a pass.

use datum_manifests::Digest;
use datum_providers::upgrade;

use super::{ResourceMemory, Worker};
use crate::bundle;
use crate::daemon::log;
use crate::daemon::problems::Subject;
use crate::daemon::scheduler::Event;
use crate::report::Trigger;
use crate::source::{Revision, Source, Writing};
use crate::state::Locked;

/// The facts about a source of which any change calls for a full pass.
#[derive(PartialEq)]
struct Summary {
    manifest: Option<Digest>,
    revision: Option<Revision>,
    refusal: Option<String>,
}

impl Summary {
    fn of(source: &Source) -> Self {
        Self {
            manifest: source.manifest().map(|manifest| manifest.digest()),
            revision: source.accepted().cloned(),
            refusal: source.refusal().map(ToString::to_string),
        }
    }
}

impl Worker {
    /// Takes up what another command has accepted, and reads the source if `reading` says so.
    pub(super) fn follow_source(
        &mut self,
        state: &Locked,
        reading: Option<Writing>,
        warnings: &mut Vec<String>,
    ) {
        let (before, had_baseline) = (Summary::of(&self.source), self.source.has_baseline());
        self.source.resume(&self.settings, state, warnings);
        // A manual pass has fetched a newer revision, so the agent's refusal may be out of date.
        let doubts_refusal =
            before.refusal.is_some() && self.source.accepted() != before.revision.as_ref();
        let is_lost = before.manifest.is_some() && self.source.manifest().is_none();
        if let Some(writing) = reading.or(is_lost.then_some(Writing::Finished)) {
            self.read_source(state, writing, warnings);
        }
        if is_lost || doubts_refusal || (had_baseline && !self.source.has_baseline()) {
            self.fetch();
        }

        let after = Summary::of(&self.source);
        let is_new_manifest = after.manifest != before.manifest;
        if is_new_manifest {
            self.resources = ResourceMemory::default();
        }
        // This comes before the pass looks, so that nothing can change unseen after it has looked.
        if is_new_manifest || reading.is_some() {
            self.renew_watches();
        }
        if is_new_manifest {
            self.shared.inbox.forget_touched();
        }
        if let Some(refusal) = self.source.refusal().filter(|_| after.refusal != before.refusal) {
            log::refusal(refusal, self.source.accepted());
            self.totals.count_refusal(refusal);
        }
        if after != before {
            self.schedule(Event::FullPassWanted(Trigger::Source));
        }
    }

    fn read_source(&mut self, state: &Locked, writing: Writing, warnings: &mut Vec<String>) {
        let has_a_bundle = self.settings.may_use_a_bundle() && !bundle::directories().is_empty();
        let transaction = has_a_bundle.then(upgrade::package_transaction).flatten();
        let warning =
            transaction.as_ref().map(|who| format!("the bundle can't be read yet: {who}"));
        self.problems.set(Subject::WaitingBundle, warning);
        if transaction.is_some() {
            return self.schedule(Event::SourceDeferred);
        }
        let fetched = self.fetcher.offer.take();
        if self.settings.may_use_a_bundle() {
            self.follow_bundled_settings();
        }
        self.schedule(Event::SourceRead);
        let warning = self.watches.renew_source(&self.settings, self.shared.state.path());
        self.problems.set(Subject::SourceWatch, warning);
        self.source.refresh(&self.settings, state, fetched, writing, warnings);
    }
}
