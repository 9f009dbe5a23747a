//! Approved plans, history, backups and `policy: observe`.

use std::fs;

use crate::Scene;

#[test]
fn an_approved_plan_is_carried_out_only_while_it_is_still_the_plan() {
    let lines = "File[a] {path: @/a, content: new}\nFile[b] {path: @/b, content: same}";
    let scene = Scene::new(lines);
    let reset = || {
        scene.declare(lines);
        scene.write("t/a", "old");
        scene.write("t/b", "same");
    };
    reset();
    scene.datum("plan m --out plan.json").exits(2);
    let refused = |words: &str| {
        scene
            .datum("converge m --expect plan.json")
            .exits(1)
            .says("nothing was changed")
            .says(words);
        assert_ne!(scene.read("t/a"), "new");
        reset();
    };
    scene.write("t/a", "edited since");
    refused("File[a]\n    approved: update, content sha256:");
    scene.write("t/b", "drifted since");
    refused("File[b]\n    approved: nothing");
    scene.declare(&lines.replace("same", "same, replace: true"));
    refused("the manifest was");
    scene.datum("plan m --out m/site.yaml").exits(1).says("not a saved plan");
    scene.datum("converge m --expect m/site.yaml").exits(1).says("not a saved plan");
    scene.datum("converge m --expect plan.json --json").is("changed");
    scene.datum("converge m --expect plan.json").exits(1).says("now:      nothing");
}

#[test]
fn history_has_the_passes_that_mattered() {
    let scene = Scene::new("File[a] {path: @/a, content: x}\nFile[quiet] {path: @/q}");
    scene.write("t/q", "");
    scene.datum("history").exits(0).says("no pass");
    assert_eq!(scene.converge().json()["id"], 1);
    assert!(scene.converge().is("converged").json()["id"].is_null());
    scene.write("t/a", "drift");
    scene.datum("converge m --mode observe").exits(2);
    scene.declare("File[a] {path: @/no/a}");
    scene.converge().is("failed");
    let passes = scene.datum("history --json").exits(0).json()["passes"].clone();
    assert_eq!([0, 1, 2].map(|at| passes[at]["outcome"].clone()), ["failed", "drifted", "changed"]);
    assert!(passes[1]["resources"][0]["lastDriftAt"].is_string());
    assert_eq!(
        (&passes[2]["counts"]["total"], passes[2]["resources"].as_array().unwrap().len()),
        (&2.into(), 1)
    );
    scene.datum("history 3").exits(0).says("does not exist").says(" ms)");
    scene.datum("history 4").exits(1).says("no pass 4");
}

#[test]
fn history_is_bounded_in_number_and_in_size() {
    let scene = Scene::new("File[a] {path: @/no/a}");
    let kept = || fs::read_dir(scene.path("state/history")).unwrap().count();
    (1..=1005).for_each(|id| scene.write(&format!("state/history/{id}.json"), "{}"));
    assert_eq!(scene.converge().json()["id"], 1006);
    assert_eq!(kept(), 1000);
    fs::File::create(scene.path("state/history/1000.json")).unwrap().set_len(32 << 20).unwrap();
    scene.converge();
    assert_eq!(kept(), 7);
}

#[test]
fn what_was_overwritten_comes_back_byte_for_byte() {
    let scene = Scene::new("File[a] {path: @/a, content: second}");
    scene.write("t/a", b"first\xff\x1b[2J");
    scene.converge().is("changed");
    scene.declare("File[a] {path: @/a, state: absent}");
    scene.converge().is("changed");
    std::os::unix::fs::symlink("t", scene.path("alias")).unwrap();
    assert_eq!(scene.datum("backup cat alias/a").exits(0).stdout, "second");
    let oldest = scene.datum("backup list t/a --json").json()["backups"][1].clone();
    let cat = format!("backup cat t/a --id {}", oldest["id"].as_str().unwrap());
    assert_eq!(scene.command(&cat).output().unwrap().stdout, b"first\xff\x1b[2J");
    scene.datum("backup cat t/b").exits(1).says("no version of t/b");
    scene.write(
        &format!("state/backups/objects/{}", &oldest["digest"].as_str().unwrap()[7..]),
        "rot",
    );
    assert_eq!(scene.datum(&cat).exits(1).says("no longer has its digest").stdout, "");
}

#[test]
fn an_observed_resource_is_never_changed_and_blocks_only_while_it_is_missing() {
    let scene = Scene::new(
        "File[theirs] {path: @/theirs, content: x} ; policy: observe
         File[ours] {path: @/ours} ; requires: File[theirs]",
    );
    scene
        .datum("plan m --json")
        .has("File[theirs]", "action", "none")
        .fails("File[ours]", "which is missing");
    scene.converge().has("File[theirs]", "state", "drifted").has("File[ours]", "state", "blocked");
    scene.write("t/theirs", "their own");
    scene.converge().is("drifted").has("File[ours]", "state", "converged");
    assert_eq!(scene.read("t/theirs"), "their own");
    scene.datum("converge m --only File[nope]").exits(1).says("not declared");
}
