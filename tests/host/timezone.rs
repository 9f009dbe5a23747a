//! The time zone, beyond the contract that every type keeps.

use crate::host::Host;

#[test]
#[ignore = "needs root: run tests/run"]
fn a_bad_timezone_or_a_rival_for_its_files_is_refused() {
    let host = Host::boot();
    for (value, words) in [
        ("paris", "`Europe/Paris`"),
        ("Europe", "no time zone"),
        ("localtime", "no time zone"),
        ("leapseconds", "no time zone"),
    ] {
        host.declare(&format!("Timezone[it] {{value: {value}}}")).refuses("Timezone[it]", words);
    }
    for (rival, words) in [
        ("Timezone[b] {value: UTC}", "both manage /etc/localtime"),
        ("File[b] {path: /etc/localtime}", "both manage /etc/localtime"),
        ("Symlink[b] {path: /etc/localtime, target: x}", "both manage /etc/localtime"),
        ("Block[b] {path: /etc/timezone, content: x}", "both manage /etc/timezone"),
        ("Timezone[b] {value: ../../../etc/passwd}", "is not a time zone"),
    ] {
        host.declare(&format!("Timezone[it] {{value: UTC}}\n{rival}"));
        host.run("datum validate /m").exits(1).says(words);
    }
    host.shows("readlink /etc/localtime", "/usr/share/zoneinfo/Etc/UTC");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_timezone_is_set_without_systemd_backed_up_and_imported() {
    let host = Host::boot();
    host.sh("rm -f /etc/timezone /etc/localtime; echo old-zone >/etc/localtime");
    host.declare("Timezone[it] {value: Asia/Tokyo}");
    host.run("unshare -m sh -c 'mount -t tmpfs none /run/systemd && datum converge /m --json'")
        .is("changed");
    host.shows("date +%z; test ! -e /etc/timezone", "+0900");
    host.sh("grep -rq old-zone /var/lib/datum/backups");
    host.sh(
        "datum import Timezone --out /imported; grep 'value: Asia/Tokyo' /imported/timezone.yaml",
    );
    host.run("datum plan /imported").exits(0);
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_agent_repairs_the_timezone_on_an_event() {
    let host = Host::boot();
    host.sh("echo Etc/UTC >/etc/timezone");
    host.declare("Timezone[it] {value: Asia/Tokyo}").start_agent("");
    host.wait_until("converged");
    for drift in ["timedatectl set-timezone Europe/Paris", "echo UTC >/etc/timezone"] {
        host.wait_for_sleep();
        host.sh(drift);
        host.wait_for("test \"$(cat /etc/timezone) $(timedatectl show --value -p Timezone)\" = 'Asia/Tokyo Asia/Tokyo'");
    }
}
