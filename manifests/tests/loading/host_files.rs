//! Repository and Sysctl, whose fields end up in files that other programs parse.

use crate::{doc, load, load_files, refused, wants};

const KEY: &str =
    "-----BEGIN PGP PUBLIC KEY BLOCK-----\n\nAAAA\n-----END PGP PUBLIC KEY BLOCK-----\n";

fn with_key(key: &[u8]) -> Result<datum_manifests::Manifest, datum_manifests::Diagnostics> {
    let document = doc("Repository", "r", "{url: 'https://x/', signingKey: key}");
    load_files(&[("site.yaml", document.as_bytes()), ("key", key)])
}

#[test]
fn no_field_can_add_a_line_or_a_second_value() {
    for fields in [
        r#"url: "https://x/\nTrusted: yes""#,
        "url: 'https://x/ https://y/'",
        r#"url: "https://x/\rgpgcheck=0""#,
        r#"url: 'https://x', suite: "a\nb""#,
        r#"url: 'https://x', suite: a, components: ["b\u2028c"]"#,
    ] {
        refused(
            load(&doc("Repository", "r", &format!("{{unsigned: true, {fields}}}"))),
            &["can't be written"],
        );
    }
    for id in [r#""a]\n[b""#, "../a", ".a"] {
        refused(load(&doc("Repository", "r", &format!("{{state: absent, id: {id}}}"))), &["`id`"]);
    }
    refused(load(&doc("Sysctl", "a.b", r#"{value: "1\nc.d = 2"}"#)), &["line break"]);
    for name in ["a/../../etc/b", "a..b", "swappiness", "a.//.b"] {
        refused(load(&doc("Sysctl", name, "{value: 1}")), &["not a kernel parameter"]);
    }
}

#[test]
fn a_repository_says_why_it_is_trusted() {
    refused(load(&doc("Repository", "r", "{url: 'https://x/'}")), &["unsigned: true"]);
    refused(
        load(&doc("Repository", "r", "{url: 'https://x/', unsigned: true, signingKey: k}")),
        &["both"],
    );
    refused(
        load(&doc("Repository", "r", "{url: 'https://u:p@x/', unsigned: true}")),
        &["password"],
    );
    refused(with_key(b"<html>404</html>"), &["not an OpenPGP public key"]);
    refused(with_key(KEY.replace("PUBLIC", "PRIVATE").as_bytes()), &["private key"]);
    let saved_on_windows = format!("\u{feff}{}", KEY.trim_end().replace('\n', "\r\n"));
    assert_eq!(
        with_key(saved_on_windows.as_bytes()).unwrap().digest(),
        with_key(KEY.as_bytes()).unwrap().digest()
    );
}

#[test]
fn the_files_that_they_write_are_theirs() {
    let file = |path: &str| doc("File", "f", &format!("{{path: {path}}}"));
    let (sysctl, repository) =
        (doc("Sysctl", "a.b", "{value: \"1\\t 2\"}"), doc("Repository", "r", "{state: absent}"));
    assert_eq!(wants(&load(&sysctl).unwrap()), "state=present value=1 2");
    refused(load(&(file("/etc/sysctl.d/70-datum-a.b.conf") + &sysctl)), &["both manage"]);
    refused(load(&(doc("Sysctl", "a/b", "{value: 1}") + &sysctl)), &["both manage a.b"]);
    refused(load(&(file("/etc/yum.repos.d/r.repo") + &repository)), &["both manage"]);
}
