//! No restart is lost, and none is made twice.

use crate::host::Host;

/// A running service that stays up only while `/srv/a` isn't `bad`, and counts its reloads.
fn running(host: &Host) {
    host.service(
        "it",
        "ExecStart=/bin/sh -c '! grep -s bad /srv/a && exec sleep infinity'\n\
         ExecReload=/bin/sh -c 'echo >>/var/log/reload.starts; ! grep -s bad /srv/a'",
    );
    host.sh("systemctl start it");
}

fn declare(host: &Host, content: &str, service: &str) {
    host.declare(&format!(
        "File[a] {{path: /srv/a, content: {content}}}\nFile[b] {{path: /srv/b, content: {content}}}\n{service}"
    ));
}

const RESTARTS: &str = "Service[it] {state: running} ; restartOn: File[a]";
const RELOADS: &str = "Service[it] {state: running} ; reloadOn: File[a]";

#[test]
#[ignore = "needs root: run tests/run"]
fn many_triggers_make_one_restart_and_a_restart_beats_a_reload() {
    let host = Host::boot();
    running(&host);
    declare(
        &host,
        "one",
        "Service[it] {state: running} ; reloadOn: File[a] ; restartOn: ['File[b]', 'User[u]']\nUser[u] {}",
    );
    host.converges().owes(&[]);
    assert_eq!((host.starts("it"), host.starts("reload")), (2, 0));
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_reload_never_becomes_a_restart() {
    let host = Host::boot();
    running(&host);
    declare(&host, "one", RELOADS);
    host.converges().has("Service[it]", "operation", "reload");
    declare(&host, "bad", RELOADS);
    host.converge().fails("Service[it]", "reload").owes(&["reload Service[it]"]);
    assert_eq!((host.starts("it"), host.starts("reload")), (1, 2));
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_unit_that_cannot_reload_fails_until_the_manifest_asks_for_a_restart() {
    let host = Host::boot();
    host.service("it", "ExecStart=/bin/sleep infinity");
    host.sh("systemctl start it");
    declare(&host, "one", RELOADS);
    host.refuses("Service[it]", "can't reload");
    assert_eq!(host.starts("it"), 1);
    declare(&host, "one", RESTARTS);
    host.converges().owes(&[]);
    assert_eq!(host.starts("it"), 2);
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_reload_that_kills_the_service_has_failed() {
    let host = Host::boot();
    host.service("it", "ExecStart=/bin/sleep infinity\nExecReload=/usr/bin/systemd-run --on-active=0.2 --timer-property=AccuracySec=1ms kill $MAINPID");
    host.sh("systemctl start it");
    declare(&host, "one", &format!("{RELOADS} ; settle: 3s"));
    host.converge().fails("Service[it]", "it.service did not");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_debt_survives_a_blocked_service() {
    let host = Host::boot();
    running(&host);
    declare(
        &host,
        "one",
        &format!("{RESTARTS} ; requires: File[c]\nFile[c] {{path: /srv/later/c}}"),
    );
    host.converge()
        .is("failed")
        .has("Service[it]", "state", "blocked")
        .owes(&["restart Service[it]"]);
    host.sh("mkdir /srv/later");
    host.converges().owes(&[]);
    assert_eq!(host.starts("it"), 2);
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_debt_follows_a_service_to_its_other_name() {
    let host = Host::boot();
    running(&host);
    host.sh("ln -s it.service /etc/systemd/system/alias.service; systemctl daemon-reload");
    for (round, (before, after)) in [("it", "alias"), ("alias", "it")].into_iter().enumerate() {
        let service = |name| RESTARTS.replace("[it]", &format!("[{name}]"));
        declare(
            &host,
            before,
            &format!("{} ; requires: File[c]\nFile[c] {{path: /no/c}}", service(before)),
        );
        host.converge().is("failed");
        declare(&host, before, &service(after));
        host.converges().owes(&[]);
        assert_eq!(host.starts("it"), round + 2);
    }
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_debt_survives_a_failed_restart_even_with_no_state_declared() {
    let host = Host::boot();
    running(&host);
    let service = "Service[it] {enabled: false} ; restartOn: File[a]";
    declare(&host, "bad", service);
    for _ in 0..2 {
        host.converge().is("failed").owes(&["restart Service[it]"]);
    }
    declare(&host, "good", service);
    host.converges().owes(&[]);
    host.sh("systemctl is-active it");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_restart_before_the_daemon_reload_does_not_pay_the_debt() {
    let host = Host::boot();
    running(&host);
    host.write("/usr/local/bin/systemctl", "#!/bin/sh\ncase \"$*\" in *daemon-reload*) exit 1;; esac\nexec /usr/bin/systemctl \"$@\"\n");
    host.sh("chmod +x /usr/local/bin/systemctl; mkdir /etc/systemd/system/it.service.d");
    host.declare(&format!("File[a] {{path: /etc/systemd/system/it.service.d/a.conf, content: \"[Service]\\nEnvironment=NEW=1\\n\"}}\n{RESTARTS}"));
    host.converge().is("failed").owes(&["daemon-reload File[a]", "restart Service[it]"]);
    assert_eq!(host.starts("it"), 1);
    host.sh("rm /usr/local/bin/systemctl; systemctl restart it");
    host.converges().owes(&[]);
    host.sh("grep -z NEW=1 /proc/$(systemctl show it -P MainPID)/environ");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_trigger_that_restarts_as_part_of_a_later_service_counts_as_changed() {
    let host = Host::boot();
    running(&host);
    host.service("early", "ExecStart=/bin/sleep infinity\n[Unit]\nPartOf=it.service");
    host.service("user", "ExecStart=/bin/sleep infinity");
    host.sh("systemctl start early user");
    declare(
        &host,
        "one",
        &format!(
            "Service[early] {{state: running}}\n{RESTARTS}\nService[user] {{state: running}} ; restartOn: Service[early]"
        ),
    );
    host.converges().owes(&[]);
    assert_eq!((host.starts("early"), host.starts("user")), (2, 2));
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_drop_in_behind_a_link_gets_its_daemon_reload() {
    let host = Host::boot();
    running(&host);
    host.sh("cd /etc/systemd/system; mkdir it.service.d /srv/all
             ln -s /srv/one.conf it.service.d; ln -s /srv/all service.d");
    for (path, name) in [("/srv/one.conf", "ONE"), ("/srv/all/two.conf", "TWO")] {
        host.declare(&format!(
            "File[a] {{path: {path}, content: \"[Service]\\nEnvironment={name}=1\\n\"}}"
        ));
        host.converges();
        host.sh(&format!("systemctl show it -P Environment | grep {name}=1"));
    }
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_wait_for_a_young_service_ends_with_the_pass() {
    let host = Host::boot();
    running(&host);
    host.declare("Service[it] {state: running} ; settle: 20h");
    host.write("/hasty.yaml", "reconciliation: {timeout: 2s, actionTimeout: 2s}");
    let pass = host.run("timeout -s KILL 100 datum converge /m --json --config /hasty.yaml");
    pass.is("failed").has("Service[it]", "state", "blocked");
    assert_eq!(host.starts("it"), 1);
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_kill_after_the_restart_does_not_repeat_it() {
    let host = Host::boot();
    running(&host);
    declare(&host, "one", &format!("{RESTARTS} ; settle: 0s"));
    host.converges();
    declare(&host, "two", &format!("{RESTARTS} ; settle: 0s"));
    host.write(
        "/usr/local/bin/systemctl",
        "#!/bin/sh\n[ \"$1\" = restart ] || exec /usr/bin/systemctl \"$@\"\n/usr/bin/systemctl \"$@\"; kill -KILL $PPID\n",
    );
    host.sh(
        "chmod +x /usr/local/bin/systemctl; not datum converge /m; rm /usr/local/bin/systemctl",
    );
    host.status().owes(&["restart Service[it]"]);
    host.converge().exits(0).owes(&[]);
    assert_eq!(host.starts("it"), 3);
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_kill_before_the_daemon_reload_does_not_lose_it() {
    let host = Host::boot();
    running(&host);
    host.write("/usr/local/bin/systemctl", "#!/bin/sh\ntouch /run/asked; sleep 60\n");
    host.sh("chmod +x /usr/local/bin/systemctl");
    host.declare("File[unit] {path: /etc/systemd/system/it.service, content: \"[Service]\\nExecStart=/bin/sleep 999\\n\"}");
    host.kill_pass_when("test -e /run/asked");
    host.sh("rm /usr/local/bin/systemctl");
    host.status().exits(2).says("was killed");
    host.plan().exits(2).owes(&["daemon-reload File[unit]"]);
    host.converge().exits(0).owes(&[]);
    host.shows("systemctl show it -P NeedDaemonReload", "no");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn what_does_not_run_is_not_started_by_a_trigger() {
    let host = Host::boot();
    host.service("it", "ExecStart=/bin/sleep infinity");
    for (content, desired) in [("one", "{state: stopped}"), ("two", "{enabled: true}")] {
        declare(&host, content, &format!("Service[it] {desired} ; restartOn: File[a]"));
        host.converges().owes(&[]);
    }
    assert_eq!(host.starts("it"), 0);
    declare(&host, "three", RESTARTS);
    host.converges().has("Service[it]", "operation", "start");
    assert_eq!(host.starts("it"), 1);
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_write_that_did_not_happen_owes_nothing() {
    let host = Host::boot();
    running(&host);
    host.declare(&format!("File[a] {{path: /srv/nowhere/a}}\n{RESTARTS}"))
        .converge()
        .is("failed")
        .owes(&[]);
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_debt_of_a_service_that_is_no_longer_declared_is_shown_and_left() {
    let host = Host::boot();
    running(&host);
    declare(
        &host,
        "one",
        &format!("{RESTARTS} ; requires: File[c]\nFile[c] {{path: /srv/later/c}}"),
    );
    host.converge().is("failed");
    declare(&host, "one", "");
    host.converge().is("converged").owes(&["restart Service[it]"]);
    host.run("datum status").exits(0).says("restart for Service[it]");
    assert_eq!(host.starts("it"), 1);
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_change_whose_restart_cannot_be_recorded_is_held_back() {
    let host = Host::boot();
    running(&host);
    host.sh("printf one >/srv/a; mkdir /var/lib/datum; mount -t tmpfs -o size=64k,mode=700 none /var/lib/datum
             cat /dev/zero >/var/lib/datum/filler || true");
    host.declare(&format!("File[a] {{path: /srv/a, mode: 600}}\n{RESTARTS}"));
    host.converge().fails("File[a]", "held back");
    host.shows("stat -c %a /srv/a", "644");
}
