//! A Host with a `pattern`, which stands for many machines.

use crate::Scene;
use crate::encrypted_secrets::{document, run};

fn fleet(more: &str) -> Scene {
    let scene = Scene::new(
        "File[a] {path: @/a, content: \"{{ host }} {{ labels.role }} {{ hosts | map(attribute='name') | join }}\"}",
    );
    let documents = [
        document("Fleet", "fleet", ""),
        document("Layer", "base", ""),
        document("Host", "pool", "pattern: 'web-*' ; labels: {role: web}"),
        document("Host", "web-own", "labels: {role: special}"),
    ];
    scene.write("m/fleet.yaml", documents.concat() + more);
    scene.write("ops.yaml", "{}");
    scene
}

#[test]
fn a_pattern_stands_for_the_names_that_have_no_host() {
    let scene = fleet("");
    for (host, content) in [("web-7", "web-7 web web-own"), ("web-own", "web-own special web-own")]
    {
        let pass = run(&scene, &format!("datum converge m --json --host {host}"));
        assert_eq!(pass.is("changed").json()["host"], host);
        assert_eq!(scene.read("t/a"), content);
    }
    run(&scene, "datum render m --host db-1").exits(1).says("no Host named");
    assert_eq!(run(&scene, "datum validate m --json").exits(0).json()["hosts"], 2);
}

#[test]
fn two_matching_patterns_and_a_broken_pattern_are_errors() {
    let scene = fleet(&document("Host", "sevens", "pattern: '*-7' ; labels: {role: lucky}"));
    run(&scene, "datum render m --host web-7").exits(1).says("both pool and sevens");
    run(&scene, "datum render m --host web-8").exits(0);
    let scene = fleet(&document("Host", "broken", "pattern: 'db-['"));
    run(&scene, "datum validate m").exits(1).says("not a valid pattern");
    scene.write("ops.yaml", "host: web-1\nhostFrom: hostname");
    run(&scene, "datum config check").exits(1).says("both a `host` and a `hostFrom`");
}
