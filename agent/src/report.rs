//! The report of a pass. Scripts read its JSON, and the state directory stores the same JSON.

use compact_str::CompactString;
use datum_manifests::{Kind, Refresh, Resource};
use datum_providers::Operation;
use datum_providers::record::Format;
use foldhash::HashMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Declares an enum that is spelt the same in JSON and in text.
macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub(crate) enum $name { $($(#[$doc])* #[serde(rename = $word)] $variant,)* }

        impl $name {
            #[allow(dead_code, reason = "not every one of these is shown as text")]
            pub(crate) fn word(self) -> &'static str {
                match self { $(Self::$variant => $word,)* }
            }
        }
    };
}

words! {
    #[derive(clap::ValueEnum)]
    Mode {
        /// Fix the differences
        Enforce = "enforce",
        /// Report the differences, and change nothing
        Observe = "observe",
    }
}
words! { Trigger {
    Manual = "manual",
    Start = "start",
    Schedule = "schedule",
    Drift = "drift",
    Source = "source",
}  }
words! { Action { None = "none", Create = "create", Update = "update", Remove = "remove", Skip = "skip", } }
words! {
    /// What an update does to a service, or that it runs a Command.
    Control { Start = "start", Stop = "stop", Restart = "restart", Reload = "reload", Run = "run", }
}
words! {
    State {
        Converged = "converged",
        Drifted = "drifted",
        Failed = "failed",
        Blocked = "blocked",
        Skipped = "skipped",
    }
}
words! { Outcome { Failed = "failed", Drifted = "drifted", Changed = "changed", Converged = "converged", } }
words! {
    HostState {
        Failed = "failed",
        Drifted = "drifted",
        Degraded = "degraded",
        AwaitingReboot = "awaiting-reboot",
        Converged = "converged",
        Unknown = "unknown",
    }
}

impl From<Option<Operation>> for Action {
    fn from(operation: Option<Operation>) -> Self {
        match operation {
            None => Self::None,
            Some(Operation::Create) => Self::Create,
            Some(Operation::Update) => Self::Update,
            Some(Operation::Remove) => Self::Remove,
        }
    }
}

impl Control {
    /// What a trigger does to a resource of this type.
    pub(crate) fn of_refresh(refresh: Refresh, kind: Kind) -> Self {
        match refresh {
            _ if kind.is_run_by_triggers() => Self::Run,
            Refresh::Restart => Self::Restart,
            Refresh::Reload => Self::Reload,
        }
    }
}

impl Action {
    pub(crate) fn is_change(self) -> bool {
        !matches!(self, Self::None | Self::Skip)
    }
}

/// Joins the first three names and counts the rest, so that a message fits on one line.
pub(crate) fn first_few(names: &[&str]) -> String {
    match names.split_at(names.len().min(3)) {
        (first, []) => first.join(", "),
        (first, rest) => format!("{} and {} more", first.join(", "), rest.len()),
    }
}

/// From this many resources on, the agent takes care that a repair doesn't cost work for each one.
pub(crate) const LARGE_HOST: usize = 2000;

