//! Each transition of the ledger, by table.

use datum_manifests::Refresh::{self, Reload, Restart};
use datum_providers::{Activity, ConfigFault};
use jiff::Timestamp;

use super::debt::Attempt;
use super::*;

const NAME: &str = "app.service";

fn running(invocation: &str) -> Activity {
    Activity::Running(invocation.into())
}

/// A change to a package, which can't be undone, while the service runs as `first`.
fn upgrade(operation: Refresh) -> Consequences {
    let debtor = Debtor {
        reference: "Service[app]".parse().unwrap(),
        name: NAME.into(),
        real_name: NAME.into(),
        operation,
        rolls_back: true,
        invocation: Some("first".into()),
    };
    Consequences {
        cause: "Package[lib]".into(),
        since: Timestamp::UNIX_EPOCH,
        debtors: vec![debtor],
        follow_ups: Vec::new(),
        checkpoints: Vec::new(),
        reboot_after: None,
    }
}

/// A change to a file that was a link to `old`.
fn edit_from(old: &str, operation: Refresh) -> Consequences {
    let held = serde_json::json!(
        {"uid": 0, "gid": 0, "mode": "0777", "sensitive": false, "linkTo": old, "copy": null}
    );
    let checkpoint = serde_json::from_value(serde_json::json!({"path": "/a", "held": held}));
    let cause = String::from("File[a]");
    let saved = Saved {
        cause: cause.clone(),
        provider: "fs".into(),
        checkpoint: checkpoint.unwrap(),
        sequence: None,
    };
    Consequences { cause, checkpoints: vec![saved], ..upgrade(operation) }
}

fn edit(operation: Refresh) -> Consequences {
    edit_from("old", operation)
}

fn possibly(consequences: Consequences) -> Intent {
    Intent::PossibleChange(PossibleChange { consequences, provider: "apt".into(), before: None })
}

enum Step {
    Change(Consequences),
    Try(Activity),
    Fail(ConfigFault),
}

fn debt_after(steps: &[Step]) -> Debt {
    let mut ledger = Ledger::default();
    for step in steps {
        match (step, ledger.debts.get_mut(NAME)) {
            (Step::Change(change), _) => ledger.owe(change),
            (Step::Try(activity), debt) => debt.unwrap().begin_attempt(activity),
            (Step::Fail(fault), debt) => debt.unwrap().begin_rollback(*fault),
        }
        // A kill may come after any step.
        let stored = serde_json::to_string(&ledger).unwrap();
        assert_eq!(serde_json::from_str::<Ledger>(&stored).unwrap(), ledger);
    }
    ledger.debts.remove(NAME).unwrap()
}

#[test]
fn only_proof_that_nothing_changed_drops_an_intent() {
    let certain = || Intent::Change(upgrade(Restart));
    let possible = || possibly(upgrade(Restart));
    for (intent, effect, debts, undecided) in [
        (certain(), Effect::Changed, 1, 0),
        (certain(), Effect::Unknown, 1, 0),
        (certain(), Effect::Unchanged, 0, 0),
        (possible(), Effect::Changed, 1, 0),
        (possible(), Effect::Unknown, 0, 1),
        (possible(), Effect::Unchanged, 0, 0),
    ] {
        let mut ledger = Ledger::default();
        let batch = ledger.begin(vec![intent.clone()]);
        assert_eq!(ledger.owed().len(), 1, "{intent:?} is written ahead");
        ledger.commit(batch, &[effect]);
        let left = (ledger.debts.len(), ledger.possible_changes.len());
        assert_eq!(left, (debts, undecided), "{intent:?}, {effect:?}");
    }
}

#[test]
fn a_possible_change_is_resolved_only_by_a_known_effect() {
    for (effect, left) in
        [(Effect::Changed, (1, 0)), (Effect::Unchanged, (0, 0)), (Effect::Unknown, (0, 1))]
    {
        let mut ledger = Ledger::default();
        drop(ledger.begin(vec![possibly(upgrade(Restart))]));
        ledger.resolve("Package[lib]", effect);
        assert_eq!((ledger.debts.len(), ledger.possible_changes.len()), left, "{effect:?}");
    }
}

#[test]
fn a_batch_that_changed_nothing_keeps_what_earlier_batches_left() {
    let mut ledger = Ledger::default();
    ledger.owe(&edit(Reload));
    drop(ledger.begin(vec![possibly(upgrade(Restart))]));
    let before = ledger.clone();
    let batch = ledger.begin(vec![Intent::Change(edit(Restart)), possibly(upgrade(Restart))]);
    ledger.commit(batch, &[Effect::Unchanged; 2]);
    assert_eq!(ledger, before);
}

#[test]
fn a_restart_beats_a_reload_in_either_order() {
    for (changes, operation, cause) in [
        ([edit(Reload), upgrade(Restart)], Restart, "Package[lib]"),
        ([edit(Restart), upgrade(Reload)], Restart, "File[a]"),
        ([edit(Reload), upgrade(Reload)], Reload, "File[a]"),
    ] {
        let debt = debt_after(&changes.map(Step::Change));
        assert_eq!((debt.operation, debt.cause.as_str()), (operation, cause));
    }
}

