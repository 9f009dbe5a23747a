//! Resources that would fight each other, or the agent.

use foldhash::{HashMap, HashMapExt};

use crate::diagnostic::Diagnostic;
use crate::document::Document;
use crate::manifest::Resource;
use crate::protection::Protection;

pub(crate) fn shared_targets<'a>(
    resources: impl Iterator<Item = (&'a Document, &'a Resource)>,
    errors: &mut Vec<Diagnostic>,
) {
    let mut owners = HashMap::with_capacity(resources.size_hint().1.unwrap_or(0));
    for (document, resource) in resources {
        let first = *owners.entry(&resource.target).or_insert(document);
        if first.reference != document.reference {
            let message = format!(
                "{} and {} both manage {}",
                first.reference, document.reference, resource.target
            );
            errors.push(
                (document.target_span().error(message))
                    .mark(first.target_span(), "also managed here")
                    .with_help("each would undo the other; keep one"),
            );
        }
    }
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
