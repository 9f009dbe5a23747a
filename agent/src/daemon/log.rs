//! The agent's log: to the journal with fields under systemd, and elsewhere to stderr.

use std::collections::HashSet;
use std::fmt;

use datum_manifests::printable;
use systemd_journal_logger::{JournalLog, connected_to_journal};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::report::{self, Entry, Outcome, Paused, Report, State};
use crate::source::{Refusal, Revision};
use crate::view;

pub(super) fn install() {
    let journal = connected_to_journal().then(JournalLog::empty).and_then(Result::ok);
    let sink = Sink(journal.map(|journal| journal.with_syslog_identifier("datum".into())));
    let ours = filter_fn(|metadata| metadata.target().starts_with("datum"));
    // It fails only if there is a subscriber already.
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(sink.with_filter(ours)),
    );
}

struct Sink(Option<JournalLog>);

#[derive(Default)]
struct Fields {
    message: String,
    rest: Vec<(&'static str, String)>,
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let text = format!("{value:?}");
        let text = Vec::from_iter(text.lines().map(printable)).join("\n  ");
        match field.name() {
            "message" => self.message = text,
            name => self.rest.push((name, text)),
        }
    }
}

impl<S: Subscriber> Layer<S> for Sink {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let (level, word) = match *event.metadata().level() {
            Level::ERROR => (log::Level::Error, "error"),
            Level::WARN => (log::Level::Warn, "warning"),
            _ => (log::Level::Info, "info"),
        };
        let (message, pairs) =
            (&fields.message, Vec::from_iter(fields.rest.iter().map(|(k, v)| (*k, v.as_str()))));
        let sent = self.0.as_ref().is_some_and(|journal| {
            let mut record = log::Record::builder();
            journal
                .journal_send(
                    &record.level(level).key_values(&pairs).args(format_args!("{message}")).build(),
                )
                .is_ok()
        });
        if !sent {
            view::err(&format!("{:.3} {word}: {message}\n", report::now()));
        }
    }
}

/// tracing wants each level spelt out where the event is.
macro_rules! at_level {
    ($level:expr, $($event:tt)*) => {
        match $level {
            Level::ERROR => tracing::error!($($event)*),
            Level::WARN => tracing::warn!($($event)*),
            _ => tracing::info!($($event)*),
        }
    };
}

/// The log of one pass. Changes are told as they are made, so that a kill erases none.
pub(super) struct PassLog {
    id: i64,
    logged: HashSet<(String, &'static str)>,
}

impl PassLog {
    pub(super) fn new() -> Self {
        Self { id: report::now().as_millisecond(), logged: HashSet::new() }
    }

    pub(super) fn resource(&mut self, entry: &Entry) {
        if !self.logged.insert((entry.reference.clone(), entry.state.word())) {
            return;
        }
        let level = match entry.state {
            State::Failed => Level::ERROR,
            State::Converged => Level::INFO,
            _ => Level::WARN,
        };
        let details = entry.error.iter().chain(&entry.reason).take(1).chain(&entry.notes);
        let details: String = details.map(|text| format!(": {text}")).collect();
        at_level!(
            level,
            datum_pass = self.id,
            datum_resource = %entry.reference,
            datum_action = %entry.action.word(),
            datum_state = %entry.state.word(),
            "{} {}{details}",
            entry.reference,
            view::verb(entry).1,
        );
    }

    /// `already_logged` holds the warnings that are in the log already.
    pub(super) fn pass(
        &mut self,
        report: &Report,
        news: &[usize],
        already_logged: &HashSet<&String>,
    ) {
        news.iter()
            .filter_map(|&index| report.resources.get(index))
            .for_each(|entry| self.resource(entry));
        let id = self.id;
        self.logged = HashSet::new();
        for warning in report.warnings.iter().filter(|warning| !already_logged.contains(warning)) {
            tracing::warn!(datum_pass = id, "{warning}");
        }
        let (Some(outcome), Some(trigger)) = (report.outcome, report.trigger) else { return };
        at_level!(
                if outcome == Outcome::Failed { Level::ERROR } else { Level::INFO },
                datum_pass = id,
                datum_outcome = %outcome.word(),
                datum_trigger = %trigger.word(),
                "{} pass {}: {} ({} ms){}{}",
                trigger.word(),
                outcome.word(),
                view::counts(report),
                report.duration_ms.unwrap_or(0),
        report.revision_applied.as_ref().map(|id| format!(" at revision {}", Revision::short(id))).unwrap_or_default(),
                report.error.as_ref().map(|error| format!("; {error}")).unwrap_or_default(),
            );
    }
}

pub(super) fn contested(entry: &Entry) {
    tracing::warn!(
        datum_resource = %entry.reference,
        "{} is contested: it keeps drifting ({}), so repairs will back off",
        entry.reference,
        entry.reason.as_deref().unwrap_or("something else removes or creates it"),
    );
}

pub(super) fn refusal(refusal: &Refusal, kept: Option<&Revision>) {
    match kept {
        Some(kept) => {
            tracing::error!(datum_reason = %refusal.reason.word(), "keeping to revision {}: {refusal}", Revision::short(&kept.id))
        }
        None => {
            tracing::error!(datum_reason = %refusal.reason.word(), "there is nothing to enforce: {refusal}")
        }
    }
}

pub(super) fn pause(paused: Option<&Paused>) {
    match paused {
        Some(paused) => tracing::warn!("paused {}", view::paused(paused)),
        None => tracing::info!("resumed"),
    }
}
