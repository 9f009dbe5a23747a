//! Which files are manifests, and where content may come from.

use std::os::unix::fs::symlink;

use crate::{content, directory, doc, load_files, options, refused};

#[test]
fn hidden_files_and_content_are_not_manifests() {
    let (first, second) =
        (doc("File", "a", "{path: /a, source: files/app.yaml}"), doc("User", "b", "{}"));
    let files: [(&str, &[u8]); 6] = [
        ("a.yaml", first.as_bytes()),
        ("deep/er/b.yml", second.as_bytes()),
        ("files/app.yaml", b"not: [even yaml"),
        (".hidden.yaml", b"x"),
        (".git/x.yaml", b"x"),
        ("README.md", b"x"),
    ];
    assert_eq!(load_files(&files).unwrap().resources().len(), 2);
    refused(
        load_files(&[("compose.yaml", b"services: {}")]),
        &["no `datum` key", "move it", "hide it"],
    );
}

#[test]
fn a_single_file_takes_content_from_its_own_directory() {
    let text = doc("File", "a", "{path: /a, source: text}");
    let directory = directory(&[
        ("sub/one.conf", text.as_bytes()),
        ("sub/text", b"hi"),
        ("sub/other.yaml", b"["),
    ]);
    assert_eq!(
        content(
            &datum_manifests::load(&directory.path().join("sub/one.conf"), &options()).unwrap()
        ),
        "hi"
    );
    refused(datum_manifests::load(&directory.path().join("typo"), &options()), &["No such file"]);
}

#[test]
fn content_cannot_come_from_outside_the_directory() {
    for (source, words) in [
        ("../secret", "leads out"),
        ("link", "leads out"),
        ("up/secret", "leads out"),
        ("/etc/passwd", "not a relative path"),
        ("gone", "does not exist"),
        ("pipe", "not a regular file"),
    ] {
        let text = doc("File", "a", &format!("{{path: /a, source: {source}}}"));
        let directory = directory(&[("m/a.yaml", text.as_bytes()), ("secret", b"x")]);
        let root = directory.path().join("m");
        symlink("../secret", root.join("link")).unwrap();
        if source.starts_with("up") {
            symlink(std::env::current_dir().unwrap().join("src"), root.join("up")).unwrap();
            std::fs::write(root.join("a.yaml"), text.replace("secret", "lib.rs")).unwrap();
        }
        nix::unistd::mkfifo(&root.join("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
        refused(datum_manifests::load(&root, &options()), &[words]);
    }
}

#[test]
fn a_source_that_changes_after_loading_is_not_written() {
    let text = doc("File", "a", "{path: /a, source: text}");
    let directory = directory(&[("a.yaml", text.as_bytes()), ("text", b"one")]);
    let manifest = datum_manifests::load(directory.path(), &options()).unwrap();
    std::fs::write(directory.path().join("text"), "two").unwrap();
    let error =
        manifest.resources()[0].desired.content().unwrap().write_to(std::io::sink()).unwrap_err();
    assert!(error.to_string().contains("changed during the pass"));
}
