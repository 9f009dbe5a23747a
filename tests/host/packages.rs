//! Packages, against real apt and dpkg.

use crate::host::Host;

/// The versions of those that are installed.
fn installed(host: &Host, names: &str) -> String {
    let query = "dpkg-query -W -f '${db:Status-Status} ${Package}=${Version}\\n'";
    host.sh(&format!(
        "{{ {query} {names} 2>/dev/null || true; }} | sed -n 's/^installed //p' | xargs"
    ))
}

fn script(host: &Host, package: &str, body: &str) {
    let path = format!("/build/{package}/DEBIAN/postinst");
    host.write(&path, &format!("#!/bin/sh\n{body}\n"));
    host.sh(&format!("chmod +x {path}"));
}

/// Has apt-get hold `lock` in the background until `/run/release` exists.
fn hold_lock(host: &Host, hook: &str, verb: &str) {
    host.sh(&format!(
        "rm -f /run/held /run/release
         apt-get -y -o '{hook}::=touch /run/held; until [ -e /run/release ]; do sleep .1; done' {verb} >/dev/null 2>&1 &"
    ));
    host.wait_for("test -e /run/held");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn nothing_undeclared_is_removed() {
    let host = Host::boot();
    host.sh("mkdeb lib 1; mkdeb app 1 'Depends: lib'; mkdeb rival 1 'Conflicts: app'
             apt-get update -qq; apt-get install -qq app; echo 'APT::Get::AutomaticRemove true;' >/etc/apt/apt.conf.d/x");
    host.declare("Package[lib] {state: absent}\nPackage[rival] {}\nPackage[hello] {}");
    host.refuses("Package[lib]", "also remove app").fails("Package[rival]", "also remove app");
    let hello = host.sh("dpkg-deb --field /srv/mirror/hello_*.deb Version");
    assert_eq!(installed(&host, "app lib rival hello"), format!("app=1 hello={hello} lib=1"));
    host.declare("Package[app] {state: absent}\nPackage[rival] {}").converges();
    assert_eq!(installed(&host, "app lib rival"), "lib=1 rival=1");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn only_the_exact_name_is_acted_on() {
    let host = Host::boot();
    host.sh("mkdeb libt1x0-extra 1; mkdeb g++ 1; mkdeb containerd.io 1; apt-get update -qq");
    host.declare(
        "
        Package[libt1.0] {}
        Package[hello+] {}
        Package[curl-] {}
        Package[g++] {}
        Package[containerd.io] {}
        Package[zlib1g:amd64] {}
        Package[zlib1g:i386] {state: absent}",
    );
    let pass = host.converge();
    for reference in ["Package[libt1.0]", "Package[hello+]", "Package[curl-]"] {
        pass.fails(reference, "no package named");
    }
    assert_eq!(pass.json()["counts"]["converged"], 4);
    assert_eq!(installed(&host, "libt1x0-extra hello g++ containerd.io"), "containerd.io=1 g++=1");
    host.sh("curl --version");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_batch_is_one_transaction() {
    let host = Host::boot();
    host.sh("rm -f /var/log/apt/history.log");
    host.declare("Package[hello] {}\nPackage[tree] {}\nPackage[time] {state: absent}").converges();
    host.shows("grep -c Start-Date /var/log/apt/history.log", "1");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn unpacked_is_neither_present_nor_absent_and_leftover_config_is_absent() {
    let host = Host::boot();
    host.write("/build/app/etc/app.conf", "stock\n");
    host.write("/build/app/DEBIAN/conffiles", "/etc/app.conf\n");
    host.sh("mkdeb app 1; apt-get update -qq");
    for state in ["present", "absent"] {
        host.sh("dpkg --unpack /srv/local/app_1.deb");
        host.declare(&format!("Package[app] {{state: {state}}}")).converges();
    }
    host.shows("dpkg-query -W -f '${db:Status-Status}' app", "config-files");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_config_file_that_is_already_in_place_is_kept() {
    let host = Host::boot();
    host.write("/build/app/etc/app.conf", "stock\n");
    host.write("/build/app/DEBIAN/conffiles", "/etc/app.conf\n");
    host.sh("mkdeb app 1");
    host.declare(
        "File[conf] {path: /etc/app.conf, content: ours}\nPackage[app] {} ; requires: File[conf]",
    )
    .converges();
    host.shows("cat /etc/app.conf", "ours");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn what_a_package_undoes_is_put_right_in_the_same_pass() {
    let host = Host::boot();
    script(&host, "app", "echo stock >/etc/app.conf; systemctl start it");
    host.service("it", "ExecStart=/bin/sleep infinity");
    host.sh("mkdeb app 1");
    host.declare(
        "
        File[conf] {path: /etc/app.conf, content: ours}
        Service[it] {state: stopped} ; requires: File[conf]
        Package[app] {} ; requires: Service[it]",
    )
    .converges();
    host.shows("cat /etc/app.conf; systemctl is-active it || true", "oursinactive");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_daemon_that_its_package_starts_ends_the_pass_stopped() {
    let host = Host::boot();
    host.declare("Package[nginx] {}\nService[nginx] {state: stopped, enabled: false} ; requires: Package[nginx]");
    host.converges().has("Service[nginx]", "operation", "stop");
    host.sh("not pgrep nginx");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_stale_index_is_refreshed_once_and_a_dead_source_fails_no_other() {
    let host = Host::boot();
    host.sh("mkdeb app 1; mkdeb other 1; echo 'deb [trusted=yes] file:/srv/dead ./' >/etc/apt/sources.list.d/dead.list
             echo 'APT::Update::Pre-Invoke {\"echo >>/run/refreshes\";};' >/etc/apt/apt.conf.d/count");
    host.declare("Package[app] {}\nPackage[typo] {recommends: false}");
    host.plan().exits(2).says("refresh");
    host.converge().fails("Package[typo]", "/srv/dead").has("Package[app]", "state", "converged");
    host.shows("wc -l </run/refreshes", "1");

    // The index now names a file that is gone.
    host.sh("rm /srv/local/*; mkdeb other 2");
    host.declare("Package[other] {}").converges();
    assert_eq!(installed(&host, "other"), "other=2");
    host.shows("wc -l </run/refreshes", "2");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_virtual_name_fails_with_the_real_ones() {
    let host = Host::boot();
    host.declare("Package[awk] {}").converge().fails("Package[awk]", "mawk");
    host.declare("Package[awk] {state: absent}")
        .converge()
        .is("converged")
        .says("mawk provides it");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_pin_is_reached_by_upgrade_or_downgrade() {
    let host = Host::boot();
    host.sh("mkdeb app 1:1.9; mkdeb app 1:1.10; mkdeb plain 1.10; mkdeb plain 1.1");
    host.declare("Package[app] {version: '1:1.10', hold: true}\nPackage[plain] {version: 1.10}")
        .converges();
    assert_eq!(installed(&host, "app plain"), "app=1:1.10 plain=1.10");
    host.declare("Package[app] {version: '1:1.9', hold: true}").converges();
    assert_eq!(installed(&host, "app") + " " + &host.sh("apt-mark showhold"), "app=1:1.9 app");
    host.declare("Package[app] {version: '1:1.10'}").refuses("Package[app]", "on hold");
    host.declare("Package[app] {version: 1.10, hold: false}")
        .converge()
        .fails("Package[app]", "\"1:1.10\"");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn what_comes_along_never_undoes_another_resource() {
    let host = Host::boot();
    host.sh("mkdeb lib 1; mkdeb lib 2; mkdeb extra 1; mkdeb needy 1 'Depends: lib (>= 2)'
             mkdeb app 1 'Depends: lib' 'Recommends: extra'");
    let base = "Package[lib] {version: 1}\nPackage[extra] {state: absent}\nPackage[app] {recommends: true}";
    host.declare(base).converges();
    host.declare(&format!("{base}\nPackage[needy] {{}}"))
        .converge()
        .fails("Package[needy]", "Package[lib]");
    assert_eq!(installed(&host, "app extra lib needy"), "app=1 lib=1");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn recommends_applies_to_its_own_package() {
    let host = Host::boot();
    host.sh("mkdeb a 1 'Recommends: ax'; mkdeb b 1 'Recommends: bx'; mkdeb ax 1; mkdeb bx 1");
    host.declare("Package[a] {recommends: true}\nPackage[b] {recommends: false}").converges();
    assert_eq!(installed(&host, "ax bx"), "ax=1");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn marking_a_dependency_manual_restarts_nothing() {
    let host = Host::boot();
    host.service("it", "ExecStart=/bin/sleep infinity");
    host.sh("mkdeb lib 1; mkdeb app 1 'Depends: lib'; apt-get update -qq; apt-get install -qq app; systemctl start it");
    host.declare("Package[lib] {}\nService[it] {state: running} ; restartOn: Package[lib]")
        .converges();
    host.sh("apt-get remove -qq --autoremove app");
    assert_eq!((installed(&host, "lib"), host.starts("it")), ("lib=1".into(), 1));
}

#[test]
#[ignore = "needs root: run tests/run"]
fn an_upgrade_that_came_with_another_package_still_restarts() {
    let host = Host::boot();
    host.service("it", "ExecStart=/bin/sleep infinity");
    host.sh("mkdeb lib 1; mkdeb lib 2; mkdeb app 1 'Depends: lib (>= 2)'; apt-get update -qq
             apt-get install -qq lib=1; systemctl start it");
    host.declare(
        "
        Package[app] {}
        Package[lib] {version: 2} ; requires: Package[app]
        Service[it] {state: running} ; restartOn: Package[lib]",
    )
    .converges();
    assert_eq!(host.starts("it"), 2);
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_script_that_fails_fails_only_its_own_package() {
    let host = Host::boot();
    script(&host, "broken", "echo the disk is haunted; exit 1");
    host.sh("mkdeb broken 1");
    host.declare("Package[broken] {}\nPackage[hello] {}");
    host.converge().fails("Package[broken]", "haunted").has("Package[hello]", "state", "converged");
    host.declare("Package[broken] {state: absent}").converges();
}

#[test]
#[ignore = "needs root: run tests/run"]
fn someone_elses_lock_is_waited_for_and_its_holder_named() {
    let host = Host::boot();
    for (hook, verb, package) in
        [("DPkg::Pre-Invoke", "install tree", "hello"), ("APT::Update::Pre-Invoke", "update", "jq")]
    {
        hold_lock(&host, hook, verb);
        host.declare(&format!("Package[{package}] {{}}"));
        host.sh("datum converge /m >/run/out 2>&1 &");
        host.wait_for("grep -E 'waiting: apt-get \\(process [0-9]+\\) holds' /run/out");
        host.sh("touch /run/release");
        host.wait_for("grep '^changed' /run/out");
    }
}

#[test]
#[ignore = "needs root: run tests/run"]
fn dpkg_outlives_the_unit_that_started_it() {
    let host = Host::boot();
    script(
        &host,
        "slow",
        "touch /run/started; until [ -e /run/release ]; do sleep .1; done; echo done",
    );
    host.sh("mkdeb slow 1");
    host.declare("Package[slow] {}");
    host.sh("systemd-run -q --unit pass datum converge /m");
    host.wait_for("test -e /run/started");
    host.sh("systemctl stop pass; touch /run/release");
    host.wait_for("not pgrep apt-get");
    host.shows("dpkg --audit", "");
    host.converge().is("converged");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_package_cut_off_while_it_was_unpacked_is_installed_again() {
    let host = Host::boot();
    for name in ["lib", "theirs"] {
        let path = format!("/build/{name}/DEBIAN/preinst");
        host.write(
            &path,
            &format!(
                "#!/bin/sh\n[ -e /run/{name} ] || {{ touch /run/{name}; kill -KILL $PPID; }}\n"
            ),
        );
        host.sh(&format!("chmod +x {path}; mkdeb {name} 1"));
    }
    host.sh("mkdeb app 1 'Depends: lib'");
    host.declare("Package[app] {}").converge();
    host.sh("test -e /run/lib");
    host.converge().exits(0);
    host.shows("dpkg --audit; apt-mark showauto lib", "lib");

    host.sh("not dpkg -i /srv/local/theirs_1.deb; dpkg --configure -a");
    host.declare("Package[theirs] {}").converges();
    assert_eq!(installed(&host, "app lib theirs"), "app=1 lib=1 theirs=1");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn an_interrupted_dpkg_is_finished_only_if_it_was_ours() {
    let host = Host::boot();
    for name in ["ours", "theirs"] {
        script(
            &host,
            name,
            &format!("[ -e /run/{name} ] || {{ touch /run/{name}; kill -KILL $PPID; }}"),
        );
        host.sh(&format!("mkdeb {name} 1"));
    }
    host.declare("Package[ours] {}").converge();
    host.sh("test -e /run/ours");
    host.converge().exits(0);
    assert_eq!(installed(&host, "ours"), "ours=1");

    host.sh("not dpkg -i /srv/local/theirs_1.deb");
    host.declare("Package[hello] {}").refuses("Package[hello]", "dpkg --configure -a");
}
