//! Refuses repeated keys and applies merge keys, which serde_yaml leaves to its caller.

use std::collections::{HashMap, HashSet};

use super::{Entry, Node, Shape, SmallString};
use crate::diagnostic::{Diagnostic, MAX_SHOWN_ERRORS, quoted};

const MERGE: &str = "<<";

/// Where the keys that `<<` brings stand among a map's own.
#[derive(Clone, Copy)]
enum MergedKeys {
    Last,
    /// This is Ansible's order, which a template shows when it loops over the map.
    First,
}

/// Refuses repeated keys and applies `<<`, throughout a document.
pub(super) fn normalize(document: &mut Node, errors: &mut Vec<Diagnostic>) {
    if let Shape::Map(entries) = &mut document.shape
        && let Some(computed) = entries.iter_mut().find(|entry| &*entry.key == "computed")
    {
        normalize_below(&mut computed.value, MergedKeys::First, errors);
    }
    normalize_below(document, MergedKeys::Last, errors);
}

fn normalize_below(node: &mut Node, order: MergedKeys, errors: &mut Vec<Diagnostic>) {
    match &mut node.shape {
        Shape::Scalar(..) => {}
        Shape::List(items) => items.iter_mut().for_each(|it| normalize_below(it, order, errors)),
        Shape::Map(entries) => {
            entries.iter_mut().for_each(|entry| normalize_below(&mut entry.value, order, errors));
            refuse_repeats(entries, errors);
            if let Some(index) = entries.iter().position(|entry| &*entry.key == MERGE) {
                let merged = entries.remove(index);
                merge(entries, &merged.value, errors);
                if let MergedKeys::First = order {
                    put_merged_keys_first(entries, &merged.value);
                }
            }
        }
    }
}

/// Of several merged maps, the keys of the last come first.
fn put_merged_keys_first(entries: &mut [Entry], merged: &Node) {
    let mut ranks = HashMap::new();
    for (rank, entry) in merged.items().iter().rev().flat_map(Node::entries).enumerate() {
        ranks.entry(&entry.key).or_insert(rank);
    }
    entries.sort_by_key(|entry| ranks.get(&entry.key).copied().unwrap_or(usize::MAX));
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
        if errors.len() <= MAX_SHOWN_ERRORS {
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
    let mut taken: HashSet<SmallString> = entries.iter().map(|entry| entry.key.clone()).collect();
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
