//! The latest pass as Prometheus metrics. Nothing here reads the host.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicU64;

use jiff::Timestamp;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use super::details;
use crate::report::{HostState, Mode, Outcome, Report};
use crate::settings::{Detail, Require, Settings};
use crate::source::{Reason, Refusal, Source};
use crate::windows::Phase;

type Labels = Vec<(&'static str, String)>;

/// What the metrics are made from.
pub(super) struct Facts<'a> {
    pub(super) report: &'a Report,
    pub(super) settings: &'a Settings,
    pub(super) source: &'a Source,
    pub(super) totals: &'a Totals,
    /// The installed version of each declared package.
    pub(super) packages: &'a BTreeMap<String, String>,
    pub(super) is_paused: bool,
    pub(super) maintenance: MaintenanceFacts,
    pub(super) is_source_unconfirmed: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct MaintenanceFacts {
    pub(super) phase: Phase,
    pub(super) may_hold_a_slot: bool,
    pub(super) reboot_needs_a_person: bool,
}

/// What is counted over the agent's life.
#[derive(Default)]
pub(super) struct Totals {
    passes: HashMap<&'static str, u64>,
    refusals: HashMap<&'static str, u64>,
    refused_revisions: HashMap<&'static str, u64>,
    consecutive_failures: u64,
}

impl Totals {
    pub(super) fn count_refusal(&mut self, refusal: &Refusal) {
        *self.refused_revisions.entry(refusal.reason.word()).or_default() += 1;
    }

    pub(super) fn count(&mut self, report: &Report, news: &[usize]) {
        for hazard in news.iter().filter_map(|&index| report.resources.get(index)?.hazard) {
            *self.refusals.entry(hazard).or_default() += 1;
        }
        let Some(outcome) = report.outcome else { return };
        *self.passes.entry(outcome.word()).or_default() += 1;
        self.consecutive_failures =
            if outcome == Outcome::Failed { self.consecutive_failures + 1 } else { 0 };
    }
}

struct Page(Registry);

impl Page {
    fn new() -> Self {
        Self(Registry::with_prefix("datum"))
    }

    fn text(&self) -> String {
        let mut text = String::new();
        // Writing to a string doesn't fail.
        let _ = prometheus_text::encode(&mut text, &self.0);
        text
    }

    fn gauge(&mut self, name: &str, help: &str, value: f64) {
        self.0.register(name, help, ConstGauge::new(value));
    }

    fn gauges(&mut self, name: &str, help: &str, series: impl IntoIterator<Item = (Labels, f64)>) {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        for (labels, value) in series {
            family.get_or_create(&labels).set(value);
        }
        self.0.register(name, help, family);
    }

    /// Every value of the label is there, so that an alert on one of them has a series to follow.
    fn one_of(&mut self, name: &str, help: &str, label: &'static str, all: &[&str], current: &str) {
        self.gauges(
            name,
            help,
            all.iter().map(|&it| (vec![(label, it.into())], f64::from(it == current))),
        );
    }

    fn counters(
        &mut self,
        name: &str,
        help: &str,
        label: &'static str,
        all: &[&str],
        counts: &HashMap<&str, u64>,
    ) {
        let family = Family::<Labels, Counter>::default();
        for &value in all {
            family
                .get_or_create(&vec![(label, value.into())])
                .inc_by(counts.get(value).copied().unwrap_or(0));
        }
        self.0.register(name, help, family);
    }
}

fn seconds(time: Option<Timestamp>) -> f64 {
    time.map_or(0.0, |time| time.as_millisecond() as f64 / 1000.0)
}

/// Returns every metric but those of [`render_state`].
pub(super) fn render(facts: &Facts<'_>) -> String {
    let (mut page, report) = (Page::new(), facts.report);
    let labels = vec![
        ("version", env!("CARGO_PKG_VERSION").into()),
        ("revision", report.revision_applied.clone().unwrap_or_default()),
        ("host", report.host.clone()),
    ];
    page.gauges("agent_info", "The agent, and the revision that it enforces", [(labels, 1.0)]);
    passes(&mut page, facts);
    host(&mut page, facts);
    resources(&mut page, facts);
    maintenance(&mut page, facts);
    revisions(&mut page, facts);
    trust(&mut page, facts);
    page.text()
}

/// Returns the metrics that can change while a pass is running.
pub(super) fn render_state(host_state: HostState, is_overrunning: bool, overruns: u64) -> String {
    use HostState::{AwaitingReboot, Converged, Degraded, Drifted, Failed, Unknown};
    let mut page = Page::new();
    let states =
        [Converged, AwaitingReboot, Degraded, Drifted, Failed, Unknown].map(HostState::word);
    let help = "1 for the state that the host is in";
    page.one_of("host_state", help, "state", &states, host_state.word());
    let help = "Whether a pass is still running after reconciliation.timeout";
    page.gauge("pass_overrunning", help, is_overrunning.into());
    let help = "Passes that ran past reconciliation.timeout since the agent started";
    page.0.register("pass_overruns", help, ConstCounter::new(overruns));
    page.text()
}

fn passes(page: &mut Page, facts: &Facts<'_>) {
    let report = facts.report;
    let outcomes = [Outcome::Converged, Outcome::Changed, Outcome::Drifted, Outcome::Failed]
        .map(Outcome::word);
    page.counters(
        "passes",
        "Passes since the agent started",
        "outcome",
        &outcomes,
        &facts.totals.passes,
    );
    page.gauge(
        "pass_duration_seconds",
        "How long the last pass took",
        report.duration_ms.unwrap_or(0) as f64 / 1000.0,
    );
    page.gauge(
        "pass_last_attempt_timestamp_seconds",
        "When the last pass ended, or 0",
        seconds(report.finished_at),
    );
    page.gauge(
        "pass_last_success_timestamp_seconds",
        "When one last did not fail, or 0",
        seconds(report.last_success),
    );
    page.gauge(
        "pass_consecutive_failures",
        "Failed passes in a row",
        facts.totals.consecutive_failures as f64,
    );
    page.gauge(
        "schedule_interval_seconds",
        "The time between full passes",
        facts.settings.interval.as_secs_f64(),
    );
    let offset = facts.settings.offset().unwrap_or_default();
    page.gauge(
        "schedule_offset_seconds",
        "This host's offset into each interval",
        offset.as_secs_f64(),
    );
}

fn host(page: &mut Page, facts: &Facts<'_>) {
    let report = facts.report;
    let modes = [Mode::Enforce, Mode::Observe].map(Mode::word);
    page.one_of("mode", "1 for the configured mode", "mode", &modes, facts.settings.mode.word());
    page.gauge(
        "reboot_required",
        "Whether the host awaits a reboot",
        report.reboot_required.into(),
    );
    page.gauge("paused", "Whether the agent is paused", facts.is_paused.into());
    let counts = report.counts;
    page.gauge("resources_total", "Declared resources", counts.total as f64);
    let by_state = [
        ("converged", counts.converged),
        ("drifted", counts.drifted),
        ("failed", counts.failed),
        ("blocked", counts.blocked),
        ("skipped", counts.skipped),
    ];
    page.gauges(
        "resources",
        "Resources by state",
        by_state.map(|(state, n)| (vec![("state", state.into())], n as f64)),
    );
    let contested = report.resources.iter().filter(|entry| entry.contested).count();
    page.gauge(
        "resources_contested",
        "Resources that something else keeps changing",
        contested as f64,
    );
    page.gauge(
        "restarts_owed",
        "Restarts and reloads that have yet to happen",
        report.owed.len() as f64,
    );
    let reasons = ["trust-anchor", "hard-link", "untrusted-path", "unsafe-mode"];
    page.counters(
        "resources_refused",
        "Changes refused as unsafe",
        "reason",
        &reasons,
        &facts.totals.refusals,
    );
}

fn resources(page: &mut Page, facts: &Facts<'_>) {
    if facts.settings.detail >= Detail::Problems {
        let series = details::problems(facts.report).map(|(entry, reason)| {
            let (reference, state) = (entry.reference.clone(), entry.state.word().into());
            (vec![("ref", reference), ("state", state), ("reason", reason)], 1.0)
        });
        page.gauges("resource_problem", "A resource that is failed, blocked or drifted", series);
    }
    if facts.settings.detail >= Detail::Inventory {
        let series = facts.packages.iter().map(|(name, version)| {
            (vec![("name", name.clone()), ("version", version.clone())], 1.0)
        });
        page.gauges("package_info", "The installed version of a declared package", series);
    }
}

fn maintenance(page: &mut Page, facts: &Facts<'_>) {
    if !facts.settings.maintenance.is_configured() {
        return;
    }
    let MaintenanceFacts { phase, may_hold_a_slot, reboot_needs_a_person } = facts.maintenance;
    let help = "Whether changes that wait for a maintenance window may be made now";
    page.gauge("maintenance_window_open", help, (!phase.is_closed()).into());
    let help = "When the window closes or the next one opens, or 0";
    page.gauge("maintenance_window_change_timestamp_seconds", help, seconds(phase.ends()));
    let waiting = facts.report.resources.iter().filter(|entry| entry.is_waiting).count();
    page.gauge("resources_waiting", "Resources that wait for a maintenance window", waiting as f64);
    let help = "Whether this host has claimed a slot of the reboot lock, and not given it back";
    page.gauge("reboot_slot_claimed", help, may_hold_a_slot.into());
    let help = "Whether the agent won't make the owed reboot until a person acts";
    page.gauge("reboot_refused", help, reboot_needs_a_person.into());
}

fn revisions(page: &mut Page, facts: &Facts<'_>) {
    let report = facts.report;
    let applied =
        facts.source.accepted().filter(|it| Some(&it.id) == report.revision_applied.as_ref());
    for (name, help, revision, manifest) in [
        ("revision_attempted", "The newest revision tried", facts.source.attempted(), None),
        (
            "revision_applied",
            "The revision that the last pass enforced",
            applied,
            report.manifest.clone(),
        ),
        ("last_known_good", "The newest revision that was accepted", facts.source.accepted(), None),
    ] {
        let Some(revision) = revision else { continue };
        let labels = [("revision", revision.id.clone())]
            .into_iter()
            .chain(manifest.map(|it| ("manifest", it)));
        page.gauges(&format!("{name}_info"), help, [(labels.collect(), 1.0)]);
        page.gauge(
            &format!("{name}_timestamp_seconds"),
            "That revision's own time",
            seconds(Some(revision.time)),
        );
    }
}

fn trust(page: &mut Page, facts: &Facts<'_>) {
    let (source, git) = (facts.source, &facts.settings.git);
    // The last two are faults of reaching a revision, not of the revision.
    let help = "Revisions refused since the agent started";
    page.counters(
        "revisions_refused",
        help,
        "reason",
        &Reason::WORDS[..6],
        &facts.totals.refused_revisions,
    );
    let reason = source.refusal().map_or("", |refusal| refusal.reason.word());
    page.one_of(
        "source_error",
        "1 for why the newest revision is not in force",
        "reason",
        &Reason::WORDS,
        reason,
    );
    let help = "Whether a new bundle's repository has yet to be reached since it was applied";
    page.gauge("source_unconfirmed", help, facts.is_source_unconfirmed.into());
    if git.url.is_none() {
        return;
    }
    let modes = ["signed-commit", "signed-tag", "none"];
    let mode = match git.require {
        Require::SignedCommit => modes[0],
        Require::SignedTag => modes[1],
        Require::None => modes[2],
    };
    page.one_of("trust_require", "1 for what a revision needs to be trusted", "mode", &modes, mode);
    let signer = source.accepted().and_then(|revision| revision.signer.clone());
    page.gauges(
        "trust_signer_info",
        "The key that signed the accepted revision",
        signer.map(|key| (vec![("keyid", key)], 1.0)),
    );
    let keys = source.trusted_keys.iter().map(|key| (vec![("keyid", key.clone())], 1.0));
    page.gauges("trust_key_info", "A key that may sign a revision", keys);
    page.gauge(
        "trust_baseline_present",
        "Whether there is a revision to descend from",
        source.has_baseline().into(),
    );
}
