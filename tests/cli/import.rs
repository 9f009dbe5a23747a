//! `import`, of files in a temporary directory.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::Scene;

fn import(scene: &Scene, words: &str) -> crate::Run {
    scene.datum(&format!(
        "import {} --out out",
        words.replace('@', scene.path("t").to_str().unwrap())
    ))
}

#[test]
fn what_is_imported_plans_no_change_whatever_it_holds() {
    let scene = Scene::new("");
    let names = ["a.yaml", "a-yaml", "{{host}}", "b.j2", "é#:'\""];
    names.iter().for_each(|name| scene.write(&format!("t/d/{name}"), b"{{ x }}\xff\r\n: ["));
    fs::set_permissions(scene.path("t/d/b.j2"), fs::Permissions::from_mode(0o4700)).unwrap();
    symlink("no: {{ x }}", scene.path("t/d/link")).unwrap();
    import(&scene, "directory @/d").exits(0);
    import(&scene, &format!("File {}", names.map(|name| format!("@/d/{name}")).join(" ")))
        .exits(0)
        .says("wrote 5 resources");
    import(&scene, "Symlink @/d/link @/d/gone --absent").exits(0);
    scene.datum("validate out --strict").exits(0).says("8 resources");
    scene.datum("plan out").exits(0);

    fs::rename(scene.path("t/d"), scene.path("t/original")).unwrap();
    scene.datum("converge out --json").is("changed");
    for name in names {
        let [old, new] =
            ["original", "d"].map(|directory| scene.path(&format!("t/{directory}/{name}")));
        let [old, new] = [old, new]
            .map(|path| (path.metadata().unwrap().permissions(), fs::read(path).unwrap()));
        assert_eq!(old, new, "{name}");
    }
}

#[test]
fn it_overwrites_nothing_and_writes_all_or_nothing() {
    let scene = Scene::new("");
    ["a", "b", "c"].iter().for_each(|name| scene.write(&format!("t/{name}"), "one"));
    import(&scene, "File @/a @/typo").exits(1).says("does not exist");
    import(&scene, "File @").exits(1).says("is a directory");
    import(&scene, "Symlink").exits(1).says("name each one");
    assert!(!scene.path("out").exists());
    import(&scene, "File @/a").exits(0);
    let first = scene.read("out/file.yaml");
    scene.write("t/a", "two");
    import(&scene, "File @/a @/b").exits(0).says("declares it already").says("file-2.yaml");
    let copies = format!("out/files{}", scene.path("t").display());
    assert_eq!(
        (scene.read("out/file.yaml"), scene.read(&format!("{copies}/a"))),
        (first, "one".into())
    );
    scene.write(&format!("{copies}/c"), "someone's");
    import(&scene, "File @/c").exits(1).says("already exists");
    assert_eq!(scene.read(&format!("{copies}/c")), "someone's");
    assert!(!scene.path("out/file-3.yaml").exists());
}
