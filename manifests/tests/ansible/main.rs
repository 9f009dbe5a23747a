//! Compares `jinja: ansible` with Debian's ansible-core. A template must give the same bytes, or an
//! error.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a test fails by panicking")]

mod expressions;
mod renderers;

use std::fs;
use std::path::{Path, PathBuf};

use self::renderers::{Outcome, with_ansible, with_datum, with_playbook};

fn input(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/ansible").join(name)
}

/// A corpus has one template on each line. A `␤` stands for a newline, and a `␍` for a return.
fn corpus(name: &str) -> Vec<String> {
    let text = fs::read_to_string(input(&format!("corpus/{name}.txt"))).unwrap();
    let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with("## "));
    lines.map(|line| line.replace('␤', "\n").replace('␍', "\r")).collect()
}

/// Renders each template with both programs, and fails if `is_right` refuses any pair of outcomes.
/// Returns the number of templates that datum rendered.
#[track_caller]
fn compare(templates: &[String], is_right: impl Fn(&Outcome, &Outcome) -> bool) -> usize {
    let variables = input("corpus/variables.yaml");
    let (theirs, ours) = (with_ansible(&variables, templates), with_datum(&variables, templates));
    let wrong = (templates.iter().zip(theirs.iter().zip(&ours)))
        .filter(|(_, (theirs, ours))| !is_right(theirs, ours))
        .map(|(text, (theirs, ours))| format!("{text}\n  ansible {theirs:?}\n  datum   {ours:?}"));
    let wrong = Vec::from_iter(wrong);
    assert!(wrong.is_empty(), "{} differ:\n{}", wrong.len(), wrong.join("\n"));
    ours.iter().flatten().count()
}

#[test]
#[ignore = "needs ansible-core: run tests/run"]
fn filters_tests_methods_and_tags_give_the_same_bytes() {
    let templates = ["filters", "tests", "python", "tags"].map(corpus).concat();
    assert!(compare(&templates, |theirs, ours| theirs.is_ok() && theirs == ours) > 150);
}

#[test]
#[ignore = "needs ansible-core: run tests/run"]
fn what_fails_in_ansible_fails_here() {
    let templates = corpus("errors");
    assert!(templates.len() > 30);
    compare(&templates, |theirs, ours| theirs.is_err() && ours.is_err());
}

#[test]
#[ignore = "needs ansible-core: run tests/run"]
fn random_expressions_give_the_same_bytes_or_an_error() {
    let count = std::env::var("EXPRESSIONS").map_or(2000, |it| it.parse().unwrap());
    let seed = std::env::var("SEED").map_or(15, |it| it.parse().unwrap());
    let templates = expressions::generate(seed, count);
    let rendered = compare(&templates, |theirs, ours| ours.is_err() || theirs == ours);
    assert!(rendered > count / 2, "only {rendered} of {count} expressions were valid");
}

#[test]
#[ignore = "needs ansible-core: run tests/run"]
fn a_roles_templates_give_the_same_bytes_as_in_a_playbook() {
    let rendered = with_playbook(&input("role"));
    assert!(rendered.len() > 5);
    for (name, expected) in rendered {
        assert_eq!(renderers::file_with_datum(&input("role"), &name), Ok(expected), "{name}");
    }
}

/// Each line has a template, and after `=>` the words that its error must hold.
#[test]
fn what_is_not_supported_is_refused_by_name() {
    let lines = corpus("refused");
    let (templates, words): (Vec<_>, Vec<_>) =
        lines.iter().map(|it| it.split_once(" => ").unwrap()).map(|(a, b)| (a.into(), b)).unzip();
    let outcomes = with_datum(&input("corpus/variables.yaml"), &templates);
    for ((template, words), outcome) in templates.iter().zip(words).zip(outcomes) {
        assert!(outcome.as_ref().is_err_and(|it| it.contains(words)), "{template}: {outcome:?}");
    }
}

#[test]
fn the_corpus_uses_every_filter_and_test_that_the_manual_lists() {
    let page = fs::read_to_string(input("../../../docs/jinja.md")).unwrap();
    for (heading, file, before) in [("## Filters", "filters", "| "), ("## Tests", "tests", " is ")]
    {
        let section = page.split_once(heading).unwrap().1.split("\n## ").next().unwrap();
        let rows = section.lines().filter(|line| line.starts_with('|'));
        let names = Vec::from_iter(rows.flat_map(|row| row.split('`').skip(1).step_by(2)));
        let templates = corpus(file).join("\n");
        assert!(names.len() > 30, "{heading}");
        for name in names {
            let is_used =
                ["(", " "].iter().any(|it| templates.contains(&[before, name, it].concat()));
            assert!(is_used, "no template in {file}.txt uses `{name}`");
        }
    }
}
