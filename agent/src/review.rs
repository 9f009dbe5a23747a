//! What `affected` finds: the changes between two revisions, grouped by the hosts that get them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use datum_manifests::{Content, Difference, ResourceChange};
use rayon::prelude::*;
use serde::Serialize;
use serde_json::Value;

use crate::text_diff;

/// The changes that exactly these hosts get. A host may be in several groups.
#[derive(Serialize)]
pub(crate) struct Group {
    pub(crate) hosts: Vec<String>,
    pub(crate) resources: Vec<Change>,
}

#[derive(PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Change {
    #[serde(rename = "ref")]
    pub(crate) reference: String,
    pub(crate) target: String,
    pub(crate) change: &'static str,
    pub(crate) left_behind: Option<String>,
    pub(crate) fields: Vec<FieldChange>,
}

#[derive(PartialEq, Eq, Hash, Serialize)]
pub(crate) struct FieldChange {
    pub(crate) field: String,
    #[serde(flatten)]
    pub(crate) detail: Detail,
}

#[derive(PartialEq, Eq, Hash, Serialize)]
#[serde(untagged)]
pub(crate) enum Detail {
    Values { from: Option<Value>, to: Option<Value> },
    Lines { diff: Vec<String> },
    Withheld { reason: &'static str },
}

/// A target that no resource manages any more.
#[derive(Serialize)]
pub(crate) struct LeftBehind {
    #[serde(rename = "ref")]
    pub(crate) reference: String,
    pub(crate) target: String,
    pub(crate) hosts: Vec<String>,
}

impl FieldChange {
    fn of(difference: Difference) -> Self {
        let bytes =
            |side: Option<Content>| side.as_ref().map_or(Some(Vec::new()), text_diff::bytes_of);
        let (field, detail) = match difference {
            Difference::Value { field, from, to } => (field, Detail::Values { from, to }),
            Difference::Hidden { field } => (field, Detail::Withheld { reason: "it is sensitive" }),
            Difference::Content { field, from, to } => {
                let reason = if to.is_some() { "it is empty" } else { "it is no longer declared" };
                // A file whose content is no longer declared keeps it, so no lines are removed.
                let lines = to.is_some().then(|| text_diff::unified(bytes(from), bytes(to)));
                let detail = match lines {
                    Some(Ok(diff)) if !diff.is_empty() => Detail::Lines { diff },
                    Some(Err(reason)) => Detail::Withheld { reason },
                    _ => Detail::Withheld { reason },
                };
                (field, detail)
            }
        };
        Self { field, detail }
    }
}

fn reference_of(change: &ResourceChange) -> String {
    change.reference.as_ref().map_or("Host".into(), ToString::to_string)
}

/// Changes count as the same if they read the same. So hosts share a template's diff even if other
/// lines of the file hold their own names.
pub(crate) fn groups(changes: Vec<ResourceChange>) -> Vec<Group> {
    let readable = |found: ResourceChange| {
        let change = Change {
            reference: reference_of(&found),
            change: match found.is_declared {
                [false, _] => "added",
                [_, false] => "removed",
                _ => "changed",
            },
            target: found.target,
            left_behind: found.left_behind,
            fields: found.differences.into_iter().map(FieldChange::of).collect(),
        };
        (change, found.hosts)
    };
    let mut hosts_by_change: HashMap<Change, Vec<String>> = HashMap::new();
    for (change, hosts) in changes.into_par_iter().map(readable).collect::<Vec<_>>() {
        hosts_by_change.entry(change).or_default().extend(hosts);
    }
    let mut by_hosts: BTreeMap<Vec<String>, Vec<Change>> = BTreeMap::new();
    for (change, mut hosts) in hosts_by_change {
        hosts.sort_unstable();
        by_hosts.entry(hosts).or_default().push(change);
    }
    let mut groups = Vec::from_iter(by_hosts.into_iter().map(|(hosts, mut resources)| {
        resources.sort_unstable_by(|a, b| a.reference.cmp(&b.reference));
        Group { hosts, resources }
    }));
    groups.sort_by_key(|group| std::cmp::Reverse(group.hosts.len()));
    groups
}

pub(crate) fn left_behind(changes: &[ResourceChange]) -> Vec<LeftBehind> {
    let mut all: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for change in changes {
        if let Some(target) = change.left_behind.clone() {
            all.entry((reference_of(change), target)).or_default().extend(change.hosts.clone());
        }
    }
    let each = all.into_iter().map(|((reference, target), hosts)| LeftBehind {
        reference,
        target,
        hosts: Vec::from_iter(hosts),
    });
    each.collect()
}
