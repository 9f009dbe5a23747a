//! From a document to its typed fields, for one host.

pub(crate) mod merge;

use std::borrow::Cow;
use std::sync::Arc;

use bytesize::ByteSize;
use serde::de::DeserializeOwned;

use crate::content::Content;
use crate::content::library::{Library, Named};
use crate::content::placeholders::{Scope, has_placeholder};
use crate::diagnostic::{Diagnostic, Span};
use crate::documents::document::{self, Document};
use crate::limits::Cost;
use crate::types::{Desired, Spec};
use crate::values::Invalid;
use crate::yaml::{self, Entry, Node, Shape};

/// What a type has to hand while it checks its fields.
pub(crate) struct Resolver<'a> {
    document: &'a Document,
    scope: &'a Scope<'a>,
    library: &'a Arc<Library>,
    errors: &'a mut Vec<Diagnostic>,
}

/// Fills the document's placeholders, and reads its fields.
pub(crate) fn resolve(
    document: &mut Cow<'_, Document>,
    scope: &Scope<'_>,
    library: &Arc<Library>,
    errors: &mut Vec<Diagnostic>,
) -> Option<Desired> {
    let Some(desired) = &document.desired else {
        let help = "the fields of the type go under `desired:`; with none, write `desired: {}`";
        errors.push(document.span.error("`desired` is missing").with_help(help));
        return None;
    };
    // The type fills `content` itself, since that may hold secrets.
    let needs_filling = |entry: &Entry| &*entry.key != "content" && has_placeholder(&entry.value);
    let mut faults = Vec::new();
    if desired.entries().iter().any(needs_filling) {
        let is_absent = desired.get("state").and_then(Node::text) == Some("absent");
        if let Some(Node { shape: Shape::Map(entries), .. }) = &mut document.to_mut().desired {
            // An absent resource ignores all but its target, undefined names included.
            entries.retain(|entry| {
                !is_absent
                    || !needs_filling(entry)
                    || document::TARGET_FIELDS.contains(&&*entry.key)
                    || ["names", "comment"].contains(&&*entry.key)
            });
            let unfilled = entries.iter_mut().filter(|entry| needs_filling(entry));
            unfilled.for_each(|entry| scope.fill_field(&mut entry.value, &mut faults));
        }
    }
    if !faults.is_empty() {
        // A field with a bad placeholder in it would only fail again, less clearly.
        errors.append(&mut faults);
        return None;
    }
    document.reference.kind.read(&mut Resolver { document, scope, library, errors })
}

impl<'a> Resolver<'a> {
    pub(crate) fn read<T: Spec>(&mut self) -> Option<T> {
        let desired = self.document.desired.as_ref()?;
        let mut skip = Vec::new();
        for entry in desired.entries() {
            let key = &*entry.key;
            if document::is_envelope_key(key, self.document.reference.kind) {
                let message = format!("`{key}` goes beside `desired`, not inside it");
                self.errors.push(entry.key_span.error(message).with_help("indent it like `name`"));
                skip.push(key);
            }
        }
        let mut spec: T = yaml::read_fields(desired, &skip, self.errors)?;
        spec.finish(self);
        Some(spec)
    }

    pub(crate) fn name(&self) -> &'a str {
        self.document.reference.name()
    }

    pub(crate) fn refuse(&mut self, field: &str, message: impl Into<String>, help: &str) {
        self.errors.push(self.document.span_of(field).error(message).with_help(help));
    }

    pub(crate) fn reject(&mut self, field: &str, invalid: Invalid) {
        self.errors.push(invalid.at(self.document.span_of(field)));
    }

    /// One of the keys beside `desired` that belong to the type.
    pub(crate) fn envelope<T: DeserializeOwned>(&mut self, key: &str) -> Option<T> {
        let entry = self.document.extras.iter().find(|entry| &*entry.key == key)?;
        yaml::read(&entry.value).map_err(|error| self.errors.push(error)).ok()
    }

    pub(crate) fn at_most_one(&mut self, fields: &[&str]) -> bool {
        let entries = self.document.desired.iter().flat_map(|desired| desired.entries());
        let mut given = entries.filter(|entry| fields.contains(&&*entry.key));
        let (Some(first), Some(second)) = (given.next(), given.next()) else { return true };
        let message = format!("`{}` and `{}` can't both be given", first.key, second.key);
        self.errors.push(
            (second.key_span.error(message))
                .mark(&first.key_span, "the other is here")
                .with_help(format!("keep one of: {}", fields.join(", "))),
        );
        false
    }

    pub(crate) fn text(&mut self, text: &str) -> Content {
        Content::of(self.scope.fill(text, self.document.span_of("content"), self.errors))
    }

    pub(crate) fn source(&mut self, written: &str) -> Option<Content> {
        let named = Named { base: &self.document.base, written };
        self.library.source(named).map_err(|invalid| self.reject("source", invalid)).ok()
    }

    /// The whole of a small file that `field` names.
    pub(crate) fn bytes(&mut self, field: &str, written: &str, largest: u64) -> Option<Vec<u8>> {
        let read = |content: Content| {
            let mut bytes = Vec::new();
            if content.size() > largest {
                let fault = format!("is over the limit of {} for a `{field}`", ByteSize(largest));
                return Err(Invalid::new(written, &fault, "check that it is the right file"));
            }
            let unreadable = |error| Invalid::new(written, "can't be read", format!("{error}"));
            content.write_to(&mut bytes).map(|()| bytes).map_err(unreadable)
        };
        let content = self.library.source(Named { base: &self.document.base, written });
        content.and_then(read).map_err(|invalid| self.reject(field, invalid)).ok()
    }

    pub(crate) fn template(&mut self, written: &str) -> Option<Content> {
        let named = Named { base: &self.document.base, written };
        let source = self
            .library
            .template(named)
            .map_err(|invalid| self.reject("template", invalid))
            .ok()?;
        // Comparing the layers of one resource can render many templates.
        if !self.scope.cost().is_within_limits() {
            return None;
        }
        if written.ends_with(".j2") {
            let (variables, mut cost) = (self.scope.jinja_variables(), Cost::default());
            let rendered =
                crate::jinja::resolve(self.library, named, &source, variables, &mut cost);
            self.scope.charge(cost);
            let (content, vars) = rendered.map_err(|error| self.errors.push(error)).ok()?;
            self.scope.note_vars(vars);
            return Some(content);
        }
        Some(Content::of(self.scope.fill(&source.text, &Span::new(&source, 0, 0), self.errors)))
    }
}
