//! The keys that every document starts with, whether it declares a resource or part of a fleet.

use crate::diagnostic::{Allowed, Code, Diagnostic, MAX_KEPT_ERRORS, Span, quoted};
use crate::yaml::{self, Node};

pub(crate) const VERSION: &str = "v1alpha1";

pub(crate) fn check_version(node: &Node) -> Result<(), Diagnostic> {
    let Some(version) = node.get("datum") else {
        let meant = node.get("type").is_some() && node.get("desired").is_some();
        return Err(node.span.error("this YAML document has no `datum` key").with_help(if meant {
            format!("start the document with `datum: {VERSION}`")
        } else {
            "if this file is not a manifest, move it out of this directory, hide it (start its \
             name with `.`), or use it as a File's `source`; in a fleet, you can also `exclude` it"
                .into()
        }));
    };
    match yaml::read::<String>(version)? {
        text if text == VERSION => Ok(()),
        text => Err((version.span.error(format!("unknown format version {}", quoted(&text))))
            .with_help(format!("this version of datum reads `{VERSION}`"))
            .into_unknown_version()),
    }
}

pub(crate) fn required(
    node: &Node,
    key: &str,
    errors: &mut Vec<Diagnostic>,
) -> Option<(String, Span)> {
    let found = match node.get(key) {
        Some(value) => yaml::read(value).map(|text| (text, value.span.clone())),
        None => Err((node.span.error(format!("this document has no `{key}`")))
            .with_help("every document has `datum`, `type` and `name`")),
    };
    found.map_err(|error| errors.push(error)).ok()
}

/// Reads the `allow` of a Layer or a resource. `kind` is the document's type.
pub(crate) fn allowed(node: &Node, kind: &str, errors: &mut Vec<Diagnostic>) -> Allowed {
    let mut allowed = Allowed::default();
    for item in node.get("allow").map_or(&[][..], Node::items) {
        let error = match yaml::read::<Code>(item) {
            Ok(code) if code.is_about_a_layer() == (kind == "Layer") => {
                allowed = allowed.union(code.into());
                continue;
            }
            Ok(code) => (item.span.error(format!("a {kind} never gets `{}`", code.word())))
                .with_help("put `allow` on the document that the warning points at"),
            Err(error) => error,
        };
        errors.extend((errors.len() < MAX_KEPT_ERRORS).then_some(error));
    }
    allowed
}
