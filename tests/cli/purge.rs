//! Directory `purge`.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use crate::Scene;

#[test]
fn only_unmanaged_files_and_links_go_and_each_is_named_and_kept() {
    let scene = Scene::new(
        "Directory[d] {path: @/d, purge: true}
         File[ours] {path: @/d/ours, content: x}
         File[aliased] {path: @/alias/aliased, content: x}
         File[below] {path: @/d/way/below, content: x}",
    );
    for name in ["d/ours", "d/aliased", "d/stray", "d/.hidden", "d/sub/inner", "elsewhere/below"] {
        scene.write(&format!("t/{name}"), "x");
    }
    symlink("d", scene.path("t/alias")).unwrap();
    symlink("../elsewhere", scene.path("t/d/way")).unwrap();
    symlink("../elsewhere", scene.path("t/d/link")).unwrap();
    fs::write(scene.path("t/d").join(std::ffi::OsStr::from_bytes(b"z\xff")), "precious").unwrap();

    scene
        .datum("plan m")
        .exits(2)
        .says("purge removes 4:\n    - .hidden\n    - link\n    - stray\n");
    scene.converge().is("changed");
    scene.converge().is("converged");
    let mut left: Vec<_> =
        fs::read_dir(scene.path("t/d")).unwrap().map(|it| it.unwrap().file_name()).collect();
    left.sort();
    assert_eq!(left, ["aliased", "ours", "sub", "way"]);
    assert_eq!(scene.read("t/d/sub/inner") + &scene.read("t/elsewhere/below"), "xx");
    assert_eq!(scene.read("state/backups/index.jsonl").lines().count(), 4);
}

#[test]
fn the_agents_own_files_are_never_purged() {
    let scene = Scene::new("Directory[d] {path: @/alias/etc, purge: true}");
    scene.write("t/real/etc/agent.yaml", "");
    symlink("real", scene.path("t/alias")).unwrap();
    scene
        .datum("converge m --json --config t/real/etc/agent.yaml")
        .fails("Directory[d]", "configuration");
    scene.declare("Directory[d] {path: @/real/etc, purge: true}");
    scene.datum("validate m --config t/real/etc/agent.yaml").exits(1).says("would purge");
    scene.write("agent.yaml", format!("source: {{path: {}}}", scene.path("t").display()));
    scene.datum("validate m --config agent.yaml").exits(1).says("the agent's manifests");
    scene.declare("Directory[d] {path: /etc, purge: true}");
    scene.datum("validate m").exits(1).says("allowPrivileged");
    assert!(scene.path("t/real/etc/agent.yaml").exists());
}

#[test]
fn a_link_in_the_middle_of_a_chain_to_a_managed_file_stays() {
    let scene =
        Scene::new("Directory[d] {path: @/d, purge: true}\nFile[f] {path: @/first/f, content: x}");
    scene.write("t/real/f", "x");
    scene.write("t/d/stray", "x");
    symlink("./d/second", scene.path("t/first")).unwrap();
    symlink(scene.path("t/d/../real"), scene.path("t/d/second")).unwrap();
    scene.converge().is("changed");
    assert_eq!(scene.read("t/first/f"), "x");
    assert!(!scene.path("t/d/stray").exists());
}
