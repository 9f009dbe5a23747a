//! The keys `during` and `reboot`, and the settings under `maintenance`.

use serde_json::json;

use crate::Scene;

const FILE: &str = "File[f] {path: @/f, content: new}";

#[test]
fn the_keys_count_in_the_digest_unless_they_have_their_defaults() {
    let scene = Scene::new("");
    let digest = |keys: &str| {
        scene.declare(&format!("{FILE}{keys}"));
        scene.datum("render m --json").exits(0).json()["manifest"].clone()
    };
    let plain = digest("");
    assert_eq!(digest(" ; during: always ; reboot: false"), plain);
    assert_ne!(digest(" ; during: maintenance"), plain);
    assert_ne!(digest(" ; reboot: yes"), plain);
    scene.datum("render m").says("reboot: true");
    scene.declare(&format!("{FILE} ; during: night"));
    scene.datum("validate m").exits(1).says("maintenance");
    scene.declare("File[f] {path: @/f, reboot: true}");
    scene.datum("validate m").exits(1).says("`reboot` goes beside `desired`");
}

#[test]
fn a_change_owes_a_reboot_until_the_boot_id_differs() {
    let scene = Scene::new(&format!("{FILE} ; reboot: true"));
    let is_owed = || {
        let causes = scene.converge().exits(0).json()["rebootCauses"].clone();
        causes.as_array().unwrap().contains(&json!("File[f]"))
    };
    scene.write("t/f", "new");
    assert!(!is_owed(), "nothing has changed");
    scene.write("t/f", "old");
    scene.datum("plan m").exits(2).says("this change needs a reboot");
    assert!(is_owed());
    scene.declare("File[other] {path: @/other}");
    assert!(is_owed(), "the change is still on the host");
    scene.datum("status").says("awaiting-reboot").says("reboot owed");
    scene.sh("sed -i s/$(cat /proc/sys/kernel/random/boot_id)/earlier/ state/owed.json");
    assert!(!is_owed());
}

#[test]
fn wrong_settings_are_refused_and_right_ones_are_shown() {
    let scene = Scene::new("");
    let check = |keys: &str| {
        scene.write("agent.yaml", format!("maintenance: {{{keys}}}"));
        scene.datum("config check --config agent.yaml --json")
    };
    for (keys, words) in [
        ("windows: ['Sunday 02:00-04:00']", "days of the week"),
        ("timezone: ../../etc/passwd", "time zone"),
        ("reboot: always", "automatic"),
        ("lock: {group: web}", "addresses of etcd"),
        ("lock: {etcd: ['etcd:2379']}", "addresses of etcd"),
        ("lock: {etcd: ['https://etcd'], slots: 0}", "not a number of slots"),
        ("lock: {etcd: ['https://etcd'], group: a/b}", "group's name"),
        ("lock: {etcd: ['https://etcd'], key: /key}", "go together"),
        ("lock: {etcd: ['http://etcd'], user: u, passwordFile: /p}", "encrypted"),
    ] {
        check(keys).exits(1).says(words);
    }
    let right =
        check("windows: ['Sun 02:00-04:00'], timezone: UTC, lock: {etcd: ['https://etcd/']}");
    let shown = &right.exits(0).json()["maintenance"];
    assert_eq!(shown["windows"], json!(["Sun 02:00-04:00"]));
    assert_eq!(shown["reboot"], "never");
    assert_eq!(shown["lock"]["etcd"], json!(["https://etcd"]));
    assert_eq!(shown["lock"]["slots"], 1);
}

#[test]
fn new_content_of_a_trigger_is_a_new_cause_for_a_reboot() {
    let scene = Scene::new(
        "Directory[d] {path: @/d, source: tree}
         Command[c] {apply: ['true']} ; runOn: Directory[d] ; reboot: true",
    );
    let reboots_owed_for = |content: &str| {
        scene.write("m/tree/f", content);
        scene.converge().is("changed");
        scene.sh("grep -o 'sha256:[0-9a-f]*' state/owed.json")
    };
    assert_ne!(reboots_owed_for("one"), reboots_owed_for("two"));
}
