//! Turns the `desired` of a document into typed fields, for one host.

use std::borrow::Cow;
use std::sync::Arc;

use crate::content::{ContentStore, Scope, has_placeholder};
use crate::diagnostic::Diagnostic;
use crate::documents::Document;
use crate::types::{Desired, Resolver};
use crate::yaml::{Entry, Node, Shape};

/// Fills the document's placeholders, and reads its fields.
pub(super) fn read_fields(
    document: &mut Cow<'_, Document>,
    scope: &Scope<'_>,
    store: &Arc<ContentStore>,
    errors: &mut Vec<Diagnostic>,
) -> Option<Desired> {
    let Some(desired) = &document.desired else {
        let help = "the fields of the type go under `desired:`; with none, write `desired: {}`";
        errors.push(document.span.error("`desired` is missing").with_help(help));
        return None;
    };
    // The type fills `content` itself, since content may hold secrets.
    let needs_filling = |entry: &Entry| &*entry.key != "content" && has_placeholder(&entry.value);
    let mut faults = Vec::new();
    if desired.entries().iter().any(needs_filling) {
        let target_field = document.reference.kind.target_field();
        let is_absent = desired.get("state").and_then(Node::text) == Some("absent");
        if let Some(Node { shape: Shape::Map(entries), .. }) = &mut document.to_mut().desired {
            // An absent resource needs only its target, so placeholders in other fields may be
            // undefined.
            entries.retain(|entry| {
                !is_absent
                    || !needs_filling(entry)
                    || target_field == Some(&*entry.key)
                    || ["names", "comment"].contains(&&*entry.key)
            });
            let unfilled = entries.iter_mut().filter(|entry| needs_filling(entry));
            unfilled.for_each(|entry| scope.fill_field(&mut entry.value, &mut faults));
        }
    }
    if !faults.is_empty() {
        // The fields are not read, because a bad placeholder would only fail again, less clearly.
        errors.append(&mut faults);
        return None;
    }
    document.reference.kind.read(&mut Resolver {
        name: document.reference.name(),
        name_span: &document.span,
        desired: document.desired.as_ref()?,
        extras: &document.extras,
        base: &document.base,
        scope,
        store,
        errors,
    })
}
