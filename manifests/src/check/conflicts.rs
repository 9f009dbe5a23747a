//! Resources that would fight each other, or the agent.

use foldhash::{HashMap, HashMapExt};

use crate::check::protection::Protection;
use crate::diagnostic::Diagnostic;
use crate::documents::Document;
use crate::resolve::Resource;
use crate::types::Desired;
use crate::values::Target;

pub(crate) fn shared_targets<'a>(
    resources: impl Iterator<Item = (&'a Document, &'a Resource)>,
    errors: &mut Vec<Diagnostic>,
) {
    let mut owners = HashMap::with_capacity(resources.size_hint().1.unwrap_or(0));
    let mut files = Vec::new();
    for (document, resource) in resources {
        let first = *owners.entry(&resource.target).or_insert(document);
        errors.extend(rivalry(first, document, &resource.target));
        if std::ptr::eq(first, document) {
            let own = resource.desired.own_files(&resource.target);
            files.extend(own.into_iter().map(|path| (Target::Path(path), document)));
        }
    }
    let mut owners: HashMap<&Target, _> = owners;
    for (path, document) in &files {
        errors.extend(rivalry(owners.entry(path).or_insert(document), document, path));
    }
}

/// A block shares its file only with other blocks, and with a File that leaves the content alone.
pub(crate) fn shared_files<'a>(
    resources: impl Iterator<Item = (&'a Document, &'a Resource)> + Clone,
    errors: &mut Vec<Diagnostic>,
) {
    let blocks = resources.clone().filter(|(_, it)| !it.desired.is_absent());
    let blocks: HashMap<_, _> = blocks
        .filter_map(|(document, it)| Some((it.desired.shared_file()?.as_str(), document)))
        .collect();
    let is_rival = |it: &Resource| match &*it.desired {
        Desired::File(_) => it.desired.content().is_some() || it.desired.is_absent(),
        other => other.shared_file().is_none(),
    };
    for (document, resource) in resources.filter(|(_, it)| !blocks.is_empty() && is_rival(it)) {
        for (path, block) in resource.paths().filter_map(|path| blocks.get_key_value(&*path)) {
            errors.extend(rivalry(document, block, &Target::Path(path.to_string())));
        }
    }
}

fn rivalry(first: &Document, second: &Document, target: &Target) -> Option<Diagnostic> {
    (!std::ptr::eq(first, second)).then(|| {
        let message = match first.reference == second.reference {
            true => format!("{target} is named twice, so two resources both manage {target}"),
            false => format!("{} and {} both manage {target}", first.reference, second.reference),
        };
        (second.target_span().error(message))
            .mark(first.target_span(), "also managed here")
            .with_help("each would undo the other; keep one")
    })
}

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
