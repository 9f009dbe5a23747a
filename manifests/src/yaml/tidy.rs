//! Refuses repeated keys and applies merge keys, which serde_yaml leaves to its caller.

use std::collections::{HashMap, HashSet};

use super::{Entry, Node, Shape, Word};
use crate::diagnostic::{Diagnostic, MOST_SHOWN, Span, quoted};

const MERGE: &str = "<<";

/// Refuses repeated keys and applies `<<`, in this node and every node below it.
pub(super) fn maps(node: &mut Node, errors: &mut Vec<Diagnostic>) {
    match &mut node.shape {
        Shape::Scalar(..) => {}
        Shape::List(items) => items.iter_mut().for_each(|item| maps(item, errors)),
        Shape::Map(entries) => {
            entries.iter_mut().for_each(|entry| maps(&mut entry.value, errors));
            refuse_repeats(entries, errors);
            if let Some(index) = entries.iter().position(|entry| &*entry.key == MERGE) {
                let merged = entries.remove(index);
                merge(entries, &merged.value, errors);
            }
        }
    }
}

fn refuse_repeats(entries: &mut Vec<Entry>, errors: &mut Vec<Diagnostic>) {
    let is_new = |(index, entry): (usize, &Entry)| {
        entries[..index].iter().all(|other| other.key != entry.key)
    };
    // Nearly every map is small and has no repeats, so it needs no hash table.
    if entries.len() <= 16 && entries.iter().enumerate().all(is_new) {
        return;
    }
    let mut first = HashMap::with_capacity(entries.len());
    let mut repeats = HashSet::new();
    for (index, entry) in entries.iter().enumerate() {
        let earlier = *first.entry(&*entry.key).or_insert(index);
        if earlier == index {
            continue;
        }
        repeats.insert(index);
        if errors.len() <= MOST_SHOWN {
            let help = match &*entry.key {
                "datum" | "type" | "name" | "desired" => {
                    "if a new document starts here, put a line `---` before it"
                }
                _ => "keep one of them",
            };
            errors.push(
                (entry.key_span.error(format!("the key {} is given twice", quoted(&entry.key))))
                    .mark(&entries[earlier].key_span, "first given here")
                    .with_help(help),
            );
        }
    }
    let mut indexes = 0..;
    entries.retain(|_| indexes.next().is_some_and(|index| !repeats.contains(&index)));
}

/// A map's own keys win over merged ones, and an earlier merged map over a later one.
fn merge(entries: &mut Vec<Entry>, merged: &Node, errors: &mut Vec<Diagnostic>) {
    let mut taken: HashSet<Word> = entries.iter().map(|entry| entry.key.clone()).collect();
    for item in merged.items() {
        let Shape::Map(offered) = &item.shape else {
            errors.push(
                (item.span.error(format!("`<<` merges maps, but this is {}", item.describe())))
                    .with_help("write `<<: *name`, where `&name` marks a map in the same document"),
            );
            return;
        };
        entries.extend(offered.iter().filter(|entry| taken.insert(entry.key.clone())).cloned());
    }
}

pub(super) fn syntax_error(span: &Span, text: &str) -> Diagnostic {
    let (head, tail) = span.line();
    let (cause, context) = text.split_once(" at line ").unwrap_or((text, ""));
    let error = span.error(format!("invalid YAML: {cause}"));
    if let Some(help) = bracketed_reference(head, tail) {
        return span.error("a reference inside `[...]` needs quotes").with_help(help);
    }
    if tail.starts_with("{ ")
        || tail.starts_with("{{")
        || head.ends_with('{')
        || head.contains("{{")
    {
        return span
            .error("YAML reads a value that starts with `{{` as a map")
            .with_help("put the whole value in quotes, as in \"{{ host }}\"");
    }
    if head.trim().is_empty() && (head.contains('\t') || tail.starts_with('\t')) {
        return error.with_help("YAML is indented with spaces; replace the tabs on this line");
    }
    if [span.previous_line(), head, tail].iter().any(|text| text.contains('\u{a0}')) {
        return error
            .with_help("replace the no-break spaces on or above this line with ordinary ones");
    }
    if cause.contains("unknown anchor") {
        return error.with_help(
            "an anchor (`&name`) must come first, in the same document; \
             if the `*` is part of the text, put the value in quotes",
        );
    }
    if cause.contains("control characters") {
        return error
            .with_help("save the file as UTF-8, and keep binary content in a `source` file");
    }
    match context.split_once(", ") {
        Some((_, context)) if context.contains(" at line ") => error
            .with_help(format!("found {context}; check the indentation and quotes from there on")),
        _ => error.with_help("check the indentation, and quote a value that holds `: ` or ` #`"),
    }
}

/// Returns help with the two valid spellings of `requires: [Package[nginx]]`, if the error is at
/// such a reference.
fn bracketed_reference(head: &str, tail: &str) -> Option<String> {
    let before = head.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let kind = &head[before.len()..];
    let name = tail.strip_prefix('[')?.split(']').next()?;
    let key = head.split_once(':').map_or("requires", |(key, _)| key.trim());
    (!kind.is_empty()).then(|| {
        format!("write\n    {key}: [\"{kind}[{name}]\"]\nor\n    {key}:\n      - {kind}[{name}]")
    })
}
