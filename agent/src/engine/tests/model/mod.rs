//! The promises, checked over thousands of seeded histories of a host that exists only in memory.
//!
//! A history is a row of new manifests, edits by hand and passes. A pass may fail, time out, be
//! stopped, be paused or be killed at any step.

mod host;
mod providers;

use std::collections::BTreeSet;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use datum_manifests::{Kind, Manifest};
use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rayon::prelude::*;

use self::host::{BAD_VERSIONS, Fault, Host, Run, Unit};
use self::providers::{declared_version, providers};
use crate::engine::options::Findings;
use crate::engine::{Pass, PassOptions, Selection, plan};
use crate::report::{Mode, State};

const SITES: u8 = 60;
const HISTORIES_FOR_EACH_SITE: usize = 35;
const EVENTS_IN_A_HISTORY: usize = 8;
const FILES: [&str; 3] = ["a", "b", "c"];
const GOOD_VERSIONS: [&str; 3] = ["0640", "0641", "0642"];

/// Releases of one site's manifests. They differ only in the versions of files and packages.
struct Site {
    /// Every service can run on these.
    good: Vec<Manifest>,
    /// Some of these files may break the services that read them.
    doubtful: Vec<Manifest>,
}

fn pick<'a, T>(dice: &mut TestRng, choices: &'a [T]) -> &'a T {
    &choices[dice.random_range(0..choices.len())]
}

fn service(dice: &mut TestRng, number: usize) -> String {
    let (mut restart_on, mut reload_on) = (Vec::new(), Vec::new());
    for trigger in ["File[a]", "File[b]", "File[c]", "Package[app]", "Package[lib]"] {
        match dice.random_range(0..5) {
            0 | 1 => restart_on.push(trigger),
            2 => reload_on.push(trigger),
            _ => {}
        }
    }
    let has_files = restart_on.iter().chain(&reload_on).any(|it| it.starts_with("File"));
    let on_failure = if has_files && dice.random_bool(0.6) { "onFailure: rollback, " } else { "" };
    let requires = Vec::from_iter((number > 0 && dice.random_bool(0.3)).then_some("Service[s0]"));
    format!(
        "---\n{{datum: v1alpha1, type: Service, name: s{number}, requires: {requires:?}, {on_failure}\
         restartOn: {restart_on:?}, reloadOn: {reload_on:?}, desired: {{state: running}}}}\n"
    )
}

fn release(dice: &mut TestRng, services: &str, versions: &[&str]) -> Manifest {
    let mut text = String::from(services);
    for file in FILES {
        let desired = format!("{{path: /srv/{file}, mode: '{}'}}", pick(dice, versions));
        text +=
            &format!("---\n{{datum: v1alpha1, type: File, name: {file}, desired: {desired}}}\n");
    }
    for (name, desired) in
        [("app", format!("{{version: '{}'}}", dice.random_range(1..3))), ("lib", "{}".into())]
    {
        text +=
            &format!("---\n{{datum: v1alpha1, type: Package, name: {name}, desired: {desired}}}\n");
    }
    super::load(&text)
}

fn site(dice: &mut TestRng) -> Site {
    let services = String::from_iter((0..3).map(|number| service(dice, number)));
    let all_versions = [&GOOD_VERSIONS[..], &BAD_VERSIONS].concat();
    Site {
        good: (0..3).map(|_| release(dice, &services, &GOOD_VERSIONS)).collect(),
        doubtful: (0..3).map(|_| release(dice, &services, &all_versions)).collect(),
    }
}

/// How often the histories reached the states that the test is about.
#[derive(Debug, Default)]
struct Tally {
    crashes: AtomicUsize,
    crashes_in_a_rollback: AtomicUsize,
    transactions_left_running: AtomicUsize,
    rollbacks: AtomicUsize,
}

struct History<'a> {
    host: Host,
    manifest: &'a Manifest,
    is_agent: bool,
    /// A rollback returns to what was on disk, so after an edit by hand it promises less.
    has_been_edited: bool,
    /// Each pass's manifest and fault, and the host after that pass.
    passes: Vec<(&'a Manifest, Fault, Host)>,
    tally: &'a Tally,
}

