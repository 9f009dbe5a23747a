//! Commands that need root: other users, a read-only view, services and kills.

use crate::host::Host;

#[test]
#[ignore = "needs root: run tests/run"]
fn a_check_cannot_write_and_a_command_runs_as_its_user() {
    let host = Host::boot();
    host.sh("useradd -G adm ann; install -d -o ann /srv/ann");
    host.declare(
        "Command[writes] {check: [touch, /srv/by-check], apply: ['false']}
         Command[user] {user: ann, directory: /srv/ann, creates: /srv/ann/id, apply: [sh, -c, id -Gn >id]}",
    );
    host.unchanged_by(|| _ = host.plan().exits(2));
    host.converge().fails("Command[writes]", "false");
    host.shows("test ! -e /srv/by-check; cat /srv/ann/id", "ann adm");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_command_restarts_a_service_and_a_timeout_ends_its_children() {
    let host = Host::boot();
    host.service("app", "ExecStart=/bin/sleep infinity");
    host.sh("systemctl start app");
    host.declare(
        "Command[c] {creates: /srv/made, apply: [touch, /srv/made]}
         Service[app] {state: running} ; restartOn: Command[c] ; settle: 0s",
    );
    host.converges();
    assert_eq!(host.starts("app"), 2);
    host.declare(
        "Command[c] {creates: /srv/never, apply: [sh, -c, sleep 601 & wait], timeout: 200ms}",
    );
    host.converge().fails("Command[c]", "did not finish");
    host.wait_for("not pgrep -fx 'sleep 601'");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_kill_during_a_command_loses_neither_its_run_nor_its_restart() {
    let host = Host::boot();
    host.service("app", "ExecStart=/bin/sleep infinity");
    host.sh("systemctl start app");
    host.write(
        "/slow",
        "mkdir /run/busy || touch /run/clash; sleep 1; echo >>/srv/runs; rmdir /run/busy",
    );
    host.declare(
        "File[f] {path: /srv/f, content: x}
         Command[c] {apply: [sh, /slow]} ; runOn: File[f]
         Service[app] {state: running} ; restartOn: Command[c] ; settle: 0s",
    );
    host.kill_pass_when("test -d /run/busy");
    host.converges().owes(&[]);
    host.shows("test ! -e /run/clash; wc -l </srv/runs", "2");
    assert_eq!(host.starts("app"), 2);
}
