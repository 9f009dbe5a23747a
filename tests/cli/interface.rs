//! What people and scripts see.

use serde_json::{Value, json};

use crate::Scene;

fn keys(object: &Value, expected: &str) {
    for key in expected.split_whitespace() {
        assert!(object.get(key).is_some(), "no {key} in {object}");
    }
}

#[test]
fn a_plan_is_aligned_and_quiet_about_what_is_fine() {
    let scene = Scene::new(
        "File[fine] {path: @/fine}
         File[config] {path: @/c, content: \"one\\n2\\n\"}
         File[old] {path: @/old, state: absent}
         Directory[new] {path: @/new, mode: 750}",
    );
    for (name, text) in [("t/fine", ""), ("t/c", "one\ntwo"), ("t/old", "")] {
        scene.write(name, text);
    }
    let expected = "\
+ create  Directory[new]  @/new
    mode 0750
~ update  File[config]    @/c
    @@ -1,2 +1,2 @@
     one
    -two
    \\ No newline at end of file
    +2
- remove  File[old]       @/old

plan for web1: 1 to create, 1 to update, 1 to remove, 1 already right
";
    assert_eq!(
        scene.datum("plan m").exits(2).stdout.replace(scene.path("t").to_str().unwrap(), "@"),
        expected
    );
    assert!(!scene.path("state").exists());
}

#[test]
fn a_manifest_error_quotes_its_line() {
    let scene = Scene::new("File[a] {path: /a, mod: 644}");
    let expected = "\
error: unknown key `mod`
 --> m/site.yaml:5:21
  |
5 | desired: {path: /a, mod: 644}
  |                     ^^^
  |
  = help: did you mean `mode`?
";
    let run = scene.datum("converge m");
    assert_eq!((run.code, &*run.stdout, &*run.stderr), (1, "", expected));
    for command in ["converge", "plan", "diff", "observe", "validate"] {
        let json = scene.datum(&format!("{command} --repo m --output json")).exits(1).json();
        let found = &json["diagnostics"][0];
        assert_eq!(
            json!([json["format"], found["file"], found["line"], found["column"]]),
            json!([1, "m/site.yaml", 5, 21])
        );
        assert!(json["error"].is_string());
    }
    assert!(!scene.path("state").exists());
}

#[test]
fn exit_codes_follow_the_host() {
    let scene = Scene::new("File[a] {path: @/a, content: x}");
    let codes =
        |commands: &[&str]| Vec::from_iter(commands.iter().map(|words| scene.datum(words).code));
    assert_eq!(scene.datum("status --json").exits(0).json()["hostState"], "unknown");
    assert_eq!(
        codes(&["plan m", "diff m", "observe m", "converge m --mode observe", "status"]),
        [2, 2, 0, 2, 2]
    );
    assert_eq!(codes(&["reconcile m", "plan m", "diff m", "status", "version", "--help"]), [0; 6]);
    scene.declare("File[a] {path: @/no/a}");
    assert_eq!(
        codes(&["plan m", "converge m", "status", "converge nowhere", "converge --bogus", "bogus"]),
        [1; 6]
    );
    assert!(scene.datum("plan --bogus --json").exits(1).json()["error"].is_string());

    scene.declare("Directory[a] {path: @/a}\nFile[b] {path: @/a/b}");
    scene
        .datum("validate m")
        .exits(0)
        .says("warning[missing-requires]: File[b] probably has to wait for Directory[a]");
    scene.datum("validate m --strict --json").exits(1);
}

#[test]
fn json_has_every_promised_key() {
    let scene = Scene::new("File[a] {path: @/a, content: new}");
    scene.write("t/a", "old");
    let plan = scene.datum("plan m --json").json();
    keys(&plan, "format host revision manifest");
    let step = &plan["resources"][0];
    keys(
        step,
        "ref target provider action reason requires newFields removedFields unchangedFields computedFields knownOnApplyFields",
    );
    let digest = |text: &str| datum_manifests::Digest::of(text.as_bytes());
    let change = json!({"fieldPath": "content", "prevValue": digest("old"), "newValue": digest("new"), "mustRecreate": false});
    assert_eq!(step["modifiedFields"], json!([change]));
    assert_eq!(
        scene.datum("observe m --json").json()["resources"][0]["fields"]["content"],
        change["prevValue"]
    );

    let report = scene.converge().is("changed").has("File[a]", "fields", json!(["content"])).json();
    keys(
        &report,
        "format host outcome hostState mode trigger manifest revisionAttempted revisionApplied lastKnownGood error startedAt finishedAt lastSuccess durationMs owed paused",
    );
    keys(&report["counts"], "total converged drifted failed blocked skipped");
    keys(
        &report["resources"][0],
        "ref target provider action state reason error durationMs contested rolledBack",
    );
    assert_eq!(scene.datum("status --json").json(), report);
    let drifted = &report["resources"][0]["lastDriftAt"];
    assert!(drifted.is_string());
    scene.converge().is("converged").has("File[a]", "lastDriftAt", drifted.clone());
}

#[test]
fn control_characters_never_reach_a_terminal() {
    let scene = Scene::new(
        "File[a] {path: @/a, content: \"\\e]0;new\\a\"}\nFile[b] {path: @/b, content: x}\nSymlink[l] {path: @/l, target: x}",
    );
    scene.write("t/a", "\x1b[2Jold\r\u{9b}\n");
    scene.write("t/b", b"\xff\xfe");
    std::os::unix::fs::symlink("\x1b[2J\u{9b}", scene.path("t/l")).unwrap();
    let coloured = |words| {
        let output = scene.command(words).env("CLICOLOR_FORCE", "1").output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let plan = coloured("plan m");
    assert!(
        plan.contains("\x1b[31m-\\u{1b}[2Jold\\r\\u{9b}") && plan.contains("it is not text"),
        "{plan}"
    );
    let mut all =
        [plan, coloured("observe m"), coloured("observe m --json"), coloured("converge m")]
            .concat();
    scene.write("m/\x1b[2J.yaml", "datum: \x1b[2J");
    all += &coloured("validate m");
    assert!(!all.contains("\x1b[2J") && !all.contains(['\x07', '\r', '\u{9b}']), "{all}");
    let plain = scene
        .command("validate m")
        .env("CLICOLOR_FORCE", "1")
        .env("NO_COLOR", "1")
        .output()
        .unwrap();
    assert!(!plain.stderr.contains(&0x1b));
}
