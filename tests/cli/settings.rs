//! `agent.yaml`, and the source that it names.

use std::fs;

use crate::Scene;
use crate::support::REPOSITORY;

#[test]
fn the_packaged_file_shows_the_defaults_with_or_without_its_comment_signs() {
    let scene = Scene::new("");
    let packaged = fs::read_to_string(format!("{REPOSITORY}/packaging/agent.yaml")).unwrap();
    let not_defaults = [
        "#host:",
        "#  textfile:",
        "#  url:",
        "#  package:",
        "#  credential:",
        "#  tagPattern:",
        "#  keyring:",
        "#  timezone:",
        "#  lock:",
    ];
    let is_prose = |line: &str| line.starts_with("# ") && !line.starts_with("#  ");
    let is_setting =
        |line: &&str| !is_prose(line) && !not_defaults.iter().any(|it| line.starts_with(it));
    let live: String =
        packaged.lines().filter(is_setting).map(|line| line.replacen('#', "", 1) + "\n").collect();
    assert!(live.contains("\n  interval: 30m"));
    let resolved = [&packaged, &live, "host:\nsource:\nmetrics:\n  textfile:\n"].map(|text| {
        scene.write("agent.yaml", text);
        scene.datum("config check --config agent.yaml --json").exits(0).json()
    });
    assert!(resolved[0] == resolved[1] && resolved[0] == resolved[2], "{resolved:#?}");
    assert_eq!(resolved[0]["metrics"]["listen"], "127.0.0.1:10056");
}

#[test]
fn a_wrong_setting_is_refused_with_its_line() {
    let scene = Scene::new("");
    for (text, words) in [
        ("reconciliation:\n  intervall: 5m", "did you mean `interval`"),
        ("reconciliation:\n  interval: 30", "length of time"),
        ("reconciliation:\n  interval: 0s", "under a second"),
        ("reconciliation:\n  mode: dry-run", "enforce, observe"),
        ("metrics:\n  listen: 10056", "not an address"),
        ("source:\n  path: manifests", "absolute"),
        ("source:\n  maxSourceSize: big", "not a size"),
        ("source:\n  package: Site", "not a package's name"),
        ("host: a\nhost: b", "twice"),
    ] {
        scene.write("agent.yaml", text);
        for command in ["config check", "agent"] {
            scene
                .datum(&format!("{command} --config agent.yaml"))
                .exits(1)
                .says("agent.yaml:2:")
                .says(words);
        }
    }
    scene.datum("status --config missing.yaml").exits(1).says("missing.yaml");
}

#[test]
fn the_offset_depends_on_the_name_alone_and_splay_turns_it_off() {
    let scene = Scene::new("");
    let offset = |host: &str, settings: &str| {
        scene.write("agent.yaml", format!("host: {host}\n{settings}"));
        let mut check = std::process::Command::new(crate::support::PROGRAM);
        check.args(["config", "check", "--json", "--config"]).arg(scene.path("agent.yaml"));
        crate::support::Run::from(check.output().unwrap()).json()["offsetSeconds"].as_u64().unwrap()
    };
    // The first eight bytes of the name's SHA-256, modulo 1800.
    assert_eq!([offset("web1", ""), offset("web2", "")], [1046, 1337]);
    assert_eq!(offset("web1", "reconciliation: {splay: 0}"), 0);
}

#[test]
fn without_a_path_the_configured_source_and_mode_apply_and_the_last_good_manifests_are_kept() {
    let scene = Scene::new("File[a] {path: @/a, source: text}");
    scene.write("m/text", "good");
    let configure = |mode| {
        let source = scene.path("m");
        scene.write(
            "agent.yaml",
            format!("source: {{path: {}}}\nreconciliation: {{mode: {mode}}}", source.display()),
        );
    };
    let pass = |words| scene.datum(&format!("converge --config agent.yaml --json{words}"));
    configure("observe");
    pass("").is("drifted");
    scene
        .write("other/a.yaml", scene.read("m/site.yaml").replace("source: text", "content: other"));
    pass(" other").is("changed");

    configure("enforce");
    fs::remove_file(scene.path("m/text")).unwrap();
    let report = pass("").exits(1).says("`text` does not exist").json();
    assert_eq!([&report["outcome"], &report["hostState"]], ["changed", "degraded"]);
    assert!(
        report["revisionApplied"] == report["lastKnownGood"]
            && report["revisionApplied"] != report["revisionAttempted"]
    );
    assert_eq!(scene.read("t/a"), "good");

    scene.write("m/text", "better");
    pass("").is("changed");
    assert_eq!(fs::read_dir(scene.path("state/snapshots")).unwrap().count(), 1);
}

#[test]
fn strict_paths_refuses_a_directory_that_others_can_write() {
    let scene = Scene::new("File[a] {path: @/a}");
    fs::set_permissions(scene.path("t"), std::os::unix::fs::PermissionsExt::from_mode(0o777))
        .unwrap();
    scene.write("agent.yaml", "trust: {strictPaths: yes}");
    scene.datum("converge m --config agent.yaml --json").fails("File[a]", "strictPaths");
}
