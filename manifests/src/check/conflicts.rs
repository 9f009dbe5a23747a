//! Finds resources whose claims overlap, and resources that would harm the agent.

use std::borrow::Cow;

use foldhash::{HashMap, HashMapExt};

use crate::diagnostic::Diagnostic;
use crate::documents::Document;
use crate::protection::Protection;
use crate::resolve::Resource;
use crate::types::{Claim, Extent};
use crate::values::{Target, TargetRef};

/// Two resources that manage the same thing. Each is given by its position.
#[derive(Debug, PartialEq, Eq)]
struct Conflict {
    first: usize,
    second: usize,
    /// The path or name that both resources manage.
    subject: String,
}

/// Reports each pair of resources that would undo each other's changes.
pub(crate) fn overlapping_claims<'a>(
    resources: impl Iterator<Item = (&'a Document, &'a Resource)>,
    errors: &mut Vec<Diagnostic>,
) {
    let (documents, resources): (Vec<_>, Vec<_>) = resources.unzip();
    errors.extend(find_conflicts(&resources).iter().map(|conflict| {
        describe(documents[conflict.first], documents[conflict.second], &conflict.subject)
    }));
}

fn find_conflicts(resources: &[&Resource]) -> Vec<Conflict> {
    let mut conflicts = Vec::new();
    let mut report = |first: usize, second: usize, subject: &str| {
        conflicts.extend((first != second).then(|| Conflict {
            first,
            second,
            subject: subject.into(),
        }));
    };

    // Targets go first, so that an error points at the resource that claims a thing in passing.
    let mut owners = HashMap::with_capacity(resources.len());
    let (mut secondary, mut parts) = (Vec::new(), HashMap::new());
    for (position, resource) in resources.iter().enumerate() {
        let target = resource.target.borrowed();
        let owner = *owners.entry(target).or_insert(position);
        report(owner, position, resource.target.name());
        for claim in resource.claims() {
            match claim {
                Claim::Path(path, Extent::Part) if !resource.desired.is_absent() => {
                    parts.insert(path, position);
                }
                // A duplicate target was reported above. Its other claims would repeat the error.
                _ if owner != position => {}
                _ if exclusive_subject(&claim).is_none_or(|subject| subject == target) => {}
                _ => secondary.push((claim, position)),
            }
        }
    }
    for (claim, position) in &secondary {
        if let Some(subject) = exclusive_subject(claim) {
            report(*owners.entry(subject).or_insert(*position), *position, subject.name());
        }
    }
    if !parts.is_empty() {
        find_overwritten_parts(resources, &parts, &owners, &mut report);
    }
    conflicts
}

/// Returns the thing that a claim keeps every other resource from having.
fn exclusive_subject<'a>(claim: &'a Claim<'_>) -> Option<TargetRef<'a>> {
    match claim {
        Claim::Path(path, extent) => extent.is_exclusive().then_some(TargetRef::Path(path)),
        Claim::Named(target) => Some(Target::borrowed(target)),
    }
}

/// A part of a file conflicts with any resource that decides the content of the whole file.
fn find_overwritten_parts(
    resources: &[&Resource],
    parts: &HashMap<Cow<'_, str>, usize>,
    owners: &HashMap<TargetRef<'_>, usize>,
    report: &mut impl FnMut(usize, usize, &str),
) {
    let mut trees = HashMap::new();
    for (position, resource) in resources.iter().enumerate() {
        for claim in resource.claims() {
            let Claim::Path(path, extent) = claim else { continue };
            let decides_content = extent.is_exclusive() && extent != Extent::Metadata;
            if let Some(&part) = parts.get(&path).filter(|_| decides_content) {
                report(position, part, &path);
            }
            if extent == Extent::Tree {
                trees.insert(path, position);
            }
        }
    }
    // A file that a resource claims by its own path has been taken over from the tree around it.
    for (path, &part) in parts.iter().filter(|it| !owners.contains_key(&TargetRef::Path(it.0))) {
        let mut directories = path.rmatch_indices('/').map(|(end, _)| &path[..end]);
        if let Some(&tree) = directories.find_map(|directory| trees.get(directory)) {
            report(tree, part, path);
        }
    }
}

