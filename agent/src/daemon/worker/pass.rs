//! One pass of the agent.

use std::collections::BTreeSet;
use std::time::Instant;

use datum_manifests::Target;

use super::Worker;
use crate::converge::{self, FinishedPass, Request};
use crate::daemon::log::{self, PassLog};
use crate::daemon::problems::Subject;
use crate::daemon::scheduler::{Admission, Due, Event};
use crate::engine::{Coverage, Focus, Selection};
use crate::report::{Mode, PreviousReport, Report, State, Trigger};
use crate::state::{Locked, SavedReport};

/// What a pass is to cover, and whether it may repair.
#[derive(Clone, Copy)]
struct Scope<'a> {
    /// The trigger of a full pass. A focused pass has none.
    full: Option<Trigger>,
    due: &'a Due,
    mode: Mode,
}

impl Worker {
    pub(super) fn pass(&mut self, due: &Due, admission: Admission) {
        let locked = self.shared.state.lock(|holder| {
            self.shared.note_step(format!("waiting for the lock: {holder}"));
            !self.shared.inbox.is_stopping()
        });
        if self.shared.inbox.is_stopping() {
            return;
        }
        self.shared.note_step("looking at the source and the host".into());
        // The pause is read under the lock, so that nothing changes once `datum pause` has returned.
        self.follow_pause();
        let state = match locked {
            Ok(state) => state,
            Err(error) => return self.could_not_begin(None, Trigger::Drift, error.to_string()),
        };
        *self.shared.log() = PassLog::new();
        self.restore_agent_lock();

        let mut warnings = Vec::new();
        let (old_revision, had_an_offer) =
            (self.source.accepted().cloned(), self.fetcher.offer.is_some());
        let had_a_manifest = self.source.manifest().is_some();
        self.follow_source(&state, due.source, &mut warnings);
        // The machine may have been given its name only after the agent started.
        let is_first_manifest = !had_a_manifest && self.source.manifest().is_some();
        if is_first_manifest && self.settings.takes_name_from_machine() {
            self.follow_offset();
        }
        let took_an_offer = had_an_offer && self.fetcher.offer.is_none();
        let is_new_bundle =
            self.settings.package.is_some() && self.source.accepted() != old_revision.as_ref();
        self.fetcher.unconfirmed |= is_new_bundle;

        let full = self.scheduler.begin_pass(due);
        let may_repair = self.pause.is_none() && admission == Admission::Proceed;
        let mode = if may_repair { self.settings.mode } else { Mode::Observe };
        if full.is_some() || !due.resources.is_empty() {
            self.enforce(&state, Scope { full, due, mode }, warnings);
        }
        if admission == Admission::CompareOnly {
            due.resources.iter().for_each(|&index| self.schedule(Event::RepairWithheld(index)));
        }
        if full.is_some() {
            self.scheduler.skip_ticks(Instant::now());
        }

        let is_answered =
            (took_an_offer || self.settings.package.is_none()) && !self.fetcher.is_running();
        if is_new_bundle {
            self.fetch();
        } else if is_answered && std::mem::take(&mut self.fetcher.unconfirmed) {
            self.publish();
        }
    }

    /// After the state directory was deleted, a full pass writes the report again.
    fn restore_agent_lock(&mut self) {
        self.state_was_deleted = false;
        if !self.shared.agent_lock().file_was_deleted() {
            return;
        }
        let failure = self.shared.agent_lock().restore_file().err();
        if failure.is_none() {
            let path = self.shared.state.agent_lock_path();
            tracing::warn!("{} was deleted, and has been made again", path.display());
            self.schedule(Event::FullPassWanted(Trigger::Drift));
        }
        // Looking for the file again would only find this same failure, once a second.
        self.state_was_deleted = failure.is_some();
        self.problems.set(Subject::AgentLock, failure.map(|failure| failure.to_string()));
    }

