//! What the agent does about drift.

use crate::host::Host;

const SLEEP: &str = "ExecStart=/bin/sleep infinity";
const FILE: &str = "File[f] {path: /srv/f, content: right}";
const REPAIRED: &str = "grep right /srv/f";

fn enforcing(host: &Host, lines: &str, settings: &str) {
    host.declare(lines).start_agent(settings);
    host.wait_until("converged");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn files_are_repaired_however_they_are_disturbed_and_then_it_sleeps() {
    let host = Host::boot();
    host.sh("mkdir -p /srv/real; ln -s real /srv/link");
    enforcing(
        &host,
        "
        Directory[a] {path: /srv/link/a}
        Directory[b] {path: /srv/link/a/b, mode: 750} ; requires: Directory[a]
        File[f] {path: /srv/link/a/b/f, content: right} ; requires: Directory[b]",
        "",
    );
    for drift in [
        "echo edit >/srv/new; mv /srv/new /srv/real/a/b/f",
        "mv /srv/real/a /srv/moved",
        "echo edit >/srv/real/a/b/f",
        "rm -r /srv/real/a || true",
        "mkdir /srv/other; ln -sfn other /srv/link",
    ] {
        host.sh(drift);
        host.wait_for("grep right /srv/link/a/b/f && test $(stat -c %a /srv/link/a/b) = 750");
        host.wait_until("converged");
    }
    host.sh("mkdir -p /srv/undeclared");
    host.declare("File[g] {path: /srv/undeclared/g, content: right}");
    host.wait_for("grep right /srv/undeclared/g");
    host.sh("rm -r /srv/undeclared || mv /srv/undeclared /srv/gone");
    host.wait_until("failed");
    host.sh("mkdir /srv/undeclared");
    host.wait_for("grep right /srv/undeclared/g");
    host.wait_for_sleep();
}

#[test]
#[ignore = "needs root: run tests/run"]
fn units_of_every_type_are_followed_without_a_dbus_daemon() {
    let host = Host::boot();
    host.sh("systemctl mask --now dbus.socket dbus.service");
    host.service("it", SLEEP);
    host.service("off", SLEEP);
    host.write("/etc/systemd/system/it.timer", "[Timer]\nOnCalendar=yearly\n");
    enforcing(
        &host,
        "
        Service[it] {state: running, enabled: true} ; settle: 0s
        Service[it.timer] {state: running} ; settle: 0s
        Service[off] {state: stopped, enabled: false}",
        "",
    );
    for (drift, repaired) in [
        ("systemctl stop it.timer", "systemctl is-active it.timer"),
        ("systemctl kill -s KILL it", "test $(wc -l </var/log/it.starts) = 2"),
        ("rm /etc/systemd/system/*/it.service", "ls /etc/systemd/system/*/it.service"),
        ("systemctl daemon-reexec; systemctl start off", "not systemctl is-active off"),
        ("systemctl enable off", "not systemctl is-enabled off"),
    ] {
        host.sh(drift);
        host.wait_for(repaired);
    }
    host.wait_for_sleep();
    let passes = "curl -fsS localhost:10056/metrics | grep ^datum_passes_total | sort";
    let before = host.sh(passes);
    host.sh("systemctl restart it");
    host.wait_for_sleep();
    host.shows(passes, &before);
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_fight_is_one_report_and_not_a_restart_a_second() {
    let host = Host::boot();
    host.service("it", SLEEP);
    enforcing(
        &host,
        &format!("{FILE}\nService[it] {{state: running}} ; restartOn: File[f] ; settle: 0s"),
        "",
    );
    host.sh("for second in $(seq 20); do echo wrong >/srv/f; sleep 1; done");
    // One start, six repairs in the first minute, then one each after 2, 4 and 8 seconds.
    assert!((7..=10).contains(&host.starts("it")), "{}", host.starts("it"));
    host.status().has("File[f]", "contested", true).has("Service[it]", "contested", false);
    host.wait_for_metric("datum_resources_contested 1");
    host.shows("journalctl -u datum | grep -c 'is contested'", "1");
    host.wait_for(REPAIRED);
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_service_that_keeps_failing_is_retried_ever_less_often() {
    let host = Host::boot();
    host.service("it", "ExecStart=/bin/false");
    host.declare("Service[it] {state: running}").start_agent("");
    host.wait_until("failed");
    host.sh("sleep 8");
    assert!((2..=4).contains(&host.starts("it")), "{}", host.starts("it"));
    host.status().has("Service[it]", "contested", false);
}

#[test]
#[ignore = "needs root: run tests/run"]
fn broken_manifests_never_replace_the_last_good_ones_even_across_a_restart() {
    let host = Host::boot();
    host.write("/m/text", "right");
    enforcing(&host, "File[f] {path: /srv/f, source: text}", "");
    host.sh("echo half >/m/text; echo 'typo: [' >/m/new.yaml");
    host.wait_until("degraded");
    host.wait_for_log("/m/new.yaml:");
    for restart in ["true", "systemctl restart datum"] {
        host.sh(&format!("{restart}; echo edit >/srv/f"));
        host.wait_for(REPAIRED);
        host.wait_until("degraded");
        host.status().exits(0).says("/m/new.yaml:");
    }
    host.sh("cp -r /m /next; rm /next/new.yaml; mv /m /old; mv /next /m");
    host.wait_for("grep half /srv/f");
    host.sh(
        "mkdir /m/sub; sleep 0.5; sed s/f$/g/ /m/site.yaml | sed s,/srv/f,/srv/g, >/m/sub/g.yaml",
    );
    host.wait_for("grep half /srv/g");
    host.wait_until("converged");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_pause_stops_changes_but_not_reports_until_it_is_lifted_or_runs_out() {
    let host = Host::boot();
    enforcing(&host, FILE, "");
    host.sh(
        "datum pause --for 1h --reason 'disk swap'; echo edit >/srv/f; systemctl restart datum",
    );
    host.wait_until("drifted");
    host.wait_for_metric("datum_paused 1");
    assert_eq!(host.status().exits(2).json()["paused"]["reason"], "disk swap");
    host.sh("grep edit /srv/f; systemctl status datum | grep 'disk swap'; datum resume");
    host.wait_for(REPAIRED);

    host.sh("datum pause; echo edit >/srv/f");
    host.run("datum converge").exits(0).says("the agent is paused");
    host.sh("datum pause --for 3s; echo edit >/srv/f");
    host.wait_for(REPAIRED);
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_pause_takes_hold_in_the_middle_of_a_pass() {
    let host = Host::boot();
    host.service(
        "slow",
        &format!("ExecStartPre=/bin/sh -c 'until [ -e /run/release ]; do sleep .1; done'\n{SLEEP}"),
    );
    host.declare(&format!("File[early] {{path: /srv/early}}\nService[slow] {{state: running}}\n{FILE} ; requires: Service[slow]"));
    host.start_agent("");
    // Told while the pass is still running.
    host.wait_for_log("File[early] created");
    host.wait_for("test -e /var/log/slow.starts");
    host.run("datum pause").exits(0).says("still running");
    host.sh("touch /run/release");
    host.wait_until("drifted");
    host.sh("test ! -e /srv/f");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn an_emptied_directory_is_not_taken_for_a_wish_to_manage_nothing() {
    let host = Host::boot();
    enforcing(&host, FILE, "");
    host.sh("rm /m/*");
    host.wait_until("degraded");
    host.sh("echo edit >/srv/f");
    host.wait_for(REPAIRED);
    host.sh("touch /m/nothing.yaml");
    host.wait_for_metric("datum_resources_total 0");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn manifests_are_followed_through_every_symlink() {
    let host = Host::boot();
    host.declare(FILE);
    host.sh("cd /srv; mv /m v1; ln -s v1 current; ln -s /srv/current /m; mkdir v2
             sed s/right/second/ v1/site.yaml >outside.yaml; ln -s ../outside.yaml v2/site.yaml");
    host.start_agent("");
    host.wait_for(REPAIRED);
    host.sh("cd /srv; ln -s v2 next; mv -T next current");
    host.wait_for("grep second /srv/f");
    host.sh("sed -i s/second/third/ /srv/outside.yaml");
    host.wait_for("grep third /srv/f");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn observe_mode_reports_and_changes_nothing() {
    let host = Host::boot();
    host.declare(FILE).start_agent("reconciliation: {mode: observe}");
    host.wait_until("drifted");
    host.sh("test ! -e /srv/f; printf right >/srv/f");
    host.wait_until("converged");
    host.wait_for_metric("datum_mode{mode=\"observe\"} 1");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn without_watches_the_interval_finds_drift_and_a_due_reboot() {
    let host = Host::boot();
    enforcing(&host, FILE, "reconciliation: {watch: false, interval: 2s}");
    host.sh("echo edit >/srv/f; touch /run/reboot-required");
    host.wait_for_log("schedule pass changed");
    host.sh(REPAIRED);
    host.wait_until("awaiting-reboot");
    host.wait_for_metric("datum_reboot_required 1");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn it_does_not_react_during_someone_elses_package_transaction() {
    let host = Host::boot();
    enforcing(&host, FILE, "");
    host.sh("apt-get -y -o 'DPkg::Pre-Invoke::=echo edit >/srv/f; until [ -e /run/release ]; do sleep .1; done' install tree >/dev/null 2>&1 &");
    host.wait_for_log("waiting: apt-get");
    host.wait_until("drifted");
    host.run("datum status").says("repairs are waiting: apt-get");
    host.sh("grep edit /srv/f; touch /run/release");
    host.wait_for(REPAIRED);
}

#[test]
#[ignore = "needs root: run tests/run"]
fn it_does_not_react_while_the_system_shuts_down() {
    let host = Host::boot();
    host.service("it", SLEEP);
    host.service("slow", &format!("{SLEEP}\nExecStop=/bin/sleep 600\nTimeoutStopSec=600"));
    // Ordered so that the agent is the last to be stopped.
    host.write("/etc/systemd/system/slow.service.d/a.conf", "[Unit]\nAfter=datum.service\n");
    enforcing(&host, "Service[it] {state: running}", "");
    host.sh("systemctl start slow; systemctl poweroff");
    host.wait_for_log("the system is shutting down");
    host.status().exits(0);
}

#[test]
#[ignore = "needs root: run tests/run"]
fn lost_events_are_said_and_made_up_for() {
    let host = Host::boot();
    enforcing(&host, FILE, "");
    host.sh("agent=$(systemctl show datum -P MainPID); kill -STOP $agent; cd /srv; touch a b
             for n in $(seq $(cat /proc/sys/fs/inotify/max_queued_events)); do : >a; : >b; done
             echo edit >f; kill -CONT $agent");
    host.wait_for_log("overflowed");
    host.wait_for(REPAIRED);
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_manual_pass_at_a_path_feeds_neither_the_metrics_nor_the_last_good_manifests() {
    let host = Host::boot();
    enforcing(&host, FILE, "");
    host.write("/other/a.yaml", &crate::support::manifests("File[x] {path: /no/x}"));
    host.run("datum converge /other").exits(1);
    host.status().is("failed");
    host.wait_until("converged");
    host.sh("echo edit >/srv/f");
    host.wait_for(&format!("{REPAIRED} && datum status"));
}
