//! How an agent takes up the bundles that are installed on its host.

use crate::host::Host;
use crate::support::{manifests, manual};

/// Makes `/srv/site_VERSION_all.deb` of `/m`.
fn bundle(host: &Host, version: u32, more: &str) -> String {
    host.sh(&format!(
        "datum bundle /m --name site --version {version} --format deb --out /srv {more}"
    ))
}

fn with_agent() -> Host {
    let host = Host::bare();
    host.copy_in("target/test-dist", "/dist");
    host.install("/dist/*.deb");
    host
}

fn wait_for_revision(host: &Host, version: u32) {
    host.wait_for_metric(&format!("datum_revision_applied_info{{revision=\"{version}\""));
}

fn pair(host: &Host, text: &str) -> &'static str {
    host.write("/m/a", text);
    host.write("/m/b", text);
    host.declare("File[a] {path: /srv/a, source: a}\nFile[b] {path: /srv/b, source: b}");
    "cat /srv/a /srv/b"
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_agent_follows_upgrades_and_downgrades_and_never_takes_half_of_one() {
    let host = with_agent();
    let files = pair(&host, "1");
    host.install(&bundle(&host, 1, ""));
    wait_for_revision(&host, 1);
    host.shows(&format!("{files}; stat -c ' %a' /usr/share/datum/bundles/site"), "11 700");

    // The package manager stays at work, after the new files are in place.
    pair(&host, "2");
    let hook = "touch /run/held; until [ -e /run/release ]; do sleep .1; done";
    host.sh(&format!(
        "apt-get -y -o 'DPkg::Post-Invoke::={hook}' install {} >/dev/null 2>&1 &",
        bundle(&host, 2, "")
    ));
    host.wait_for("test -e /run/held");
    host.shows(&format!("sleep 12; {files}; touch /run/release"), "11");
    wait_for_revision(&host, 2);
    host.sh("dpkg -i /srv/site_1_all.deb");
    wait_for_revision(&host, 1);
    host.shows(files, "11");

    // As a dpkg that was killed would leave it.
    host.sh("dpkg-deb -x /srv/site_2_all.deb /run/two; rm /run/two/usr/share/datum/bundles/site/2/b; cp -r /run/two/usr/share/datum /usr/share");
    host.wait_until("degraded");
    host.run("datum status").says("site is incomplete or damaged").says("attempted     2");
    host.sh("systemctl restart datum; rm /srv/b");
    host.wait_for(&format!("test $({files}) = 11"));

    host.sh("dpkg -i /srv/site_2_all.deb");
    wait_for_revision(&host, 2);
    host.write("/etc/datum/manifests/other.yaml", &manifests("File[c] {path: /srv/c}"));
    host.wait_until("degraded");
    host.run("datum plan").exits(1).says("both the bundle site and manifests");
    host.shows(&format!("{files}; test ! -e /srv/c"), "22");
    host.wait_for_sleep();
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_fleet_needs_only_its_host_and_a_version_that_does_not_load_there_is_refused() {
    let host = with_agent();
    host.sh("datum init /m --host web7 --with-examples
             printf 'metrics: {listen: 127.0.0.1:7}\\nreconciliation: {interval: 7m}\\nmaintenance: {windows: [00:00-24:00]}' >/run/settings.yaml
             echo 'metrics: {listen: 127.0.0.1:10056}' >>/etc/datum/agent.yaml; systemctl reload datum");
    host.install(&bundle(&host, 1, "--settings /run/settings.yaml"));
    host.wait_until("failed");
    host.wait_for_metric("datum_schedule_interval_seconds 420");
    host.wait_for_metric("datum_maintenance_window_open 1");
    host.sh(&format!("NAME=web7\n{}", manual::block("docs/rollouts.md", "echo \"host:")));
    wait_for_revision(&host, 1);
    host.sh("grep 'web7 is a web server' /etc/motd; sed -i s/web7/web8/ /m/hosts/*");

    host.install(&bundle(&host, 2, ""));
    host.wait_for_metric("datum_revision_attempted_info{revision=\"2\"} 1");
    host.run("datum status").says("degraded").says("no Host named `web7`").says("revision      1");
    host.sh("rm /etc/motd");
    host.wait_for("grep web7 /etc/motd");
    host.sh("dpkg -r site");
    host.wait_for("datum status | grep 'no longer installed'");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn neither_observe_mode_nor_a_paused_agent_upgrades_the_bundle() {
    let host = Host::boot();
    let installed = "dpkg-query -Wf '${Version}' site";
    host.sh("mkdeb datum-agent 9");
    for version in [1, 2] {
        pair(&host, &version.to_string());
        let file = bundle(&host, version, "");
        host.sh(&format!(
            "cp {file} /srv/local; cd /srv/local; apt-ftparchive packages . >Packages"
        ));
        if version == 1 {
            host.sh("apt-get update -qq");
            host.install("site");
        }
    }
    host.write("/etc/datum/agent.yaml", "source: {package: site}");
    host.run("datum converge --mode observe").exits(2);
    host.shows(installed, "1");

    host.start_agent("source: {package: site}\nreconciliation: {mode: observe, interval: 1s}");
    host.wait_for_log("schedule pass drifted");
    host.run("datum converge --wait").exits(2);
    host.shows(installed, "1");

    host.sh(
        "datum pause; sed -i s/observe/enforce/ /etc/datum/agent.yaml; systemctl restart datum",
    );
    host.wait_for(
        "curl -fsS localhost:10056/metrics | grep -E 'passes_total.*drifted.* ([3-9]|[0-9]{2})'",
    );
    host.shows(installed, "1");
    host.sh("datum resume");
    wait_for_revision(&host, 2);
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_same_input_gives_the_same_bytes_and_odd_names_stay_names_on_apt_and_dnf() {
    let host = Host::boot();
    let odd = "it's $(touch x) %{?x} %(id) *.conf";
    host.write(&format!("/m/files/{odd}"), "odd");
    host.write("/m/files/for-db1", "db1");
    host.write("/m/files/for-web1", "web1");
    host.write("/m/private.key", "not named");
    host.declare(&format!("File[odd] {{path: /srv/odd, source: \"files/{odd}\"}}\nFile[own] {{path: /srv/own, source: 'files/for-{{{{ host }}}}'}}"));
    host.sh("for format in deb rpm; do datum bundle /m --host web1 --name site --version 1.2-3 --format $format --out /srv/one; done
             sleep 1; cp -r /m /tmp/copy; chmod -R o+rX /tmp/copy; cd /tmp
             for format in deb rpm; do
               setpriv --reuid=65534 sh -c \"umask 077; TZ=Asia/Tokyo datum bundle copy --host db1 --state /tmp/s --name site --version 1.2-3 --format $format --out two\"
             done
             diff -r /srv/one /tmp/two; be-red-hat; rpm -i --nodeps /srv/one/site-1.2-3.noarch.rpm");
    host.shows(
        "cd /usr/share/datum/bundles/site/1.2-3; ls . files",
        &format!(".:\nfiles\nsite.yaml\n\nfiles:\nfor-db1\nfor-web1\n{odd}"),
    );
    let pass = host.run("datum converge --host db1 --json");
    assert_eq!(pass.is("changed").json()["revisionApplied"], "1.2-3");
    host.shows("cat /srv/odd /srv/own; dpkg-deb -f /srv/one/*.deb Depends", "odddb1datum-agent");
}
