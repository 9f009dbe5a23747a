//! One pass of the agent, and telling of it.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use datum_providers::follow;

use super::brakes::Brakes;
use super::worker::{WAITING, Worker};
use super::{log, metrics};
use crate::bundle;
use crate::converge::{self, Done, Request};
use crate::engine::{Focus, Selection};
use crate::report::{Mode, Past, Report, State, Trigger};
use crate::state::Locked;

/// After a pass that couldn't even begin, as on a read-only disk.
const RETRY: Duration = Duration::from_secs(30);

impl Worker {
    pub(super) fn pass(&mut self, concerned: BTreeSet<usize>, is_whole: bool) {
        let locked = self.state.lock(|_| {
            self.shared.alive();
            !self.shared.inbox.is_stopping()
        });
        if self.shared.inbox.is_stopping() {
            return;
        }
        // Under the lock, so that nothing is changed once `datum pause` has returned.
        self.follow_pause();
        let state = match locked {
            Ok(state) => state,
            Err(error) => return self.could_not_begin(None, error.to_string()),
        };
        *self.shared.story() = log::Story::new();
        let mut warnings = Vec::new();
        let (old_revision, was_offered) =
            (self.source.accepted().cloned(), self.fetcher.offer.is_some());
        let source_moved = self.follow_source(&state, is_whole, &mut warnings);
        let is_new_bundle =
            self.settings.package.is_some() && self.source.accepted() != old_revision.as_ref();
        self.fetcher.unconfirmed |= is_new_bundle;
        let full = self.agenda.full.take().or(source_moved.then_some(Trigger::Source));
        self.agenda.seen_to(full.is_none().then_some(&concerned));
        if full.is_some() || !concerned.is_empty() {
            self.enforce(&state, full, &concerned, warnings);
        }
        let is_answered =
            (was_offered || self.settings.package.is_none()) && !self.fetcher.is_running();
        if is_new_bundle {
            self.fetch();
        } else if is_answered && std::mem::take(&mut self.fetcher.unconfirmed) {
            self.publish();
        }
        if full.is_some() {
            self.agenda.pass_ticks(Instant::now());
        }
    }

    /// Says whether there are other manifests, or another fault in them, than there were.
    fn follow_source(
        &mut self,
        state: &Locked,
        is_whole: bool,
        warnings: &mut Vec<String>,
    ) -> bool {
        let digest = |worker: &Self| worker.source.manifest().map(|manifest| manifest.digest());
        let fault = |worker: &Self| worker.source.refusal().map(ToString::to_string);
        let (old_digest, old_fault, old_revision) =
            (digest(self), fault(self), self.source.accepted().cloned());
        let had_baseline = self.source.has_baseline();
        self.source.resume(&self.settings, state, warnings);
        let is_lost = old_digest.is_some() && self.source.manifest().is_none();
        let is_quiet = self.agenda.source_is_quiet(Instant::now()) != Some(false);
        if self.fetcher.offer.is_some() || is_lost || (is_whole && is_quiet) {
            self.read_source(state, warnings);
        }
        if had_baseline && !self.source.has_baseline() {
            self.fetch();
        }
        let is_other = digest(self) != old_digest;
        if is_other {
            (self.brakes, self.identities) = (Brakes::default(), Default::default());
        }
        // Before the pass looks, so that nothing can change unseen after it has.
        if is_other || is_whole {
            self.rewatch();
        }
        if is_other {
            self.shared.inbox.forget_touched();
        }
        if let Some(refusal) = self.source.refusal().filter(|_| fault(self) != old_fault) {
            log::refusal(refusal, self.source.accepted());
            self.tally.count_refusal(refusal);
        }
        is_other || fault(self) != old_fault || self.source.accepted() != old_revision.as_ref()
    }

    fn read_source(&mut self, state: &Locked, warnings: &mut Vec<String>) {
        let fetched = self.fetcher.offer.take();
        if self.settings.may_use_a_bundle()
            && !bundle::folders().is_empty()
            && follow::package_transaction().is_some()
        {
            // It may be unpacking the bundle, so look again in a moment.
            return self.agenda.source_changed(Instant::now());
        }
        if self.settings.may_use_a_bundle() {
            self.follow_bundled_settings();
        }
        self.agenda.source_read();
        self.watch_source();
        self.source.refresh(&self.settings, state, fetched, warnings);
    }

    fn request<'a>(&'a self, trigger: Trigger, held: &'a BTreeSet<usize>) -> Request<'a> {
        Request {
            settings: &self.settings,
            trigger,
            mode: if self.paused.is_some() || self.troubles.contains_key(WAITING) {
                Mode::Observe
            } else {
                self.settings.mode
            },
            strict: false,
            observer: &*self.shared,
            source: Some(&self.source),
            previous: self.report.as_ref().map(Past::from).unwrap_or_default(),
            focus: None,
            held,
            selection: Selection::default(),
        }
    }

