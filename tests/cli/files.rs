//! Paths, as far as they need no privilege.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::Scene;

#[test]
fn something_else_at_the_path_is_named_and_left() {
    for state in ["present", "absent"] {
        let file = |name| format!("File[{name}] {{path: @/{name}, state: {state}, content: x}}\n");
        let scene = Scene::new(&["link", "directory", "pipe"].map(file).concat());
        scene.write("t/directory/inside", "old");
        symlink("directory/inside", scene.path("t/link")).unwrap();
        nix::unistd::mkfifo(&scene.path("t/pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
        let pass = scene.converge();
        pass.fails("File[link]", "is a symlink")
            .fails("File[directory]", "is a directory")
            .fails("File[pipe]", "named pipe");
        assert_eq!(scene.read("t/link"), "old");
    }
}

#[test]
fn replace_swaps_a_file_and_a_link_and_keeps_what_was_there() {
    let scene = Scene::new(
        "File[a] {path: @/a, content: new, replace: true}\nSymlink[b] {path: @/b, target: a, replace: true}",
    );
    scene.write("t/elsewhere", "untouched");
    scene.write("t/b", "precious");
    symlink("elsewhere", scene.path("t/a")).unwrap();
    scene.converge().is("changed");
    assert_eq!([scene.read("t/b"), scene.read("t/elsewhere")], ["new", "untouched"]);
    assert_eq!(fs::symlink_metadata(scene.path("t/a")).unwrap().permissions().mode(), 0o100_644);
    let objects = fs::read_dir(scene.path("state/backups/objects")).unwrap();
    let mut kept: Vec<_> =
        objects.map(|it| fs::read_to_string(it.unwrap().path()).unwrap()).collect();
    kept.sort();
    assert_eq!(kept, ["elsewhere", "precious"]);
}

#[test]
fn with_no_content_only_metadata_is_managed() {
    let scene = Scene::new(
        "File[old] {path: @/old, mode: 600}\nFile[new] {path: @/new}\nFile[linked] {path: @/linked, mode: 700}",
    );
    scene.write("t/old", "theirs");
    scene.write("t/linked", "");
    fs::hard_link(scene.path("t/linked"), scene.path("t/other")).unwrap();
    scene.converge().fails("File[linked]", "hard links");
    assert_eq!([scene.read("t/old"), scene.read("t/new")], ["theirs", ""]);
    assert_eq!(fs::metadata(scene.path("t/old")).unwrap().permissions().mode(), 0o100_600);
}

#[test]
fn a_missing_directory_fails_with_a_document_that_fixes_it() {
    let scene = Scene::new(
        "File[a] {path: '@/new: one/a'}\nFile[gone] {path: @/no/such/file, state: absent}",
    );
    scene.datum("plan m --json").fails("File[a]", "does not exist");
    let pass = scene.converge();
    pass.has("File[gone]", "state", "converged");
    let error = pass.resource("File[a]")["error"].as_str().unwrap().to_owned();
    scene.write("m/directory.yaml", error.split_once("`requires`:\n").unwrap().1);
    scene.converge().is("changed");
}

#[test]
fn a_plan_foresees_directories_that_are_made_and_emptied() {
    let scene = Scene::new(
        "Directory[a] {path: @/a}\nDirectory[b] {path: @/a/b}\nSymlink[now] {path: @/now, target: a}
         File[c] {path: @/now/b/c} ; requires: Symlink[now]",
    );
    scene.datum("plan m").exits(2);
    scene.converge().is("changed");
    scene.declare("Directory[b] {path: @/a/b, state: absent}");
    scene.datum("plan m --json").fails("Directory[b]", "it holds c");
    scene.declare("Directory[b] {path: @/a/b, state: absent} ; requires: File[c]\nFile[c] {path: @/a/b/c, state: absent}");
    scene.datum("plan m").exits(2);
    scene.converge().is("changed");
}

#[test]
fn more_files_than_a_round_takes_all_arrive() {
    let lines: String =
        (0..300).map(|n| format!("File[f{n}] {{path: @/{n}, content: {n}}}\n")).collect();
    let scene = Scene::new(&lines);
    scene.converge().is("changed");
    assert_eq!(fs::read_dir(scene.path("t")).unwrap().count(), 300);
    assert!((0..300).all(|n| scene.read(&format!("t/{n}")) == n.to_string()));
}
