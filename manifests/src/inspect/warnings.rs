//! Finds probable mistakes. Loading never infers a dependency, so `validate` warns of missing ones.

use foldhash::{HashMap, HashSet};

use crate::check::Checked;
use crate::diagnostic::Diagnostic;
use crate::types::{Claim, Desired, Extent, Kind};
use crate::values::TargetRef;

pub(crate) fn warnings(host: &Checked<'_>) -> Vec<Diagnostic> {
    let mut all = Vec::new();
    let order = expected_order(host, &mut all);
    missing_edges(host, order, &mut all);
    missing_restarts(host, &mut all);
    exposed_secrets(host, &mut all);
    all.into_iter().map(Diagnostic::into_warning).collect()
}

/// Returns pairs of positions, in which the first resource should be applied before the second.
pub(crate) fn expected_order(
    host: &Checked<'_>,
    warnings: &mut Vec<Diagnostic>,
) -> Vec<(usize, usize)> {
    let resources = &host.resources;
    let owners: HashMap<TargetRef<'_>, usize> =
        resources.iter().enumerate().map(|(at, it)| (it.target.borrowed(), at)).collect();
    let supplied: Vec<_> =
        (resources.iter().enumerate()).filter_map(|(at, it)| Some((it.supplies()?, at))).collect();
    let mut suppliers: HashMap<TargetRef<'_>, Vec<usize>> = HashMap::default();
    supplied
        .iter()
        .for_each(|(target, at)| suppliers.entry(target.borrowed()).or_default().push(*at));

    let mut order = Vec::new();
    for (position, resource) in resources.iter().enumerate() {
        let mut directory_found = false;
        resource.desired.uses(&resource.target, &mut |used| {
            // Only the nearest declared directory above a path counts.
            if used.is_path() && directory_found {
                return;
            }
            let owner = owners.get(&used).filter(|&&owner| owner != position);
            directory_found |= used.is_path() && owner.is_some();
            let others =
                owner.map(std::slice::from_ref).or_else(|| suppliers.get(&used).map(Vec::as_slice));
            for &other in others.unwrap_or_default().iter().filter(|&&other| other != position) {
                match (resource.desired.is_absent(), resources[other].desired.is_absent()) {
                    (false, false) => order.push((other, position)),
                    // A directory can be removed only after its contents.
                    (true, true) if used.is_path() => order.push((position, other)),
                    // A service stops before its unit file is removed, since systemd needs the file
                    // to stop it.
                    (false, true)
                        if resource.desired.runs() == Some(false)
                            && resources[other].target.borrowed().is_path() =>
                    {
                        order.push((position, other))
                    }
                    (false, true) if owner.is_some() || resource.desired.runs() == Some(true) => {
                        let message = format!(
                            "{} needs {}, which is declared absent",
                            resource.reference, resources[other].reference
                        );
                        warnings.push(
                            host.documents[position]
                                .span
                                .error(message)
                                .with_help("both can't hold; change one of them"),
                        );
                    }
                    _ => {}
                }
            }
        });
    }
    order
}

fn missing_edges(
    host: &Checked<'_>,
    mut order: Vec<(usize, usize)>,
    warnings: &mut Vec<Diagnostic>,
) {
    order.retain(|&(first, later)| {
        let requires =
            |from: usize, other| host.graph.links[from].iter().take(8).any(|it| it.0 == other);
        // A directory may depend on its files, so that it is purged only once they are in place.
        let purges = || {
            host.resources[first].claims().any(|it| matches!(it, Claim::Path(_, Extent::Entries)))
        };
        !(requires(later, first)
            || purges() && host.graph.links[first].iter().any(|it| it.0 == later))
    });
    order.sort_unstable();
    for pairs in order.chunk_by(|a, b| a.0 == b.0) {
        // Each prerequisite gets one search, which ends as soon as all its users are found.
        let (first, mut later): (_, HashSet<_>) =
            (pairs[0].0, pairs.iter().map(|pair| pair.1).collect());
        let (mut stack, mut seen) = (vec![first], HashSet::default());
        while let Some(position) = stack.pop().filter(|_| !later.is_empty()) {
            for &next in host.graph.dependents[position].iter().filter(|&&next| seen.insert(next)) {
                later.remove(&next);
                stack.push(next);
            }
        }
        let first = &host.resources[first].reference;
        warnings.extend(later.into_iter().map(|position| {
            let document = host.documents[position];
            let message = format!(
                "{} probably has to wait for {first}, but doesn't require it",
                document.reference
            );
            document.span.error(message).with_help(format!("add `{first}` to its `requires`"))
        }));
    }
}

fn missing_restarts(host: &Checked<'_>, warnings: &mut Vec<Diagnostic>) {
    for (resource, document) in host.resources.iter().zip(&host.documents) {
        let has_triggers = document.edges.iter().any(|edge| edge.refresh.is_some());
        if resource.is_only_observed && has_triggers {
            let message =
                format!("{} will never be restarted: its policy is observe", resource.reference);
            warnings
                .push(document.span.error(message).with_help("for order alone, use `requires`"));
        } else if resource.desired.rolls_back() && !has_triggers {
            let message = format!("{} has nothing to roll back", resource.reference);
            warnings.push(
                document
                    .span
                    .error(message)
                    .with_help("name its files in `restartOn` or `reloadOn`"),
            );
        }
        if !resource.reference.kind.can_be_refreshed() || resource.desired.runs() == Some(false) {
            continue;
        }
        let edges = || document.edges.iter().filter(|edge| edge.to.kind.holds_configuration());
        let triggers: HashSet<_> =
            edges().filter(|edge| edge.refresh.is_some()).map(|edge| &edge.to).collect();
        for edge in edges().filter(|edge| !triggers.contains(&edge.to)) {
            let message =
                format!("{} will not be restarted when {} changes", resource.reference, edge.to);
            let help = "if the service reads that file, move it to `restartOn` or `reloadOn`";
            warnings.push(edge.span.error(message).with_help(help));
        }
    }
}

/// Warns of sensitive content that everyone can read. A mode beside the content counts as consent,
/// but a mode from another layer was probably meant for other content.
fn exposed_secrets(host: &Checked<'_>, warnings: &mut Vec<Diagnostic>) {
    for (resource, document) in host.resources.iter().zip(&host.documents) {
        let Desired::File(file) = &*resource.desired else { continue };
        if !file.is_sensitive() || file.mode.is_none_or(|mode| mode.bits() & 0o004 == 0) {
            continue;
        }
        let content = Kind::File
            .content_fields()
            .iter()
            .find_map(|field| document.desired.as_ref()?.get(field));
        if let Some(content) = content.filter(|it| !it.span.is_in_file_of(document.span_of("mode")))
        {
            warnings.push(
                (content.span.error(format!(
                    "everyone will be able to read {}, which is sensitive",
                    resource.reference
                )))
                .mark(document.span_of("mode"), "this mode comes from another layer")
                .with_help("declare the `mode` beside the content"),
            );
        }
    }
}
