//! What a type may use while it checks its fields.

use std::path::Path;
use std::sync::Arc;

use bytesize::ByteSize;
use serde::de::DeserializeOwned;

use super::{Extensions, Spec};
use crate::content::{
    Content, ContentPath, ContentStore, Filled, Scope, SourceTree, has_placeholder, render_jinja,
};
use crate::diagnostic::{Diagnostic, Span};
use crate::limits::Cost;
use crate::values::Invalid;
use crate::yaml::{self, Entry, Node};

/// Lets a type read its fields and content for one host, and report errors at their places.
pub(crate) struct Resolver<'a> {
    pub(crate) name: &'a str,
    pub(crate) name_span: &'a Span,
    /// The placeholders in here are already filled, except in `content`.
    pub(crate) desired: &'a Node,
    /// These are `policy` and the type's own keys beside `desired`.
    pub(crate) extras: &'a [Entry],
    /// Whether the document names any trigger, even one that this host lacks.
    pub(crate) has_triggers: bool,
    /// Content paths start from this directory, which is relative to the root.
    pub(crate) base: &'a Path,
    pub(crate) scope: &'a Scope<'a>,
    pub(crate) store: &'a Arc<ContentStore>,
    pub(crate) extensions: &'a Extensions,
    pub(crate) errors: &'a mut Vec<Diagnostic>,
}

impl<'a> Resolver<'a> {
    pub(crate) fn read<T: Spec + DeserializeOwned>(&mut self) -> Option<T> {
        let desired = self.desired;
        let mut skip = Vec::new();
        for entry in desired.entries() {
            let key = &*entry.key;
            if key == "requires" || key == "policy" || T::ENVELOPE.contains(&key) {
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
        self.name
    }

    /// Returns the place of a field's value, or of `desired` if the field isn't given.
    fn span_of(&self, field: &str) -> &'a Span {
        match field {
            "name" => self.name_span,
            _ => &self.desired.get(field).unwrap_or(self.desired).span,
        }
    }

    pub(crate) fn refuse(&mut self, field: &str, message: impl Into<String>, help: &str) {
        self.errors.push(self.span_of(field).error(message).with_help(help));
    }

    pub(crate) fn reject(&mut self, field: &str, invalid: Invalid) {
        self.errors.push(invalid.at(self.span_of(field)));
    }

    /// Reads one of the type's own keys beside `desired`.
    pub(crate) fn envelope<T: DeserializeOwned>(&mut self, key: &str) -> Option<T> {
        let entry = self.extras.iter().find(|entry| &*entry.key == key)?;
        yaml::read(&entry.value).map_err(|error| self.errors.push(error)).ok()
    }

    pub(crate) fn at_most_one(&mut self, fields: &[&str]) -> bool {
        let entries = self.desired.entries().iter();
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
        self.scope.note_statements(text, self.span_of("content"));
        self.text_at(self.desired.get("content"), text)
    }

    /// Fills a text that was read from `node`, and that may hold secrets.
    pub(crate) fn text_at(&mut self, node: Option<&Node>, text: &str) -> Content {
        match node.filter(|node| has_placeholder(node)) {
            Some(node) => self.scope.fill(text, &node.span, self.errors),
            None => {
                self.scope.charge(Cost { generated_bytes: text.len(), ..Cost::default() });
                Content::bytes(text.into())
            }
        }
    }

    /// Fills the placeholders of a value that holds no secret. Returns `None` if it has no value.
    pub(crate) fn fill(&mut self, node: &mut Node) -> Option<()> {
        let before = self.errors.len();
        let filled = self.scope.fill_field(node, &mut |_, error| self.errors.push(error));
        (filled == Filled::Kept && self.errors.len() == before).then_some(())
    }

    pub(crate) fn source(&mut self, written: &str) -> Option<Content> {
        let content_path = ContentPath { base: self.base, written };
        self.store.source(content_path).map_err(|invalid| self.reject("source", invalid)).ok()
    }

    pub(crate) fn tree(&mut self, written: &str) -> Option<SourceTree> {
        let content_path = ContentPath { base: self.base, written };
        self.store.tree(content_path).map_err(|invalid| self.reject("source", invalid)).ok()
    }

    /// Reads the whole of a small file that `field` names.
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
        let content = self.store.source(ContentPath { base: self.base, written });
        content.and_then(read).map_err(|invalid| self.reject(field, invalid)).ok()
    }

    pub(crate) fn template(&mut self, written: &str) -> Option<Content> {
        let content_path = ContentPath { base: self.base, written };
        let source = self
            .store
            .template(content_path)
            .map_err(|invalid| self.reject("template", invalid))
            .ok()?;
        // The limit is checked here because comparing the layers of one resource can render many
        // templates.
        if !self.scope.cost().is_within_limits() {
            return None;
        }
        if written.ends_with(".j2") {
            let rendered = render_jinja(self.store, content_path, &source, self.scope);
            return rendered.map_err(|error| self.errors.push(error)).ok();
        }
        self.scope.note_statements(&source.text, &Span::new(&source, 0, 0));
        Some(self.scope.fill(&source.text, &Span::new(&source, 0, 0), self.errors))
    }
}