impl History<'_> {
    #[track_caller]
    fn check(&self, holds: bool, promise: &str) {
        let describe = |(manifest, fault, host): &(&Manifest, Fault, Host)| {
            let declared = Vec::from_iter(manifest.resources().iter().filter_map(declared_version));
            format!("\n{declared:?} with {fault:?} left {host:?}")
        };
        assert!(holds, "broken: {promise}{}", String::from_iter(self.passes.iter().map(describe)));
    }

    /// Returns what the pass found and the targets that it acted on, unless it was killed.
    fn pass(&mut self, fault: Fault) -> Option<(Findings, BTreeSet<String>)> {
        let run = Run::new(self.host.clone(), fault);
        let options = PassOptions {
            mode: Mode::Enforce,
            deadline: Instant::now() + Duration::from_secs(3600),
            observer: &run,
            focus: None,
            held: &BTreeSet::new(),
            selection: Selection::default(),
            is_agent: self.is_agent,
            window: crate::windows::Phase::Unrestricted,
        };
        let findings = Pass::run(self.manifest, &providers(self.manifest, &run), &run, options);
        let mut state = run.state();
        let was_killed = state.at_crash.is_some();
        self.host = state.at_crash.take().unwrap_or_else(|| state.host.clone());
        self.passes.push((self.manifest, fault, self.host.clone()));
        self.tally
            .transactions_left_running
            .fetch_add(usize::from(self.host.transaction.is_some()), Relaxed);
        if was_killed {
            self.tally.crashes.fetch_add(1, Relaxed);
            self.tally
                .crashes_in_a_rollback
                .fetch_add(self.host.ledger().unfinished_rollbacks().count(), Relaxed);
            return None;
        }
        let findings = findings.unwrap();
        self.tally
            .rollbacks
            .fetch_add(usize::from(findings.entries.iter().any(|it| it.rolled_back)), Relaxed);
        self.check_for_false_green(&findings);
        Some((findings, state.acted_on.clone()))
    }

    fn check_for_false_green(&self, findings: &Findings) {
        let resources = self.manifest.resources().iter().zip(&findings.entries);
        for (resource, _) in resources.filter(|(_, entry)| entry.state == State::Converged) {
            let name = resource.target.name();
            let is_true = match resource.reference.kind() {
                Kind::Service => {
                    matches!(self.host.units.get(name), Some(Unit::Running { .. }))
                        && !self.host.is_stale(name)
                }
                _ => declared_version(resource).is_none_or(|it| it == self.host.versions[name]),
            };
            self.check(is_true, &format!("no false green, for {name}"));
        }
    }

    fn check_for_lost_restarts(&self) {
        let owed = self.host.ledger().owed();
        for service in self.manifest.resources() {
            let is_owed = owed.iter().any(|it| it.reference == service.reference.to_string());
            let name = service.target.name();
            self.check(
                is_owed || !self.host.is_stale(name),
                &format!("no lost restart, of {name}"),
            );
        }
    }

    /// With no more faults, every service that rolls back is running again after one pass.
    fn check_rollbacks(&mut self) {
        self.host.finish_transaction();
        let (findings, _) = self.pass(Fault::None).unwrap();
        self.check(self.host.ledger().unfinished_rollbacks().count() == 0, "a rollback ends");
        for (service, entry) in self.manifest.resources().iter().zip(&findings.entries) {
            if service.desired.rolls_back() && entry.state != State::Blocked {
                let name = service.target.name();
                let runs = matches!(self.host.units.get(name), Some(Unit::Running { .. }));
                self.check(
                    runs || self.has_been_edited,
                    &format!("{name} returns to its old files"),
                );
            }
        }
    }

    /// With good manifests and no more faults, one pass does what the plan says, and is enough.
    fn check_convergence(&mut self) {
        self.is_agent = false;
        let run = Run::new(self.host.clone(), Fault::None);
        let (ledger, all) = (self.host.ledger(), Selection::default());
        let plan = plan(self.manifest, &providers(self.manifest, &run), ledger, all);
        let planned = plan.resources.iter().filter(|step| step.action.is_change());
        let planned = BTreeSet::from_iter(planned.map(|step| step.target.clone()));

        let (findings, acted_on) = self.pass(Fault::None).unwrap();
        self.check(planned == acted_on, &format!("a true plan: {planned:?} and {acted_on:?}"));
        let is_converged = findings.entries.iter().all(|entry| entry.state == State::Converged);
        self.check(is_converged && findings.owed.is_empty(), "one pass is enough");
        let (_, acted_on) = self.pass(Fault::None).unwrap();
        self.check(acted_on.is_empty(), "a second pass changes nothing");
    }
}

fn fault(dice: &mut TestRng) -> Fault {
    let faults =
        [Fault::Fail, Fault::TimeOut, Fault::Crash, Fault::Crash, Fault::Stop, Fault::Pause];
    pick(dice, &faults)(dice.random_range(1..20))
}

fn live_through_a_history(dice: &mut TestRng, site: &Site, tally: &Tally) {
    let files = FILES.map(|file| (format!("/srv/{file}"), GOOD_VERSIONS[0].to_owned()));
    let packages = ["app", "lib"].map(|name| (name.to_owned(), "1".to_owned()));
    let mut history = History {
        host: Host { versions: files.into_iter().chain(packages).collect(), ..Host::default() },
        manifest: &site.good[0],
        is_agent: false,
        has_been_edited: false,
        passes: Vec::new(),
        tally,
    };
    history.check_convergence();
    history.is_agent = dice.random_bool(0.5);
    for _ in 0..EVENTS_IN_A_HISTORY {
        match dice.random_range(0..20) {
            0..4 => history.manifest = pick(dice, &site.good),
            4..10 => history.manifest = pick(dice, &site.doubtful),
            10..14 => history.host.finish_transaction(),
            14 => {
                let path = format!("/srv/{}", pick(dice, &FILES));
                history.host.versions.insert(path.clone(), "0400".into());
                history.host.edited_by_hand.insert(path);
                history.has_been_edited = true;
            }
            _ => {}
        }
        history.check_for_lost_restarts();
        history.pass(fault(dice));
        history.check_for_lost_restarts();
    }
    history.check_rollbacks();
    history.manifest = pick(dice, &site.good);
    history.check_convergence();
}

#[test]
fn no_history_loses_a_restart_or_shows_a_false_green() {
    let tally = Tally::default();
    (0..SITES).into_par_iter().for_each(|seed| {
        let mut dice = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
        let site = site(&mut dice);
        for _ in 0..HISTORIES_FOR_EACH_SITE {
            live_through_a_history(&mut dice, &site, &tally);
        }
    });
    let Tally { crashes, crashes_in_a_rollback, transactions_left_running, rollbacks } = &tally;
    let counts = [crashes, crashes_in_a_rollback, transactions_left_running, rollbacks];
    assert!(counts.iter().all(|count| count.load(Relaxed) >= 50), "too tame: {tally:?}");
}
