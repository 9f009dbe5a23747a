//! The decisions that a plan and a pass share, by table.

use datum_manifests::{Refresh, Resource, Value};
use datum_providers::{Activity, Observation};

use super::load;
use crate::engine::Selection;
use crate::engine::decide::{
    Decision, ObstructionKind, Restraint, Situation, Standing, admit, decide,
};
use crate::engine::diff::Diff;
use crate::state::ledger::{Consequences, Debtor, Ledger};

#[derive(Clone, Copy, Debug)]
enum Owes {
    Nothing,
    Restart,
    /// A package transaction that may change a trigger is still running.
    Undecided,
}

fn owing_a_restart(service: &Resource) -> Ledger {
    let debtor = Debtor {
        reference: service.reference.clone(),
        name: service.target.name().into(),
        real_name: service.target.name().into(),
        operation: Refresh::Restart,
        rolls_back: false,
        invocation: None,
    };
    let mut ledger = Ledger::default();
    ledger.owe(&Consequences {
        cause: "File[conf]".into(),
        since: crate::report::now(),
        debtors: vec![debtor],
        follow_ups: Vec::new(),
        checkpoints: Vec::new(),
        reboot_after: None,
    });
    ledger
}

fn decision(
    desired: &str,
    activity: &Activity,
    owes: Owes,
    restraint: Option<Restraint>,
) -> String {
    let manifest =
        load(&format!("{{datum: v1alpha1, type: Service, name: s, desired: {desired}}}"));
    let (resource, ledger) = (&manifest.resources()[0], owing_a_restart(&manifest.resources()[0]));
    let state = if matches!(activity, Activity::Running(_)) { "running" } else { "stopped" };
    let observed = Observation::present().with("enabled", Value::Flag(true));
    let observed = observed.with("state", Value::text(state));
    let decision = decide(Situation {
        resource,
        diff: Diff::new(resource, &observed),
        activity,
        debt: ledger.debt(resource).filter(|_| matches!(owes, Owes::Restart)),
        undecided_trigger: matches!(owes, Owes::Undecided).then_some("Package[p]"),
        restraint,
    });
    match decision {
        Decision::Nothing(_) => "nothing".into(),
        Decision::Leave(_, Some(Restraint::UndecidedTrigger { .. })) => "wait".into(),
        Decision::Leave(..) => "leave".into(),
        Decision::Apply(diff) => format!("{:?}", diff.control(resource).unwrap()).to_lowercase(),
    }
}

#[test]
fn a_service_is_started_restarted_or_left_as_the_table_says() {
    let (up, down) = (Activity::Running("1".into()), Activity::Stopped);
    let (running, stopped, either) = ("{state: running}", "{state: stopped}", "{enabled: true}");
    // The last two columns are the decision without a restraint, and with one.
    for (desired, activity, owes, free, restrained) in [
        (running, &up, Owes::Nothing, "nothing", "nothing"),
        (running, &up, Owes::Restart, "restart", "leave"),
        (running, &up, Owes::Undecided, "wait", "wait"),
        (running, &down, Owes::Nothing, "start", "leave"),
        (running, &down, Owes::Restart, "start", "leave"),
        (running, &down, Owes::Undecided, "start", "leave"),
        (stopped, &up, Owes::Nothing, "stop", "leave"),
        (stopped, &up, Owes::Restart, "stop", "leave"),
        (stopped, &up, Owes::Undecided, "stop", "leave"),
        (stopped, &down, Owes::Restart, "nothing", "nothing"),
        (stopped, &down, Owes::Undecided, "nothing", "nothing"),
        (either, &up, Owes::Restart, "restart", "leave"),
        (either, &up, Owes::Undecided, "wait", "wait"),
        (either, &down, Owes::Restart, "nothing", "nothing"),
        (either, &down, Owes::Undecided, "nothing", "nothing"),
    ] {
        let case = format!("{desired} {activity:?} {owes:?}");
        assert_eq!(decision(desired, activity, owes, None), free, "{case}");
        let backing_off = Some(Restraint::BackingOff);
        assert_eq!(decision(desired, activity, owes, backing_off), restrained, "{case}");
    }
}

#[test]
fn a_resource_is_admitted_or_obstructed_as_the_table_says() {
    use Standing::{Blocked, Failed, InPlace, Missing, Skipped};
    let manifest = load(
        "{datum: v1alpha1, type: Group, name: a, desired: {}}\n---\n\
         {datum: v1alpha1, type: Group, name: b, policy: observe, desired: {}}\n---\n\
         {datum: v1alpha1, type: Group, name: c, requires: ['Group[a]', 'Group[b]'], desired: {}}",
    );
    let missing = ObstructionKind::Missing(Restraint::Policy);
    for (standings, expected) in [
        ([InPlace, InPlace], None),
        // Only observe mode leaves an enforced resource missing, and it compares the dependents too.
        ([Missing, InPlace], None),
        ([InPlace, Missing], Some((1, missing.clone()))),
        ([Failed, InPlace], Some((0, ObstructionKind::Failed))),
        ([InPlace, Blocked], Some((1, ObstructionKind::Blocked))),
        ([Skipped, InPlace], Some((0, ObstructionKind::Skipped))),
        ([Skipped, Failed], Some((1, ObstructionKind::Failed))),
        ([Failed, Missing], Some((1, missing))),
    ] {
        let admitted = admit(manifest.resources(), 2, &Selection::default(), |at| standings[at]);
        assert_eq!(admitted.err().map(|it| (it.requirement, it.kind)), expected, "{standings:?}");
    }
}
