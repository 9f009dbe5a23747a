//! Hosts with different roles, from the example fleet.

use crate::host::Host;

#[test]
#[ignore = "needs root: run tests/run"]
fn two_roles_converge_from_the_example_fleet() {
    let web = Host::boot();
    let bastion = Host::boot();
    for (host, name) in [(&web, "web1"), (&bastion, "bastion1")] {
        host.copy_in("manifests/examples/fleet", "/m");
        host.write("/etc/datum/agent.yaml", &format!("host: {name}"));
    }
    web.sh("mkdir /etc/datum/secrets; umask 077; openssl passwd -6 letmein >/etc/datum/secrets/status-password");
    web.converges();
    web.shows(
        "curl -fsS localhost; curl -so /dev/null -w '%{http_code}' localhost/status",
        "web1 (production)\n401",
    );
    web.sh("curl -fsS -u monitor:letmein localhost/status; test ! -e /usr/sbin/sshd");

    bastion.converges();
    bastion.sh("sshd -T | grep 'allowgroups operators'; grep 'bastion1: bastion in production' /etc/motd; jq -n 1; test ! -e /usr/sbin/nginx");
}
