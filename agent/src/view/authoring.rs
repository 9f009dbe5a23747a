//! `import`, `types` and `extension test` as text.

use datum_manifests::{Field, Kind, printable};
use datum_providers::import::can_list;

use super::table::{self, Row};
use super::{BOLD, DIM, GREEN, PLAIN, RED, YELLOW, count, paint};
use crate::import::{Imported, Item};

pub(crate) fn imported(done: &Imported, is_written: bool) -> String {
    let row = |item: &Item| {
        let (style, verb) = match item.reference {
            None => (YELLOW, "skipped"),
            Some(_) => (GREEN, if is_written { "imported" } else { "found" }),
        };
        let mut row =
            Row::new(style, verb, item.reference.as_deref().unwrap_or_default(), &item.target);
        item.notes.iter().for_each(|note| row.detail(DIM, note));
        row
    };
    let rows = table::render(&Vec::from_iter(done.resources.iter().chain(&done.skipped).map(row)));
    let resources = count(done.resources.len(), "resource");
    match done.files.last() {
        Some(manifest) => {
            format!("{rows}wrote {resources} to {}\n", printable(&manifest.to_string_lossy()))
        }
        None if is_written || done.resources.is_empty() => format!("{rows}nothing to import\n"),
        None => format!("{rows}{resources}; `--out DIR` writes the manifests\n"),
    }
}

/// A type, with the name of its provider on this host or the reason why there is none.
pub(crate) type Served<'a> = (Kind, Result<&'static str, &'a str>);

fn provider((_, provider): &Served<'_>) -> String {
    provider.map_or_else(|why| format!("none here: {why}"), String::from)
}

pub(crate) fn types(all: &[Served<'_>]) -> String {
    let row = |served @ (kind, _): &Served<'_>| {
        let listed = if can_list(*kind) { "; can be listed" } else { "" };
        let mut row = Row::new(
            PLAIN,
            &kind.to_string(),
            &provider(served),
            &format!("by {}{listed}", kind.target()),
        );
        row.detail(DIM, &kind.field_names().join(", "));
        row
    };
    table::render(&Vec::from_iter(all.iter().map(row)))
        + "`datum types TYPE` explains the fields of one\n"
}

pub(crate) fn one_type(served @ (kind, _): &Served<'_>) -> String {
    let list = |fields: Vec<Field>| -> String {
        let line = |it: &Field| {
            format!("  {} {}\n", paint(BOLD, format_args!("{:<16}", it.name)), it.description)
        };
        fields.iter().map(line).collect()
    };
    format!(
        "{}: {}\n\n  target    {}\n  provider  {}\n  listed    {}\n\nUnder `desired`:\n{}\nBeside it:\n{}",
        paint(BOLD, kind),
        kind.description(),
        kind.target(),
        printable(&provider(served)),
        if can_list(*kind) { "yes, by `datum import`" } else { "no" },
        list(kind.fields()),
        list(kind.keys()),
    )
}

/// One check of `extension test`. It has passed if it has no faults.
#[derive(serde::Serialize)]
pub(crate) struct Check {
    pub(crate) name: &'static str,
    pub(crate) faults: Vec<String>,
}

pub(crate) fn checks(all: &[Check]) -> String {
    let mut text = String::new();
    for Check { name, faults } in all {
        let verdict = if faults.is_empty() { paint(GREEN, "passed") } else { paint(RED, "FAILED") };
        text += &format!("{verdict}  {name}\n");
        let lines = faults.iter().flat_map(|fault| fault.lines());
        text.extend(lines.map(|line| format!("        {}\n", printable(line))));
    }
    text
}