#[test]
fn an_attempt_records_what_ran_and_a_later_change_outdates_it() {
    for (activity, attempt) in [
        (running("first"), Attempt::Against("first".into())),
        (Activity::Stopped, Attempt::WhileDown),
        (Activity::Crashed, Attempt::WhileDown),
        (Activity::Unsettled, Attempt::Inconclusive),
    ] {
        let mut steps = vec![Step::Change(edit(Restart)), Step::Try(activity)];
        assert_eq!(debt_after(&steps).attempt, attempt);
        steps.push(Step::Change(edit(Restart)));
        assert_eq!(debt_after(&steps).attempt, Attempt::Inconclusive);
    }
}

#[test]
fn a_debt_is_due_unless_a_start_has_paid_it_or_will() {
    let against_first = || Attempt::Against("first".into());
    for (operation, attempt, should_run, activity, is_due) in [
        (Restart, Attempt::None, Some(true), running("second"), true),
        (Restart, Attempt::None, Some(false), running("first"), false),
        (Restart, Attempt::None, Some(true), Activity::Stopped, false),
        (Restart, Attempt::None, None, Activity::Unsettled, true),
        (Restart, Attempt::None, None, Activity::Crashed, false),
        (Restart, Attempt::Inconclusive, None, running("second"), true),
        (Restart, Attempt::WhileDown, None, running("second"), false),
        (Restart, against_first(), None, running("first"), true),
        (Restart, against_first(), None, running("second"), false),
        (Restart, against_first(), None, Activity::Crashed, true),
        (Restart, against_first(), None, Activity::Stopped, false),
        (Reload, against_first(), None, running("first"), true),
        (Reload, against_first(), None, Activity::Crashed, false),
    ] {
        let debt = Debt { attempt, ..debt_after(&[Step::Change(edit(operation))]) };
        let due = debt.due(should_run, &activity);
        assert_eq!(due, is_due.then_some(operation), "{debt:?}, {should_run:?}, {activity:?}");
    }
}

#[test]
fn a_rollback_goes_back_to_the_first_checkpoint() {
    let changes = [edit_from("one", Restart), edit_from("two", Restart)];
    let first = [Saved { sequence: Some(1), ..changes[0].checkpoints[0].clone() }];
    let debt = debt_after(&changes.map(Step::Change));
    assert_eq!(Vec::from_iter(debt.rollback.fallback().unwrap().saved.values().cloned()), first);
    assert!(debt.can_roll_back());
    assert!(!debt_after(&[Step::Change(upgrade(Restart))]).can_roll_back());
}

#[test]
fn after_a_rollback_only_a_service_that_never_left_its_old_state_owes_nothing() {
    use ConfigFault::{Broke, Rejected};
    use Step::{Change, Fail};
    let attempt = || Step::Try(running("first"));
    let undo = || Change(Consequences { checkpoints: Vec::new(), ..edit(Restart) });
    let table = [
        (vec![Change(edit(Restart)), attempt(), Fail(Rejected)], running("first"), None),
        (vec![Change(edit(Restart)), attempt(), Fail(Rejected), undo()], running("first"), None),
        (vec![Change(edit(Restart)), attempt(), Fail(Broke)], running("first"), None),
        (vec![Change(edit(Restart)), attempt(), Fail(Broke)], running("second"), Some(Restart)),
        (vec![Change(edit(Reload)), attempt(), Fail(Rejected)], running("first"), None),
        (vec![Change(edit(Reload)), attempt(), Fail(Broke)], running("first"), Some(Reload)),
        (vec![Change(edit(Reload)), attempt(), Fail(Broke)], Activity::Crashed, Some(Restart)),
        // The first reload may have gone through before datum was killed.
        (
            vec![Change(edit(Reload)), attempt(), attempt(), Fail(Rejected)],
            running("first"),
            Some(Reload),
        ),
        (
            vec![Change(edit(Reload)), attempt(), Change(edit(Restart)), attempt(), Fail(Rejected)],
            running("first"),
            Some(Restart),
        ),
        // The upgrade is not undone, so its restart is still owed.
        (
            vec![Change(upgrade(Restart)), Change(edit(Restart)), attempt(), Fail(Rejected)],
            running("first"),
            Some(Restart),
        ),
    ];
    for (row, (steps, activity, owed)) in table.into_iter().enumerate() {
        let debt = debt_after(&steps);
        assert!(debt.is_rolling_back(), "row {row}");
        let left = debt.end_rollback(&activity);
        assert_eq!(left.as_ref().map(|debt| debt.operation), owed, "row {row}");
        assert!(left.is_none_or(|debt| !debt.is_rolling_back() && !debt.can_roll_back()));
    }
}

#[test]
fn format_1_is_read_and_written_as_it_was() {
    for stored in [
        include_str!("../../../../tests/fixtures/format-1/state/owed.json"),
        include_str!("../../../../tests/fixtures/format-1/state-with-rollback/owed.json"),
    ] {
        let ledger: Ledger = serde_json::from_str(stored).unwrap();
        assert_eq!(serde_json::to_string(&ledger).unwrap(), stored);
    }
}

#[test]
fn targets_of_different_types_keep_their_debts_apart() {
    let name = || NAME.to_owned();
    let targets = [
        Target::Unit(name()),
        Target::Package(name()),
        Target::Named("Job", name()),
        Target::Named("Queue", name()),
    ];
    let keys: HashSet<_> = targets.iter().map(debt_key).collect();
    assert_eq!(keys.len(), targets.len());
    assert_eq!(debt_key(&targets[0]), NAME);
}
