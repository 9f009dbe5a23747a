//! Secrets and sensitive content in files.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use datum_manifests::Digest;

use crate::Scene;
use crate::support::Run;

fn set_secret(scene: &Scene, value: &str, mode: u32) {
    scene.write("agent.yaml", format!("secrets: {{path: {}}}", scene.path("secrets").display()));
    scene.write("secrets/key", value);
    fs::set_permissions(scene.path("secrets/key"), fs::Permissions::from_mode(mode)).unwrap();
}

fn pass(scene: &Scene) -> Run {
    scene.datum("converge m --json --config agent.yaml")
}

/// Everything that any command prints, and all that the state directory holds.
fn all_that_shows(scene: &Scene, commands: &[&str]) -> String {
    let runs = commands.iter().flat_map(|it| {
        [" --json", ""].map(|form| scene.datum(&format!("{it}{form} --config agent.yaml")))
    });
    let printed: String = runs.map(|run| run.stdout + &run.stderr).collect();
    let files = walkdir::WalkDir::new(scene.path("state")).into_iter().flatten();
    printed
        + &String::from_iter(files.map(|it| {
            format!("{}{}", it.path().display(), fs::read_to_string(it.path()).unwrap_or_default())
        }))
}

const LOOKS: [&str; 6] =
    ["plan m", "diff m", "observe m", "render m", "explain File[a] m", "status"];

#[track_caller]
fn hidden(shown: &str, texts: &[&str]) {
    for text in texts {
        let digest = &Digest::of(text.as_bytes()).hex()[..12];
        assert!(!shown.contains(text.trim()) && !shown.contains(digest), "{text}: {shown}");
    }
}

#[test]
fn a_secret_is_written_privately_and_a_rotation_is_drift() {
    let scene = Scene::new(
        "File[a] {path: @/a, content: 'k={{ secrets.key }};'}\nFile[b] {path: @/b, secretRef: key}",
    );
    for value in ["MARKER-one\n", "MARKER-two\n"] {
        set_secret(&scene, value, 0o600);
        let before = all_that_shows(&scene, &LOOKS);
        let report = pass(&scene);
        report.is("changed");
        assert_eq!(
            [scene.read("t/a"), scene.read("t/b")],
            [format!("k={};", value.trim()), value.into()]
        );
        pass(&scene).is("converged");
        hidden(
            &[before, report.stdout, all_that_shows(&scene, &LOOKS)].concat(),
            &["MARKER", value, &scene.read("t/a")],
        );
    }
    assert_eq!(fs::metadata(scene.path("t/a")).unwrap().permissions().mode(), 0o100_600);
}

#[test]
fn a_secret_that_is_missing_empty_or_exposed_fails_and_leaves_the_target_alone() {
    let scene = Scene::new("File[a] {path: @/a, secretRef: key}");
    scene.write("t/a", "old");
    fs::set_permissions(scene.path("t/a"), fs::Permissions::from_mode(0o644)).unwrap();
    for (value, mode, words) in [
        ("\n", 0o600, "is empty"),
        ("x", 0o644, "other users can"),
        ("x", 0o600, "everyone can read"),
    ] {
        set_secret(&scene, value, mode);
        pass(&scene).fails("File[a]", words);
    }
    fs::remove_file(scene.path("secrets/key")).unwrap();
    pass(&scene).fails("File[a]", "does not exist");
    assert_eq!(scene.read("t/a"), "old");
    set_secret(&scene, "x", 0o600);
    scene.declare("File[a] {path: @/a, secretRef: key, mode: 644}");
    pass(&scene).is("changed");
}

#[test]
fn a_path_stays_sensitive_until_its_content_has_been_replaced() {
    let scene = Scene::new("File[a] {path: @/a, content: MARKER, sensitive: true}");
    set_secret(&scene, "unused", 0o600);
    // Already right, so that no write is what records it.
    scene.write("t/a", "MARKER");
    pass(&scene).is("converged");
    hidden(&all_that_shows(&scene, &LOOKS), &["MARKER"]);

    scene.declare("File[a] {path: @/a, content: public}");
    hidden(&all_that_shows(&scene, &[&LOOKS[..], &["converge m"]].concat()), &["MARKER"]);
    scene.declare("File[a] {path: @/a, content: later}");
    scene.datum("plan m").says("-public");
}
