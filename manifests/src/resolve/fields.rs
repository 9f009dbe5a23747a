//! Turns the `desired` of a document into typed fields, for one host.

use std::borrow::Cow;
use std::sync::Arc;

use crate::content::{ContentStore, Filled, Scope, has_placeholder};
use crate::diagnostic::{Diagnostic, MAX_SHOWN_ERRORS};
use crate::documents::Document;
use crate::expand::LayerDocument;
use crate::jinja::Locals;
use crate::types::{Desired, Extensions, Kind, Resolver};
use crate::yaml::{Entry, Node, Shape};

/// Reads the fields of documents that were merged from `sources`.
pub(super) struct FieldReader<'a> {
    pub(super) sources: &'a [&'a Arc<LayerDocument>],
    pub(super) scope: &'a Scope<'a>,
    pub(super) store: &'a Arc<ContentStore>,
    pub(super) extensions: &'a Extensions,
}

fn needs_filling(kind: Kind, entry: &Entry) -> bool {
    !kind.secret_fields().contains(&&*entry.key) && has_placeholder(&entry.value)
}

impl FieldReader<'_> {
    /// Fills the document's placeholders, and reads its fields.
    pub(super) fn read(
        &self,
        document: &mut Cow<'_, Document>,
        errors: &mut Vec<Diagnostic>,
    ) -> Option<Desired> {
        // The Extension has errors of its own, and nothing is known of its fields.
        let kind = document.reference.kind;
        if matches!(kind, Kind::Custom(_)) && self.extensions.schema(kind).is_none() {
            return None;
        }
        let Some(desired) = &document.desired else {
            let help = "the fields of the type go under `desired:`; with none, write `desired: {}`";
            errors.push(document.span.error("`desired` is missing").with_help(help));
            return None;
        };
        if desired.entries().iter().any(|entry| needs_filling(kind, entry)) {
            let faults = self.fill(document.to_mut());
            if !faults.is_empty() {
                // The fields are not read, because a bad placeholder would only fail again, less
                // clearly.
                errors.extend(faults);
                return None;
            }
        }
        self.scope.set_locals(document.locals.clone());
        document.reference.kind.read(&mut Resolver {
            name: document.reference.name(),
            name_span: &document.span,
            desired: document.desired.as_ref()?,
            extras: &document.extras,
            has_triggers: document.has_triggers,
            base: &document.base,
            scope: self.scope,
            store: self.store,
            extensions: self.extensions,
            errors,
        })
    }

    fn fill(&self, document: &mut Document) -> Vec<Diagnostic> {
        // The fields of a document with an item were filled when it was expanded.
        self.scope.set_locals(Locals { item: None, ..document.locals.clone() });
        let kind = document.reference.kind;
        let Some(Node { shape: Shape::Map(entries), .. }) = &mut document.desired else {
            return Vec::new();
        };
        let (mut faults, mut is_absent) = (Vec::new(), false);
        if let Some(at) = entries.iter().position(|entry| &*entry.key == "state") {
            if !self.fill_entry(kind, &mut entries[at], &mut faults) {
                entries.remove(at);
            } else if !faults.is_empty() {
                return faults;
            } else {
                is_absent = entries[at].value.text() == Some("absent");
            }
        }
        // An absent resource needs only its target, so placeholders in other fields may be
        // undefined.
        entries.retain(|entry| {
            !is_absent
                || !needs_filling(kind, entry)
                || kind.target_field() == Some(&*entry.key)
                || kind.key_fields().contains(&&*entry.key)
        });
        entries.retain_mut(|entry| self.fill_entry(kind, entry, &mut faults));
        faults
    }

    /// Returns false if the field is omitted.
    fn fill_entry(&self, kind: Kind, entry: &mut Entry, faults: &mut Vec<Diagnostic>) -> bool {
        if !needs_filling(kind, entry) {
            return true;
        }
        let before = faults.len();
        self.add_expansion_errors(&entry.value, faults);
        faults.len() > before
            || self.scope.fill_field(&mut entry.value, &mut |_, error| faults.push(error))
                == Filled::Kept
    }

    /// Adds the errors that kept the values at or below `node` from being filled for their item.
    fn add_expansion_errors(&self, node: &Node, faults: &mut Vec<Diagnostic>) {
        match &node.shape {
            Shape::List(items) => items.iter().for_each(|it| self.add_expansion_errors(it, faults)),
            Shape::Map(all) => {
                all.iter().for_each(|it| self.add_expansion_errors(&it.value, faults))
            }
            Shape::Scalar(..) if has_placeholder(node) && faults.len() <= MAX_SHOWN_ERRORS => {
                let all = self.sources.iter().flat_map(|source| &source.unfilled);
                let own = all.filter(|(span, _)| span.is_same_place(&node.span));
                faults.extend(own.map(|(_, error)| error.clone()));
            }
            Shape::Scalar(..) => {}
        }
    }
}
