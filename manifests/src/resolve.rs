//! From a document to its typed fields, for one host.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use crate::content::{Content, Library};
use crate::diagnostic::{Diagnostic, Source, Span};
use crate::document::{self, Document};
use crate::substitute::Scope;
use crate::types::{Desired, Spec};
use crate::values::Invalid;
use crate::yaml;

/// What a type has to hand while it checks its fields.
pub(crate) struct Resolver<'a> {
    document: &'a Document,
    scope: Scope<'a>,
    library: &'a Library,
    errors: &'a mut Vec<Diagnostic>,
}

/// The fields of a document whose placeholders have been filled.
pub(crate) fn resolve(
    document: &Document,
    scope: Scope<'_>,
    library: &Library,
    errors: &mut Vec<Diagnostic>,
) -> Option<Desired> {
    document.reference.kind.read(&mut Resolver { document, scope, library, errors })
}

impl<'a> Resolver<'a> {
    pub(crate) fn read<T: Spec>(&mut self) -> Option<T> {
        let desired = self.document.desired.as_ref()?;
        let mut skip = Vec::new();
        for entry in desired.entries() {
            let key = &*entry.key;
            if T::UNSUPPORTED.contains(&key) {
                self.errors.push(document::unsupported(entry));
            } else if document::is_envelope_key(key, self.document.reference.kind) {
                self.errors.push(
                    (entry.key_span.error(format!("`{key}` goes beside `desired`, not inside it")))
                        .with_help("indent it like `name`"),
                );
            } else {
                continue;
            }
            skip.push(key);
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

    pub(crate) fn source(&mut self, path: &str) -> Option<Content> {
        self.library.source(path).map_err(|invalid| self.reject("source", invalid)).ok()
    }

    pub(crate) fn template(&mut self, path: &str) -> Option<Content> {
        if path.ends_with(".j2") {
            let message = "Jinja templates (*.j2) are not supported by this version of datum";
            self.refuse("template", message, "if it only uses {{ host }}, give it another ending");
            return None;
        }
        let text =
            self.library.text(path).map_err(|invalid| self.reject("template", invalid)).ok()?;
        let source = Arc::new(Source { name: self.library.shown(path), text });
        let filled = self.scope.fill(&source.text, &Span::new(&source, 0, 0), self.errors);
        Some(Content::inline(filled.into_owned()))
    }
}