fn describe(first: &Document, second: &Document, subject: &str) -> Diagnostic {
    let message = match first.reference == second.reference {
        true => format!("{subject} is named twice, so two resources both manage {subject}"),
        false => format!("{} and {} both manage {subject}", first.reference, second.reference),
    };
    (second.target_span().error(message))
        .mark(first.target_span(), "also managed here")
        .with_help("each resource would undo the other's changes; keep only one of them")
}

/// Reports a resource that would disable the agent or change what the agent trusts.
pub(crate) fn harm(
    document: &Document,
    resource: &Resource,
    protection: &Protection,
) -> Option<Diagnostic> {
    let harm = resource.desired.harm(&resource.target, protection)?;
    Some((document.target_span().error(format!("{} would {harm}", document.reference))).with_help(
        "a manifest may not disable the agent or change what it trusts; do that by hand",
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::types::{CustomField, CustomKind};

    fn claiming(name: &str, path: &str, extent: Extent) -> Resource {
        let field = CustomField { claim: Some(extent), ..CustomField::new("at", "") };
        let kind = CustomKind::declare(&format!("Claims{extent:?}"), "", &[field]).unwrap();
        Resource::custom(kind, name, json!({"at": path})).unwrap()
    }

    #[test]
    fn claims_conflict_only_where_one_would_undo_the_other() {
        use Extent::{Directory, Entries, Exact, Metadata, Part, Tree};
        for (one, (path, other), conflict) in [
            (Exact, ("/a", Exact), true),
            (Exact, ("/ab", Exact), false),
            (Exact, ("/a", Metadata), true),
            (Exact, ("/a", Part), true),
            (Directory, ("/a", Part), true),
            (Metadata, ("/a", Part), false),
            (Part, ("/a", Part), false),
            (Entries, ("/a/b", Exact), false),
            (Tree, ("/a", Directory), true),
            (Tree, ("/a/b/c", Exact), false),
            (Tree, ("/a/b", Tree), false),
            (Tree, ("/a/b/c", Part), true),
            (Tree, ("/ab/c", Part), false),
        ] {
            let (a, b) = (claiming("a", "/a", one), claiming("b", path, other));
            for pair in [[&a, &b], [&b, &a]] {
                let subjects =
                    Vec::from_iter(find_conflicts(&pair).into_iter().map(|it| it.subject));
                assert_eq!(subjects, Vec::from_iter(conflict.then_some(path)), "{one:?} {other:?}");
            }
        }
    }

    #[test]
    fn a_file_that_is_taken_over_from_a_tree_may_have_parts() {
        let tree = claiming("tree", "/a", Extent::Tree);
        let file = claiming("file", "/a/b", Extent::Metadata);
        assert_eq!(find_conflicts(&[&tree, &file, &claiming("part", "/a/b", Extent::Part)]), []);
    }

    #[test]
    fn the_agent_is_protected_from_every_claim_that_reaches_it() {
        let mut protection = Protection::default();
        protection.add("/var/lib/datum".into(), "state directory");
        protection.add_source("/srv/site".into());
        for (path, extent, is_harmful) in [
            ("/var/lib/datum/a", Extent::Part, true),
            ("/var/lib", Extent::Exact, true),
            ("/var/lib", Extent::Directory, false),
            ("/var/lib", Extent::Entries, true),
            ("/var", Extent::Entries, false),
            ("/var", Extent::Tree, true),
            ("/srv", Extent::Tree, true),
            ("/srv/app", Extent::Tree, false),
            ("/etc/systemd", Extent::Tree, true),
            ("/etc/systemd/system/datum.service", Extent::Exact, true),
        ] {
            let resource = claiming("a", path, extent);
            let harm = resource.desired.harm(&resource.target, &protection);
            assert_eq!(harm.is_some(), is_harmful, "{path} {extent:?}");
        }
    }
}