/// Returns the current time, to the millisecond.
pub(crate) fn now() -> Timestamp {
    let now = Timestamp::now();
    Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Report {
    pub(crate) format: Format,
    /// The number of the pass in the history, if the history keeps it.
    #[serde(default)]
    pub(crate) id: Option<u64>,
    pub(crate) host: String,
    /// The outcome and the other details are null until the first pass has run.
    pub(crate) outcome: Option<Outcome>,
    pub(crate) host_state: HostState,
    pub(crate) mode: Option<Mode>,
    pub(crate) trigger: Option<Trigger>,
    pub(crate) manifest: Option<String>,
    pub(crate) revision_attempted: Option<String>,
    pub(crate) revision_applied: Option<String>,
    pub(crate) last_known_good: Option<String>,
    pub(crate) error: Option<String>,
    /// Why the newest revision is not in force. `error` repeats this unless the pass had a worse
    /// error.
    pub(crate) source_error: Option<String>,
    pub(crate) warnings: Vec<String>,
    pub(crate) started_at: Option<Timestamp>,
    pub(crate) finished_at: Option<Timestamp>,
    pub(crate) last_success: Option<Timestamp>,
    pub(crate) duration_ms: Option<u64>,
    #[serde(default)]
    pub(crate) reboot_required: bool,
    /// The resources, and the signals of the distribution, that call for a reboot.
    #[serde(default)]
    pub(crate) reboot_causes: Vec<String>,
    #[serde(default)]
    pub(crate) rolled_back: bool,
    pub(crate) owed: Vec<Owed>,
    pub(crate) paused: Option<Paused>,
    pub(crate) counts: Counts,
    pub(crate) resources: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Owed {
    #[serde(rename = "ref")]
    pub(crate) reference: String,
    pub(crate) operation: String,
    pub(crate) since: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Paused {
    pub(crate) reason: String,
    pub(crate) until: Timestamp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Counts {
    pub(crate) total: usize,
    pub(crate) converged: usize,
    pub(crate) drifted: usize,
    pub(crate) failed: usize,
    pub(crate) blocked: usize,
    pub(crate) skipped: usize,
}

impl Counts {
    fn of(&mut self, state: State) -> &mut usize {
        match state {
            State::Converged => &mut self.converged,
            State::Drifted => &mut self.drifted,
            State::Failed => &mut self.failed,
            State::Blocked => &mut self.blocked,
            State::Skipped => &mut self.skipped,
        }
    }
}

/// One resource in a report.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Entry {
    #[serde(rename = "ref")]
    pub(crate) reference: String,
    pub(crate) target: String,
    pub(crate) provider: Option<String>,
    /// The action that was done or tried. Observe mode takes none.
    pub(crate) action: Action,
    pub(crate) operation: Option<Control>,
    pub(crate) state: State,
    pub(crate) fields: Vec<String>,
    pub(crate) reason: Option<String>,
    pub(crate) error: Option<String>,
    /// What made the change unsafe, if that is why it failed.
    #[serde(skip)]
    pub(crate) hazard: Option<&'static str>,
    /// Whether the resource was left missing. The agent's next focused pass needs to know.
    #[serde(skip)]
    pub(crate) is_missing: bool,
    /// Whether a change waits for a maintenance window.
    #[serde(skip)]
    pub(crate) is_waiting: bool,
    /// When that window opens. It is boxed because few resources have it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) waiting_until: Option<Box<Timestamp>>,
    pub(crate) notes: Vec<String>,
    pub(crate) duration_ms: u64,
    pub(crate) last_drift_at: Option<Timestamp>,
    /// When it was last found to differ although its declaration had not changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) changed_on_host_at: Option<Timestamp>,
    pub(crate) contested: bool,
    pub(crate) rolled_back: bool,
}

impl Entry {
    pub(crate) fn new(resource: &Resource, provider: Option<&str>) -> Self {
        Self {
            reference: resource.reference.to_string(),
            target: resource.target.name().into(),
            provider: provider.map(String::from),
            action: Action::None,
            operation: None,
            state: State::Converged,
            fields: Vec::new(),
            reason: None,
            error: None,
            hazard: None,
            is_missing: false,
            is_waiting: false,
            waiting_until: None,
            notes: Vec::new(),
            duration_ms: 0,
            last_drift_at: None,
            changed_on_host_at: None,
            contested: false,
            rolled_back: false,
        }
    }

    /// What an earlier pass did is not reported again, but what is still wrong is.
    pub(crate) fn carry_over(&mut self) {
        (self.operation, self.notes, self.duration_ms) = (None, Vec::new(), 0);
        if self.action.is_change() {
            self.action = Action::None;
        }
        if self.state == State::Converged {
            (self.fields, self.reason) = (Vec::new(), None);
        }
    }

    pub(crate) fn was_changed(&self) -> bool {
        self.action.is_change() && matches!(self.state, State::Converged | State::Drifted)
    }
}

/// The parts of the previous report that the next report needs. On a large host, reading only these
/// parts is much faster than reading the whole report.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PreviousReport {
    #[serde(rename = "format")]
    _format: Format,
    pub(crate) manifest: Option<String>,
    last_success: Option<Timestamp>,
    resources: Vec<Drift>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Drift {
    #[serde(rename = "ref")]
    reference: CompactString,
    state: State,
    last_drift_at: Option<Timestamp>,
    changed_on_host_at: Option<Timestamp>,
}

impl PreviousReport {
    /// Returns the resources that the pass did not leave as declared.
    pub(crate) fn unsettled(&self) -> foldhash::HashSet<&str> {
        let unsettled = self.resources.iter().filter(|it| it.state != State::Converged);
        unsettled.map(|it| &*it.reference).collect()
    }
}

impl From<&Report> for PreviousReport {
    fn from(report: &Report) -> Self {
        let drift = |it: &Entry| Drift {
            reference: it.reference.as_str().into(),
            state: it.state,
            last_drift_at: it.last_drift_at,
            changed_on_host_at: it.changed_on_host_at,
        };
        let matters = |it: &&Entry| it.last_drift_at.is_some() || it.state != State::Converged;
        Self {
            _format: Format,
            manifest: report.manifest.clone(),
            last_success: report.last_success,
            resources: report.resources.iter().filter(matters).map(drift).collect(),
        }
    }
}

impl Report {
    pub(crate) fn before_any_pass(host: String) -> Self {
        Self {
            format: Format,
            id: None,
            host,
            outcome: None,
            host_state: HostState::Unknown,
            mode: None,
            trigger: None,
            manifest: None,
            revision_attempted: None,
            revision_applied: None,
            last_known_good: None,
            error: None,
            source_error: None,
            warnings: Vec::new(),
            started_at: None,
            finished_at: None,
            last_success: None,
            duration_ms: None,
            reboot_required: false,
            reboot_causes: Vec::new(),
            rolled_back: false,
            owed: Vec::new(),
            paused: None,
            counts: Counts::default(),
            resources: Vec::new(),
        }
    }

    /// Adds what the round before this one did. Resources that only it had are listed last.
    pub(crate) fn include_earlier_round(&mut self, earlier: Self, previous: &PreviousReport) {
        let references = self.resources.iter().map(|entry| entry.reference.clone());
        let positions: HashMap<_, _> = references.zip(0..).collect();
        for old in earlier.resources.into_iter().filter(|entry| entry.action.is_change()) {
            match positions.get(&old.reference).and_then(|&at: &usize| self.resources.get_mut(at)) {
                None => self.resources.push(old),
                Some(new)
                    if new.state == State::Converged && !new.was_changed() && old.was_changed() =>
                {
                    *new = Entry { state: State::Converged, ..old };
                }
                Some(_) => {}
            }
        }
        for warning in earlier.warnings {
            self.warnings.extend((!self.warnings.contains(&warning)).then_some(warning));
        }
        self.started_at = earlier.started_at;
        self.duration_ms = self.duration_ms.zip(earlier.duration_ms).map(|(new, old)| new + old);
        self.error.take_if(|error| Some(&*error) == self.source_error.as_ref());
        self.conclude(previous);
    }

    /// Reduces the report to some of its resources, and works out the outcome again.
    pub(crate) fn narrow(&mut self, keeps: impl Fn(usize) -> bool) {
        let (mut positions, last_success) = (0.., self.last_success);
        self.resources.retain(|_| positions.next().is_some_and(&keeps));
        self.error.take_if(|error| Some(&*error) == self.source_error.as_ref());
        self.conclude(&PreviousReport::default());
        self.last_success = last_success;
    }

    /// Works out the counts, the outcome and the host's state from the resources and `error`.
    pub(crate) fn conclude(&mut self, previous: &PreviousReport) {
        self.reboot_required = !self.reboot_causes.is_empty();
        let mut counts = Counts { total: self.resources.len(), ..Counts::default() };
        let mut changed = false;
        self.rolled_back = false;
        for entry in &self.resources {
            *counts.of(entry.state) += 1;
            changed |= entry.was_changed();
            self.rolled_back |= entry.rolled_back;
        }
        let (outcome, host_state) = if self.error.is_some() || counts.failed + counts.blocked > 0 {
            (Outcome::Failed, HostState::Failed)
        } else if counts.drifted > 0 {
            (Outcome::Drifted, HostState::Drifted)
        } else {
            let host_state = match counts.skipped + usize::from(self.source_error.is_some()) {
                0 if self.reboot_required => HostState::AwaitingReboot,
                0 => HostState::Converged,
                _ => HostState::Degraded,
            };
            (if changed { Outcome::Changed } else { Outcome::Converged }, host_state)
        };
        (self.counts, self.outcome, self.host_state) = (counts, Some(outcome), host_state);
        self.error = self.error.take().or_else(|| self.source_error.clone());
        self.last_success = match outcome {
            Outcome::Failed => previous.last_success,
            _ => self.finished_at,
        };
        let earlier = previous.resources.iter();
        let drifts: HashMap<_, _> = earlier
            .filter(|it| it.last_drift_at.is_some())
            .map(|it| (&*it.reference, it))
            .collect();
        for entry in &mut self.resources {
            if let Some(earlier) = drifts.get(&*entry.reference) {
                entry.last_drift_at = entry.last_drift_at.or(earlier.last_drift_at);
                entry.changed_on_host_at = entry.changed_on_host_at.or(earlier.changed_on_host_at);
            }
        }
    }
}
