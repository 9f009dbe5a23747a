//! Input past a limit is refused by name, and no real file trips a guard.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{content, doc, folder, load, load_files, messages, options, refused};

#[test]
fn a_file_over_16_mib() {
    refused(load(&"#".repeat((16 << 20) + 1)), &["16 MiB"]);
}

#[test]
fn nesting_over_64() {
    let indented: String = (0..70).map(|depth| format!("{:depth$}a:\n", "")).collect();
    for text in [
        "[".repeat(4 << 20),
        "{a: ".repeat(1 << 20),
        "- ".repeat(4 << 20),
        indented,
        "&a [*a]".into(),
    ] {
        refused(load(&text), &["nesting limit of 64"]);
    }
}

#[test]
fn aliases_that_expand_past_64_mib() {
    let many = |item: &str, times| vec![item; times].join(",");
    let laughs: String =
        (1..30).map(|n| format!("a{n}: &a{n} [{}]\n", many(&format!("*a{}", n - 1), 9))).collect();
    for text in [
        format!("a: &a {}\nb: [{}]", "x".repeat(100_000), many("*a", 5000)),
        format!("a: &a [{}]\nb: [{}]", many("1", 10_000), many("*a", 5000)),
        format!("a0: &a0 x\n{laughs}"),
    ] {
        refused(load(&text), &["64 MiB"]);
    }
}

#[test]
fn a_content_file_over_the_configured_size() {
    let text = doc("File", "a", "{path: /a, source: big}");
    let mut options = options();
    options.max_source_size = 10;
    let folder = folder(&[("a.yaml", text.as_bytes()), ("big", &[0; 11])]);
    refused(datum_manifests::load(folder.path(), &options), &["maxSourceSize"]);
}

#[test]
fn more_than_200_000_resources() {
    let text: String = (0..200_001).map(|n| doc("User", &format!("u{n}"), "{}")).collect();
    refused(load(&text), &["200,000"]);
}

#[test]
fn text_full_of_brackets_is_just_text() {
    let art = "[31m[ - - [{\n".repeat(500);
    let text = doc(
        "File",
        "a",
        &format!("\n  path: /a\n  content: |\n    {}", art.trim_end().replace('\n', "\n    ")),
    );
    assert_eq!(content(&load(&text).unwrap()), art);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_file_loads_or_gives_a_placed_error(
        edits in prop::collection::vec((any::<prop::sample::Index>(), "[\\[\\]{}:&*!|>'\"#,é\t\r\n <-]{0,3}|\\{\\{|\u{85}|\u{2028}"), 1..6)
    ) {
        let mut text: Vec<char> = include_str!("../../examples/nginx/accounts.yaml").chars().collect();
        for (at, insert) in edits {
            let at = at.index(text.len());
            text.splice(at..=at, insert.chars());
        }
        if let Err(errors) = load_files(&[("a.yaml", String::from_iter(text).as_bytes())]) {
            let messages = messages(&errors);
            prop_assert!(!messages.is_empty() && messages.iter().all(|it| !it.starts_with("0:")), "{messages:?}");
        }
    }
}
