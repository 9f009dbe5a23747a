//! The state directory and its lock.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;

use crate::Scene;
use crate::support::Run;

#[test]
fn a_second_pass_names_the_holder_of_the_lock_or_waits_for_it() {
    let scene = Scene::new("File[a] {path: @/a}");
    scene.converge().is("changed");
    fs::remove_file(scene.path("t/a")).unwrap();
    let lock = File::open(scene.path("state/lock")).unwrap();
    lock.lock().unwrap();
    let mut patient = scene.command("converge m --json --wait");
    let patient = patient
        .stdout(std::process::Stdio::piped())
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    scene.datum("plan m").exits(2);
    scene.converge().exits(3).says("datum converge m --json").says("(process ");
    assert!(!scene.path("t/a").exists());
    lock.unlock().unwrap();
    Run::from(patient.wait_with_output().unwrap()).is("changed");
}

#[test]
fn a_corrupt_record_is_set_aside_and_said() {
    let scene = Scene::new("File[a] {path: @/a}");
    for name in ["report", "owed", "staging"] {
        scene.write(&format!("state/{name}.json"), "{\"format\": 1, \"tor");
    }
    scene.datum("status").exits(0).says("report.json is corrupt");
    scene
        .converge()
        .is("changed")
        .says("owed.corrupt-")
        .says("report.corrupt-")
        .says("staging.json was corrupt");
    assert_eq!(scene.converge().json()["warnings"], serde_json::json!([]));
}

#[test]
fn a_record_from_a_later_version_is_left_alone() {
    let scene = Scene::new("File[a] {path: @/a}");
    scene.write("state/owed.json", "{\"format\": 2}");
    scene.converge().exits(1).says("from a later datum");
    assert_eq!(scene.read("state/owed.json"), "{\"format\": 2}");
}

#[test]
fn nothing_is_overwritten_while_it_is_unknown_what_is_sensitive() {
    let scene = Scene::new("File[a] {path: @/a, content: new}");
    scene.write("t/a", "old");
    scene.write("state/sensitive.json", "{\"format\": 2}");
    scene.converge().fails("File[a]", "sensitive.json");
    assert_eq!(scene.read("t/a"), "old");
}

#[test]
fn the_state_directory_is_private_and_cannot_be_managed() {
    let scene = Scene::new("File[a] {path: @/a}");
    fs::create_dir(scene.path("state")).unwrap();
    fs::set_permissions(scene.path("state"), fs::Permissions::from_mode(0o777)).unwrap();
    scene.converge().exits(1).says("another user can write");
    scene.declare(&format!("File[a] {{path: {}}}", scene.path("state/owed.json").display()));
    scene.converge().exits(1).says("the agent's state");
}

#[test]
fn a_directory_above_the_state_directory_must_be_private_or_sticky() {
    let scene = Scene::new("File[a] {path: @/a}");
    let chmod = |mode| fs::set_permissions(scene.path(""), fs::Permissions::from_mode(mode));
    chmod(0o777).unwrap();
    scene.converge().exits(1).says("another user can replace the state directory");
    assert!(!scene.path("state").exists());
    chmod(0o1777).unwrap();
    scene.converge().is("changed");
}
