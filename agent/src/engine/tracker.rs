//! Holds each resource's progress during a pass, and builds the report's entries from it.

use datum_manifests::Resource;
use jiff::Timestamp;

use super::decide::Standing;
use super::diff::{Diff, reasons};
use super::options::Focus;
use super::progress::{self, Event, Progress};
use crate::report::{self, Action, Control, Entry, State};

pub(super) struct Tracker<'a> {
    resources: &'a [Resource],
    /// The last pass's entries. A full pass has none.
    baseline: Vec<Entry>,
    progress: Vec<Progress>,
    /// Most resources are already right, and so have no details.
    details: Vec<Option<Box<Details>>>,
}

/// What the report tells of a resource beside its state. No decision depends on the words here.
#[derive(Clone, Default)]
struct Details {
    /// The first action that was tried.
    action: Option<Action>,
    operation: Option<Control>,
    /// Why the actions were tried, and what they did.
    summary: Option<String>,
    drifted_fields: Vec<&'static str>,
    drifted_at: Option<Timestamp>,
    notes: Vec<String>,
    duration_ms: u64,
}

impl<'a> Tracker<'a> {
    pub(super) fn new(resources: &'a [Resource], mut focus: Option<&mut Focus<'a>>) -> Self {
        let first = if focus.is_some() { Progress::OutOfFocus } else { Progress::Pending };
        let mut tracker = Self {
            resources,
            baseline: focus.as_mut().map(|it| std::mem::take(&mut it.baseline)).unwrap_or_default(),
            progress: vec![first; resources.len()],
            details: vec![None; resources.len()],
        };
        // An event may have been meant for a longer manifest than this one.
        for &index in focus.iter().flat_map(|focus| focus.concerned.range(..resources.len())) {
            tracker.record(index, Event::TakenUp);
        }
        tracker
    }

    pub(super) fn record(&mut self, index: usize, event: Event) {
        let before = std::mem::replace(&mut self.progress[index], Progress::Pending);
        self.progress[index] = before.after(event);
    }

    pub(super) fn progress(&self, index: usize) -> &Progress {
        &self.progress[index]
    }

    /// The positions of the resources whose progress passes the test.
    pub(super) fn select(&self, test: impl Fn(&Progress) -> bool) -> Vec<usize> {
        (0..self.progress.len()).filter(|&index| test(&self.progress[index])).collect()
    }

    pub(super) fn state(&self, index: usize) -> State {
        let earlier = || self.baseline.get(index).map(|entry| entry.state);
        self.progress[index].state().or_else(earlier).unwrap_or(State::Blocked)
    }

    pub(super) fn standing(&self, index: usize) -> Standing {
        let is_missing = match &self.progress[index] {
            Progress::Drifted(drift) => drift.is_missing,
            _ => self.baseline.get(index).is_some_and(|entry| entry.is_missing),
        };
        progress::standing(self.state(index), is_missing)
    }

    /// Whether the resource has a change that waits for a maintenance window.
    pub(super) fn is_waiting(&self, index: usize) -> bool {
        match &self.progress[index] {
            Progress::Drifted(drift) => drift.wait.is_some(),
            other => {
                !other.is_covered() && self.baseline.get(index).is_some_and(|it| it.is_waiting)
            }
        }
    }

    pub(super) fn was_applied(&self, index: usize) -> bool {
        self.details[index].as_ref().is_some_and(|details| details.action.is_some())
    }

    /// Why the resource was changed, and how.
    pub(super) fn summary(&self, index: usize) -> Option<String> {
        self.details[index].as_ref()?.summary.clone()
    }

    pub(super) fn note_drift(&mut self, index: usize, diff: &Diff) {
        let details = self.details[index].get_or_insert_default();
        details.drifted_at = Some(report::now());
        for field in diff.fields() {
            if !details.drifted_fields.contains(&field) {
                details.drifted_fields.push(field);
            }
        }
    }

