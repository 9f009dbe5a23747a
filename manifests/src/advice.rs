//! Warnings. No edge is ever inferred, so `validate` points out those that are probably missing.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::diagnostic::Diagnostic;
use crate::document::Document;
use crate::manifest::Resource;
use crate::types::Kind;
use crate::values::Target;

/// `documents` stand beside `resources`, one for one.
pub(crate) fn warnings(resources: &[Resource], documents: &[&Document]) -> Vec<Diagnostic> {
    let mut all = missing_edges(resources, documents);
    all.extend(contradictions(resources, documents));
    all.extend(missing_restarts(resources, documents));
    all.into_iter().map(Diagnostic::into_warning).collect()
}

fn missing_edges(resources: &[Resource], documents: &[&Document]) -> Vec<Diagnostic> {
    let mut dependents = vec![Vec::new(); resources.len()];
    for (position, resource) in resources.iter().enumerate() {
        resource.requires.iter().for_each(|&first| dependents[first].push(position));
    }
    let mut warnings = Vec::new();
    for (first, mut later) in expected_order(resources) {
        // One search from each prerequisite, which ends as soon as all its users are found.
        let (mut stack, mut seen) = (vec![first], HashSet::new());
        while let Some(position) = stack.pop().filter(|_| !later.is_empty()) {
            for &next in dependents[position].iter().filter(|&&next| seen.insert(next)) {
                later.remove(&next);
                stack.push(next);
            }
        }
        let first = &resources[first];
        warnings.extend(later.into_iter().map(|position| {
            let message = format!(
                "{} probably has to wait for {}, but doesn't require it",
                resources[position].reference, first.reference
            );
            (documents[position].span.error(message))
                .with_help(format!("add `{}` to its `requires`", first.reference))
        }));
    }
    warnings
}

/// For each resource, those that should come after it.
fn expected_order(resources: &[Resource]) -> BTreeMap<usize, HashSet<usize>> {
    let owners: HashMap<_, _> =
        resources.iter().enumerate().map(|(at, r)| (&r.target, at)).collect();
    let mut suppliers: HashMap<Target, Vec<usize>> = HashMap::new();
    for (position, resource) in resources.iter().enumerate() {
        let counts = !resource.desired.is_absent() || matches!(resource.target, Target::Path(_));
        if let Some(target) = resource.supplies().filter(|_| counts) {
            suppliers.entry(target).or_default().push(position);
        }
    }
    let mut order: BTreeMap<usize, HashSet<usize>> = BTreeMap::new();
    for (position, resource) in resources.iter().enumerate() {
        let mut folder_found = false;
        for used in resource.desired.uses(&resource.target) {
            let owner = owners.get(&used).filter(|&&owner| owner != position);
            let candidates = match (owner, suppliers.get(&used)) {
                (Some(owner), _) => std::slice::from_ref(owner),
                (None, others) => others.map_or(&[][..], Vec::as_slice),
            };
            // Of the folders above a path only the nearest declared one counts.
            let is_folder = matches!(used, Target::Path(_));
            if is_folder && (candidates.is_empty() || std::mem::replace(&mut folder_found, true)) {
                continue;
            }
            for &other in candidates.iter().filter(|&&other| other != position) {
                match (resource.desired.is_absent(), resources[other].desired.is_absent()) {
                    (false, false) => order.entry(other).or_default().insert(position),
                    // A folder can go only after what is in it.
                    (true, true) if is_folder => order.entry(position).or_default().insert(other),
                    // Without its file, systemd no longer knows how a unit is to be stopped.
                    (false, true) if resource.desired.runs() == Some(false) => {
                        order.entry(position).or_default().insert(other)
                    }
                    _ => false,
                };
            }
        }
    }
    order
}

fn contradictions(resources: &[Resource], documents: &[&Document]) -> Vec<Diagnostic> {
    let absent = resources.iter().filter(|resource| resource.desired.is_absent());
    let absent: HashMap<_, _> =
        absent.map(|resource| (&resource.target, &resource.reference)).collect();
    let contradiction = |(resource, document): (&Resource, &&Document)| {
        let uses = resource.desired.uses(&resource.target);
        let gone = uses.iter().find_map(|used| absent.get(used))?;
        let message = format!("{} needs {gone}, which is declared absent", resource.reference);
        Some(document.span.error(message).with_help("both can't hold; change one of them"))
    };
    resources
        .iter()
        .zip(documents)
        .filter(|(it, _)| !it.desired.is_absent())
        .filter_map(contradiction)
        .collect()
}

fn missing_restarts(resources: &[Resource], documents: &[&Document]) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    for (resource, document) in resources.iter().zip(documents) {
        let restartable = resource.reference.kind.envelope().contains(&"restartOn");
        if !restartable || resource.desired.runs() == Some(false) {
            continue;
        }
        let (plain, triggers): (Vec<_>, Vec<_>) =
            document.edges.iter().partition(|edge| edge.refresh.is_none());
        let triggers: HashSet<_> = triggers.iter().map(|edge| &edge.to).collect();
        for edge in plain {
            if edge.to.kind == Kind::File && !triggers.contains(&edge.to) {
                let message = format!(
                    "{} will not be restarted when {} changes",
                    resource.reference, edge.to
                );
                let help = "if the service reads that file, move it to `restartOn` or `reloadOn`";
                warnings.push(edge.span.error(message).with_help(help));
            }
        }
    }
    warnings
}
