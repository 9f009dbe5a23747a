//! Blocks, and Jinja templates that hold secrets.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::Scene;

const BLOCK: &str = "# BEGIN datum b\nours\n# END datum b\n";

fn with_secret(scene: &Scene, value: &str) {
    scene.write("secrets/s", value);
    fs::set_permissions(scene.path("secrets/s"), fs::Permissions::from_mode(0o600)).unwrap();
    scene.write("agent.yaml", format!("secrets: {{path: {}}}", scene.path("secrets").display()));
}

#[test]
fn every_byte_outside_the_markers_stays() {
    let scene = Scene::new("");
    let (before, after) = (&b"\xef\xbb\xbfa\r\n\xff \n\n"[..], &b"  z\t\r\nno end"[..]);
    let around = |block: &str| [before, block.as_bytes(), after].concat();
    for old in [
        "# BEGIN datum b\n# END datum b\n",
        "  #  BEGIN datum b \r\nx\r\n#END datum b\r\n",
        "// BEGIN datum b\nours\n// END datum b\n",
    ] {
        scene.write("t/f", around(old));
        scene.declare("Block[b] {path: @/f, content: ours}");
        scene.converge().is("changed");
        scene.converge().is("converged");
        assert_eq!(fs::read(scene.path("t/f")).unwrap(), around(BLOCK), "{old}");
    }
    scene.declare("Block[b] {path: @/f, state: absent}");
    scene.converge().is("changed");
    assert_eq!(fs::read(scene.path("t/f")).unwrap(), around(""));
}

