//! `affected --diff`, on a real Git repository.

use std::process::Command;

use serde_json::{Value, json};

use crate::Scene;
use crate::support::{PROGRAM, Run, manifests};

/// Commits a fleet in `m/`. All three hosts get the lines, and `c` has another role.
fn fleet(lines: &str) -> Scene {
    let scene = Scene::new(lines);
    let document =
        |kind, name, rest| format!("---\n{{datum: v1alpha1, type: {kind}, name: {name}{rest}}}\n");
    let hosts = [("a", "web"), ("b", "web"), ("c", "db")]
        .map(|(name, role)| document("Host", name, format!(", labels: {{role: {role}}}")));
    let outline = document("Fleet", "f", String::new()) + &document("Layer", "base", String::new());
    scene.write("m/fleet.yaml", outline + &hosts.concat());
    scene.sh("git init -q m");
    commit(&scene);
    scene
}

fn commit(scene: &Scene) {
    scene.sh("cd m; git add -A; git -c user.name=t -c user.email=t@localhost -c commit.gpgsign=false commit -qm x");
}

fn datum(scene: &Scene, words: &str) -> Run {
    let mut command = Command::new(PROGRAM);
    command.args(words.split(' ')).current_dir(scene.path("m")).output().unwrap().into()
}

fn diff(scene: &Scene, more: &str) -> Run {
    datum(scene, format!("affected --from HEAD --worktree --diff {more}").trim())
}

#[test]
fn each_change_is_shown_once_with_the_hosts_that_get_it() {
    let scene = fleet(
        r#"File[own] {path: /own, content: "{{ host }}\n1\n2\n3\n4\nold\n", mode: 644}
           File[role] {path: /role, content: "{{ labels.role }} 1\n"}
           File[gone] {path: /gone}
           File[name] {path: /renamed}
           Service[s] {state: running} ; requires: File[own]"#,
    );
    scene.declare(
        r#"File[own] {path: /own, content: "{{ host }}\n1\n2\n3\n4\nnew\n", mode: 600}
           File[role] {path: /role, content: "{{ labels.role }} 2\n"}
           File[other] {path: /renamed}
           Service[s] {state: running} ; restartOn: File[own]"#,
    );
    let expected = r#"3 hosts: a, b, c
removed  File[gone]   /gone
    /gone: no longer managed; it stays on the host
removed  File[name]   /renamed
added    File[other]  /renamed
    path: /renamed
    state: present
changed  File[own]    /own
    content:
    @@ -3,4 +3,4 @@
     2
     3
     4
    -old
    +new
    mode: 0644 -> 0600
changed  Service[s]   s.service
    requires: ["File[own]"] -> (not set)
    restartOn: (not set) -> ["File[own]"]

2 hosts: a, b
changed  File[role]  /role
    content:
    @@ -1 +1 @@
    -web 1
    +web 2

1 host: c
changed  File[role]  /role
    content:
    @@ -1 +1 @@
    -db 1
    +db 2

3 of 3 hosts affected
"#;
    assert_eq!(diff(&scene, "").exits(0).stdout, expected);
    assert_eq!(diff(&scene, "--host c --json").json()["groups"][0]["hosts"], json!(["c"]));
    datum(&scene, "affected --from HEAD").exits(0).says("0 of 3").says("uncommitted changes");
    commit(&scene);
    let committed = datum(&scene, "affected --from HEAD~ --diff");
    assert_eq!((&*committed.stdout, &*committed.stderr), (expected, ""));
    let plain = datum(&scene, "affected --from HEAD~");
    plain.says("changed  a").says("File[gone] (/gone) on a, b, c: no longer managed");
    assert!(!plain.stdout.contains("File[name]"), "{}", plain.stdout);
}

#[test]
fn the_files_of_a_tree_and_a_hosts_expectation_are_compared_too() {
    let scene = fleet("");
    scene.declare("Directory[d] {path: /d, source: tree}");
    scene.write("m/tree/page", "old\n");
    commit(&scene);
    scene.write("m/tree/page", "new\n");
    scene.sh("sed -i 's/name: c,/name: c, expect: {arch: vax},/' m/fleet.yaml");
    diff(&scene, "").says("source/page:\n    @@ -1 +1 @@\n    -old\n    +new").says("vax");
}

