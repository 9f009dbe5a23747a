//! One image for a whole pool: `pattern` and `hostFrom`.

use crate::host::Host;
use crate::support::manual;

const FLEET: &str = "
---
{datum: v1alpha1, type: Fleet, name: fleet}
---
{datum: v1alpha1, type: Layer, name: base}
---
{datum: v1alpha1, type: Host, name: db-pool, pattern: db-*, labels: {role: db}}
---
{datum: v1alpha1, type: Host, name: web-vault, labels: {role: vault}}
";

#[test]
#[ignore = "needs root: run tests/run"]
fn a_pool_member_keeps_its_first_name_until_it_is_cloned() {
    let host = Host::boot();
    host.write("/m/fleet.yaml", FLEET);
    host.write("/m/pool.yaml", &manual::block("docs/fleets.md", "datum: v1alpha1\ntype: Host"));
    host.declare("File[who] {path: /srv/who, content: '{{ host }} {{ labels.role }}'}");
    let new_machine_id =
        "systemd-id128 new >/run/id; mount --bind /run/id /etc/machine-id; systemctl restart datum";

    // A name that matches no pattern is not kept, and no name can choose a Host of its own.
    host.sh("hostname localhost");
    host.start_agent(&manual::block("docs/fleets.md", "hostFrom"));
    host.wait_for_log("matches this machine's name");
    host.run("hostname web-vault; datum converge").exits(1).says("matches only patterns");
    host.sh("hostname web-1; touch /m/site.yaml");
    host.wait_for("test \"$(cat /srv/who)\" = 'web-1 web'");
    host.wait_for_metric("host=\"web-1\"");
    let offset = "datum config check --json | grep offsetSeconds";
    assert_eq!(host.sh(offset), host.sh(&offset.replace("--json", "--json --host web-1")));

    host.sh("hostname db-1; rm /srv/who; systemctl restart datum");
    host.wait_for("test \"$(cat /srv/who)\" = 'web-1 web'");

    host.sh(new_machine_id);
    host.wait_for("test \"$(cat /srv/who)\" = 'db-1 db'");
    host.wait_for_metric("host=\"db-1\"");
    host.sh("systemctl stop datum; hostname web-2");
    assert_eq!(host.run("datum converge --json").is("converged").json()["host"], "db-1");
    host.run("echo junk >/var/lib/datum/host.json; datum converge").exits(1).says("is corrupt");
}
