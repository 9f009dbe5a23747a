//! Input past a limit is refused by name, and no real file trips a guard.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{content, directory, doc, load, load_files, messages, options, refused};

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
    let directory = directory(&[("a.yaml", text.as_bytes()), ("big", &[0; 11])]);
    refused(datum_manifests::load(directory.path(), &options), &["maxSourceSize"]);
}

#[test]
fn more_than_200_000_resources() {
    let text: String = (0..200_001).map(|n| doc("User", &format!("u{n}"), "{}")).collect();
    refused(load(&text), &["200,000"]);
}

fn package_list(name: &str, count: usize, rest: &str) -> String {
    let names = Vec::from_iter((0..count).map(|n| format!("{name}{n}"))).join(",");
    doc("Package", name, &format!("{{names: [{names}]}}\n{rest}"))
}

/// A fleet of the host web1, whose one layer has these vars and resources.
fn fleet(vars: &str, resources: &str) -> String {
    let outline = |kind, name| format!("---\ndatum: v1alpha1\ntype: {kind}\nname: {name}\n");
    let outlines = outline("Fleet", "f") + &outline("Host", "web1") + &outline("Layer", "base");
    format!("{outlines}vars: {vars}\n{resources}")
}

#[test]
fn each_of_names_counts_as_a_resource() {
    refused(load(&package_list("p", 200_001, "")), &["200,000 resources"]);
    let two = package_list("p", 10, "") + &package_list("q", 199_991, "");
    refused(load(&two), &["10: ", "200,000 resources"]);
}

#[test]
fn dependencies_that_names_multiply_past_5_million() {
    let to_a_list = package_list("p", 3000, "") + &package_list("q", 3000, "requires: Package[p]");
    refused(load(&to_a_list), &["5 million dependencies"]);
    let many = format!("requires:\n{}", "- User[u]\n".repeat(3000));
    let from_a_list = doc("User", "u", "{}") + &package_list("q", 3000, &many);
    refused(load(&from_a_list), &["5 million dependencies"]);
}

#[test]
fn placeholders_that_expand_one_resource_past_64_mib() {
    let vars = format!("{{text: {0}, list: [{0}]}}", "x".repeat(1 << 20));
    let (texts, lists) = ("{{ vars.text }}".repeat(9000), "'{{ vars.list }}',".repeat(9000));
    for resource in [
        doc("File", "f", &format!("{{path: /f, content: '{texts}'}}")),
        doc("File", "f", &format!("{{path: '/{texts}'}}")),
        doc("User", "u", &format!("{{groups: [{lists}]}}")),
    ] {
        refused(load(&fleet(&vars, &resource)), &["placeholders", "64 MiB"]);
    }
}

#[test]
fn one_plain_template_that_many_resources_copy_past_256_mib() {
    let file = |n| doc("File", &format!("f{n}"), &format!("{{path: /f{n}, template: big}}"));
    let text = String::from_iter((0..1000).map(file));
    let files = [("a.yaml", text.as_bytes()), ("big", &vec![b'x'; 15 << 20])];
    refused(load_files(&files), &["256 MiB of generated text"]);
}

#[test]
fn templates_that_together_take_over_100_million_steps() {
    let file = |n| doc("File", &format!("f{n}"), &format!("{{path: /f{n}, template: t.j2}}"));
    let text = String::from_iter((0..1000).map(file));
    let template =
        b"{% for _ in range(100) %}{% set text = 'x' * (1000000 + loop.index) %}{% endfor %}";
    refused(load_files(&[("a.yaml", text.as_bytes()), ("t.j2", template)]), &["100 million"]);
}

#[test]
fn a_template_file_over_64_mib() {
    let directory =
        directory(&[("a.yaml", doc("File", "f", "{path: /f, template: big}").as_bytes())]);
    std::fs::File::create(directory.path().join("big")).unwrap().set_len(65 << 20).unwrap();
    refused(datum_manifests::load(directory.path(), &options()), &["`big`", "64 MiB"]);
}

#[test]
fn files_whose_aliases_each_fit_but_together_pass_1_gib() {
    let text = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(600));
    let names = Vec::from_iter((0..200).map(|n| format!("{n}.yaml")));
    let files = Vec::from_iter(names.iter().map(|name| (name.as_str(), text.as_bytes())));
    refused(load_files(&files), &["1 GiB"]);
}

#[test]
fn a_named_pipe_or_a_device_is_refused_without_waiting() {
    let load_path = |path: &std::path::Path| datum_manifests::load(path, &options());
    for field in ["source: pipe.j2", "template: pipe.j2", "template: includes.j2"] {
        let text = doc("File", "f", &format!("{{path: /f, {field}}}"));
        let directory =
            directory(&[("a.yaml", text.as_bytes()), ("includes.j2", b"{% include 'pipe.j2' %}")]);
        let pipe = directory.path().join("pipe.j2");
        nix::unistd::mkfifo(&pipe, nix::sys::stat::Mode::S_IRWXU).unwrap();
        refused(load_path(directory.path()), &["not a regular file"]);
        refused(load_path(&pipe), &["not a regular file"]);
    }
    refused(load_path("/dev/zero".as_ref()), &["not a regular file"]);
}

#[test]
fn a_pipe_from_the_shell_is_still_read() {
    use std::io::Write;
    use std::os::fd::AsRawFd;

    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(doc("User", "u", "{}").as_bytes()).unwrap();
    drop(writer);
    let path = format!("/dev/fd/{}", reader.as_raw_fd());
    assert_eq!(datum_manifests::load(path.as_ref(), &options()).unwrap().resources().len(), 1);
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
