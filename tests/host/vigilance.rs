//! Whatever the agent can no longer see is looked at again or reported.

use crate::host::Host;

const FILE: &str = "File[f] {path: /srv/a/f, content: right}";
const REPAIRED: &str = "grep right /srv/a/f";
const AGENT: &str = "$(systemctl show datum -P MainPID)";

fn enforcing(lines: &str, settings: &str) -> Host {
    let host = Host::boot();
    host.sh("mkdir -p /srv/a");
    host.declare(lines).start_agent(settings);
    host.wait_until("converged");
    host
}

/// Mounts a FUSE filesystem whose server never answers. Stopping the unit `dead` ends that.
fn mount_dead_filesystem(host: &Host, path: &str) {
    host.write(
        "/root/dead.sh",
        "exec 3<>/dev/fuse; mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 dead $1
         exec sleep infinity",
    );
    host.sh(&format!("test -e /dev/fuse || mknod /dev/fuse c 10 229; systemd-run -u dead sh -e /root/dead.sh {path}"));
    host.wait_for("grep ' fuse dead ' /proc/self/mountinfo");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_file_that_never_goes_quiet_does_not_hold_back_new_manifests() {
    let host = enforcing(FILE, "");
    host.sh(
        "systemd-run sh -c 'while :; do date >>/m/.sync.log; touch /m/site.yaml; sleep .1; done'",
    );
    host.wait_for("test -e /m/.sync.log");
    host.sh("sed -i s/right/second/ /m/site.yaml");
    host.wait_for("grep second /srv/a/f");
    host.wait_until("converged");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn manifests_that_keep_changing_are_reported_and_taken_up_when_they_stop() {
    let host = enforcing(FILE, "");
    host.write("/root/edit.sh", "while :; do sed -i \"s/content: [a-z0-9]*/content: v$(date +%s%N)/\" /m/site.yaml; sleep .1; done");
    host.sh("systemd-run -u editor sh /root/edit.sh");
    host.wait_until("degraded");
    host.wait_for("datum status | grep 'still being written'");
    host.sh("systemctl stop editor; sed -i 's/content: [a-z0-9]*/content: last/' /m/site.yaml");
    host.wait_for("grep last /srv/a/f");
    host.wait_until("converged");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_directory_that_was_replaced_during_an_overflow_is_watched_again() {
    let host = enforcing(FILE, "");
    host.sh(&format!(
        "kill -STOP {AGENT}; cd /srv
         for n in $(seq $(cat /proc/sys/fs/inotify/max_queued_events)); do : >x; : >y; done
         rm -r a; mkdir a; kill -CONT {AGENT}"
    ));
    host.wait_for_log("overflowed");
    host.wait_for(REPAIRED);
    host.wait_for_sleep();
    host.sh("echo edit >/srv/a/f");
    host.wait_for(REPAIRED);
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_mount_over_a_managed_path_is_noticed_and_so_is_its_removal() {
    let host = enforcing(FILE, "");
    for change in [
        "mount -t tmpfs -o mode=755 none /srv/a",
        "echo edit >/srv/a/f",
        "mkdir /run/under; mount --bind /srv /run/under; echo edit >/run/under/a/f; umount -l /srv/a",
        "echo edit >/srv/a/f",
    ] {
        host.wait_for_sleep();
        host.sh(change);
        host.wait_for(REPAIRED);
    }
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_unit_that_hangs_while_starting_again_is_drift() {
    let host = Host::boot();
    host.service(
        "it",
        "ExecStartPre=/bin/sh -c 'while [ -e /run/hang ]; do sleep .1; done'
         ExecStart=/bin/sleep infinity\nTimeoutStartSec=infinity",
    );
    host.declare("Service[it] {state: running} ; settle: 0s").start_agent("");
    host.wait_until("converged");
    host.sh("touch /run/hang; systemctl restart --no-block it");
    host.wait_until("drifted");
    host.status().exits(2).has("Service[it]", "state", "drifted");
    host.sh("rm /run/hang");
    host.wait_until("converged");
    assert_eq!(host.starts("it"), 2);
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_first_line_of_status_says_when_the_agent_has_died() {
    let host = Host::boot();
    host.write("/etc/systemd/system/datum.service.d/a.conf", "[Service]\nRestart=no\n");
    host.declare("File[f] {path: /srv/f}").start_agent("");
    host.wait_until("converged");
    for (command, agent, headline) in [
        (
            "systemctl kill -s STOP datum",
            "suspended",
            "the agent is suspended; the last known state is converged",
        ),
        (
            "systemctl kill -s KILL datum",
            "died",
            "the agent has died; the last known state is converged",
        ),
        ("systemctl start datum", "running", "converged"),
        ("systemctl stop datum", "stopped", "converged"),
    ] {
        host.sh(command);
        host.wait_for(&format!("datum status | sed -n 1p | grep -x '{}: {headline}'", host.name()));
        assert_eq!(host.status().json()["agent"], agent);
    }
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_pass_that_overruns_shows_while_it_is_still_running() {
    let host =
        enforcing(FILE, "reconciliation: {timeout: 5s}\nmetrics: {textfile: /run/datum.prom}");
    host.sh(
        "systemd-run -u holder flock /var/lib/datum/lock sh -c 'touch /run/held; sleep infinity'",
    );
    host.wait_for("test -e /run/held");
    host.sh("echo edit >/srv/a/f");
    host.wait_for_metric("datum_pass_overrunning 1");
    host.wait_until("failed");
    host.wait_for("grep '^datum_pass_overrunning 1' /run/datum.prom");
    host.wait_for(
        "{ datum status || true; } | grep 'still running after 5s .* waiting for the lock'",
    );
    assert_eq!(host.status().exits(1).json()["hostState"], "failed");

    host.sh("systemctl stop holder");
    host.wait_for(&format!("{REPAIRED} && datum status"));
    host.wait_until("converged");
    host.wait_for_metric("datum_pass_overrunning 0");
    host.wait_for("curl -fsS localhost:10056/metrics | grep '^datum_pass_overruns_total [1-9]'");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_manual_pass_that_overruns_shows_in_status_and_keeps_a_lock_that_was_deleted() {
    let host = Host::boot();
    host.service("it", "Type=notify\nExecStart=/bin/sleep infinity\nTimeoutStartSec=infinity");
    host.write("/etc/datum/agent.yaml", "reconciliation: {timeout: 5s}");
    host.declare("Service[it] {state: running}").sh("systemd-run datum converge /m");
    host.wait_for("{ datum status || true; } | grep 'converge /m.* is still running after 5s'");
    for deletion in ["rm /var/lib/datum/lock", "rm -r /var/lib/datum"] {
        host.sh(deletion);
        host.converge().exits(3).says("before that file was deleted");
    }
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_agent_stays_the_only_one_and_carries_on_after_its_state_directory_is_deleted() {
    let host = Host::boot();
    host.write("/m/text", "right");
    host.declare("File[f] {path: /srv/f, source: text}").start_agent("");
    host.wait_until("converged");
    host.wait_for_sleep();
    host.run("rm -r /var/lib/datum; timeout 60 datum agent").exits(1).says("already running");
    host.wait_for(
        "datum status | grep 'agent  *running' && datum status | grep 'last pass  *converged'",
    );
    host.sh("echo edit >/srv/f");
    host.wait_for("grep right /srv/f");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn repairs_go_on_while_the_source_and_the_textfile_are_on_a_dead_mount() {
    let host = enforcing(FILE, "metrics: {textfile: /m/.datum.prom}");
    mount_dead_filesystem(&host, "/m");
    host.wait_until("degraded");
    host.sh("echo edit >/srv/a/f");
    host.wait_for(REPAIRED);
    host.wait_for("datum status 2>&1 | grep \"can't write the metrics .* did not answer\"");
    host.run("datum status").says("the source /m did not answer").says("can't watch the source");

    host.sh("systemctl stop dead; umount -l /m");
    host.wait_until("converged");
    host.sh("sed -i s/right/second/ /m/site.yaml");
    host.wait_for("grep second /srv/a/f");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_fifo_as_a_manifest_as_the_textfile_or_as_the_settings_holds_up_nothing() {
    let host = enforcing(FILE, "metrics: {textfile: /run/datum.prom}");
    host.sh(
        "mkfifo /run/fifo /run/datum.prom.new; mv /run/fifo /run/datum.prom; mkfifo /m/pipe.yaml",
    );
    host.wait_until("degraded");
    host.run("datum status").says("not a regular file");
    host.wait_for("test -f /run/datum.prom");
    host.sh("rm /etc/datum/agent.yaml; mkfifo /etc/datum/agent.yaml; systemctl reload datum");
    host.wait_for_log("the old settings stay in force");
    host.sh("echo edit >/srv/a/f");
    host.wait_for(REPAIRED);
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_loss_of_systemds_socket_is_a_warning_until_the_socket_is_back() {
    let host = Host::boot();
    host.service("it", "ExecStart=/bin/sleep infinity");
    host.sh("systemctl start it");
    host.start_agent("");
    host.sh("mv /run/systemd/private /run/systemd/away");
    host.declare("Service[it] {state: running} ; settle: 0s");
    let warning = "{ datum status 2>&1 || true; } | grep 'changes to units may be found late'";
    host.wait_for(warning);
    host.sh("mv /run/systemd/away /run/systemd/private; systemctl stop it");
    host.wait_for(&format!("systemctl is-active it && ! {warning}"));
}

#[test]
#[ignore = "needs root: run tests/run"]
fn status_refuses_to_answer_for_another_host() {
    let host = Host::boot();
    host.declare("File[f] {path: /srv/f}").converges();
    host.run(&format!("datum status --host {}", host.name())).exits(0);
    host.run("datum status --host other").exits(1).says("not of other");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_link_in_a_wants_directory_that_the_agent_made_is_watched() {
    let host = Host::boot();
    let unit = "[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=new.target\n";
    host.write("/etc/systemd/system/it.service", unit);
    host.declare("Service[it] {enabled: true}").start_agent("");
    host.wait_until("converged");
    host.wait_for_sleep();
    host.sh("rm /etc/systemd/system/new.target.wants/it.service");
    host.wait_for("test -L /etc/systemd/system/new.target.wants/it.service");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_repair_on_a_large_host_writes_only_its_part_of_the_report() {
    let host = Host::boot();
    let files =
        "File['f{{ item }}'] {path: '/srv/{{ item }}', content: x} ; forEach: range(2000) | list";
    host.declare(files).start_agent("reconciliation: {interval: 1d}");
    host.wait_until("converged");
    let whole = "stat -c '%i %y' /var/lib/datum/report.json";
    let (before, is_latest) = (host.sh(whole), "datum status | grep -F");
    let drifted_at = |run: &crate::support::Run| run.resource("File[f7]")["lastDriftAt"].clone();
    let created_at = drifted_at(&host.status());

    host.sh("touch /srv/6; echo edit >/srv/7");
    host.wait_for(&format!("{is_latest} 'File[f7]'"));
    host.sh("rm /srv/8; mkdir -p /srv/8/kept");
    host.wait_until("failed");
    let status = host.status();
    status
        .has("File[f7]", "action", "none")
        .has("File[f9]", "action", "none")
        .has("File[f8]", "state", "failed");
    assert_eq!(status.json()["resources"].as_array().unwrap().len(), 2000);
    assert_ne!(drifted_at(&status), created_at);
    host.shows(whole, &before);

    // A manual pass writes a whole report, which the agent's next changes must not be laid over.
    host.sh("datum pause; rm -r /srv/8");
    assert_eq!(drifted_at(host.run("datum converge --json").is("changed")), drifted_at(&status));
    host.sh("datum resume; sleep 2; echo edit >/srv/5");
    host.wait_for(&format!("{is_latest} 'File[f5]'"));
    host.status().has("File[f8]", "state", "converged");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_large_host_pays_the_restart_that_a_killed_manual_pass_owes() {
    let host = Host::boot();
    host.service("app", "ExecStart=/bin/sleep 1d");
    host.declare(
        "
        File['f{{ item }}'] {path: '/srv/{{ item }}', content: x} ; forEach: range(2000) | list
        File[conf] {path: /srv/conf, content: good}
        Command[slow] {apply: [/bin/sleep, '2.5']} ; runOn: File[conf]
        Service[app] {state: running} ; restartOn: File[conf] ; requires: Command[slow]",
    );
    host.start_agent("reconciliation: {interval: 1d}");
    host.wait_until("converged");
    host.wait_for_sleep();
    let starts = host.starts("app");
    // An edit through a hard link in another directory raises no event.
    host.sh("ln /srv/conf /root/link; echo bad >/root/link; rm /root/link");
    host.sh("datum converge & until pgrep -fx '/bin/sleep 2.5'; do sleep 0.05; done; kill -9 $!");
    host.wait_for("datum status");
    assert_eq!(host.starts("app"), starts + 1);
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_program_that_rewrites_a_shared_file_with_pauses_loses_no_line() {
    let host = Host::boot();
    host.write("/srv/app.ini", "k=1\n");
    host.declare("Setting[k] {path: /srv/app.ini, key: k, value: '1'}").start_agent("");
    host.wait_until("converged");
    host.sh("{ sleep 0.1; echo k=2; sleep 0.1; echo other=kept; } >/srv/app.ini");
    host.wait_for("grep -x k=1 /srv/app.ini");
    host.shows("cat /srv/app.ini", "k=1\nother=kept");
}
