//! Units, against real systemd.

use serde_json::json;

use crate::host::Host;

const SLEEP: &str = "ExecStart=/bin/sleep infinity";

#[test]
#[ignore = "needs root: run tests/run"]
fn a_service_that_dies_soon_after_starting_has_failed() {
    let host = Host::boot();
    let dies = "ExecStart=/bin/sh -c 'sleep 0.3; echo bad config; exit 7'";
    host.service("once", dies);
    host.service("looping", &format!("{dies}\nRestart=always\n[Unit]\nStartLimitIntervalSec=0"));
    host.service("unmet", &format!("{SLEEP}\n[Unit]\nConditionPathExists=/nowhere"));
    host.declare("Service[once] {state: running}\nService[looping] {state: running}\nService[unmet] {state: running}");
    for _ in 0..2 {
        let pass = host.converge();
        pass.fails("Service[once]", "exit-code, status 7").fails("Service[once]", "bad config");
        pass.fails("Service[looping]", "bad config").fails("Service[unmet]", "condition");
    }
    host.plan().exits(2).has("Service[looping]", "action", "update");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_changed_unit_file_is_loaded_with_or_without_a_service() {
    let host = Host::boot();
    host.service("it", SLEEP);
    host.sh("systemctl start it");
    let files = "
        Directory[d] {path: /etc/systemd/system/it.service.d}
        File[d] {path: /etc/systemd/system/it.service.d/x.conf, content: \"[Service]\\nEnvironment=A=ONE\\n\"}";
    host.declare(files).converges().owes(&[]);
    host.shows("systemctl show it -P NeedDaemonReload,Environment | sort | xargs", "A=ONE no");
    host.declare(
        &(files.replace("ONE", "TWO") + "\nService[it] {state: running} ; restartOn: File[d]"),
    )
    .converges();
    host.sh("grep -z A=TWO /proc/$(systemctl show it -P MainPID)/environ");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn enabled_is_unknown_where_it_cannot_be_set() {
    let host = Host::boot();
    host.service("runtime", SLEEP);
    host.service("real", &format!("{SLEEP}\n[Install]\nAlias=other.service"));
    host.write("/etc/systemd/system/fixed.service", &format!("[Service]\n{SLEEP}\n"));
    host.write(
        "/etc/systemd/system/also.service",
        &format!("[Service]\n{SLEEP}\n[Install]\nAlso=real.service\n"),
    );
    host.sh("systemctl enable --runtime runtime; systemctl enable real");
    host.declare(
        "
        Service[fixed] {enabled: true}
        Service[also] {enabled: false}
        Service[runtime] {enabled: true}
        Service[other] {state: running, enabled: true}",
    );
    host.plan().has("Service[fixed]", "unknownFields", json!(["enabled"]));
    host.converges().says("`enabled` is unknown");
    host.shows("systemctl is-enabled runtime; systemctl is-active real", "enabled\nactive");
    host.declare("Service[other] {state: running}\nService[real] {state: stopped}")
        .refuses("Service[real]", "both");
    host.declare("Service[other] {state: stopped, enabled: false}")
        .refuses("Service[other]", "name the Service real.service");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn instances_timers_and_sockets_work() {
    let host = Host::boot();
    let install = "[Install]\nWantedBy=multi-user.target\n";
    host.write("/etc/systemd/system/it@.service", &format!("[Service]\n{SLEEP}\n{install}"));
    host.service("job", "Type=oneshot\nExecStart=/bin/true");
    host.write("/etc/systemd/system/job.timer", &format!("[Timer]\nOnCalendar=yearly\n{install}"));
    host.write(
        "/etc/systemd/system/job.socket",
        &format!("[Socket]\nListenStream=/run/job\n{install}"),
    );
    let names = ["it@a\\x2db", "job.timer", "job.socket"];
    host.declare(
        &names.map(|name| format!("Service[{name}] {{state: running, enabled: true}}\n")).concat(),
    )
    .converges();
    host.shows(
        "systemctl is-active 'it@a\\x2db' job.timer job.socket | xargs",
        "active active active",
    );
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_start_limit_does_not_outlast_the_fault() {
    let host = Host::boot();
    host.service("it", "ExecStart=/bin/sh -c 'grep good /srv/conf && exec sleep infinity'\nRestart=always\n[Unit]\nStartLimitIntervalSec=1h");
    host.sh("systemctl start it");
    host.wait_for("systemctl is-failed it");
    host.declare("File[conf] {path: /srv/conf, content: good}\nService[it] {state: running} ; restartOn: File[conf]").converges();
}

#[test]
#[ignore = "needs root: run tests/run"]
fn what_cannot_hold_is_explained_and_not_tried() {
    let host = Host::boot();
    host.service("oneshot", "Type=oneshot\nExecStart=/bin/true");
    host.service("revived", SLEEP);
    host.write("/etc/systemd/system/revived.socket", "[Socket]\nListenStream=/run/revived\n");
    host.sh("systemctl mask masked; systemctl start revived.socket revived");
    host.declare(
        "
        Service[masked] {state: running}
        Service[missing] {enabled: true}
        Service[oneshot] {state: running}
        Service[revived] {state: stopped}",
    );
    let pass = host.refuses("Service[masked]", "is masked");
    pass.fails("Service[missing]", "no unit").fails("Service[oneshot]", "RemainAfterExit");
    pass.fails("Service[revived]", "Service[revived.socket]");
    assert_eq!(host.starts("oneshot"), 0);
    host.declare(
        "
        Service[masked] {state: stopped, enabled: false}
        Service[revived] {state: stopped}
        Service[revived.socket] {state: stopped}",
    )
    .converges();
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_link_that_outlives_its_unit_is_still_enabled() {
    let host = Host::boot();
    host.service("it", SLEEP);
    host.sh("systemctl enable --now it");
    host.declare("File[unit] {path: /etc/systemd/system/it.service, state: absent}\nService[it] {state: stopped, enabled: false}");
    host.run("datum validate /m").says("File[unit] probably has to wait for Service[it]");
    host.converges();
    host.shows("find /etc/systemd -name it.service", "");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_loop_that_is_slower_than_settle_is_warned_of() {
    let host = Host::boot();
    host.service("it", &format!("{SLEEP}\nRestart=always"));
    host.sh("systemctl start it; systemctl kill -s KILL it");
    host.wait_for("test $(wc -l </var/log/it.starts) = 2 && systemctl is-active it");
    host.declare("Service[it] {state: running}")
        .converge()
        .is("converged")
        .says("started again by systemd");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_wrapper_is_warned_of() {
    let host = Host::boot();
    host.service(
        "db",
        "Type=oneshot\nRemainAfterExit=yes\nExecStart=/bin/true\n[Unit]\nWants=db-main.service",
    );
    host.service("db-main", &format!("{SLEEP}\n[Unit]\nPartOf=db.service"));
    host.declare("Service[db] {state: running}").converges().says("declare db-main.service");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_name_that_systemctl_rejects_hides_no_other_unit() {
    let host = Host::boot();
    host.write(
        "/usr/local/bin/systemctl",
        "#!/bin/sh\nfor word; do shift; [ $word = odd.service ] && word=getty@.service; set -- \"$@\" \"$word\"; done\n\
         exec /usr/bin/systemctl \"$@\"\n",
    );
    host.sh("chmod +x /usr/local/bin/systemctl");
    host.declare("Service[odd] {state: running}\nService[systemd-journald] {state: running}");
    // Only root can ask systemd without systemctl.
    let plan = host.run("runuser -u nobody -- datum plan /m --json --state /tmp/state");
    plan.fails("Service[odd]", "getty@").has("Service[systemd-journald]", "action", "none");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn systemds_socket_and_systemctl_give_the_same_observations() {
    let host = Host::boot();
    host.sh("cd /etc/systemd/system; printf '[Service]\\nType=oneshot\\nExecStart=/bin/false\\n' >0bad.service
             echo '[Service]' >empty.service; ln -s /dev/null hidden.service; systemctl daemon-reload; not systemctl start 0bad");
    let units = "0bad empty hidden missing dbus dbus.socket getty@tty9 multi-user.target dev-mqueue.mount dpkg-db-backup.timer";
    let declare =
        |unit| format!("Service[{unit}] {{state: running, enabled: true}} ; settle: 0s\n");
    host.declare(&String::from_iter(units.split(' ').map(declare)));
    for command in ["observe", "plan"] {
        let by = |user| {
            host.run(&format!("runuser -u {user} -- datum {command} /m --json --state /tmp/{user}"))
        };
        assert_eq!(by("root").json()["resources"], by("nobody").json()["resources"]);
    }
}

#[test]
#[ignore = "needs root: run tests/run"]
fn everything_works_without_a_dbus_daemon() {
    let host = Host::boot();
    host.sh("systemctl mask --now dbus.socket dbus.service; rm -rf /run/dbus");
    host.copy_in("manifests/examples/nginx", "/m");
    host.converges();
    host.sh("curl -fsS localhost");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_purged_drop_in_and_a_linked_unit_file_are_followed_by_a_reload() {
    let host = Host::boot();
    host.service("it", SLEEP);
    host.write("/etc/systemd/system/it.service.d/stray.conf", "[Service]\nEnvironment=STRAY=1\n");
    host.write("/opt/linked.service", &format!("[Service]\n{SLEEP}\n"));
    host.sh(
        "systemctl link /opt/linked.service; systemctl daemon-reload; systemctl start it linked",
    );
    host.declare("Directory[d] {path: /etc/systemd/system/it.service.d, purge: true}").converges();
    host.shows("systemctl show it -P NeedDaemonReload,Environment | xargs", "no");
    let unit = format!("[Service]\\n{SLEEP}\\nEnvironment=A=1\\n");
    host.declare(&format!("File[u] {{path: /opt/linked.service, content: \"{unit}\"}}"))
        .converges();
    host.shows("systemctl show linked -P Environment", "A=1");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_restart_loop_is_explained_in_the_words_of_one_invocation() {
    let host = Host::boot();
    let dies = "ExecStart=/bin/sh -c 'echo no such port; sleep 0.2; exit 7'";
    host.service("it", &format!("{dies}\nRestart=always\n[Unit]\nStartLimitIntervalSec=0"));
    let pass = host.declare("Service[it] {state: running} ; settle: 5s").converge();
    let error = pass.resource("Service[it]")["error"].as_str().unwrap().to_owned();
    let quoted = Vec::from_iter(error.lines().filter(|line| line.starts_with("  ")));
    assert_eq!(quoted, ["  no such port"], "{error}");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_pause_holds_between_reloads_and_rolls_nothing_back() {
    let host = Host::boot();
    let reload = "ExecReload=/bin/sh -c 'echo >>/var/log/reload.starts; datum pause --for 10m'";
    let mut manifest = "File[conf] {path: /srv/conf, content: new}".to_owned();
    for name in ["one", "two"] {
        host.service(name, &format!("{SLEEP}\n{reload}"));
        manifest += &format!(
            "\nService[{name}] {{state: running}} ; reloadOn: File[conf] ; onFailure: rollback"
        );
    }
    host.sh("printf old >/srv/conf; systemctl start one two");
    host.declare(&manifest).start_agent("");
    host.wait_for("test -e /var/log/reload.starts");
    host.run("datum converge --wait --mode observe");
    host.status().owes(&["reload Service[two]"]);
    assert_eq!((host.starts("reload"), &*host.sh("cat /srv/conf")), (1, "new"));
}
