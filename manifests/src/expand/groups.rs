//! Brings together the documents that a host has for each reference.

use std::sync::Arc;

use foldhash::HashMap;
use smallvec::{SmallVec, smallvec};

use super::{Expansion, LayerDocument};
use crate::diagnostic::{Diagnostic, MAX_KEPT_ERRORS};
use crate::fleet::Layer;

/// The documents of one reference, from the lowest precedence up. A group is never empty.
pub(crate) type Group<'a> = SmallVec<[&'a Arc<LayerDocument>; 2]>;

/// Adds the expanded documents to the groups of the documents that needed no expansion.
pub(crate) fn add_to_groups<'a>(
    groups: &mut Vec<Group<'a>>,
    expansions: &'a [Arc<Expansion>],
    layers: &[Layer],
    errors: &mut Vec<Diagnostic>,
) {
    let count: usize = expansions.iter().map(|expansion| expansion.documents.len()).sum();
    if count == 0 {
        return;
    }
    let mut positions = HashMap::default();
    positions.reserve(groups.len() + count);
    positions
        .extend(groups.iter().enumerate().map(|(at, group)| (&group[0].document.reference, at)));
    for placed in expansions.iter().flat_map(|expansion| &expansion.documents) {
        let position = *positions.entry(&placed.document.reference).or_insert(groups.len());
        let Some(group) = groups.get_mut(position) else {
            groups.push(smallvec![placed]);
            continue;
        };
        if let Some(first) = group.iter().find(|other| other.layer == placed.layer) {
            errors.extend((errors.len() < MAX_KEPT_ERRORS).then(|| declared_twice(first, placed)));
            continue;
        }
        let precedence = |placed: &LayerDocument| layers[placed.layer].precedence;
        let rank = group.partition_point(|other| precedence(other) <= precedence(placed));
        group.insert(rank, placed);
    }
}

fn declared_twice(first: &LayerDocument, second: &LayerDocument) -> Diagnostic {
    let document = &second.document;
    let error = document.span.error(format!("{} is declared twice", document.reference));
    let is_one_loop = first.document.span.is_same_place(&document.span);
    document.name_item(match is_one_loop {
        true => error.with_help(
            "each item needs a unique name: use `{{ item }}` in `name`, and list no item twice",
        ),
        false => error.mark(&first.document.span, "first declared here").with_help(
            "rename one of the resources, make sure that only one `when` is true, or move the \
             override to a higher layer",
        ),
    })
}
