//! Loading, through the crate's public face.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a test fails by panicking")]

mod as_typed;
mod facts;
mod finding;
mod fleets;
mod fuzz;
mod host_files;
mod limits;
mod loops;
mod order;
mod protection;
mod refusals;
mod tags;
mod templates;
mod variables;
mod warnings;

use std::fs;

use datum_manifests::{Diagnostics, Manifest, Options};
use tempfile::TempDir;

fn directory(files: &[(&str, &[u8])]) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    directory
}

fn options() -> Options {
    let mut options = Options::new("web1");
    options.protection.add("/etc/datum/secrets".into(), "secrets");
    options
}

fn load_files(files: &[(&str, &[u8])]) -> Result<Manifest, Diagnostics> {
    datum_manifests::load(directory(files).path(), &options())
}

fn load(text: &str) -> Result<Manifest, Diagnostics> {
    load_files(&[("site.yaml", text.as_bytes())])
}

/// One document. `rest` follows `desired: `.
fn doc(kind: &str, name: &str, rest: &str) -> String {
    format!("---\ndatum: v1alpha1\ntype: {kind}\nname: {name}\ndesired: {rest}\n")
}

/// A Fleet, a Host or a Layer, with its other keys.
fn outline(kind: &str, name: &str, rest: &str) -> String {
    format!("---\ndatum: v1alpha1\ntype: {kind}\nname: {name}\n{rest}\n")
}

/// The first resource's declared fields, as `field=value`.
fn wants(manifest: &Manifest) -> String {
    let wants = manifest.resources()[0].desired.wants();
    Vec::from_iter(wants.iter().map(|want| format!("{}={}", want.field, want.value))).join(" ")
}

fn content(manifest: &Manifest) -> String {
    let mut bytes = Vec::new();
    manifest.resources()[0].desired.content().unwrap().write_to(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

/// Each message as `line: message (help)`.
fn messages(all: &Diagnostics) -> Vec<String> {
    let line = |it: &datum_manifests::Diagnostic| {
        assert!(!it.render().is_empty());
        let line = it.position().and_then(|position| position.line).unwrap_or(0);
        format!("{line}: {} ({})", it.message(), it.help().unwrap_or_default())
    };
    all.shown().iter().map(line).collect()
}

#[track_caller]
fn refused(result: Result<Manifest, Diagnostics>, words: &[&str]) {
    let found = messages(&result.map(|manifest| manifest.digest()).unwrap_err());
    assert!(
        found.len() == 1 && words.iter().all(|it| found[0].contains(it)),
        "{words:?} in {found:#?}"
    );
}
