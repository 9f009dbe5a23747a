//! A Package's `minimum`, `purge` and `debconf`.

use crate::host::Host;

#[test]
#[ignore = "needs root: run tests/run"]
fn a_minimum_upgrades_only_what_is_too_old_on_apt_and_dnf() {
    for (setup, make, version) in [
        ("true", "mkdeb", "dpkg-query -Wf '${Version}' app"),
        ("be-red-hat", "mkrpm", "rpm -q --qf '%{VERSION}' app"),
    ] {
        let host = Host::boot();
        host.sh(&format!("{setup}; {make} app 1.9"));
        host.declare("Package[app] {minimum: '1.2'}").converges();
        host.sh(&format!("{make} app 1.10"));
        host.converge().is("converged");
        host.declare("Package[app] {minimum: '1.10'}").converges();
        host.shows(version, "1.10");
        host.declare("Package[app] {minimum: '2'}").converge().fails("Package[app]", "below 2");
    }
}

#[test]
#[ignore = "needs root: run tests/run"]
fn a_purge_takes_the_configuration_that_a_removal_leaves() {
    let host = Host::boot();
    host.install("cron");
    host.declare("Package[cron] {state: absent}").converges();
    for setup in ["test -e /etc/default/cron", "apt-get install -qq cron"] {
        host.sh(setup);
        host.declare("Package[cron] {state: absent, purge: true}").converges();
        host.sh("test ! -e /etc/default/cron");
    }
}

#[test]
#[ignore = "needs root: run tests/run"]
fn answers_come_before_the_installation_and_a_new_one_reconfigures() {
    let host = Host::boot();
    host.write("/build/app/DEBIAN/templates", "Template: app/port\nType: string\nDescription: x\n\nTemplate: app/pass\nType: password\nDescription: x\n");
    host.write(
        "/build/app/DEBIAN/postinst",
        "#!/bin/sh -e\n. /usr/share/debconf/confmodule\ntest ! -e /run/refuse\n\
        db_get app/port; port=$RET; db_get app/pass; echo $port $RET >/srv/configured\n",
    );
    host.sh("chmod +x /build/app/DEBIAN/postinst; mkdeb app 1; install -Dm600 <(echo hunter2) /etc/datum/secrets/pw");
    let declare = |port| {
        host.declare(&format!(
        "Package[app] {{debconf: {{app/port: {{type: string, value: {port}}}, app/pass: {{type: password, value: '{{{{ secrets.pw }}}}'}}}}}}"
    ))
    };
    declare(80).converges();
    host.shows("cat /srv/configured; touch /run/refuse", "80 hunter2");
    // The answer is stored by now, and the package still has to be configured with it.
    declare(81).converge().fails("Package[app]", "dpkg-reconfigure");
    host.sh("rm /run/refuse");
    host.converges();
    host.shows(
        "cat /srv/configured; not grep -r hunter2 /var/lib/datum <(datum render /m)",
        "81 hunter2",
    );
}
