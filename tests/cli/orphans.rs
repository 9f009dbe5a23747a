//! What the configured source leaves behind, and what counts as drift when it changes.

use crate::Scene;
use crate::support::Run;

const NOTICE: &str = "no longer managed; it stays on the host";

fn datum(scene: &Scene, words: &str) -> Run {
    scene.write("agent.yaml", format!("source: {{path: {}}}", scene.path("m").display()));
    scene.datum(&format!("{words} --config agent.yaml"))
}

fn orphans(scene: &Scene) -> String {
    let json = datum(scene, "orphans --json").exits(0).json();
    let all = json["orphans"].as_array().unwrap().iter();
    Vec::from_iter(all.map(|it| it["ref"].as_str().unwrap())).join(" ")
}

fn notices(scene: &Scene, words: &str) -> usize {
    datum(scene, words).stderr.matches(NOTICE).count()
}

#[test]
fn what_leaves_the_manifests_is_named_once_and_listed_while_it_exists() {
    let scene = Scene::new(
        "File[left] {path: @/left}
         File[deleted] {path: @/deleted}
         File[name] {path: @/renamed}
         File[moved] {path: @/old}
         File[theirs] {path: @/shared} ; policy: observe
         File[never] {path: @/never, state: absent}
         Directory[d] {path: @/d}
         Symlink[l] {path: @/l, target: nowhere}
         Block[b] {path: @/parts, content: x, comment: ';'}
         Setting[s] {path: @/parts, section: main, key: k, value: v}
         Command[c] {apply: [touch, @/made], creates: @/made}",
    );
    scene.sh("touch t/shared t/parts");
    datum(&scene, "converge").exits(0);
    scene.sh("rm t/deleted; touch t/never");
    scene.declare("File[other] {path: @/renamed}\nFile[moved] {path: @/new}");
    assert_eq!((notices(&scene, "converge"), notices(&scene, "converge")), (6, 0));
    assert_eq!(
        orphans(&scene),
        "Block[b] Directory[d] File[left] File[moved] Setting[s] Symlink[l]"
    );
    datum(&scene, "orphans").says("/t/old").says("6 orphans");

    scene.sh("rm t/l; : >t/parts");
    datum(&scene, "orphans --forget File[moved]").exits(0);
    datum(&scene, "orphans --forget File[other]").exits(1).says("is not an orphan");
    assert_eq!(orphans(&scene), "Directory[d] File[left]");
    assert!(scene.path("t/old").exists());

    let kept =
        "File[other] {path: @/renamed}\nFile[moved] {path: @/new}\nDirectory[back] {path: @/d}";
    scene.declare(&format!("{kept}\nFile[left] {{path: @/left, state: absent}}"));
    datum(&scene, "converge").exits(0);
    scene.declare(kept);
    assert_eq!((notices(&scene, "converge"), orphans(&scene)), (0, String::new()));
}

#[test]
fn only_what_the_configured_source_has_enforced_can_be_an_orphan() {
    let scene = Scene::new("File[a] {path: @/a}\nFile[b] {path: @/b}");
    datum(&scene, "converge m").exits(0);
    datum(&scene, "converge --mode observe").exits(0);
    datum(&scene, "converge --only File[b]").exits(0);
    scene.declare("File[c] {path: @/c}");
    assert_eq!(notices(&scene, "converge m"), 0);
    assert_eq!((notices(&scene, "converge --mode observe"), &*orphans(&scene)), (1, "File[b]"));
}

#[test]
fn an_extensions_orphan_is_looked_for_until_the_extension_leaves_too() {
    let scene = crate::extensions::scene("Thing[a] {size: 1, password: hunter2}\nThing[b] {}", "");
    scene.sh("sed -i 's/, minLength: 100//' m/thing.yaml");
    datum(&scene, "converge").exits(0);
    scene.declare("File[f] {path: @/f}");
    assert_eq!(notices(&scene, "converge"), 2);
    scene.sh("rm t/b");
    assert_eq!(orphans(&scene), "Thing[a]");
    assert!(!scene.read("state/managed.json").contains("hunter2"));
    scene.sh("rm m/thing m/thing.yaml");
    scene.declare("File[f] {path: @/f, mode: 600}");
    datum(&scene, "converge").exits(0);
    datum(&scene, "orphans").says("Thing[a]").says("no longer have the Extension Thing");
    datum(&scene, "orphans --forget Thing[a] --forget Thing[b]").exits(0).says("no orphans");
}

#[test]
fn status_lists_as_drift_only_what_changed_on_the_host() {
    let lines = |content| {
        format!(
            "File[edited] {{path: @/e, content: x}}\nFile[asked] {{path: @/a, content: {content}}}"
        )
    };
    let scene = Scene::new(&lines(1));
    let status_after = |passes: &[&str]| {
        passes.iter().for_each(|words| drop(scene.datum(words)));
        scene.datum("status").exits(0).stdout.clone()
    };
    assert!(!status_after(&["converge m", "converge m"]).contains("earlier drift"));
    scene.write("t/e", "edit");
    scene.declare(&lines(2));
    let status = status_after(&["converge m --mode observe", "converge m", "converge m"]);
    assert!(status.contains("earlier drift File[edited]") && !status.contains("asked"), "{status}");
}
