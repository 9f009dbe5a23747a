//! The top-level modules of a crate must not use each other in a circle, so that each can be read
//! and changed knowing only the modules before it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

const CRATES: [&str; 3] = ["manifests", "providers", "agent"];

/// For each top-level module, the modules that it uses, each with a file that does so.
type Uses = BTreeMap<String, BTreeMap<String, String>>;

#[test]
fn no_modules_use_each_other_in_a_circle() {
    let mut circles = Vec::new();
    for name in CRATES {
        let uses =
            uses_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name).join("src"));
        assert!(uses.len() > 3, "found hardly any imports in {name}");
        circles.extend(find_circle(&uses).map(|circle| format!("in {name}: {circle}")));
    }
    assert!(circles.is_empty(), "{}", circles.join("\n"));
}

#[test]
fn a_circle_is_found_however_its_imports_are_written() {
    let circle_with = |text: &str| {
        let src = tempfile::tempdir().unwrap();
        fs::write(src.path().join("lib.rs"), "pub use a::{\n    Other, Thing,\n};").unwrap();
        fs::write(src.path().join("a.rs"), "use crate::b::Item;").unwrap();
        fs::write(src.path().join("b.rs"), text).unwrap();
        find_circle(&uses_in(src.path()))
    };
    for text in [
        "use crate::a::Thing;",
        "use crate::{\n    c::{x, y},\n    a,\n};",
        "use crate::Thing;",
        "use super::a::Thing;",
        "fn f() { crate::a::g() }",
    ] {
        assert_eq!(circle_with(text).as_deref(), Some("a.rs uses b, b.rs uses a"), "{text}");
    }
    for text in [
        "/// See [`crate::a`].",
        "use crate::{b::a, c::{x, a}};",
        "\n#[cfg(test)]\nmod tests { use crate::a; }",
    ] {
        assert_eq!(circle_with(text), None, "{text}");
    }
}

fn uses_in(src: &Path) -> Uses {
    let exports = exports_of(src);
    let mut uses = Uses::new();
    for entry in walkdir::WalkDir::new(src).sort_by_file_name() {
        let path = entry.unwrap().into_path();
        let file = path.strip_prefix(src).unwrap().to_str().unwrap();
        let Some(stem) = file.strip_suffix(".rs") else { continue };
        let module = stem.split('/').next().unwrap();
        let mut code = code_of(&path);
        if stem.trim_end_matches("/mod") == module {
            code = code.replace("\nuse super::", "\nuse crate::");
        }
        for name in code.split("crate::").skip(1).flat_map(first_segments) {
            let used = exports.get(name).map_or(name, String::as_str);
            if used != module {
                uses.entry(module.into()).or_default().insert(used.into(), file.into());
            }
        }
    }
    uses
}

/// Returns the text of a source file without its comment lines, and without the unit tests at its
/// end, which may use later modules. Every line follows a line break.
fn code_of(path: &Path) -> String {
    let text = fs::read_to_string(path).unwrap();
    let product = text.split("\n#[cfg(test)]\nmod tests {").next().unwrap();
    let lines = product.lines().filter(|line| !line.trim_start().starts_with("//"));
    lines.flat_map(|line| ["\n", line]).collect()
}

/// Maps each name that a library re-exports to the module that it comes from.
fn exports_of(src: &Path) -> BTreeMap<String, String> {
    let root = src.join("lib.rs");
    let code = if root.exists() { code_of(&root) } else { String::new() };
    let mut exports = BTreeMap::new();
    for statement in code.split("\npub use ").skip(1) {
        let statement = statement.split(';').next().unwrap().trim_start_matches("self::");
        for item in statement.split(',') {
            let name = item.rsplit(is_separator).find(|word| !word.is_empty());
            exports.extend(name.map(|name| (name.into(), first_word(statement).into())));
        }
    }
    exports
}

fn is_separator(c: char) -> bool {
    !c.is_alphanumeric() && c != '_'
}

fn first_word(text: &str) -> &str {
    text.trim_start().split(is_separator).next().unwrap()
}

/// Returns `a` for text that starts with `a::b`, and `a` and `d` for `{a::{b, c}, d}`.
fn first_segments(text: &str) -> Vec<&str> {
    if !text.starts_with('{') {
        return vec![first_word(text)];
    }
    let (mut names, mut depth) = (Vec::new(), 0);
    for (at, c) in text.char_indices() {
        depth += i32::from(c == '{') - i32::from(c == '}');
        match (depth, c) {
            (0, _) => break,
            (1, '{' | ',') => names.push(first_word(&text[at + 1..])),
            _ => {}
        }
    }
    names
}

/// Describes a shortest circle, if there is any.
fn find_circle(uses: &Uses) -> Option<String> {
    let circle_through = |start: &String| {
        let (mut seen, mut routes) = (BTreeSet::new(), vec![(start, Vec::new())]);
        while !routes.is_empty() {
            let (module, steps) = routes.remove(0);
            for (next, file) in uses.get(module).into_iter().flatten() {
                let steps = [steps.clone(), vec![format!("{file} uses {next}")]].concat();
                if next == start {
                    return Some(steps);
                }
                routes.extend(seen.insert(next).then_some((next, steps)));
            }
        }
        None
    };
    uses.keys().filter_map(circle_through).min_by_key(Vec::len).map(|steps| steps.join(", "))
}
