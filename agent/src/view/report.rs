//! A report as text, for `converge` and `status`.

use std::path::Path;
use std::time::Duration;

use anstyle::Style;
use datum_manifests::printable;
use jiff::Timestamp;

use super::table::{self, Row};
use super::{DIM, GREEN, PLAIN, RED, YELLOW, error_line, paint, tally};
use crate::report::{
    Action, Control, Entry, HostState, Mode, Outcome, Owed, Paused, Report, State,
};
use crate::state::Liveness;

pub(crate) fn pass(report: &Report) -> String {
    account(report, false)
}

fn account(report: &Report, timed: bool) -> String {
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
        "{}{}{}{}{}: {}{reboot}{took}\n",
        resources(report, false, timed),
        owed(&report.owed),
        report
            .paused
            .iter()
            .map(|it| format!("the agent is paused {}\n", printable(&paused(it))))
            .collect::<String>(),
        report.error.as_deref().map(error_line).unwrap_or_default(),
        paint(style.bold(), verdict.word()),
        counts(report),
    )
}

pub(crate) fn past_pass(report: &Report) -> String {
    let facts = [
        report.started_at.map(when),
        report.trigger.map(|it| it.word().into()),
        report.revision_applied.as_ref().map(|it| format!("revision {}", printable(it))),
        report.manifest.as_ref().map(|it| format!("manifest {:.19}", printable(it))),
    ];
    let facts = Vec::from_iter(facts.into_iter().flatten()).join(", ");
    format!("pass {}: {facts}\n\n{}", report.id.unwrap_or(0), account(report, true))
}

/// The first line of `status`. Without its agent, a host's state is only as good as the last pass.
fn headline(report: &Report, agent: Option<Liveness>) -> String {
    let (host, state) = (printable(&report.host), report.host_state.word());
    let alarm = match agent {
        Some(Liveness::Died) => Some("the agent has died"),
        Some(Liveness::Suspended) => Some("the agent is suspended"),
        Some(Liveness::Running | Liveness::Stopped) | None => None,
    };
    if let Some(alarm) = alarm {
        return format!("{host}: {}; the last known state is {state}\n", paint(RED.bold(), alarm));
    }
    let style = match report.host_state {
        HostState::Failed => RED,
        HostState::Converged => GREEN,
        _ => YELLOW,
    };
    format!("{host}: {}\n", paint(style.bold(), state))
}

pub(crate) fn status(
    report: &Report,
    all: bool,
    state: &Path,
    agent: Option<Liveness>,
    maintenance: &str,
) -> String {
    let mut text = headline(report, agent);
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
            fact("revision", report.revision_applied.as_deref().unwrap_or_default());
            if report.revision_attempted != report.revision_applied {
                fact("attempted", report.revision_attempted.as_deref().unwrap_or_default());
            }
            fact("earlier drift", &recent_drift(report));
        }
        _ => fact("last pass", &format!("none yet in {}", state.display())),
    }
    let agent = agent.map_or("", |agent| match agent {
        Liveness::Running => "running",
        Liveness::Suspended => "suspended by a signal; SIGCONT continues it",
        Liveness::Stopped => "not running",
        Liveness::Died => "not running; it was killed or crashed, see `journalctl -u datum`",
    });
    fact("agent", agent);
    fact("paused", &report.paused.as_ref().map(paused).unwrap_or_default());
    fact("maintenance", maintenance);
    fact("reboot owed", &report.reboot_causes.join("\n"));
    if report.source_error != report.error {
        fact("source", report.source_error.as_deref().unwrap_or_default());
    }
    fact("error", report.error.as_deref().unwrap_or_default());
    let details = resources(report, all, false) + &owed(&report.owed);
    if details.is_empty() { text } else { format!("{text}\n{}\n", details.trim_end()) }
}

pub(crate) fn paused(pause: &Paused) -> String {
    format!("until {:.0}: {}", pause.until, pause.reason)
}

/// Lists the last day's repairs, which the latest pass's own results no longer show.
fn recent_drift(report: &Report) -> String {
    const SHOWN: usize = 5;
    let since = Timestamp::now().as_second() - 24 * 60 * 60;
    let drifts = report.resources.iter().filter(|it| it.state != State::Drifted);
    let drifts = drifts.filter_map(|it| Some((it.changed_on_host_at?, &it.reference)));
    let is_earlier = |at: &Timestamp| report.started_at.is_some_and(|started| *at < started);
    let mut drifts: Vec<_> =
        drifts.filter(|(at, _)| at.as_second() > since && is_earlier(at)).collect();
    drifts.sort_unstable_by(|a, b| b.cmp(a));
    let more = (drifts.len() > SHOWN)
        .then(|| format!("and {} more in the last day", drifts.len() - SHOWN));
    let lines =
        drifts.iter().take(SHOWN).map(|(at, reference)| format!("{reference} at {}", when(*at)));
    lines.chain(more).collect::<Vec<_>>().join("\n")
}

pub(crate) fn counts(report: &Report) -> String {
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

fn resources(report: &Report, all: bool, timed: bool) -> String {
    let notable = |entry: &&Entry| {
        all || entry.state != State::Converged || entry.action.is_change() || entry.contested
    };
    let row = |entry: &Entry| {
        let (style, verb) = if entry.contested && entry.error.is_none() {
            (YELLOW, "contested")
        } else {
            verb(entry)
        };
        let mut row = Row::new(style, verb, &entry.reference, &entry.target);
        let reason = entry.reason.clone().filter(|_| entry.error.is_none());
        let took =
            (timed && entry.action.is_change()).then(|| format!("({})", length(entry.duration_ms)));
        row.remark(&Vec::from_iter(reason.into_iter().chain(took)).join(" "));
        row.detail(RED, entry.error.as_deref().unwrap_or_default());
        entry.notes.iter().for_each(|note| row.note(note));
        row
    };
    table::render(&Vec::from_iter(report.resources.iter().filter(notable).map(row)))
}

pub(crate) fn verb(entry: &Entry) -> (Style, &'static str) {
    match (entry.state, entry.operation, entry.action) {
        (State::Failed, ..) => (RED, entry.state.word()),
        (State::Drifted, ..) if entry.rolled_back => (YELLOW, "rolled back"),
        (State::Drifted, ..) if entry.waiting_until.is_some() => (YELLOW, "waiting"),
        (State::Drifted | State::Blocked, ..) => (YELLOW, entry.state.word()),
        (State::Skipped, ..) | (_, _, Action::None | Action::Skip) => (DIM, entry.state.word()),
        (_, Some(Control::Start), _) => (GREEN, "started"),
        (_, Some(Control::Stop), _) => (GREEN, "stopped"),
        (_, Some(Control::Restart), _) => (GREEN, "restarted"),
        (_, Some(Control::Run), _) => (GREEN, "ran"),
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

pub(crate) fn when(time: Timestamp) -> String {
    let ago = match Timestamp::now().as_second() - time.as_second() {
        ..0 => return format!("{time:.0}"),
        seconds @ 0..120 => format!("{seconds} s"),
        seconds @ 120..7200 => format!("{} min", seconds / 60),
        seconds @ 7200..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    };
    format!("{time:.0} ({ago} ago)")
}
