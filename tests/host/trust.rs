//! What datum relies on is checked, and no manifest can give it away or disable the agent.

use crate::host::Host;

#[test]
#[ignore = "needs root: run tests/run"]
fn paths_that_another_user_controls_are_refused() {
    let host = Host::boot();
    host.install("acl");
    host.sh("useradd eve");
    host.declare("File[f] {path: /srv/f, secretRef: key}");
    let reset = "rm -rf /var/lib/datum /etc/datum /srv/f; chown root /var/lib; mkdir /var/lib/datum
                 echo key | install -D -m 600 /dev/stdin /etc/datum/secrets/key
                 echo 'host: web1' >/etc/datum/agent.yaml";
    for (opening, words) in [
        ("chgrp eve /var/lib/datum; chmod 775 /var/lib/datum", "/var/lib/datum has mode 0775"),
        ("setfacl -m u:eve:rwx /var/lib/datum", "an ACL lets others write to /var/lib/datum"),
        ("chown eve /var/lib", "can replace the state directory"),
        ("install -d -o eve /var/lib/datum/rollback", "/var/lib/datum/rollback belongs to uid"),
        ("setfacl -m u:eve:rw /etc/datum/agent.yaml", "can write to the settings file"),
        ("chown eve /etc/datum", "can replace the settings file"),
        ("chown eve /etc/datum", "use a path outside /etc/datum"),
        ("chmod 777 /etc/datum/secrets", "can replace the secret"),
        ("setfacl -m u:eve:r /etc/datum/secrets/key", "an ACL lets other users read the secret"),
    ] {
        host.sh(&format!("{reset}; {opening}"));
        host.converge().exits(1).says(words);
        host.sh("test ! -e /srv/f; datum validate /m");
    }
    host.sh(&format!("{reset}; setfacl -m u:eve:rx /var/lib/datum"));
    host.converges();

    host.declare("File[f] {path: /tmp/own, owner: eve}");
    host.sh("umask 002; runuser -u eve -- mkdir /tmp/eve
             runuser -u eve -- datum converge /m --state /tmp/eve/state; test -f /tmp/own");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn no_other_user_can_read_a_unit_while_it_is_validated() {
    let host = Host::boot();
    host.write(
        "/usr/local/sbin/systemd-analyze",
        r#"#!/bin/sh
           cat "${SYSTEMD_UNIT_PATH%:}/app.service" >/run/read-by-root
           runuser -u nobody -- cat "${SYSTEMD_UNIT_PATH%:}/app.service" >/run/read-by-nobody 2>/dev/null
           exit 0"#,
    );
    host.sh("chmod +x /usr/local/sbin/systemd-analyze
             echo hunter2 | install -D -m 600 /dev/stdin /etc/datum/secrets/key");
    host.declare(
        "File[unit] {path: /etc/systemd/system/app.service, secretRef: key, validate: systemd-unit}",
    );
    host.converges();
    host.shows("cat /run/read-by-root", "hunter2");
    host.shows("cat /run/read-by-nobody", "");
}

#[test]
#[ignore = "needs root: run tests/run"]
fn no_manifest_gives_away_what_datum_trusts() {
    let host = Host::boot();
    host.sh("mkdir -p /etc/datum; chgrp daemon /etc/datum; ln -s /usr /srv/usr");
    for resource in [
        "Directory[d] {path: /etc/datum, owner: nobody}",
        "Directory[d] {path: /etc/datum, mode: 775}",
        "Directory[d] {path: /var/lib, mode: 1777}",
        "Directory[d] {path: /var, group: daemon, mode: 775}",
        "Directory[d] {path: /srv/usr/share, owner: nobody}",
        "Directory[d] {path: /lib/systemd, owner: nobody}",
        "Directory[d] {path: /etc/datum/manifests, owner: nobody}",
        "Directory[d] {path: /etc/systemd/system/datum.service.d, owner: nobody}",
    ] {
        host.declare(resource).converge().exits(1).says("give another user control");
    }
    host.declare(
        "Directory[etc] {path: /etc, owner: root, group: root, mode: 755}
         Directory[datum] {path: /etc/datum, group: adm, mode: 750}
         Directory[app] {path: /var/lib/app, owner: nobody}",
    )
    .converges();
}

#[test]
#[ignore = "needs root: run tests/run"]
fn no_manifest_disables_the_agents_unit() {
    let host = Host::boot();
    host.copy_in("systemd/datum.service", "/usr/lib/systemd/system/datum.service");
    host.sh("systemctl enable datum; cd /etc/systemd/system; mkdir datum.service.d; ln -s $PWD /srv/units
             ln -s /usr/lib/systemd/system/datum.service alias.service; systemctl daemon-reload");
    for resource in [
        "Service[datum] {enabled: false}",
        "Service[alias] {enabled: false}",
        "Symlink[m] {path: /etc/systemd/system/datum.service, target: /dev/null}",
        "Symlink[m] {path: /run/systemd/system/datum.service, target: /dev/null}",
        "Symlink[m] {path: /srv/units/datum.service, target: /dev/null}",
        "File[m] {path: /etc/systemd/system/datum.service, content: ''}",
        "File[m] {path: /etc/systemd/system/datum.service}",
        "File[m] {path: /lib/systemd/system/datum.service, state: absent}",
        "File[m] {path: /srv/units/datum.service.d/a.conf, content: \"[Service]\\nExecStart=\\n\"}",
        "Block[m] {path: /lib/systemd/system/datum.service, content: \"[Service]\\nExecStart=\\n\"}",
        "Symlink[m] {path: /etc/systemd/system/multi-user.target.wants/datum.service, state: absent}",
        "Directory[m] {path: /etc/systemd/system/multi-user.target.wants, purge: true}",
    ] {
        host.declare(resource).converge().exits(1).says("the agent's own unit");
        host.shows("systemctl is-enabled datum", "enabled");
    }
    host.declare(
        "File[nice] {path: /etc/systemd/system/datum.service.d/a.conf, content: \"[Service]\\nNice=5\\n\"}
         File[unit] {path: /lib/systemd/system/datum.service, mode: 444}
         Service[datum] {enabled: true}",
    )
    .converges();
}
