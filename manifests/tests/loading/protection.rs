//! No manifest may give away what the agent trusts, or disable its unit.

use crate::{doc, load, refused};

const UNIT: &str = "/etc/systemd/system/datum.service";

#[test]
fn nothing_that_the_agent_trusts_can_be_given_away() {
    for (kind, desired) in [
        ("Directory", "{path: /etc/datum, owner: nobody}"),
        ("Directory", "{path: /etc, owner: 1000}"),
        ("Directory", "{path: /etc/datum, group: adm, mode: 775}"),
        ("Directory", "{path: /etc/datum, mode: 1777, allowPrivileged: true}"),
        ("Directory", "{path: /run/systemd/system, owner: nobody}"),
        ("File", "{path: /etc/systemd/system/datum.service.d/a.conf, owner: nobody}"),
    ] {
        refused(load(&doc(kind, "a", desired)), &["give another user control"]);
    }
    for desired in [
        "{path: /etc, owner: root, group: 0, mode: 775}",
        "{path: /etc/datum, group: adm, mode: 750}",
        "{path: /etc/datum-exporter, owner: nobody}",
        "{path: /etc/systemd/system/app.service.d, owner: nobody}",
    ] {
        load(&doc("Directory", "a", desired)).unwrap();
    }
}

#[test]
fn the_agents_unit_can_be_tuned_but_not_disabled() {
    let link = "/etc/systemd/system/multi-user.target.wants/datum.service";
    let text =
        |path: &str, lines: &str| format!("{{path: {path}, content: \"[Service]\\n{lines}\"}}");
    let drop_in = format!("{UNIT}.d/a.conf");
    for (kind, desired) in [
        ("Service", "{enabled: false}".into()),
        ("Symlink", format!("{{path: {UNIT}, target: /dev/null}}")),
        ("Symlink", format!("{{path: {UNIT}, target: datum.service}}")),
        ("Symlink", format!("{{path: {link}, target: /dev/null}}")),
        ("Symlink", format!("{{path: {link}, state: absent}}")),
        ("File", "{path: /usr/lib/systemd/system/datum.service, state: absent}".into()),
        ("File", "{path: /run/systemd/system.control/datum.service, content: ''}".into()),
        ("File", text(&drop_in, "ExecStart=\\nExecStart=/bin/true")),
    ] {
        refused(load(&doc(kind, "datum", &desired)), &["disable the agent's own unit"]);
    }
    for (kind, desired) in [
        ("Service", "{state: running, enabled: true}".into()),
        ("Symlink", format!("{{path: {link}, target: {UNIT}}}")),
        ("File", text(UNIT, "ExecStart=/opt/bin/datum agent")),
        ("File", text(&drop_in, "ExecStart=\\nExecStart=/usr/bin/nice \\\\\\n datum agent")),
        ("File", text(&drop_in, "Nice=5")),
        ("File", format!("{{path: {drop_in}, state: absent}}")),
    ] {
        load(&doc(kind, "datum", &desired)).unwrap();
    }
}
