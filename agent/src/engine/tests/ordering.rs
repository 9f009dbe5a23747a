//! Resources go in order, and a failure blocks exactly the resources that depend on it.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use datum_manifests::{Kind, Manifest, Resource};
use datum_providers::{
    Change, Failure, Forecast, Observation, Outcome, Provider, Providers, Reach,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::engine::options::Findings;
use crate::engine::{DiskStore, Pass, PassObserver, PassOptions, Selection};
use crate::report::{Mode, State};
use crate::state::StateDirectory;

#[derive(Default)]
struct Fake {
    /// In the order in which they were made.
    made: Mutex<Vec<String>>,
    fails: BTreeSet<String>,
    /// Those of which it reports success without doing anything.
    lies: BTreeSet<String>,
}

impl Provider for &Fake {
    fn name(&self) -> &'static str {
        "fake"
    }

    fn reach(&self) -> Reach {
        Reach::Target
    }

    fn observe(&self, resources: &[&Resource]) -> Vec<Result<Observation, Failure>> {
        let made = self.made.lock().unwrap();
        let exists = |resource: &Resource| made.iter().any(|name| name == resource.target.name());
        resources
            .iter()
            .map(|it| Ok(if exists(it) { Observation::present() } else { Observation::absent() }))
            .collect()
    }

    fn forecast(&self, changes: &[Change<'_>]) -> Vec<Forecast> {
        vec![Forecast::default(); changes.len()]
    }

    fn apply(&self, changes: &[Change<'_>], _: &dyn datum_providers::ApplyContext) -> Vec<Outcome> {
        let apply = |change: &Change<'_>| {
            let name = change.resource.target.name();
            if self.fails.contains(name) {
                return Err(Failure::new("it broke"));
            }
            self.made.lock().unwrap().extend((!self.lies.contains(name)).then(|| name.into()));
            Ok(Vec::new())
        };
        changes.iter().map(apply).collect()
    }
}

struct Nobody;

impl PassObserver for Nobody {
    fn applying(&self, _: &[&Resource]) {}

    fn progress(&self, _: &str) {}

    fn is_stopping(&self) -> bool {
        false
    }
}

/// Groups named `g0`, `g1` and so on, each requiring those listed for it.
fn manifest(requires: &[Vec<usize>]) -> Manifest {
    let document = |(n, requires): (usize, &Vec<usize>)| {
        let requires = Vec::from_iter(requires.iter().map(|to| format!("Group[g{to}]")));
        format!(
            "---\n{{datum: v1alpha1, type: Group, name: g{n}, desired: {{}}, requires: {requires:?}}}\n"
        )
    };
    super::load(&requires.iter().enumerate().map(document).collect::<String>())
}

fn pass(manifest: &Manifest, fake: &Fake, timeout: Duration) -> Findings {
    let directory = tempfile::tempdir().unwrap();
    let state = StateDirectory::at(directory.path().into()).lock(|_| false).unwrap();
    let mut providers = Providers::default();
    providers.add(&[Kind::Group], Ok(Box::new(fake)));
    let terms = PassOptions {
        mode: Mode::Enforce,
        deadline: Instant::now() + timeout,
        observer: &Nobody,
        focus: None,
        held: &BTreeSet::new(),
        selection: Selection::default(),
        is_agent: false,
        window: crate::windows::Phase::Unrestricted,
    };
    Pass::run(manifest, &providers, &DiskStore::new(&state), terms).unwrap()
}

const LONG: Duration = Duration::from_secs(3600);

#[test]
fn a_providers_word_is_not_evidence() {
    let fake = Fake { lies: ["g0".into()].into(), ..Fake::default() };
    let entries = pass(&manifest(&[vec![], vec![0]]), &fake, LONG).entries;
    assert_eq!([entries[0].state, entries[1].state], [State::Failed, State::Blocked]);
    assert!(entries[0].error.as_ref().unwrap().contains("it is missing"));
}

#[test]
fn no_action_begins_after_the_deadline() {
    let fake = Fake::default();
    let findings = pass(&manifest(&[vec![]]), &fake, Duration::ZERO);
    assert!(findings.error.unwrap().contains("reconciliation.timeout"));
    assert!(fake.made.lock().unwrap().is_empty());
}

/// For each resource, the earlier ones that it requires, and whether it fails.
fn graphs() -> impl Strategy<Value = Vec<(Vec<usize>, bool)>> {
    let node = |n: usize| {
        (prop::sample::subsequence(Vec::from_iter(0..n), 0..=n.min(3)), prop::bool::weighted(0.15))
    };
    (1..30_usize).prop_flat_map(move |size| Vec::from_iter((0..size).map(node)))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_failure_blocks_exactly_its_dependents_and_the_rest_goes_in_order(nodes in graphs()) {
        let (requires, failing): (Vec<_>, Vec<_>) = nodes.into_iter().unzip();
        let name = |n: usize| format!("g{n}");
        let fake = Fake { fails: (0..failing.len()).filter(|&n| failing[n]).map(name).collect(), ..Fake::default() };
        let entries = pass(&manifest(&requires), &fake, LONG).entries;

        let made = fake.made.lock().unwrap();
        let made_at = |n| made.iter().position(|made| *made == name(n));
        let mut expected = Vec::new();
        for (n, requires) in requires.iter().enumerate() {
            let blocked = requires.iter().any(|&to| expected[to] != State::Converged);
            expected.push(if blocked { State::Blocked } else if failing[n] { State::Failed } else { State::Converged });
            prop_assert_eq!(entries.iter().find(|entry| entry.target == name(n)).unwrap().state, expected[n]);
            prop_assert_eq!(made_at(n).is_some(), expected[n] == State::Converged);
            prop_assert!(made_at(n).is_none() || requires.iter().all(|&to| made_at(to) < made_at(n)));
        }
    }
}
