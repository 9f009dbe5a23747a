//! A Directory with `source`, and the fields that reach beyond one path.

use crate::Scene;

const LIST: &str = "cd t/d; find . -mindepth 1 -printf '%P:%m:%l\\n' | sort | xargs";

fn with_source(more: &str) -> Scene {
    let scene = Scene::new(&format!("Directory[d] {{path: @/d, source: tree{more}}}"));
    scene.sh("mkdir -p m/tree/{sub,empty}; cd m/tree; echo a >a; echo '{not: [yaml' >sub/b.yaml
              echo run >run; chmod +x run; ln -s / root; ln -s . loop; ln -s gone gone.yaml");
    scene
}

#[test]
fn a_tree_is_copied_with_its_links_and_repaired_file_by_file() {
    let scene = with_source("");
    scene.datum("plan m").exits(2).says("sub/b.yaml");
    scene.converge().is("changed");
    let whole = "a:644: empty:755: gone.yaml:777:gone loop:777:. root:777:/ run:755: sub/b.yaml:644: sub:755:";
    assert_eq!(scene.sh(&format!("export LC_ALL=C; {LIST}")), whole);
    scene.converge().is("converged");

    scene.sh("mkdir elsewhere; cd t/d; echo A >a; chmod -x run; rm -r sub; ln -s ../../elsewhere sub; echo mine >extra");
    scene.datum("diff m").exits(2).says("~ a\n").says("+ sub/b.yaml").says("~ run (owner or mode)");
    scene.converge().is("changed");
    scene.sh("rm t/d/extra; rmdir elsewhere; diff -r --no-dereference m/tree t/d; grep -rx A state/backups; test -x t/d/run");
    scene.converge().is("converged");
}

#[test]
fn a_purged_tree_is_exact_but_for_the_paths_that_others_take_over() {
    let scene = with_source("");
    scene.declare(
        "Directory[d] {path: @/d, source: tree, purge: true, mode: 750, fileMode: go-r}
         File[own] {path: @/d/a, content: own} ; requires: Directory[d]
         File[mode] {path: @/d/run, mode: 700} ; requires: Directory[d]
         Directory[data] {path: @/d/data} ; requires: Directory[d]",
    );
    scene.converge().is("changed");
    scene.sh("cd t/d; echo kept >data/x; mkdir -p old/deep; echo stray >old/deep/y");
    scene.datum("plan m").exits(2).says("- old/deep/y");
    scene.converge().is("changed");
    scene.converge().is("converged");
    assert_eq!(
        scene.sh("cd t/d; test ! -e old; cat a run data/x; stat -c %a sub sub/*"),
        "ownrun\nkept\n750\n600"
    );
    scene.sh("grep -rx stray state/backups");
}

#[test]
fn a_tree_reaches_the_host_through_a_copy_of_the_manifests() {
    let scene = with_source("");
    scene.write("agent.yaml", format!("source: {{path: {}}}", scene.path("m").display()));
    scene.datum("converge --json --config agent.yaml").is("changed");
    scene.sh("diff -r --no-dereference m/tree t/d; test -x t/d/run");
    scene.datum("bundle m --name site --version 1 --format deb").exits(0);
    scene.sh("dpkg-deb -x site_1_all.deb x; cd x/usr/share/datum/bundles/site/1; test -x tree/run; test -L tree/root -a -d tree/empty");
}

#[test]
fn a_source_that_is_no_tree_of_the_manifests_is_refused() {
    for (source, words) in [
        (".", "the manifests themselves"),
        ("tree/a", "not a directory"),
        ("tree/root", "leads out"),
        ("..", "leads out"),
    ] {
        let scene = with_source("");
        scene.declare(&format!(
            "Directory[d] {{path: @/d, source: tree}}\nDirectory[e] {{path: @/e, source: {source}}}"
        ));
        scene.datum("validate m").exits(1).says(words);
    }
}

#[test]
fn a_recursive_removal_backs_everything_up_or_changes_nothing() {
    let scene = Scene::new("Directory[d] {path: @/d, state: absent, recursive: true}");
    scene.sh("mkdir -p t/d/a/b t/kept; echo one >t/d/a/b/f; echo two >t/kept/f; ln -s ../kept t/d/link; mkfifo t/d/pipe; truncate -s 1G t/d/huge");
    scene.datum("plan m --json").fails("Directory[d]", "too large to back up");
    scene.converge().fails("Directory[d]", "too large to back up");
    scene.sh("test -f t/d/a/b/f; rm t/d/huge");
    scene.datum("plan m").exits(2).says("a/b/f");
    scene.converge().is("changed");
    scene.sh("test ! -e t/d -a -f t/kept/f; grep -rx one state/backups");
    for path in ["/home", "/var/lib", "/usr/share", "/boot/grub"] {
        scene.declare(&format!("Directory[d] {{path: {path}, state: absent, recursive: true}}"));
        scene.datum("validate m").exits(1).says("of the system");
    }
}

#[test]
fn parents_are_made_on_request_and_if_exists_makes_nothing() {
    let scene = Scene::new(
        "File[f] {path: @/a/b/f, content: x, parents: true, mode: u+x}
         Symlink[l] {path: @/a/c/l, target: x, parents: true}
         File[maybe] {path: @/no/maybe, ifExists: true, mode: go-w}",
    );
    scene.datum("plan m").exits(2).says("first makes");
    scene.converge().is("changed").has("File[maybe]", "state", "converged");
    assert_eq!(scene.sh("test ! -e t/no; stat -c %a t/a t/a/b t/a/b/f"), "755\n755\n744");
    scene.sh("mkdir t/no; touch t/no/maybe; chmod 662 t/no/maybe");
    scene.converge().is("changed");
    scene.converge().is("converged");
    assert_eq!(scene.sh("stat -c %a t/no/maybe"), "640");
    scene.declare("File[f] {path: @/f, mode: u+s}");
    scene.datum("validate m").exits(1).says("allowPrivileged");
}
