//! Why hosts are not converged. It takes one query, however many hosts there are.

use std::collections::{BTreeMap, HashMap};

use datum_providers::Failure;
use serde::Serialize;

use super::prometheus::Sample;
use super::{Health, HostStatus, Prometheus, Selector};

/// One problem, and the hosts that have it.
#[derive(Debug, Serialize)]
pub(crate) struct Cause {
    /// This is empty if the problem is the whole host's.
    #[serde(rename = "ref")]
    pub(crate) reference: Option<String>,
    pub(crate) state: String,
    pub(crate) reason: String,
    pub(crate) hosts: Vec<String>,
}

/// A state, a resource and a reason.
type Problem = (String, Option<String>, String);

fn problem_in(sample: &Sample) -> Problem {
    // Prometheus renames the agent's label where the target has a label of the same name.
    let own = |name: &str| {
        let renamed = sample.label(&format!("exported_{name}"));
        if renamed.is_empty() { sample.label(name) } else { renamed }.to_owned()
    };
    (own("state"), Some(own("ref")), own("reason"))
}

fn problem_of_host(host: &HostStatus, names_resources: bool) -> Option<Problem> {
    let reason = match (host.state, &host.source_error) {
        (Health::Unreachable, _) => "Prometheus can't reach the agent".into(),
        (Health::Stale, _) => "its last pass is too old".into(),
        (_, Some(reason)) => format!("the newest revision is not in force: {reason}"),
        (Health::Failed | Health::Drifted, None) if !names_resources => {
            "its metrics name no resource; run `datum status` on the host".into()
        }
        _ => return None,
    };
    Some((host.state.to_string(), None, reason))
}

/// Groups these hosts by cause. Failures come first, and then the causes that most hosts share.
pub(crate) fn causes(
    prometheus: &Prometheus,
    selector: &Selector,
    hosts: &[&HostStatus],
) -> Result<Vec<Cause>, Failure> {
    let samples = prometheus.query(&format!("datum_resource_problem{{{selector}}}"), None)?;
    let mut by_target: HashMap<_, Vec<_>> = HashMap::new();
    for sample in &samples {
        let target = (sample.label("job"), sample.label("instance"));
        by_target.entry(target).or_default().push(problem_in(sample));
    }
    let mut by_problem: BTreeMap<Problem, Vec<String>> = BTreeMap::new();
    for host in hosts {
        let problems = by_target.remove(&(&*host.job, &*host.instance)).unwrap_or_default();
        for problem in problem_of_host(host, !problems.is_empty()).into_iter().chain(problems) {
            by_problem.entry(problem).or_default().push(host.host.clone());
        }
    }
    let mut causes = Vec::from_iter(by_problem.into_iter().map(|(problem, mut hosts)| {
        let (state, reference, reason) = problem;
        hosts.sort_unstable();
        Cause { reference, state, reason, hosts }
    }));
    causes.sort_by_key(|it| (it.state != "failed", std::cmp::Reverse(it.hosts.len())));
    Ok(causes)
}
