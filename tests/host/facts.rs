//! Facts, compared with what the host's own tools say, and manifests that follow them.

use serde_json::json;

use crate::host::Host;
use crate::support::manual;

#[test]
#[ignore = "needs root: run tests/run"]
fn the_facts_agree_with_the_hosts_own_tools() {
    let (host, hub) = (Host::boot(), Host::bare());
    assert_eq!(host.run("datum facts --json").exits(0).json()["facts"]["ipv4"], json!(null));
    host.join(&hub, 1);
    host.sh("mount -t tmpfs none /mnt
             echo \"127.0.1.1 $(uname -n).example.org\" >>/etc/hosts");
    host.write("/etc/datum/facts.d/rack.yaml", "row: 4\n");
    let facts = &host.run("datum facts --json").exits(0).json()["facts"];
    for (pointer, command) in [
        ("/os", "echo debian"),
        ("/family", "echo debian"),
        ("/version", ". /etc/os-release; echo $VERSION_ID"),
        ("/codename", ". /etc/os-release; echo $VERSION_CODENAME"),
        ("/arch", "uname -m"),
        ("/kernel", "uname -r"),
        ("/fqdn", "echo $(uname -n).example.org"),
        ("/virtualization", "systemd-detect-virt"),
        ("/cpus", "getconf _NPROCESSORS_ONLN"),
        ("/memoryMiB", "awk '/^MemTotal/ {print int($2 / 1024)}' /proc/meminfo"),
        ("/ipv4", "echo 10.0.1.2"),
        ("/interfaces/lo/ipv4/0", "echo 127.0.0.1"),
        ("/users/daemon/uid", "id -u daemon"),
        ("/mounts/~1mnt/type", "findmnt -no FSTYPE /mnt"),
        ("/packages/bash", "dpkg-query -Wf '${Version}' bash"),
        ("/local/rack/row", "echo 4"),
    ] {
        host.shows(command, facts.pointer(pointer).unwrap().to_string().trim_matches('"'));
    }
    host.run("datum facts").says("facts.local.rack.row = 4\n");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn one_manifest_picks_its_packages_by_family() {
    let host = Host::boot();
    host.write("/m/site.yaml", &manual::block("docs/facts.md", "# One manifest"));
    host.converges();
    host.sh("tree --version; test -x /sbin/getcap");
    host.sh("rm /etc/os-release; echo -e 'ID=rocky\\nID_LIKE=\"rhel fedora\"' >/etc/os-release
             datum facts --json >/rocky.json || true");
    host.run("datum render /m --facts /rocky.json").exits(0).says("name: libcap\n");
    host.run("datum render /m").exits(0).says("name: libcap2-bin").says("uses sample values");
    host.run("datum observe /m").says("Package[libcap]");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn one_converge_follows_the_facts_that_it_changes() {
    let host = Host::boot();
    host.declare(
        "Package[hello] {}
         File[v] {path: /srv/v, content: '{{ facts.packages.hello }}'} ; when: \"'hello' in facts.packages\"",
    );
    host.converges().has("Package[hello]", "action", "create").has("File[v]", "action", "create");
    host.shows("dpkg-query -Wf '${Version}' hello", &host.sh("cat /srv/v"));
}

#[test]
#[ignore = "needs root: run tests/run"]
fn manifests_that_undo_their_own_work_fail() {
    let host = Host::boot();
    host.declare("User[ann] {state: \"{{ 'absent' if 'ann' in facts.users else 'present' }}\"}");
    host.converge().is("failed").says("after 4 rounds");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_later_round_makes_no_change_that_was_not_approved() {
    let host = Host::boot();
    host.declare(
        "User[ann] {}\nFile[f] {path: /srv/f, content: x} ; when: facts.users.ann is defined",
    );
    host.run("datum plan /m --out /plan.json").exits(2);
    host.run("datum converge /m --expect /plan.json --json").is("drifted");
    host.sh("id ann; test ! -e /srv/f");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_agent_follows_a_changed_fact_and_reports_one_that_it_cannot_read() {
    let host = Host::boot();
    host.write("/etc/datum/facts.d/rack.json", r#"{"row": 4}"#);
    host.declare("File[f] {path: /srv/f, content: 'row {{ facts.local.rack.row }}'}");
    host.start_agent("reconciliation: {interval: 2s}");
    host.wait_for("grep 'row 4' /srv/f");
    host.write("/etc/datum/facts.d/rack.json", r#"{"row": 5}"#);
    host.wait_for("grep 'row 5' /srv/f");

    host.write("/etc/datum/facts.d/rack.json", "{");
    host.wait_until("degraded");
    host.sh("datum status | grep rack.json; grep 'row 5' /srv/f");
    host.write("/etc/datum/facts.d/rack.json", r#"{"row": 6}"#);
    host.wait_for("grep 'row 6' /srv/f");
    host.wait_until("converged");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn local_facts_that_a_user_could_change_or_that_never_end_are_refused() {
    let host = Host::boot();
    host.write("/etc/datum/facts.d/a.json", "1");
    host.declare("File[f] {path: /srv/f, content: '{{ facts.local.a | default(0) }}'}");
    host.sh("chown daemon /etc/datum/facts.d/a.json");
    host.converge().exits(1).says("a.json");
    host.sh("cd /etc/datum/facts.d; rm a.json; mkfifo a.json");
    host.converge().exits(1).says("a.json");
    host.sh("test ! -e /srv/f");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_service_that_a_later_round_declares_is_restarted_once_for_an_earlier_change() {
    let host = Host::boot();
    host.service("app", "ExecStartPre=/bin/sh -c 'echo >>/run/starts'\nExecStart=sleep infinity");
    host.sh("systemctl start app");
    host.declare(
        "User[ann] {}
         File[f] {path: /srv/f, content: x}
         Service[app] {state: running} ; restartOn: File[f] ; when: facts.users.ann is defined",
    );
    assert_eq!(host.converges().json()["warnings"], json!([]));
    host.shows(
        "wc -l </run/starts; grep -c earlierChanges /var/lib/datum/owed.json || true",
        "2\n0",
    );
}

#[test]
#[ignore = "needs root: run tests/run"]
fn only_may_name_a_resource_that_a_later_round_lacks() {
    let host = Host::boot();
    host.declare(
        "User[ann] {} ; when: facts.users.ann is undefined\nFile[f] {path: /srv/f, content: x}",
    );
    host.run("datum converge /m --only 'User[ann]' --json").exits(0);
    host.sh("id ann; test ! -e /srv/f");
}