    fn enforce(
        &mut self,
        state: &Locked,
        full: Option<Trigger>,
        concerned: &BTreeSet<usize>,
        mut warnings: Vec<String>,
    ) {
        let (trigger, held) = (full.unwrap_or(Trigger::Drift), self.brakes.held(Instant::now()));
        let Some(manifest) = self.source.manifest() else {
            match self.source.refusal().map(ToString::to_string) {
                Some(error) => {
                    let report = self.request(trigger, &held).failed(error);
                    self.record(Some(state), report, &[]);
                }
                None => self.publish(),
            }
            return;
        };
        let saved = self.report.is_none().then(|| state.past(&mut warnings).ok()).flatten();
        let digest = manifest.digest().to_string();
        let baseline = self
            .report
            .as_ref()
            .filter(|it| full.is_none() && it.manifest.as_ref() == Some(&digest));
        let overdue = BTreeSet::new();
        let mut request = self.request(trigger, &held);
        request.focus = baseline.map(|report| Focus {
            concerned,
            baseline: &report.resources,
            overdue: &overdue,
        });
        if let Some(saved) = saved {
            request.previous = saved;
        }
        let Done { mut report, news, identities, .. } = match request.run(manifest, state) {
            Ok(done) => done,
            Err(failure) => return self.could_not_begin(Some(state), failure.to_string()),
        };
        // Most events are our own writes, or changes that made no difference.
        let is_news = baseline.is_none_or(|old| {
            !news.is_empty() || old.owed != report.owed || old.error != report.error
        });
        if let Some(old) = baseline {
            // A resource's warnings stand until it is looked at again in a full pass.
            let standing = old
                .warnings
                .iter()
                .filter(|it| it.split(':').next().is_some_and(|it| it.ends_with(']')));
            warnings.extend(standing.filter(|it| !report.warnings.contains(it)).cloned());
        }
        report.warnings.extend(warnings);
        self.apply_brakes(&report, &news, trigger);
        if is_news {
            self.record(Some(state), report, &news);
        }
        let known = self.identities.clone();
        self.identities.extend(identities);
        if known != self.identities {
            self.rewatch();
        }
    }

    fn apply_brakes(&mut self, report: &Report, news: &[usize], trigger: Trigger) {
        let (now, longest) = (Instant::now(), self.settings.interval);
        for (index, entry) in news.iter().map(|&index| (index, &report.resources[index])) {
            // A restart that a trigger caused is not the service's own drift.
            let repaired =
                entry.was_changed() && !entry.fields.is_empty() && trigger != Trigger::Source;
            // A service that runs on rolled-back files is failed, but nothing was tried.
            if entry.state == State::Failed && (entry.action.is_change() || !entry.rolled_back) {
                self.brakes.failed(index, now, longest);
            } else if repaired && self.brakes.repaired(index, now, longest) {
                log::contested(entry);
            }
        }
        for index in self.brakes.held(now) {
            if report.resources.get(index).is_some_and(|entry| entry.state == State::Drifted) {
                self.agenda.touch(index, now, self.brakes.waits_until(index, now));
            }
        }
    }

    fn could_not_begin(&mut self, state: Option<&Locked>, error: String) {
        let trigger = *self.agenda.full.get_or_insert(Trigger::Drift);
        self.agenda.not_before = Instant::now() + RETRY.min(self.settings.interval);
        let report = self.request(trigger, &BTreeSet::new()).failed(error);
        self.record(state, report, &[]);
    }

    fn record(&mut self, state: Option<&Locked>, mut report: Report, news: &[usize]) {
        report.resources.iter_mut().for_each(|entry| entry.contested = false);
        for index in self.brakes.contested() {
            report.resources.get_mut(index).into_iter().for_each(|entry| entry.contested = true);
        }
        report.paused.clone_from(&self.paused);
        self.listen();
        report.warnings.extend(self.troubles.values().cloned());
        state.inspect(|state| converge::save(state, &mut report));
        let told = self
            .report
            .iter()
            .flat_map(|old| &old.warnings)
            .chain(self.troubles.values())
            .collect();
        self.shared.story().pass(&report, news, &told);
        self.tally.count(&report, news);
        self.report = Some(report);
        self.publish();
    }

    fn listen(&mut self) {
        let fault = self.shared.listen(self.settings.listen).err();
        self.trouble("metrics", fault.map(|failure| failure.to_string()));
    }

    /// Brings the metrics and systemd's status line up to date.
    pub(super) fn publish(&mut self) {
        self.listen();
        let text = metrics::render(self);
        let written =
            self.settings.textfile.as_deref().map(|path| metrics::write_textfile(path, &text));
        self.trouble("textfile", written.and_then(Result::err).map(|failure| failure.to_string()));
        self.shared.set_metrics(text);
        super::notify::status(self);
    }
}
