//! The state of every host. It takes three queries, however many hosts there are.

use std::collections::BTreeMap;
use std::time::Duration;

use datum_providers::Failure;
use jiff::Timestamp;
use serde::Serialize;

use super::prometheus::Sample;
use super::{Prometheus, Selector};
use crate::source::Revision;

/// A target that had an agent within this time is still expected to have one.
const LOOKBACK: &str = "1d";
/// The extra seconds that a scrape and a slow pass may take before a host counts as stale.
const GRACE: f64 = 5.0 * 60.0;
/// The interval that is assumed for an agent that doesn't publish its own.
const DEFAULT_INTERVAL: f64 = 30.0 * 60.0;
const SERIES: &str = "datum_(agent_info|host_state|revision_attempted_info|source_error|source_unconfirmed|paused|\
                      pass_last_attempt_timestamp_seconds|schedule_interval_seconds)";

/// The state that a host reports, or the reason why its report can't be relied on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Health {
    Failed,
    Unreachable,
    Stale,
    Drifted,
    Degraded,
    #[default]
    Unknown,
    AwaitingReboot,
    Converged,
}

impl Health {
    pub(crate) const ALL: [Self; 8] = [
        Self::Failed,
        Self::Unreachable,
        Self::Stale,
        Self::Drifted,
        Self::Degraded,
        Self::Unknown,
        Self::AwaitingReboot,
        Self::Converged,
    ];

    /// Whether every resource is as declared.
    pub(crate) fn is_converged(self) -> bool {
        self >= Self::AwaitingReboot
    }
}

impl std::fmt::Display for Health {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// One Prometheus target.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct HostStatus {
    /// The name that the agent reports. A target that has never answered goes by its instance.
    pub(crate) host: String,
    pub(crate) instance: String,
    pub(super) job: String,
    pub(crate) state: Health,
    pub(crate) revision: Option<String>,
    pub(crate) revision_attempted: Option<String>,
    pub(crate) source_error: Option<String>,
    pub(crate) paused: bool,
    pub(crate) last_pass: Option<Timestamp>,
    #[serde(skip)]
    interval: Option<f64>,
    #[serde(skip)]
    is_unconfirmed: bool,
}

/// How far a host or a fleet has got with a revision. The worst verdict sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    Failed,
    Pending,
    Converged,
}

impl HostStatus {
    fn note(&mut self, sample: &Sample) {
        let label = |name| Some(sample.label(name)).filter(|it| !it.is_empty()).map(String::from);
        match sample.label("__name__").trim_start_matches("datum_") {
            "agent_info" => (self.host, self.revision) = (name_in(sample), label("revision")),
            "host_state" => {
                let state =
                    Health::ALL.into_iter().find(|it| it.to_string() == sample.label("state"));
                self.state = state.unwrap_or_default();
            }
            "revision_attempted_info" => self.revision_attempted = label("revision"),
            "source_error" => self.source_error = label("reason"),
            "source_unconfirmed" => self.is_unconfirmed = true,
            "paused" => self.paused = true,
            "schedule_interval_seconds" => self.interval = Some(sample.number()),
            _ => self.last_pass = Timestamp::from_second(sample.number() as i64).ok(),
        }
    }

    pub(crate) fn verdict(&self, wanted: &str) -> Verdict {
        let is_it = |revision: &Option<String>| {
            revision.as_ref().is_some_and(|it| Revision::is_named(it, wanted))
        };
        let refused_it =
            is_it(&self.revision_attempted) && self.revision_attempted != self.revision;
        match self.state {
            Health::Failed if is_it(&self.revision) => Verdict::Failed,
            _ if refused_it => Verdict::Failed,
            _ if self.is_unconfirmed => Verdict::Pending,
            state if state.is_converged() && is_it(&self.revision) => Verdict::Converged,
            _ => Verdict::Pending,
        }
    }
}

/// Prometheus renames the agent's label where the target has a `host` of its own.
fn name_in(info: &Sample) -> String {
    Some(info.label("exported_host"))
        .filter(|it| !it.is_empty())
        .unwrap_or(info.label("host"))
        .into()
}

