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
    scene.converge().fails("Block[b]", "makes no file");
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
