//! `onFailure: rollback`.

use crate::host::Host;

fn site(host: &Host, line: &str, more: &str) {
    host.declare(&format!(
        "File[site] {{path: /etc/nginx/conf.d/site.conf, content: 'server {{ listen 81; {line} }}'}}
         Service[nginx] {{state: running}} ; onFailure: rollback ; settle: 200ms ; {more}"
    ));
}

/// A service that copies `/srv/conf/*` as it starts or reloads, and soon dies if that says `bad`.
fn app(host: &Host, name: &str) {
    let read = format!(
        "/bin/sh -c 'cat /srv/conf/* >/run/{name}.ran; ! grep -q refuse-{name} /run/{name}.ran'"
    );
    let run = format!(
        "/bin/sh -c 'sleep .1; ! grep -q crash-{name} /run/{name}.ran && exec sleep infinity'"
    );
    host.sh("mkdir -p /srv/conf");
    host.service(name, &format!("ExecStartPre={read}\nExecReload={read}\nExecStart={run}"));
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_bad_nginx_config_is_taken_back_and_the_site_stays_up() {
    let host = Host::boot();
    host.install("nginx-light");
    let invocation = "systemctl show nginx -P InvocationID";
    for (more, is_untouched) in [
        ("restartOn: File[site] ; validate: nginx", true),
        ("reloadOn: File[site]", true),
        ("restartOn: File[site]", false),
    ] {
        site(&host, "return 200 good;", more);
        host.converge().exits(0);
        let before = host.sh(invocation);
        site(&host, "retrun 200 bad;", more);
        let pass = host.converge();
        pass.is("failed")
            .fails("Service[nginx]", "retrun")
            .has("File[site]", "rolledBack", true)
            .owes(&[]);
        assert_eq!(pass.has("Service[nginx]", "rolledBack", true).json()["rolledBack"], true);
        host.shows("curl -fsS localhost:81; nginx -tq; ls /var/lib/datum/rollback", "good");
        assert_eq!(host.sh(invocation) == before, is_untouched, "{more}");
    }
    host.sh("datum backup cat /etc/nginx/conf.d/site.conf | grep retrun");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn everything_that_triggered_it_goes_back_and_other_services_follow() {
    let host = Host::boot();
    app(&host, "app");
    app(&host, "other");
    host.sh("printf old, >/srv/conf/a; chown daemon /srv/conf/a; chmod 600 /srv/conf/a; printf gone, >/srv/conf/b; printf stray, >/srv/conf/s
             printf linked, >/srv/one; printf relinked, >/srv/two; echo theirs >/srv/shared; ln -s /srv/one /srv/conf/l; systemctl start app other");
    host.declare("
        Directory[d] {path: /srv/conf, purge: true}
        File[a] {path: /srv/conf/a, content: crash-app, owner: root, mode: 644, sensitive: true}
        File[b] {path: /srv/conf/b, state: absent}
        File[c] {path: /srv/conf/c, content: new}
        Symlink[l] {path: /srv/conf/l, target: /srv/two}
        File[unrelated] {path: /srv/unrelated, content: stays}
        User[u] {}
        Block[k] {path: /srv/shared, content: ours}
        Service[other] {state: running} ; restartOn: File[c] ; settle: 0s
        Service[app] {enabled: true} ; onFailure: rollback ; settle: 500ms ; restartOn: [\"Directory[d]\", \"File[a]\", \"File[b]\", \"File[c]\", \"Symlink[l]\", \"User[u]\", \"Block[k]\"]");
    host.converge()
        .fails("Service[app]", "did not stay up")
        .has("User[u]", "rolledBack", false)
        .owes(&[]);
    let old = "old,gone,linked,stray,";
    host.shows(
        "cat /srv/conf/* /run/{app,other}.ran /srv/unrelated",
        &format!("{old}{old}{old}stays"),
    );
    host.shows(
        "stat -c '%U %a' /srv/conf/a; systemctl is-active app other; id -un u; cat /srv/shared",
        "daemon 600\nactive\nactive\nu\ntheirs",
    );
    host.sh("not grep -rE 'old,|crash-app' /var/lib/datum");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn it_goes_back_to_what_last_ran_and_not_to_what_was_last_written() {
    let host = Host::boot();
    app(&host, "app");
    let declare = |content: &str, blocker: &str| {
        host.declare(&format!("
        File[a] {{path: /srv/conf/a, content: {content}}}
        File[blocker] {{path: {blocker}}}
        Service[app] {{state: running}} ; onFailure: rollback ; settle: 0s ; restartOn: File[a] ; requires: File[blocker]"))
    };
    declare("one", "/srv/b").converges();
    declare("two", "/no/b").converge().has("Service[app]", "state", "blocked");
    declare("refuse-app", "/srv/b").converge().has("File[a]", "rolledBack", true);
    host.shows("cat /srv/conf/a /run/app.ran", "oneone");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_broken_unit_file_is_taken_back() {
    let host = Host::boot();
    let declare = |line: &str| {
        host.declare(&format!("
        File[unit] {{path: /etc/systemd/system/it.service, content: \"[Service]\\n{line}\\n\"}}
        Service[it] {{state: running}} ; onFailure: rollback ; settle: 200ms ; restartOn: File[unit]"))
    };
    declare("ExecStart=/bin/false").converge().says("fails with the old files too");
    host.sh("test ! -e /etc/systemd/system/it.service");
    declare("ExecStart=/bin/sleep 1d").converges();
    for line in ["ExecStart=/bin/false", "Typo=1"] {
        declare(line).converge().has("File[unit]", "rolledBack", true).owes(&[]);
        host.shows(
            "systemctl show it -P ActiveState -P NeedDaemonReload | xargs; pgrep -fc 'sleep 1[d]'",
            "active no\n1",
        );
    }
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_agent_does_not_flap_and_tries_again_only_for_a_reason() {
    let host = Host::boot();
    app(&host, "app");
    let declare = |content: &str| {
        host.declare(&format!(
            "
        File[unrelated] {{path: /srv/unrelated}}
        File[a] {{path: /srv/conf/a, content: '{content}{{{{ secrets.s }}}}'}}
        Service[app] {{state: running}} ; onFailure: rollback ; settle: 300ms ; restartOn: File[a]"
        ))
    };
    let secret = |value: &str| {
        host.sh(&format!(
            "mkdir -p /etc/datum/secrets; umask 077; echo {value} >/etc/datum/secrets/s"
        ))
    };
    secret("1");
    declare("one").start_agent("reconciliation: {interval: 1s}");
    host.wait_until("converged");
    declare("crash-app");
    host.wait_until("failed");
    host.sh("systemctl restart datum");
    host.wait_for_metric("datum_passes_total{outcome=\"failed\"} 4");
    host.status().fails("Service[app]", "did not stay up").has("File[a]", "rolledBack", true);
    assert_eq!(host.starts("app"), 3);
    host.sh("datum converge --wait --only 'File[unrelated]'; datum plan | grep 'rolled back before' || test $? = 2");
    host.status().has("File[a]", "rolledBack", true);
    // It is still looked after, on the old files.
    host.sh("systemctl stop app");
    host.wait_for("systemctl is-active app; test $(cat /run/app.ran) = one1");

    host.run("datum converge --wait --json").fails("Service[app]", "did not stay up");
    assert_eq!(host.starts("app"), 6);
    declare("two");
    host.wait_until("converged");
    secret("crash-app");
    host.wait_until("failed");
    secret("2");
    host.wait_for("test $(cat /run/app.ran) = two2; datum status");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_rollback_that_was_cut_off_is_finished_by_the_agent() {
    let host = Host::boot();
    app(&host, "app");
    let declare = |content: &str| {
        host.declare(&format!(
            "
        File[a] {{path: /srv/conf/a, content: {content}}}
        Service[app] {{state: running}} ; onFailure: rollback ; settle: 0s ; restartOn: File[a]"
        ))
    };
    declare("one").converges();
    // The failing start itself leaves the files unable to go back.
    host.sh("mkdir /etc/systemd/system/app.service.d; mount --bind /srv/conf /srv/conf
             printf '[Service]\\nExecStopPost=/bin/sh -c \"! grep -q refuse /run/app.ran || mount -o remount,ro,bind /srv/conf\"' >/etc/systemd/system/app.service.d/a.conf
             systemctl daemon-reload");
    declare("refuse-app")
        .converge()
        .says("the rollback is unfinished")
        .owes(&["rollback Service[app]"]);
    host.sh("umount /srv/conf");
    host.start_agent("");
    host.wait_until("failed");
    host.shows("cat /srv/conf/a /run/app.ran; systemctl is-active app", "oneoneactive");
    host.status().owes(&[]);
    assert_eq!(host.starts("app"), 3);
}

#[test]
#[ignore = "needs root: run tests/run"]
fn only_takes_what_a_resource_requires_and_restarts_and_observe_changes_nothing() {
    let host = Host::boot();
    app(&host, "app");
    app(&host, "theirs");
    host.sh("systemctl start app theirs");
    host.declare(
        "
        Directory[d] {path: /srv/d}
        File[a] {path: /srv/d/a} ; requires: Directory[d]
        File[b] {path: /srv/b, content: new}
        Package[hello] {} ; policy: observe
        Service[app] {state: running} ; settle: 0s ; restartOn: [\"File[a]\", \"File[b]\"]
        Service[theirs] {state: running} ; policy: observe ; settle: 0s ; restartOn: File[a]",
    );
    host.run("datum plan /m --json --only 'File[a]'")
        .fails("Service[app]", "File[b], which is missing");
    host.sh("touch /srv/b; datum plan /m --only 'File[a]' --out /run/plan || test $? = 2");
    let pass = host.run("datum converge /m --json --only 'File[a]' --expect /run/plan");
    assert_eq!(pass.is("changed").owes(&[]).json()["counts"]["total"], 4);
    host.sh("test -e /srv/d/a -a ! -s /srv/b");
    host.status().is("drifted").has("File[b]", "state", "drifted");
    host.converge().is("drifted").has("Package[hello]", "state", "drifted");
    assert_eq!((host.starts("app"), host.starts("theirs")), (3, 1));
}

#[test]
#[ignore = "needs root: run tests/run"]
fn only_the_parts_of_a_shared_file_that_triggered_the_service_go_back() {
    let host = Host::boot();
    app(&host, "app");
    host.sh("echo base >/srv/conf/a");
    let declare = |mine: &str, other: &str, second: &str, mode: &str, gate: &str| {
        host.declare(&format!("
            File[a] {{path: /srv/conf/a, mode: {mode}}}
            Block[mine] {{path: /srv/conf/a, content: {mine}}}
            Block[second] {{path: /srv/conf/a, {second}}} ; requires: Block[mine]
            Block[other] {{path: /srv/conf/a, content: {other}}} ; requires: Block[second]
            File[gate] {{path: {gate}}}
            Service[app] {{state: running}} ; onFailure: rollback ; settle: 0s ; restartOn: [\"File[a]\", \"Block[mine]\", \"Block[second]\"] ; requires: [\"Block[other]\", \"File[gate]\"]"))
    };
    declare("good", "other1", "content: second", "644", "/srv/gate").converges();
    declare("refuse-app", "other2", "state: absent", "600", "/no/gate").converge().is("failed");
    host.sh("echo by-hand >>/srv/conf/a");
    let pass = declare("refuse-app", "other2", "state: absent", "600", "/srv/gate").converge();
    pass.has("Block[mine]", "rolledBack", true).owes(&[]);
    host.shows("grep -v '^#' /srv/conf/a | xargs", "base good second other2 by-hand");
    host.shows("stat -c %a /srv/conf/a; systemctl is-active app", "644\nactive");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_rollback_exposes_no_secret() {
    let host = Host::boot();
    host.install("acl");
    app(&host, "app");
    host.sh(
        "echo MARKER | install -D -m 600 /dev/stdin /etc/datum/secrets/key; echo base >/srv/shared",
    );
    let declare = |content: &str, more: &str, gate: &str| {
        host.declare(&format!("
            File[a] {{path: /srv/conf/a, content: '{content} {{{{ secrets.key }}}}', mode: 640}}
            File[gate] {{path: {gate}}}
            {more}
            Service[app] {{state: running}} ; onFailure: rollback ; settle: 0s ; restartOn: [\"File[a]\", \"File[shared]\"] ; requires: File[gate]"))
    };
    declare("good", "File[shared] {path: /srv/shared}", "/srv/gate").converges();
    let private = "File[shared] {path: /srv/shared, mode: 600}
                   Block[key] {path: /srv/shared, content: '{{ secrets.key }}'} ; requires: File[shared]";
    declare("refuse-app", private, "/no/gate").converge().is("failed");
    host.sh("setfacl -m u:nobody:r /srv/conf/a");
    declare("refuse-app", private, "/srv/gate").converge().has("File[a]", "rolledBack", true);
    host.shows(
        "cat /srv/conf/a; getfacl -s /srv/conf/a; grep -c MARKER /srv/shared",
        "good MARKER1",
    );
    host.shows("stat -c %a /srv/shared", "600");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn many_blocks_share_one_copy_and_go_back_in_one_write() {
    let host = Host::boot();
    app(&host, "app");
    host.sh("echo base >/srv/conf/a");
    // b0 doesn't trigger the service, so a rollback leaves it alone.
    let declare = |first: &str, rest: &str, gate: &str| {
        let block = |n| format!("Block[b{n}] {{path: /srv/conf/a, content: {rest}}}\n");
        let blocks = String::from_iter((1..20).map(block));
        let triggers = Vec::from_iter((1..20).map(|n| format!("Block[b{n}]")));
        host.declare(&format!("{blocks}
            Block[b0] {{path: /srv/conf/a, content: {first}}}
            File[gate] {{path: {gate}}}
            Service[app] {{state: running}} ; onFailure: rollback ; settle: 0s ; restartOn: {triggers:?} ; requires: File[gate]"))
    };
    declare("older", "good", "/srv/gate").converges();
    declare("newer", "refuse-app", "/no/gate").converge().is("failed");
    host.shows("ls /var/lib/datum/rollback | wc -l", "1");
    let pass = declare("newer", "refuse-app", "/srv/gate").converge();
    pass.has("Block[b7]", "rolledBack", true).owes(&[]);
    host.shows("grep -c good /srv/conf/a; grep -c newer /srv/conf/a", "19\n1");
    host.shows("grep -c /srv/conf/a /var/lib/datum/backups/index.jsonl", "3");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn changes_to_one_file_are_undone_newest_first() {
    let host = Host::boot();
    app(&host, "app");
    let block = |name| format!("# BEGIN datum {name}\n{name}\n# END datum {name}\n");
    let before = block("a") + &block("b");
    let service = "File[bad] {path: /srv/conf/bad, content: refuse-app}
        Service[app] {state: running} ; onFailure: rollback ; settle: 0s ; restartOn: [\"File[bad]\"";
    for (changes, triggers) in [
        (
            "Block[a] {path: /srv/d/f, state: absent}
             Block[b] {path: /srv/d/f, state: absent} ; requires: Block[a]",
            r#""Block[a]", "Block[b]""#,
        ),
        (
            "Block[b] {path: /srv/d/f, state: absent}
             Block[a] {path: /srv/d/f, state: absent} ; requires: Block[b]",
            r#""Block[a]", "Block[b]""#,
        ),
    ] {
        host.write("/srv/d/f", &before);
        host.sh("touch /srv/conf/empty; systemctl restart app");
        host.declare(&format!("{changes}\n{service}, {triggers}]"));
        host.converge().has("Service[app]", "rolledBack", true);
        host.shows("cat /srv/d/f", before.trim());
    }
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_error_with_the_new_files_stays_in_sight_when_the_old_files_fail_too() {
    let host = Host::boot();
    host.write("/srv/status", "exit 3");
    host.service("app", "ExecStart=/bin/sh /srv/status");
    host.declare(
        "
        File[status] {path: /srv/status, content: exit 4}
        Service[app] {state: running} ; onFailure: rollback ; restartOn: File[status]",
    );
    host.start_agent("reconciliation: {interval: 1s}");
    host.wait_for("(datum status || true) | grep 'with the new files, the error was: .*status 4'");
}
