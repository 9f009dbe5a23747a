//! Recognizes a host that differs from the one before it only in the content of its files.
//!
//! No check between resources reads a file's content, so such a host has the same warnings.

use std::sync::Arc;

use crate::content::has_placeholder;
use crate::expand::{Expansion, Group};
use crate::resolve::Resolved;
use crate::types::Desired;

/// A host's resources, and what they were made from.
pub(super) struct ResolvedHost<'a> {
    /// Whether each layer selects the host.
    pub(super) matching: &'a [bool],
    pub(super) expansions: Vec<Arc<Expansion>>,
    pub(super) resources: Vec<Arc<Resolved>>,
}

impl ResolvedHost<'_> {
    /// `groups` are the documents of this host's resources.
    pub(super) fn differs_only_in_content(&self, other: &Self, groups: &[Group<'_>]) -> bool {
        // The same layers have the same dynamic documents, and the same expansions the same groups.
        let mut expansions = self.expansions.iter().zip(&other.expansions);
        let mut resources = self.resources.iter().zip(&other.resources).zip(groups);
        self.matching == other.matching
            && expansions.all(|(ours, theirs)| Arc::ptr_eq(ours, theirs))
            && resources.all(|((ours, theirs), group)| {
                Arc::ptr_eq(ours, theirs) || is_the_same_file(ours, theirs, group)
            })
    }
}

fn is_the_same_file(ours: &Resolved, theirs: &Resolved, group: &Group<'_>) -> bool {
    let sensitivity = |resolved: &Resolved| match &*resolved.resource.as_ref()?.desired {
        Desired::File(file) if resolved.errors.is_empty() && resolved.record.notes.is_empty() => {
            Some(file.is_sensitive())
        }
        _ => None,
    };
    let has_fixed_fields = group.iter().map(|it| &it.document).all(|document| {
        let fields = document.desired.iter().flat_map(|it| it.entries()).chain(&document.extras);
        document.desired.as_ref().is_none_or(|desired| desired.text().is_none())
            && fields.filter(|it| it.key != "content").all(|it| !has_placeholder(&it.value))
    });
    has_fixed_fields && sensitivity(ours).is_some_and(|it| Some(it) == sensitivity(theirs))
}