    /// `trigger` is the resource whose change made a restart or reload due.
    pub(super) fn note_action(
        &mut self,
        index: usize,
        diff: &Diff,
        trigger: Option<&str>,
        duration_ms: u64,
    ) {
        let details = self.details[index].get_or_insert_default();
        details.action.get_or_insert(diff.operation.into());
        details.operation = diff.control(&self.resources[index]).or(details.operation);
        let because = trigger.map(|trigger| format!("{trigger} changed"));
        details.summary = reasons([details.summary.take(), because, diff.summarise()]);
        details.duration_ms = details.duration_ms.saturating_add(duration_ms);
    }

    pub(super) fn add_notes(&mut self, index: usize, notes: impl IntoIterator<Item = String>) {
        self.details[index].get_or_insert_default().notes.extend(notes);
    }

    /// Whether the resource was acted on, or stands otherwise than it did. A full pass takes every
    /// resource as having been converged.
    pub(super) fn is_news(&self, index: usize) -> bool {
        let Some(state) = self.progress[index].state() else { return false };
        let has_moved = match self.baseline.get(index) {
            None => state != State::Converged,
            Some(then) if then.state != state => true,
            Some(_) if state == State::Converged => false,
            Some(then) => {
                let now = self.entry(index, None);
                now.error != then.error || (state == State::Drifted && now.fields != then.fields)
            }
        };
        has_moved || self.was_applied(index)
    }

    pub(super) fn entry(&self, index: usize, provider: Option<&str>) -> Entry {
        let progress = &self.progress[index];
        let earlier = self.baseline.get(index);
        if let Some(mut entry) = earlier.filter(|_| !progress.is_covered()).cloned() {
            entry.carry_over();
            return entry;
        }
        let details = self.details[index].as_deref().cloned().unwrap_or_default();
        let mut entry = Entry {
            state: self.state(index),
            action: details.action.unwrap_or(Action::None),
            operation: details.operation,
            reason: details.summary,
            fields: details.drifted_fields.into_iter().map(String::from).collect(),
            last_drift_at: details.drifted_at.or_else(|| earlier?.last_drift_at),
            notes: details.notes,
            duration_ms: details.duration_ms,
            ..Entry::new(&self.resources[index], provider)
        };
        if let Some(earlier) = earlier {
            // A restart or a run that a trigger caused has no fields.
            let is_drift = earlier.state == State::Converged && !entry.fields.is_empty();
            entry.changed_on_host_at =
                entry.last_drift_at.filter(|_| is_drift).or(earlier.changed_on_host_at);
        }
        match progress {
            Progress::Converged => {}
            Progress::Drifted(drift) => {
                entry.reason.clone_from(&drift.reason);
                entry.is_missing = drift.is_missing;
                entry.rolled_back = drift.is_rolled_back;
                entry.is_waiting = drift.wait.is_some();
                entry.waiting_until = drift.wait.and_then(|wait| wait.until).map(Box::new);
            }
            Progress::Failed(failure) | Progress::Rejected(failure) => {
                entry.error = Some(failure.to_string());
                entry.hazard = failure.hazard();
                entry.rolled_back = matches!(progress, Progress::Rejected(_));
            }
            Progress::Blocked(reason) | Progress::Skipped(reason) => {
                entry.reason = Some(reason.clone());
                entry.action = details.action.unwrap_or(Action::Skip);
            }
            Progress::OutOfFocus | Progress::PutOff | Progress::Pending => {
                entry.reason = Some("the pass ended before it reached this resource".into());
            }
        }
        entry
    }

    /// Returns every resource's entry. This uses the baseline up.
    pub(super) fn take_entries(
        &mut self,
        provider_of: impl Fn(usize) -> Option<&'static str>,
    ) -> Vec<Entry> {
        let entry = |index| self.entry(index, provider_of(index));
        if self.baseline.len() != self.resources.len() {
            return (0..self.resources.len()).map(entry).collect();
        }
        let fresh =
            Vec::from_iter(self.select(Progress::is_covered).into_iter().map(|at| (at, entry(at))));
        let mut entries = std::mem::take(&mut self.baseline);
        entries.iter_mut().for_each(Entry::carry_over);
        fresh.into_iter().for_each(|(index, entry)| entries[index] = entry);
        entries
    }
}