/// All hosts, sorted so that the hosts that need attention come first.
pub(crate) struct FleetStatus(pub(crate) Vec<HostStatus>);

impl FleetStatus {
    pub(crate) fn take(
        prometheus: &Prometheus,
        selector: &Selector,
        stale_after: Option<Duration>,
    ) -> Result<Self, Failure> {
        // A target that has never answered belongs to the fleet if other targets of its job have an
        // agent.
        let jobs = format!("group by (job) (last_over_time(datum_agent_info[{LOOKBACK}]))");
        let targets =
            format!("up{{{selector}}} and on (job) {jobs} or up{{{selector}job=\"datum\"}}");
        let targets = prometheus.query(&targets, None)?;
        let now = targets.first().map(Sample::time);
        let known = prometheus
            .query(&format!("last_over_time(datum_agent_info{{{selector}}}[{LOOKBACK}])"), now)?;
        let series = prometheus.query(&format!("{{{selector}__name__=~\"{SERIES}\"}} > 0"), now)?;
        let fleet = Self::of(&targets, &known, &series, stale_after);
        // A label that only one series has, such as `host`, doesn't select the target's other
        // series.
        let has_states = series.iter().any(|it| it.label("__name__") == "datum_host_state");
        if fleet.0.is_empty() || (targets.is_empty() && !has_states) {
            let which = match selector.to_string().trim_end_matches(',') {
                "" => String::new(),
                conditions => format!(" with {conditions}"),
            };
            return Err(Failure::new(format!(
                "Prometheus at {} knows no datum agent{which}",
                prometheus.shown()
            ))
            .help(
                "check that Prometheus scrapes the agents, and that the selector uses labels of \
                 their targets, such as `instance`",
            ));
        }
        Ok(fleet)
    }

    fn of(
        targets: &[Sample],
        known: &[Sample],
        series: &[Sample],
        stale_after: Option<Duration>,
    ) -> Self {
        fn key(sample: &Sample) -> (&str, &str) {
            (sample.label("job"), sample.label("instance"))
        }
        let names: BTreeMap<_, _> = known.iter().map(|info| (key(info), name_in(info))).collect();
        let new = |&(job, instance): &(&str, &str)| HostStatus {
            host: names.get(&(job, instance)).map_or(instance, |name| name).into(),
            instance: instance.into(),
            job: job.into(),
            ..HostStatus::default()
        };
        let mut hosts = BTreeMap::new();
        for sample in series {
            hosts.entry(key(sample)).or_insert_with_key(new).note(sample);
        }
        let now = series.first().map_or(0.0, Sample::time);
        for host in hosts.values_mut() {
            let usual = 2.0 * host.interval.unwrap_or(DEFAULT_INTERVAL) + GRACE;
            let limit = stale_after.map_or(usual, |it| it.as_secs_f64());
            if host.last_pass.is_some_and(|then| now - then.as_second() as f64 > limit) {
                host.state = Health::Stale;
            }
        }
        for target in targets {
            // A job for node exporters may include hosts that answer and have no agent.
            let is_expected = names.contains_key(&key(target)) || target.label("job") == "datum";
            if target.number() == 0.0 {
                hosts.entry(key(target)).or_insert_with_key(new).state = Health::Unreachable;
            } else if is_expected {
                hosts.entry(key(target)).or_insert_with_key(new);
            }
        }
        let mut hosts: Vec<_> = hosts.into_values().collect();
        hosts.sort_by(|a, b| (a.state, &a.host).cmp(&(b.state, &b.host)));
        Self(hosts)
    }

    pub(crate) fn by_state(&self) -> impl Iterator<Item = (Health, usize)> {
        Health::ALL
            .into_iter()
            .map(|state| (state, self.0.iter().filter(|it| it.state == state).count()))
    }

    pub(crate) fn by_revision(&self) -> BTreeMap<Option<&str>, Vec<&HostStatus>> {
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        self.0.iter().for_each(|it| groups.entry(it.revision.as_deref()).or_default().push(it));
        groups
    }

    pub(crate) fn verdict(&self, revision: &str) -> Verdict {
        self.0.iter().map(|host| host.verdict(revision)).min().unwrap_or(Verdict::Pending)
    }
}
