//! Maintenance windows, and what makes a reboot owed.

use serde_json::json;

use crate::host::Host;

/// Returns settings with a daily window that lies this many hours from now.
pub(crate) fn window(host: &Host, from: i32, to: i32) -> String {
    let time = |hours| host.sh(&format!("TZ=Asia/Kolkata date -d '{hours} hours' +%H:%M"));
    format!("windows: ['{}-{}'], timezone: Asia/Kolkata", time(from), time(to))
}

pub(crate) fn reload_with(host: &Host, maintenance: &str) {
    let settings = format!("source: {{path: /m}}\nmaintenance: {{{maintenance}}}");
    host.write("/etc/datum/agent.yaml", &settings);
    host.sh("systemctl reload datum");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn changes_and_restarts_wait_for_the_window_and_so_does_the_gate() {
    let host = Host::boot();
    host.start_prometheus(
        "scrape_configs: [{job_name: datum, static_configs: [{targets: ['localhost:10056']}]}]",
    );
    host.service("app", "ExecStart=/bin/sleep infinity");
    host.sh("systemctl start app; echo same >/srv/between");
    host.declare(
        "File[conf] {path: /srv/conf, content: new}
         Service[app] {state: running} ; restartOn: File[conf] ; during: maintenance ; settle: 0s
         File[held] {path: /srv/held, content: new} ; during: maintenance
         File[between] {path: /srv/between} ; requires: File[held]
         File[behind] {path: /srv/behind, content: new} ; requires: File[between]",
    );
    host.start_agent(&format!("maintenance: {{{}}}", window(&host, 2, 3)));
    host.wait_for_metric("datum_resources_waiting 3");
    host.wait_for_metric("datum_maintenance_window_open 0");
    let status = host.status();
    let opens = status.json()["maintenance"]["until"].clone();
    let hours = format!("echo $((($(date -d {opens} +%s) - $(date +%s) + 1800) / 3600))");
    host.shows(&hours, "2");
    for reference in ["Service[app]", "File[held]", "File[behind]"] {
        status.has(reference, "state", "drifted").has(reference, "waitingUntil", opens.clone());
    }
    status
        .is("drifted")
        .owes(&["restart Service[app]"])
        .says("it requires File[held], which waits");

    // A pass that looks at only some resources still knows what is waiting.
    host.sh("echo edit >/srv/behind; echo edit >/srv/conf");
    host.wait_for("grep new /srv/conf");
    host.sh("grep edit /srv/behind; test ! -e /srv/held");
    assert_eq!(host.starts("app"), 1);

    let revision = &status.json()["revisionApplied"];
    let gate =
        format!("datum fleet status --prometheus localhost:9090 --revision {revision} --json");
    host.wait_for(&format!("({gate} || true) | grep '\"state\": \"drifted\"'"));
    assert_eq!(host.run(&gate).json()["verdict"], "pending");
    host.run("datum fleet status --prometheus localhost:9090 --why")
        .says("waits for a maintenance");

    // Once the requirement has been put right by hand, nothing behind it waits any longer.
    host.sh("printf new >/srv/held");
    host.wait_for("grep new /srv/behind");
    host.sh("rm /srv/held");

    // A zone that can't be read opens no window.
    reload_with(&host, "windows: ['00:00-24:00'], timezone: Europe/Atlantis");
    host.wait_for("(datum status || true) | grep 'File.held.*whose time is unknown'");
    host.run("datum config check").exits(1).says("Europe/Atlantis");

    reload_with(&host, &window(&host, -1, 1));
    host.wait_until("converged");
    host.sh(&format!("grep new /srv/held; grep new /srv/behind; {gate} --wait 60s"));
    assert_eq!(host.starts("app"), 2);

    reload_with(&host, "");
    host.wait_for("datum status 2>&1 | grep 'has no effect'");
}

/// A container shares the machine's clock, so the host's time zone is what jumps here.
#[test]
#[ignore = "needs root: run tests/run"]
fn the_agent_wakes_for_a_window_and_converge_waits_for_none() {
    let host = Host::boot();
    host.declare("File[held] {path: /srv/held, content: new} ; during: maintenance");
    // In this zone it is now a few seconds before noon, or an hour earlier.
    let set_zone = |seconds_before_noon: u32| {
        host.sh(&format!(
            "offset=$(((43200 - {seconds_before_noon} - $(date +%s) % 86400 + 86400) % 86400))
             echo \"Zone Test $(date -u -d @$offset +%T) - TST\" | zic -d /run/zones -
             ln -sf /run/zones/Test /etc/localtime"
        ))
    };
    set_zone(3600);
    host.start_agent("maintenance: {windows: ['12:00-13:00']}\nreconciliation: {splay: 0}");
    host.wait_for_metric("datum_resources_waiting 1");
    host.run("datum converge --json").is("changed");
    host.sh("rm /srv/held");
    host.wait_for("(datum status || true) | grep 'waiting .*File.held'");
    set_zone(4);
    // The agent would notice the jump within a minute. This wakes it, and asks for no pass.
    host.sh("datum resume");
    host.wait_for_log("schedule pass changed");
    host.sh("grep new /srv/held");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_package_that_another_brings_along_heeds_its_own_keys() {
    let host = Host::boot();
    host.sh("mkdeb kernel 1; apt-get update -qq; apt-get install -qq kernel
             mkdeb kernel 2; mkdeb driver 1 'Depends: kernel (>= 2)'; apt-get update -qq");
    host.declare("Package[kernel] {} ; during: maintenance ; reboot: true\nPackage[driver] {}");
    host.start_agent(&format!("maintenance: {{{}}}", window(&host, 2, 3)));
    host.wait_until("failed");
    let status = host.status();
    status.fails("Package[driver]", "Package[kernel], which is blocked");
    assert_eq!(status.json()["rebootRequired"], false);

    reload_with(&host, &window(&host, -1, 1));
    host.wait_until("awaiting-reboot");
    assert_eq!(host.status().json()["rebootCauses"], json!(["Package[kernel]"]));
}

#[test]
#[ignore = "needs root: run tests/run"]
fn red_hat_owes_a_reboot_for_a_core_package_that_is_newer_than_the_boot() {
    let host = Host::boot();
    host.sh("be-red-hat; mkrpm tool 1; mkrpm kernel-core 1; rpm -i /srv/rpms/noarch/tool-*");
    host.declare("File[f] {path: /srv/f, content: new}");
    assert_eq!(host.converge().json()["hostState"], "converged");
    host.sh("rpm -i /srv/rpms/noarch/kernel-core-*");
    let report = host.converge().json();
    assert_eq!(report["hostState"], "awaiting-reboot");
    assert_eq!(report["rebootCauses"], json!(["the package kernel-core"]));
}
