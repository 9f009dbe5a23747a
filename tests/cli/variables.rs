//! `--var` and `--facts`.

use serde_json::json;

use crate::Scene;

#[test]
fn a_variable_from_the_command_line_reaches_the_file() {
    let scene = Scene::new("File[f] {path: @/f, content: '{{ word }} {{ list | sum }}'}");
    scene.datum("converge m --json --var word=a#b --var list=[1,2]").is("changed");
    assert_eq!(scene.read("t/f"), "a#b 3");
    scene.datum("converge m --var word").exits(1).says("NAME=VALUE");
    scene.datum("converge --var word=a").exits(1).says("needs a PATH");
    scene
        .datum("bundle m --name site --version 1 --format deb --var word=a")
        .exits(1)
        .says("can't carry");
}

#[test]
fn only_the_commands_that_look_at_this_host_use_its_facts() {
    let scene = Scene::new("File[f] {path: @/f, content: '{{ facts.kernel }}'}");
    let kernel = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    scene.converge().is("changed");
    assert_eq!(scene.read("t/f"), kernel.trim());

    scene.write("facts.json", scene.datum("facts --json").stdout);
    for command in ["validate", "render", "graph", "explain File[f]"] {
        let sampled = |more: &str| scene.datum(&format!("{command} m --json{more}")).json();
        assert_eq!(sampled("")["sampledFacts"], json!(["kernel"]), "{command}");
        assert_eq!(sampled(" --facts facts.json")["sampledFacts"], json!([]), "{command}");
        scene.datum(&format!("{command} m")).exits(0).says("uses sample values");
    }
    let digest = |command: &str| scene.datum(command).json()["manifest"].clone();
    assert_eq!(digest("render m --json --facts facts.json"), digest("plan m --json"));
    assert_ne!(digest("render m --json"), digest("plan m --json"));
}