#[test]
fn what_is_sensitive_is_only_said_to_differ() {
    let lines = |secret: &str, flag: &str| {
        format!(
            "File[always] {{path: /a, content: {secret}, sensitive: true}}
             File[once] {{path: /b, content: {secret}{flag}}}
             Package[p] {{debconf: {{p/q: {{type: password, value: {secret}}}}}}}
             Login[l] {{password: {secret}}}"
        )
    };
    let scene = fleet(&lines("hunter1", ", sensitive: true"));
    let extension = "{datum: v1alpha1, type: Extension, name: Login, program: login, schema: {properties: {password: {type: string, writeOnly: true}}}}";
    scene.write("m/login.yaml", extension);
    commit(&scene);
    scene.declare(&lines("hunter2", ""));
    for format in ["", "--json", "--format markdown"] {
        let run = diff(&scene, format);
        assert_eq!(run.exits(0).stdout.matches("it is sensitive").count(), 4, "{}", run.stdout);
        assert!(!run.stdout.contains("hunter"), "{}", run.stdout);
    }
}

#[test]
fn markdown_keeps_the_manifests_text_inside_code_blocks_and_fits_a_comment() {
    let scene = fleet(r#"File[a] {path: /a, content: "```\n"}"#);
    let odd =
        r#"File[a] {path: "/a`b`", content: "```\n`````\n# \"big\" <img src=x> [l](u)\r```\n"}"#;
    scene.write("m/site.yaml", manifests(odd));
    let text = diff(&scene, "--format markdown").exits(0).stdout.clone();
    assert!(text.contains("+# \"big\" <img src=x> [l](u)\\r```\n"), "{text}");
    // By CommonMark, a block ends at the first line that has only backticks, and enough of them.
    let (mut fence, mut outside) = (None, Vec::new());
    for line in text.lines() {
        let ticks = line.trim().chars().take_while(|&c| c == '`').count();
        match fence {
            Some(length) if ticks >= length && ticks == line.trim().len() => fence = None,
            Some(_) => {}
            None if ticks >= 3 => fence = Some(ticks),
            None => outside.extend((!line.is_empty()).then_some(line)),
        }
    }
    assert_eq!((fence, outside), (None, vec!["### 3 of 3 hosts affected", "#### 3 hosts"]));

    let long = |n| format!("File[f{n}] {{path: /f{n}, content: {}}}\n", "x".repeat(900));
    scene.declare(&String::from_iter((0..100).map(long)));
    let run = diff(&scene, "--format markdown");
    assert!(run.says("The rest is too long").stdout.len() < 65_536);
}

#[test]
fn the_fix_for_a_broken_branch_is_not_blocked() {
    let scene = fleet("File[a] {path: /a}");
    scene.write("m/broken.yaml", "[");
    commit(&scene);
    datum(&scene, "affected --from HEAD~").exits(1).says("broken.yaml");
    scene.sh("rm m/broken.yaml");
    commit(&scene);
    let run = datum(&scene, "affected --from HEAD~ --diff --json");
    let json = run.exits(0).says("every host counts as changed").json();
    let changes = json["hosts"].as_array().unwrap().iter().map(|it| it["change"].clone());
    assert_eq!(Value::from_iter(changes), json!(["changed", "changed", "changed"]));
    datum(&scene, "affected --from nowhere").exits(1).says("no revision nowhere");
}

#[test]
fn validate_falls_back_to_the_current_directory_and_explain_fills_in_content() {
    let scene = fleet(r#"File[a] {path: /a, content: "{{ host }} has {{ secrets.key }}"}"#);
    datum(&scene, "validate").exits(0).says("valid: 3 hosts");
    scene.write("agent.yaml", "source: {path: /no/manifests}");
    datum(&scene, "validate --config ../agent.yaml").exits(1).says("/no/manifests");
    let explain = "explain File[a] . --host b";
    datum(&scene, explain).says("b has {{ secrets.key }}").says("written as {{ host }} has");
    assert!(!datum(&scene, &format!("{explain} --json")).exits(0).stdout.contains("b has"));
}

#[test]
fn a_new_pattern_is_a_change_and_a_purged_file_is_not_said_to_stay() {
    let directory = "Directory[d] {path: /d, purge: true}";
    let scene = fleet(&format!("{directory}\nFile[f] {{path: /d/f}} ; requires: Directory[d]"));
    scene.write("m/pool.yaml", "{datum: v1alpha1, type: Host, name: pool, pattern: 'n[0-7]'}");
    commit(&scene);
    scene.sh("sed -i s/7/8/ m/pool.yaml");
    diff(&scene, "").exits(0).says("1 of 4 hosts").says("n[0-8]");
    datum(&scene, "affected --from HEAD --worktree").says("1 of 4 hosts");
    scene.declare(directory);
    assert_eq!(diff(&scene, "--json").says("File[f]").json()["leftBehind"], json!([]));
}
