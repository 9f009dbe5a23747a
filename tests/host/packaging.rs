//! The .deb and the .rpm, which `tests/run` builds as version 1.

use crate::host::Host;

fn with_packages() -> Host {
    let host = Host::bare();
    host.copy_in("target/test-dist", "/dist");
    host
}

fn installed() -> Host {
    let host = with_packages();
    host.install("/dist/*.deb");
    host
}

/// Puts the same package in a local source as version 2.
fn publish_upgrade(host: &Host) {
    host.sh("mkdir -p /build; dpkg-deb -R /dist/*.deb /build/datum-agent; echo '# new' >>/build/datum-agent/etc/datum/agent.yaml
             mkdeb datum-agent 2");
}

fn invocation(host: &Host) -> String {
    host.sh("systemctl show datum -P InvocationID")
}

#[test]
#[ignore = "needs root: run tests/run"]
fn install_drop_in_manifests_and_every_kind_of_drift_is_repaired_and_told() {
    let host = installed();
    host.wait_for("systemctl status datum | grep 'Status: \"idle: waiting for manifests'");
    host.copy_in("manifests/examples/nginx", "/etc/datum/manifests");
    host.wait_for("curl -fsS localhost | grep 'managed by datum'");
    host.wait_for("systemctl status datum | grep 'Status: \"converged'");

    let drifts = [
        (
            "File[nginx-config]",
            "sed -i s/80/81/ /etc/nginx/sites-available/site",
            "grep 80 /etc/nginx/sites-available/site",
        ),
        ("File[page]", "rm /srv/site/public/index.html", "true"),
        ("Service[nginx]", "systemctl stop nginx", "true"),
        ("User[site]", "usermod -s /bin/bash site", "getent passwd site | grep nologin"),
        ("Package[nginx]", "apt-get remove -qq nginx", "dpkg -s nginx | grep 'ok installed'"),
    ];
    let changes =
        "curl -fsS localhost:10056/metrics | sed -n 's/^datum_passes_total.outcome=.changed.. //p'";
    for (reference, drift, repaired) in drifts {
        let told =
            format!("journalctl -q 'DATUM_RESOURCE={reference}' DATUM_STATE=converged | wc -l");
        let before = [host.sh(&told), host.sh(changes)];
        host.sh(drift);
        host.wait_for(&format!(
            "test $({told}) -gt {} -a $({changes}) -gt {}",
            before[0], before[1]
        ));
        host.sh(&format!("{repaired}; curl -fsS localhost | grep 'managed by datum'"));
        let status = host.status();
        assert_eq!(status.is("changed").json()["trigger"], "drift");
        assert_ne!(status.resource(reference)["action"], "none");
        host.run("datum status").says(reference);
    }
    host.wait_for_sleep();

    // Status 3 is for matters of style, of which there is one: a name that the format dictates.
    host.unpack_prometheus();
    let check = host.run("curl -fsS localhost:10056/metrics | promtool check metrics");
    assert_eq!(
        (check.code, check.stderr.trim()),
        (3, "datum_resources_total non-counter metrics should not have \"_total\" suffix")
    );

    host.sh("apt-get purge -qq datum-agent; not systemctl is-active datum; test ! -e /etc/datum/agent.yaml");
    host.sh("curl -fsS localhost; id site; test -s /var/lib/datum/backups/index.jsonl -a -f /etc/datum/manifests/nginx.yaml");
    host.shows("find /etc/systemd -name 'datum*'", "");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn an_upgrade_restarts_the_agent_and_keeps_its_settings() {
    let host = installed();
    host.shows(
        "dpkg -L datum-agent | grep -cE 'datum(-converge)?.1.gz|completions.*/_?datum'",
        "5",
    );
    host.sh("echo 'host: mine' >>/etc/datum/agent.yaml");
    let before = invocation(&host);
    publish_upgrade(&host);
    host.sh(
        "apt-get update -qq; apt-get install -qq -oDpkg::Options::=--force-confold datum-agent",
    );
    host.wait_for_metric("host=\"mine\"");
    assert_ne!(invocation(&host), before);
    host.shows("systemctl is-enabled datum", "enabled");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_agent_upgrades_itself_last_and_restarts_after_its_report() {
    let host = installed();
    let before = invocation(&host);
    publish_upgrade(&host);
    let manifests =
        crate::support::manifests("Package[datum-agent] {version: 2}\nFile[z] {path: /srv/z}");
    host.write("/etc/datum/manifests/agent.yaml", &manifests);
    host.wait_for_log("start pass converged");
    assert_ne!(invocation(&host), before);
    host.shows("dpkg --audit; dpkg-query -W -f '${Version}' datum-agent", "2");
    let story = "journalctl -u datum -o cat | grep -oE '^(File|Package).* (created|updated)|pass [a-z]+|restarting' | xargs";
    host.shows(
        story,
        "File[z] created Package[datum-agent] updated pass changed restarting pass converged",
    );
}

#[test]
#[ignore = "needs root: run tests/run"]
fn the_rpm_for_dnf_hosts_installs_follows_presets_and_runs() {
    let host = with_packages();

    // The libraries are there, but only dpkg knows that.
    let rpm = "rpm --dbpath /var/lib/rpm";
    for (preset, expected) in [("disable", "disabled"), ("enable", "enabled")] {
        host.write("/etc/systemd/system-preset/00.preset", &format!("{preset} datum.service\n"));
        host.sh(&format!(
            "{rpm} -i --nodeps /dist/*.rpm; datum version; not systemctl is-active datum"
        ));
        host.shows("systemctl is-enabled datum || true", expected);
        host.sh("systemctl start datum");
        host.wait_until("unknown");
        host.sh(&format!(
            "{rpm} -e datum-agent; not systemctl is-active datum; test ! -e /usr/bin/datum"
        ));
    }
    host.shows("rpm -qp --configfiles /dist/*.rpm", "/etc/datum/agent.yaml");
}