#[test]
fn several_share_a_file_and_none_is_added_twice() {
    let scene = Scene::new(
        "Block[b] {path: @/f, content: ours}
         Block[bb] {path: @/f, content: \"top\\n\", position: start, comment: ';'}
         File[f] {path: @/f, mode: 600}",
    );
    scene.write("t/f", "theirs");
    scene.datum("plan m").exits(2).says("+ours");
    scene.converge().is("changed");
    scene.converge().is("converged");
    assert_eq!(
        scene.read("t/f"),
        format!("; BEGIN datum bb\ntop\n; END datum bb\ntheirs\n{BLOCK}")
    );
}

#[test]
fn damaged_markers_fail_and_change_nothing() {
    let scene = Scene::new("Block[b] {path: @/f, content: new}");
    for (damaged, words) in [
        ("x\n# BEGIN datum b\ntheirs\n", "line 2 begins it, but no line ends it"),
        ("# END datum b\n", "no line begins it"),
        ("# END datum b\n# BEGIN datum b\n", "no line begins it"),
        (&format!("{BLOCK}{BLOCK}"), "line 4 has a second marker"),
        ("# BEGIN datum b\n# BEGIN datum c\n# END datum c\n# END datum b\n", "another marker"),
        ("a\0b", "not text"),
    ] {
        scene.write("t/f", damaged);
        scene.converge().fails("Block[b]", words);
        assert_eq!(scene.read("t/f"), damaged);
    }
    scene.declare("Block[b] {path: @/missing, content: new}");
    scene.converge().fails("Block[b]", "doesn't create its file");
    scene.declare("Block[b] {path: @/f, content: '# END datum b'}");
    scene.converge().exits(1).says("reads as a block's marker");
    scene.declare("Block[b] {path: @/f, content: x}\nFile[f] {path: @/f, content: y}");
    scene.converge().exits(1).says("both manage");
}

#[test]
fn a_secret_in_one_block_is_not_given_away_by_a_change_to_another() {
    let scene = Scene::new("Block[a] {path: @/f, content: '{{ secrets.s }}'}");
    with_secret(&scene, "hunter2");
    scene.write("t/f", "theirs\n");
    fs::set_permissions(scene.path("t/f"), fs::Permissions::from_mode(0o644)).unwrap();
    let converge = || scene.datum("converge m --json --config agent.yaml");
    converge().fails("Block[a]", "everyone can read");
    fs::set_permissions(scene.path("t/f"), fs::Permissions::from_mode(0o600)).unwrap();
    converge().is("changed");
    for content in ["one", "two"] {
        scene.declare(&format!("Block[b] {{path: @/f, content: {content}}}"));
        converge().is("changed");
    }
    assert!(scene.read("t/f").contains("hunter2") && !scene.path("state/backups").exists());
}

#[test]
fn jinja_filters_work_on_the_real_secret_and_show_nothing_of_it() {
    let scene = Scene::new("File[f] {path: @/f, template: f.j2}");
    scene.write(
        "m/f.j2",
        "{{ secrets.s | to_json }} {{ secrets.s | upper }} {{ secrets.s | length }}",
    );
    let run = |words: &str| scene.datum(&format!("{words} m --config agent.yaml"));
    with_secret(&scene, "hun\"ter\n");
    run("converge --json").is("changed");
    assert_eq!(scene.read("t/f"), r#""hun\"ter" HUN"TER 7"#);
    with_secret(&scene, "hunter2");
    for words in ["plan", "plan --json", "render", "converge --json"] {
        assert!(!format!("{:?}", run(words)).to_lowercase().contains("hun"), "{words}");
    }
    assert_eq!(scene.read("t/f"), r#""hunter2" HUNTER2 7"#);
    scene.write("m/f.j2", "{{ secrets.s | int }}");
    assert!(
        !run("converge --json")
            .fails("File[f]", "f.j2:1: the template fails")
            .stdout
            .contains("hunter2")
    );
    scene.write("m/f.j2", "{{ secrets.gone | default('x') }}");
    run("converge --json").fails("File[f]", "does not exist");
}

/// Declares `count` blocks in one file, half of them through a symlink to its directory.
fn many_blocks(count: usize, content: &str) -> String {
    let block = |n| {
        let path = if n % 2 == 0 { "@/real/f" } else { "@/link/f" };
        format!("Block[b{n}] {{path: {path}, content: {content}}}\n")
    };
    (0..count).map(block).collect()
}

fn scene_with_a_link(lines: &str, text: &str) -> Scene {
    let scene = Scene::new(lines);
    scene.write("t/real/f", text);
    std::os::unix::fs::symlink("real", scene.path("t/link")).unwrap();
    scene
}

#[test]
fn many_blocks_in_one_file_make_one_write_and_one_backup() {
    let scene = scene_with_a_link("", "theirs\n");
    for (passes, content) in [(1, "first"), (2, "second")] {
        scene.declare(&many_blocks(300, content));
        scene.datum("plan m").exits(2).says(&format!("+{content}"));
        scene.converge().is("changed");
        scene.converge().is("converged");
        assert_eq!(scene.read("t/real/f").matches(content).count(), 300);
        // Every write backs up what it replaces, so this counts the writes too.
        assert_eq!(scene.read("state/backups/index.jsonl").lines().count(), passes);
    }
}

#[test]
fn a_bad_block_among_many_fails_alone() {
    let bad = "Block[torn] {path: @/real/f, content: x}
               Block[binary] {path: @/real/f, content: \"a\\0b\"}";
    let scene = scene_with_a_link(&(many_blocks(40, "good") + bad), "# END datum torn\n");
    let pass = scene.converge();
    pass.fails("Block[torn]", "no line begins it").fails("Block[binary]", "with this change");
    assert_eq!(scene.read("state/backups/index.jsonl").lines().count(), 1);
    scene.declare(&many_blocks(40, "good"));
    scene.converge().is("converged");
}

#[test]
fn a_real_secret_takes_a_template_nowhere_in_silence_and_is_never_shown() {
    let scene = Scene::new("File[f] {path: @/f, template: f.j2}");
    with_secret(&scene, "aHVudGVy");
    scene.write("m/part.j2", "part");
    let converge = |template: &str| {
        scene.write("m/f.j2", template);
        scene.datum("converge m --json --config agent.yaml")
    };
    converge("{{ secrets.s | b64decode }}{% include 'none.j2' ignore missing %}").is("changed");
    assert_eq!(scene.read("t/f"), "hunter");
    converge("{% if secrets.s != '1' %}{% include 'part.j2' ignore missing %}{% endif %}")
        .fails("File[f]", "must not depend on a secret");
    let run = converge("{% if secrets.s != '1' %}{{ secrets[secrets.s] }}{% endif %}");
    assert!(!run.fails("File[f]", "depends on another secret").stdout.contains("aHVudGVy"));
    converge("{{ (secrets.s | from_json).key }}").exits(1).says("its own secret");
}

#[test]
fn a_json_setting_keeps_the_types_of_a_loops_items() {
    let scene = Scene::new(
        "Setting[s-{{item.key}}] {path: @/f.json, format: json, key: '{{ item.key }}', value: '{{ item.value }}'} ; forEach: \"{'m': {'x': true, 'n': 5, 't': '5'}}\"",
    );
    scene.write("t/f.json", "{}");
    scene.converge().is("changed");
    let written: serde_json::Value = serde_json::from_str(&scene.read("t/f.json")).unwrap();
    assert_eq!(written, serde_json::json!({"m": {"x": true, "n": 5, "t": "5"}}));
    scene.declare("Setting[s] {path: @/f.json, key: a, value: 1}");
    scene.datum("validate m").exits(1).says("format: json");
}

#[test]
fn a_marker_closes_the_comment_that_it_opens() {
    for (open, close) in [("<!--", "-->"), ("/*", "*/"), ("(*", "*)")] {
        let scene =
            Scene::new(&format!("Block[b] {{path: @/f, content: ours, comment: '{open}'}}"));
        let closed = format!("a\n{open} BEGIN datum b {close}\nours\n{open} END datum b {close}\n");
        let tight = closed.replace(&format!(" {close}"), close);
        let left_open = closed.replace(&format!(" {close}"), "");
        for (before, after) in [("a\n", &closed), (&left_open, &closed), (&tight, &tight)] {
            scene.write("t/f", before);
            scene.converge().exits(0);
            assert_eq!(scene.read("t/f"), *after);
            scene.converge().is("converged");
        }
    }
}
