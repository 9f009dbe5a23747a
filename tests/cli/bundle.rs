//! What makes no bundle.

use crate::Scene;

#[test]
fn bad_input_makes_no_bundle() {
    let scene = Scene::new("File[a] {path: /a}");
    let refused = |name: &str, version: &str, more: &str, words: &str| {
        let mut command = scene.command(format!("bundle m --format deb --out dist {more}").trim());
        command.args([format!("--name={name}"), format!("--version={version}")]);
        crate::Run::from(command.output().unwrap()).exits(1).says(words);
        assert!(!scene.path("dist").exists());
    };
    for name in ["site\nPre-Depends: x", "../site", "%(id)", "Site", "-site", "s"] {
        refused(name, "1", "", "not a package's name");
    }
    refused("datum-agent", "1", "", "the agent's own");
    for version in ["1\nEssential: yes", "1%{x}", "v1", "1/../2", "1-", "1-2-3", ""] {
        refused("site", version, "", "not a package's version");
    }
    for (settings, words) in [
        ("host: web1", "can't set `host`"),
        ("source: {url: 'https://x/'}", "can't set `source.url`"),
        ("source: {package: other}", "only itself"),
        ("metrcs: {}", "metrics"),
    ] {
        scene.write("settings.yaml", settings);
        refused("site", "1", "--settings settings.yaml", words);
    }
    scene.write("m/a\nb", "");
    for (lines, words) in [
        ("File[a] {path: a}", "not an absolute path"),
        ("File[a] {path: /a, source: \"a\\nb\"}", "can't hold a file named"),
        ("Package[site] {version: 1}", "from being upgraded"),
        ("", "no resources"),
    ] {
        scene.declare(lines);
        refused("site", "1", "", words);
    }
}
