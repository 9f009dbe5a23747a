//! What earlier versions stored. The fixtures are never made again: every version has to open them.
//!
//! Each state directory is of a pass that replaced `good` in /srv/conf with `bad`, and was blocked
//! from restarting `app`. In `state-with-rollback` that service has `onFailure: rollback`.

use crate::host::Host;

fn as_it_was_left(host: &Host, state: &str) {
    host.copy_in("tests/fixtures/format-1", "/fixtures");
    host.service("app", "ExecStartPre=/bin/grep -qv bad /srv/conf\nExecStart=/bin/sleep infinity");
    host.sh(&format!(
        "printf good >/srv/conf; systemctl start app; printf bad >/srv/conf; printf hunter2 >/srv/secret
         cp -r /fixtures/{state} /var/lib/datum; chmod 700 /var/lib/datum"
    ));
    let status = host.status();
    assert_eq!(status.json()["warnings"], serde_json::json!([]), "{}", status.stdout);
    status.has("Service[app]", "state", "blocked").owes(&["restart Service[app]"]);
    assert_eq!(status.json()["paused"]["reason"], "a fixture");
    host.shows("datum backup cat /srv/conf", "good");
    // The path is remembered as sensitive.
    assert!(
        !host
            .declare("File[s] {path: /srv/secret, content: x}")
            .run("datum plan /m")
            .stdout
            .contains("hunter2")
    );
}

/// With no source left, it is the stored copy of the manifests that is enforced.
fn enforce_the_snapshot(host: &Host) -> crate::support::Run {
    let accepted = host.status().json();
    let pass = host.run("mkdir /srv/missing; datum converge --json");
    assert_eq!(
        (&pass.json()["revisionApplied"], &pass.json()["manifest"]),
        (&accepted["lastKnownGood"], &accepted["manifest"])
    );
    pass
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_first_state_directory_opens() {
    let host = Host::boot();
    as_it_was_left(&host, "state");
    enforce_the_snapshot(&host).fails("Service[app]", "did not start").has(
        "Service[app]",
        "operation",
        "restart",
    );
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_state_directory_with_history_and_a_fallback_opens() {
    let host = Host::boot();
    as_it_was_left(&host, "state-with-rollback");
    host.run("datum history 1").exits(0).says("File[conf]");
    enforce_the_snapshot(&host).has("File[conf]", "rolledBack", true);
    host.shows("cat /srv/conf; systemctl is-active app", "goodactive");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_saved_plan_and_the_bundles_open_on_apt_and_dnf() {
    let host = Host::boot();
    host.copy_in("tests/fixtures/format-1", "/fixtures");
    host.sh(
        "printf old >/srv/motd; datum converge /fixtures/motd.yaml --expect /fixtures/plan.json",
    );
    for install in [
        "dpkg -i --force-depends /fixtures/site_1_all.deb",
        "dpkg -P site; be-red-hat; rpm -i --nodeps /fixtures/site-1-1.noarch.rpm",
    ] {
        host.sh(&format!("rm -r /srv/motd /var/lib/datum; {install}"));
        assert_eq!(host.run("datum converge --json").is("changed").json()["revisionApplied"], "1");
        host.shows("cat /srv/motd; datum config check | grep -c 'interval *7m'", "new1");
    }
}

/// `begun-rollback` is of a pass whose rollback put back /srv/conf, and then could not put back a
/// Block. It owes the rest of that rollback, and a restart of `other`.
#[test]
#[ignore = "needs root: run tests/run"]
fn a_rollback_and_a_restart_that_an_earlier_version_owed_are_finished() {
    let host = Host::boot();
    host.copy_in("tests/fixtures/format-1/begun-rollback", "/left");
    let sleep = "ExecStart=/bin/sleep infinity";
    host.service(
        "app",
        &format!("ExecStartPre=/bin/sh -c '! grep bad /srv/conf /srv/shared/list'\n{sleep}"),
    );
    host.service("other", &format!("ExecStartPre=/bin/cp /srv/other /run/other\n{sleep}"));
    host.sh("echo old >/srv/other; systemctl start other
             cp -r /left/srv /; cp -r /left/state /var/lib/datum; chmod -R go= /var/lib/datum
             not systemctl start app");
    host.status().owes(&["rollback Service[app]", "restart Service[other]"]);

    // A pass by hand tries the rejected files again, so it can only come back to the good ones if
    // it has finished the old rollback first.
    host.run("datum converge /left/site.yaml --json").has("Block[part]", "rolledBack", true);
    let good = "good\ntheirs\n# BEGIN datum part\ngood\n# END datum part\nactive";
    host.shows("cat /srv/conf /srv/shared/list; systemctl is-active app", good);

    host.sh("mkdir /m; sed s/bad/good/ /left/site.yaml >/m/site.yaml");
    host.converge().exits(0).owes(&[]);
    host.shows("cat /run/other; ls /var/lib/datum/rollback", "new");
}