    fn request<'a>(
        &'a self,
        trigger: Trigger,
        mode: Mode,
        held: &'a BTreeSet<usize>,
    ) -> Request<'a> {
        Request {
            settings: &self.settings,
            trigger,
            mode,
            strict: false,
            observer: &*self.shared,
            source: Some(&self.source),
            previous: self.report.as_ref().map(PreviousReport::from).unwrap_or_default(),
            focus: None,
            held,
            selection: Selection::default(),
        }
    }

    fn enforce(&mut self, state: &Locked, scope: Scope<'_>, mut warnings: Vec<String>) {
        let Scope { full, due, mode } = scope;
        let trigger = full.unwrap_or(Trigger::Drift);
        let mut held = self.resources.backoff.held(Instant::now());
        let Some(manifest) = self.source.manifest() else {
            let Some(refusal) = self.source.refusal() else { return self.publish() };
            let report = self.request(trigger, mode, &held).failed(refusal.to_string());
            return self.record(Some(state), report, &[]);
        };
        let digest = manifest.digest().to_string();
        let is_focused = full.is_none()
            && self.report.as_ref().is_some_and(|it| it.manifest.as_ref() == Some(&digest));
        if is_focused && warnings.is_empty() && self.is_false_alarm(manifest, due) {
            return;
        }
        // A repair would only queue up behind the change that is stuck, and hide the drift meanwhile.
        let overdue = if is_focused { due.overdue.clone() } else { BTreeSet::new() };
        held.extend(&overdue);

        let baseline = self.report.as_mut().filter(|_| is_focused);
        let baseline = baseline.map(|report| std::mem::take(&mut report.resources));
        let mut request = self.request(trigger, mode, &held);
        request.focus = baseline.map(|baseline| Focus {
            concerned: &due.resources,
            baseline,
            overdue: &overdue,
        });
        if self.report.is_none() {
            request.previous = state.previous_report(&mut warnings).unwrap_or_default();
        }
        let FinishedPass { mut report, news, identities, coverage, .. } = match request
            .run(manifest, state)
        {
            Ok(done) => done,
            Err(failure) => return self.could_not_begin(Some(state), trigger, failure.to_string()),
        };
        let changed_facts = match news.is_empty() {
            true => Vec::new(),
            false => converge::facts_changed_by(&report, manifest),
        };
        // Most events are our own writes, or changes that made no difference.
        let mut is_news = self.report.as_ref().filter(|_| is_focused).is_none_or(|old| {
            !news.is_empty()
                || old.owed != report.owed
                || old.error != report.error
                || old.reboot_causes != report.reboot_causes
        });
        if is_focused {
            self.saved_report
                .note_changed((0..coverage.judged.len()).filter(|&at| coverage.judged[at]));
        } else {
            self.saved_report = SavedReport::default();
            self.resources.warnings.clear();
        }
        let looked_at = is_focused.then(|| due.resources.iter().chain(&news).copied());
        is_news |= self.follow_packages(looked_at);
        self.schedule_second_looks(&report, &coverage, &overdue);
        is_news |= self.carry_over_warnings(&mut report, coverage);
        report.warnings.extend(warnings);
        self.follow_changed_facts(&changed_facts, full.is_some());
        self.back_off(&report, &news, trigger);
        // Enabling a unit may have made a `.wants` directory that no watch covers yet. A change to a
        // tree may have made any number of directories.
        let needs_new_watches = news.iter().map(|&index| &report.resources[index]).any(|entry| {
            let fields = ["enabled", "files", "sha256"];
            entry.was_changed() && entry.fields.iter().any(|field| fields.contains(&&**field))
        });
        if is_news || self.problems.differ_from_the_last_report() {
            self.record(Some(state), report, &news);
        } else if let Some(old) = &mut self.report {
            // The old report stands, and the pass had taken its entries.
            old.resources = report.resources;
            self.resources.backoff.contested().for_each(|at| {
                old.resources.get_mut(at).into_iter().for_each(|it| it.contested = true)
            });
        }
        if self.learn_identities(identities) || needs_new_watches {
            self.renew_watches();
        }
    }

    /// Asks for another round if the pass has changed facts that the manifests use.
    fn follow_changed_facts(&mut self, changed: &[&str], was_full: bool) {
        if changed.is_empty() {
            if was_full {
                self.rounds = 0;
                self.problems.set(Subject::Facts, None);
            }
            return;
        }
        self.rounds = self.rounds.saturating_add(1);
        if self.rounds < converge::MAX_ROUNDS {
            self.schedule(Event::FullPassWanted(Trigger::Source));
        } else {
            self.problems.set(Subject::Facts, Some(converge::unsettled(changed)));
        }
    }

    /// No event is sure to come for a resource that is in flux, or that was only compared.
    fn schedule_second_looks(
        &mut self,
        report: &Report,
        coverage: &Coverage,
        overdue: &BTreeSet<usize>,
    ) {
        self.scheduler.end_pass(|index| coverage.judged.get(index) != Some(&false));
        coverage.put_off.iter().for_each(|&index| self.schedule(Event::PutOff(index)));
        for &index in overdue {
            if super::state_of(Some(report), index) == Some(State::Drifted) {
                self.schedule(Event::RepairWithheld(index));
            }
        }
    }

    /// Adds the warnings of the resources that the pass did not judge to its report. Says whether
    /// any resource's warnings have changed.
    fn carry_over_warnings(&mut self, report: &mut Report, coverage: Coverage) -> bool {
        let warned: BTreeSet<_> = coverage.warnings.iter().map(|(index, _)| *index).collect();
        let is_outdated =
            |index: usize| coverage.judged.get(index) != Some(&false) || warned.contains(&index);
        let before = std::mem::take(&mut self.resources.warnings);
        let mut after: Vec<_> =
            before.iter().filter(|(index, _)| !is_outdated(*index)).cloned().collect();
        report.warnings.extend(after.iter().map(|(_, warning)| warning.clone()));
        after.extend(coverage.warnings);
        after.sort();
        self.resources.warnings = after;
        self.resources.warnings != before
    }

    /// Returns whether any of them is new.
    fn learn_identities(&mut self, identities: Vec<(usize, Target)>) -> bool {
        let known = &mut self.resources.identities;
        let is_new = identities.iter().any(|(index, real)| known.get(index) != Some(real));
        known.extend(identities);
        is_new
    }

    fn back_off(&mut self, report: &Report, news: &[usize], trigger: Trigger) {
        let (now, longest) = (Instant::now(), self.settings.interval);
        let backoff = &mut self.resources.backoff;
        for (index, entry) in news.iter().map(|&index| (index, &report.resources[index])) {
            // A restart that a trigger caused is not the service's own drift.
            let was_repaired =
                entry.was_changed() && !entry.fields.is_empty() && trigger != Trigger::Source;
            // A service that runs on rolled-back files is failed, but nothing was tried.
            if entry.state == State::Failed && (entry.action.is_change() || !entry.rolled_back) {
                backoff.failed(index, now, longest);
            } else if was_repaired && backoff.repaired(index, now, longest) {
                log::contested(entry);
            }
        }
        for index in backoff.held(now) {
            if let Some(until) = backoff.waits_until(index, now)
                && super::state_of(Some(report), index) == Some(State::Drifted)
            {
                self.scheduler.handle(Event::BackedOff(index, until), now);
            }
        }
    }

    fn could_not_begin(&mut self, state: Option<&Locked>, trigger: Trigger, error: String) {
        self.schedule(Event::PassCouldNotBegin);
        let mode = if self.pause.is_some() { Mode::Observe } else { self.settings.mode };
        let report = self.request(trigger, mode, &BTreeSet::new()).failed(error);
        self.record(state, report, &[]);
    }
}
