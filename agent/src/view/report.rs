//! A report as text, for `converge` and `status`.

use std::time::Duration;

use anstyle::Style;
use datum_manifests::printable;
use jiff::Timestamp;

use super::table::{self, Row};
use super::{DIM, GREEN, PLAIN, RED, YELLOW, error_line, paint, tally};
use crate::report::{Action, Control, Entry, HostState, Mode, Outcome, Owed, Report, State};

pub(crate) fn pass(report: &Report) -> String {
    let (style, verdict) = match report.outcome {
        Some(Outcome::Failed) | None => (RED, Outcome::Failed),
        Some(outcome @ Outcome::Drifted) => (YELLOW, outcome),
        Some(outcome) => (GREEN, outcome),
    };
    let took = report
        .duration_ms
        .map(|ms| paint(DIM, format_args!(" ({})", length(ms))))
        .unwrap_or_default();
    let reboot = if report.host_state == HostState::AwaitingReboot {
        "; the host awaits a reboot"
    } else {
        ""
    };
    format!(
        "{}{}{}{}: {}{reboot}{took}\n",
        resources(report, false),
        owed(&report.owed),
        report.error.as_deref().map(error_line).unwrap_or_default(),
        paint(style.bold(), verdict.word()),
        counts(report),
    )
}

pub(crate) fn status(report: &Report, all: bool) -> String {
    let style = match report.host_state {
        HostState::Failed => RED,
        HostState::Converged => GREEN,
        _ => YELLOW,
    };
    let mut text =
        format!("{}: {}\n", printable(&report.host), paint(style.bold(), report.host_state.word()));
    let mut fact = |name: &str, value: &str| {
        for (index, line) in value.lines().enumerate() {
            let name = paint(DIM, format_args!("{:<13}", if index == 0 { name } else { "" }));
            text += &format!("  {name} {}\n", table::detail_line(PLAIN, line));
        }
    };
    match (report.outcome, report.finished_at, report.trigger) {
        (Some(outcome), Some(finished), Some(trigger)) => {
            let mode = if report.mode == Some(Mode::Observe) { ", observing only" } else { "" };
            let took = length(report.duration_ms.unwrap_or(0));
            fact(
                "last pass",
                &format!(
                    "{} at {}; {}{mode}, {took}",
                    outcome.word(),
                    when(finished),
                    trigger.word()
                ),
            );
            fact("resources", &counts(report));
            if report.last_success != report.finished_at {
                fact("last success", &report.last_success.map_or("never".into(), when));
            }
            fact("manifest", report.manifest.as_deref().unwrap_or_default());
        }
        _ => fact("last pass", "none yet"),
    }
    fact("error", report.error.as_deref().unwrap_or_default());
    let details = resources(report, all) + &owed(&report.owed);
    if details.is_empty() { text } else { format!("{text}\n{}\n", details.trim_end()) }
}

fn counts(report: &Report) -> String {
    let changed = |it: &&Entry| it.state == State::Converged && it.action.is_change();
    let (counts, changed) = (report.counts, report.resources.iter().filter(changed).count());
    tally(&[
        (counts.failed, "failed"),
        (counts.blocked, "blocked"),
        (counts.drifted, "drifted"),
        (counts.skipped, "skipped"),
        (changed, "changed"),
        (counts.converged.saturating_sub(changed), "already right"),
    ])
}

fn resources(report: &Report, all: bool) -> String {
    let notable =
        |entry: &&Entry| all || entry.state != State::Converged || entry.action.is_change();
    let row = |entry: &Entry| {
        let (style, verb) = verb(entry);
        let mut row = Row::new(style, verb, &entry.reference, &entry.target);
        row.remark(entry.reason.as_deref().filter(|_| entry.error.is_none()).unwrap_or_default());
        row.detail(RED, entry.error.as_deref().unwrap_or_default());
        entry.notes.iter().for_each(|note| row.note(note));
        row
    };
    table::render(&Vec::from_iter(report.resources.iter().filter(notable).map(row)))
}

fn verb(entry: &Entry) -> (Style, &'static str) {
    match (entry.state, entry.operation, entry.action) {
        (State::Failed, ..) => (RED, entry.state.word()),
        (State::Drifted | State::Blocked, ..) => (YELLOW, entry.state.word()),
        (State::Skipped, ..) | (_, _, Action::None | Action::Skip) => (DIM, entry.state.word()),
        (_, Some(Control::Start), _) => (GREEN, "started"),
        (_, Some(Control::Stop), _) => (GREEN, "stopped"),
        (_, Some(Control::Restart), _) => (GREEN, "restarted"),
        (_, Some(Control::Reload), _) => (GREEN, "reloaded"),
        (_, _, Action::Create) => (GREEN, "created"),
        (_, _, Action::Update) => (GREEN, "updated"),
        (_, _, Action::Remove) => (GREEN, "removed"),
    }
}

pub(super) fn owed(owed: &[Owed]) -> String {
    let line = |it: &Owed| {
        let what = format!("{} for {}, since {}", it.operation, it.reference, when(it.since));
        format!("{}: {}\n", paint(YELLOW.bold(), "owed"), printable(&what))
    };
    owed.iter().map(line).collect()
}

fn length(ms: u64) -> String {
    match ms {
        0..1000 => format!("{ms} ms"),
        _ => format!("{:.1} s", Duration::from_millis(ms).as_secs_f64()),
    }
}

fn when(time: Timestamp) -> String {
    let ago = match Timestamp::now().as_second() - time.as_second() {
        ..0 => return format!("{time:.0}"),
        seconds @ 0..120 => format!("{seconds} s"),
        seconds @ 120..7200 => format!("{} min", seconds / 60),
        seconds @ 7200..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    };
    format!("{time:.0} ({ago} ago)")
}
