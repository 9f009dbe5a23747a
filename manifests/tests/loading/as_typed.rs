//! Files as people save and type them load like the clean form.

use crate::{content, doc, load, load_files, refused, wants};

const CLEAN: &str = "datum: v1alpha1\ntype: File\nname: a\ndesired:\n  path: /a\n  mode: \"0640\"\n  \
    content: |\n    café\n---\ndatum: v1alpha1\ntype: Service\nname: s\nrestartOn:\n  - File[a]\n\
    desired:\n  enabled: true\n";

#[test]
fn encodings_line_ends_and_spellings_make_no_difference() {
    let utf16 = |encode: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{CLEAN}").encode_utf16().flat_map(encode).collect()
    };
    let edit = |from, to| {
        assert!(CLEAN.contains(from));
        CLEAN.replace(from, to).into_bytes()
    };
    let variants: [Vec<u8>; 15] = [
        format!("\u{feff}{CLEAN}").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        edit("\n", "\r\n"),
        CLEAN.trim_end().into(),
        format!("---\n# nothing\n---\n{CLEAN}---\n...\n").into(),
        edit("\"0640\"", "0640"),
        edit("\"0640\"", "640"),
        edit("\"0640\"", "0o640"),
        edit("true", "yes"),
        edit("true", "True"),
        edit("\n  - File[a]", " File[a]\nrequires:"),
        edit("\n  - File[a]", " [\"File[a]\", 'File[a]']"),
        edit("path: /a", "path: //a/./"),
        edit("  path: /a\n", "  <<: [&first {path: /a, mode: 777}, *first, {path: /b}]\n"),
    ];
    let clean = load(CLEAN).unwrap().digest();
    for bytes in variants {
        let loaded = load_files(&[
            ("a.yaml", &bytes),
            ("comments.yml", b"# only this\n"),
            ("empty.yaml", b""),
        ]);
        assert_eq!(loaded.unwrap().digest(), clean, "{}", String::from_utf8_lossy(&bytes));
    }
    assert_ne!(load(&CLEAN.replace("café", "cafe")).unwrap().digest(), clean);
    assert_ne!(load(&CLEAN.replace("restartOn", "reloadOn")).unwrap().digest(), clean);
}

#[test]
fn an_unquoted_scalar_is_the_text_as_typed() {
    assert_eq!(
        wants(&load(&doc("Package", "a", "{version: 1.10}")).unwrap()),
        "state=present version=1.10"
    );
    for text in
        ["1", "1e3", "0x1F", "+007", "True", "no", "null", "~", ".inf", "99999999999999999999999"]
    {
        assert_eq!(
            content(&load(&doc("File", "a", &format!("\n  path: /a\n  content: {text}"))).unwrap()),
            text
        );
    }
    assert_eq!(load(&doc("Package", "389", "{}")).unwrap().resources()[0].target.name(), "389");
}

#[test]
fn a_key_without_a_value_is_not_taken_for_an_empty_one() {
    refused(load(&doc("File", "a", "\n  path: /a\n  content:")), &["7: this key has no value"]);
    refused(load(&doc("User", "a", "\n  groups:")), &["6: this list has no value", "[]"]);
}

#[test]
fn common_slips_are_answered_with_the_right_spelling() {
    let file = |rest: &str| load(&doc("File", "a", rest));
    refused(
        file("{path: /a}\nrequires: [Package[nginx]]"),
        &["6: ", "[\"Package[nginx]\"]", "- Package[nginx]"],
    );
    refused(file("\n  path: /a\n  content: {{ host }}"), &["7: ", "quotes"]);
    refused(file("\n\tpath: /a"), &["6: ", "tabs"]);
    refused(file("\n  pth: /a"), &["6: unknown key `pth`", "did you mean `path`"]);
    refused(file("{path: /a}\nrequire: x"), &["did you mean `requires`"]);
    refused(file("{path: /a, requires: x}"), &["beside `desired`"]);
    refused(file("{path: /a, content: !vault x}"), &["tags"]);
    refused(load(&doc("file", "a", "{path: /a}")), &["3: ", "did you mean `File`"]);
    refused(load(&doc("Service", "a", "{state: started}")), &["`started`", "running, stopped"]);
    refused(load(&CLEAN.replace("v1alpha1\ntype: File", "v1\ntype: File")), &["1: ", "`v1alpha1`"]);
    refused(load_files(&[("a.yaml", b"# one\n# caf\xe9\n")]), &["2: ", "UTF-8"]);
}

#[test]
fn placeholders_are_filled_in_one_pass() {
    let file = |text: &str| {
        load(&doc("File", "a", &format!("\n  path: /{{{{host}}}}\n  content: '{text}'")))
    };
    let loaded = file("{{ host }} {{ \"{{\" }} host }} }}").unwrap();
    assert_eq!(
        (&*content(&loaded), loaded.resources()[0].target.name()),
        ("web1 {{ host }} }}", "/web1")
    );
    refused(file("{{ hots }}"), &["7: `hots` is not defined", "`host`"]);
    refused(file("{{ labels.role }}"), &["not defined"]);
    refused(file("{{ host"), &["never closed"]);

    let with = |field: &str, text: &[u8]| {
        load_files(&[
            ("a.yaml", doc("File", "a", &format!("{{path: /a, {field}: t}}")).as_bytes()),
            ("t", text),
        ])
    };
    assert_eq!(content(&with("template", b"{{ host }}\r\n").unwrap()), "web1\r\n");
    refused(with("template", b"one\n{{ two }}\n"), &["2: `two`"]);
    refused(with("template", b"\xff"), &["not UTF-8"]);
    assert!(with("source", b"{{ two }}\xff").is_ok());
}
