//! The agent as a process: settings, signals, timeouts and its HTTP port.

use crate::host::Host;
use crate::support::{PROGRAM, Run, manifests};

const FILE: &str = "File[f] {path: /srv/f, content: right}";
const DRIFT_IS_REPAIRED: &str =
    "echo edit >/srv/f; timeout 60 sh -c 'until grep right /srv/f; do sleep .05; done'";

fn slow_package(host: &crate::host::Host) {
    host.write(
        "/build/slow/DEBIAN/postinst",
        "#!/bin/sh\ntouch /run/started; until [ -e /run/release ]; do sleep .1; done\n",
    );
    host.sh("chmod +x /build/slow/DEBIAN/postinst; mkdeb slow 1; apt-get update -qq");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn wrong_settings_stop_the_start_but_not_a_running_agent() {
    let host = Host::boot();
    host.declare(FILE).start_agent("");
    host.wait_until("converged");
    host.run("datum agent").exits(1).says("already running");
    host.sh("echo 'hots: x' >>/etc/datum/agent.yaml; systemctl reload datum");
    host.wait_for_log("the old settings stay in force: /etc/datum/agent.yaml:2: unknown key");
    host.sh(DRIFT_IS_REPAIRED);
    host.wait_for("systemctl status datum | grep 'Status: .*old settings'");
    host.sh("datum pause; datum resume; datum status | grep 'agent  *running'");
    host.sh("not systemctl restart datum; datum status | grep 'agent  *not running'");
    host.wait_for_log("did you mean \\`host\\`");

    host.sh("sed -i s/hots/host/ /etc/datum/agent.yaml; systemctl start datum");
    host.sh("echo 'metrics: {listen: 0.0.0.0:10056, textfile: /run/datum.prom}' >>/etc/datum/agent.yaml; systemctl reload datum");
    host.wait_for("curl -fsS 127.0.0.2:10056/metrics | cmp - /run/datum.prom");
    host.shows(
        "stat -c %a /run/datum.prom; systemctl stop datum; systemctl show datum -P ExecMainStatus",
        "644\n0",
    );
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_busy_port_is_a_warning() {
    let host = Host::boot();
    host.sh("systemd-run -q --unit squatter --socket-property ListenStream=127.0.0.1:10056 sleep infinity");
    host.declare(FILE).start_agent("");
    host.wait_for("datum status 2>&1 | grep 'warning: .*127.0.0.1:10056'");
    host.sh(&format!("systemctl stop squatter.socket; {DRIFT_IS_REPAIRED}"));
    host.wait_until("converged");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn slow_and_endless_clients_hold_up_nothing() {
    let host = Host::boot();
    host.declare(FILE).start_agent("");
    host.wait_until("converged");
    let open = "ls /proc/$(systemctl show datum -P MainPID)/fd | wc -l";
    host.sh(&format!(
        "for n in $(seq 300); do exec {{fd}}<>/dev/tcp/127.0.0.1/10056; printf 'GET /metrics HT' >&$fd; done
         not timeout 60 sh -c \"printf 'GET / HTTP/1.1\\r\\n'; yes a: b\" >/dev/tcp/127.0.0.1/10056
         curl -fsS -m 5 localhost:10056/metrics; test $({open}) -lt 70; {DRIFT_IS_REPAIRED}"
    ));
    host.shows("curl -s -o /dev/null -w '%{http_code}' localhost:10056/", "404");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_long_apt_run_trips_no_watchdog_and_survives_a_restart_of_the_agent() {
    let host = Host::boot();
    slow_package(&host);
    host.write("/etc/systemd/system/datum.service.d/a.conf", "[Service]\nWatchdogSec=2s\n");
    host.declare("Package[slow] {}").start_agent("");
    host.wait_for("test -e /run/started");
    host.shows(
        "sleep 5; systemctl show datum -P NRestarts,StatusText | sort",
        "0\napplying Package[slow]",
    );
    host.sh("systemctl restart datum; touch /run/release");
    host.wait_until("converged");
    host.shows("dpkg --audit; journalctl -u datum | grep -c 'Failed with' || true", "0");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_timeout_fails_the_resource_and_leaves_dpkg_to_finish() {
    let host = Host::boot();
    slow_package(&host);
    host.service("hangs", "Type=notify\nExecStart=/bin/sleep infinity");
    host.declare(&format!("Package[slow] {{}}\nService[hangs] {{state: running}}\n{FILE}"));
    host.start_agent("reconciliation: {actionTimeout: 3s}");
    host.wait_until("failed");
    host.status()
        .fails("Package[slow]", "left to finish")
        .fails("Service[hangs]", "did not finish in 3s");
    host.sh("grep right /srv/f; touch /run/release");
    host.wait_for("journalctl -q 'DATUM_RESOURCE=Package[slow]' DATUM_STATE=converged | grep .");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_agent_can_manage_its_own_drop_in() {
    let host = Host::boot();
    host.declare("
        Directory[d] {path: /etc/systemd/system/datum.service.d}
        File[d] {path: /etc/systemd/system/datum.service.d/a.conf, content: \"[Service]\\nNice=5\\n\"}
        Service[datum] {state: running} ; restartOn: File[d]").start_agent("");
    host.wait_for_log("start pass converged");
    host.shows(
        "ps -o nice= -C datum; journalctl -u datum -o cat | grep -c '^datum .* started'",
        "5\n2",
    );
    host.status().owes(&[]);
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_corrupt_or_full_state_directory_does_not_end_the_agent() {
    let host = Host::boot();
    host.sh("mkdir /var/lib/datum; mount -t tmpfs -o size=256k,mode=700 none /var/lib/datum
             for name in source pause report owed; do echo torn >/var/lib/datum/$name.json; done");
    host.declare(FILE).start_agent("");
    host.wait_until("converged");
    host.shows("ls /var/lib/datum | grep -c corrupt-", "4");
    host.sh("cat /dev/zero >/var/lib/datum/filler || echo edit >/srv/f");
    host.wait_for_log("the disk is full");
    host.sh("grep edit /srv/f; rm /var/lib/datum/filler; systemctl reload datum");
    host.wait_for("grep right /srv/f");
}

/// On this machine, in a temporary directory: a test host's `/proc/sys` is read-only.
#[test]
#[ignore = "needs root: run tests/run"]
fn an_agent_outside_systemd_logs_to_stderr_and_says_when_watches_run_out() {
    let directory = tempfile::tempdir().unwrap();
    let at = directory.path().display();
    let settings = format!(
        "source: {{path: {at}/m.yaml}}\nreconciliation: {{interval: 1s}}\nmetrics: {{listen: none}}\nstate: {at}/state"
    );
    std::fs::write(directory.path().join(".agent"), settings).unwrap();
    std::fs::write(
        directory.path().join("m.yaml"),
        manifests(&FILE.replace("/srv", &at.to_string())),
    )
    .unwrap();
    // The limit that is lowered is that of the new user namespace alone.
    let script = "echo 1 >/proc/sys/user/max_inotify_watches; \"$0\" agent --config .agent &
                  for round in 1 2; do rm -f f; timeout 60 sh -c 'until grep -s right f; do sleep .05; done'; done
                  kill $!; wait $!";
    let mut unshare = std::process::Command::new("unshare");
    let run = Run::from(
        unshare
            .args(["-Ur", "sh", "-ec", script, PROGRAM])
            .current_dir(directory.path())
            .output()
            .unwrap(),
    );
    run.exits(0)
        .says("watches have run out")
        .says("info: File[f] created")
        .says("schedule pass changed");
}
