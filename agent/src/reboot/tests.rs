use std::time::Duration;

use super::decide::Obstacle;
use super::record::{Attempt, Claim, Record};
use super::*;
use crate::report::Mode;
use crate::settings::RebootMode;
use crate::windows::Wait;

fn kernel(version: u32) -> Causes {
    Causes::from([("Package[kernel]".into(), version.to_string())])
}

/// Nothing stands in the way of a reboot.
fn ready(causes: &Causes, reboot: RebootMode) -> Situation<'_> {
    Situation {
        reboot,
        mode: Mode::Enforce,
        causes,
        is_paused: false,
        health: Health::Sound,
        has_windows: true,
        wait: None,
        transaction: None,
    }
}

#[test]
fn each_mode_reboots_only_when_the_table_says() {
    const CLOSED: Wait = Wait { until: None };
    static NO_CAUSE: Causes = Causes::new();
    use Decision::{Nothing, Reboot};
    let wait = Decision::Wait;
    let both = |obstacle: Obstacle| [wait(obstacle.clone()), wait(obstacle)];
    type Edit = fn(&mut Situation<'_>);
    // Each row ends with the decisions of `maintenance` and of `automatic`.
    let rows: [(Edit, _); 9] = [
        (|_| {}, [Reboot, Reboot]),
        (|it| it.causes = &NO_CAUSE, [Nothing, Nothing]),
        (|it| it.wait = Some(CLOSED), [wait(Obstacle::Window(CLOSED)), Reboot]),
        (|it| it.has_windows = false, [wait(Obstacle::NoWindows), Reboot]),
        (|it| it.is_paused = true, both(Obstacle::Paused)),
        (|it| it.mode = Mode::Observe, both(Obstacle::Observing)),
        (|it| it.health = Health::Failed, both(Obstacle::Failed)),
        (|it| it.health = Health::Untried, [Reboot, Reboot]),
        (|it| it.transaction = Some("apt".into()), both(Obstacle::Transaction("apt".into()))),
    ];
    let causes = kernel(1);
    for (row, (edit, expected)) in rows.into_iter().enumerate() {
        let decision = |reboot| {
            let mut situation = ready(&causes, reboot);
            edit(&mut situation);
            decide(situation, &Record::default())
        };
        assert_eq!(
            [RebootMode::Maintenance, RebootMode::Automatic].map(decision),
            expected,
            "{row}"
        );
        assert_eq!(
            [RebootMode::Never, RebootMode::Manual].map(decision),
            [Nothing, Nothing],
            "{row}"
        );
    }
}

/// Counts the reboots of a host on which each boot is up for `minutes`, and then finds a cause.
fn reboots(minutes: u64, version_on_boot: fn(u32) -> u32) -> u32 {
    let (mut record, mut boot) = (Record::default(), 0);
    for _ in 0..10 {
        let (boot_id, causes) = (boot.to_string(), kernel(version_on_boot(boot)));
        record.follow_boot(&boot_id);
        record.follow_uptime(Duration::from_secs(minutes * 60), &Causes::new());
        if decide(ready(&causes, RebootMode::Automatic), &record) == Decision::Reboot {
            record.attempt = Some(Attempt { boot_id, causes });
            boot += 1;
        }
    }
    boot
}

#[test]
fn no_host_reboots_in_a_loop() {
    assert_eq!(reboots(1, |_| 7), 1, "the cause comes back at once");
    assert_eq!(reboots(600, |_| 7), 1, "the cause comes back later");
    assert_eq!(reboots(1, |boot| boot), 3, "the cause looks new each time");
    assert_eq!(reboots(1, |boot| boot % 2), 3, "two causes take turns");
    assert_eq!(reboots(600, |boot| boot), 10, "a host that settles may be patched again");

    let mut record = Record::default();
    record.in_a_row = 3;
    record.follow_uptime(Duration::from_secs(1 << 20), &kernel(1));
    assert_eq!(record.in_a_row, 3, "waiting alone doesn't end a row");
}

#[test]
fn a_slot_is_given_back_only_unused_or_after_a_sound_pass_on_a_new_boot() {
    use Health::{Failed, Sound, Untried};
    // The slot was claimed on the boot "old".
    for (case, asked_systemd, boot, health, expected) in [
        ("the window closed while etcd was down", false, "old", Failed, true),
        ("the host is going down", true, "old", Sound, false),
        ("it came back", true, "new", Sound, true),
        ("it came back failed", true, "new", Failed, false),
        ("it came back paused, with a service down", true, "new", Untried, false),
        ("the power was cut before the reboot", false, "new", Sound, true),
        ("the power was cut, and it came back failed", false, "new", Failed, false),
    ] {
        let mut record = Record::default();
        record.claim =
            Some(Claim { group: "web".into(), host: "web1".into(), boot_id: "old".into() });
        record.attempt =
            asked_systemd.then(|| Attempt { boot_id: "old".into(), causes: kernel(1) });
        record.follow_boot(boot);
        assert_eq!(record.should_release(boot, health), expected, "{case}");
    }
}
