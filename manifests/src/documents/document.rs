//! Reads a resource's envelope, which is every key outside its `desired`.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use super::dynamic::{Dynamic, has_dynamic_fields};
use super::edge::{EDGES, Edge};
use super::reference::Reference;
use crate::content::has_placeholder;
use crate::diagnostic::{Allowed, Diagnostic, MAX_KEPT_ERRORS, Span, quoted, suggest};
use crate::header::{allowed, check_version, required};
use crate::jinja::Locals;
use crate::types::{Extensions, Kind};
use crate::yaml::{self, Entry, Node, Shape};

pub(crate) const KEYS: [&str; 11] = [
    "datum", "type", "name", "desired", "requires", "policy", "forEach", "when", "allow", "during",
    "reboot",
];

static ROOT: LazyLock<Arc<Path>> = LazyLock::new(|| Path::new("").into());

/// Whether datum changes a resource, or only compares it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Policy {
    Enforce,
    Observe,
}

/// When the agent may change a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum During {
    Always,
    Maintenance,
}

/// A resource as it is written. Its envelope has been read, but its `desired` has not.
#[derive(Clone, Debug)]
pub(crate) struct Document {
    pub(crate) reference: Reference,
    /// The place of the name.
    pub(crate) span: Span,
    pub(crate) edges: Vec<Edge>,
    /// Whether the document has a key such as `runOn`. Its list may still be empty on a host.
    pub(crate) has_triggers: bool,
    pub(crate) desired: Option<Node>,
    /// The entries for `policy`, `during` and `reboot`, and for the type's own keys beside `desired`.
    pub(crate) extras: Vec<Entry>,
    /// Content paths start from this directory, which is relative to the root.
    pub(crate) base: Arc<Path>,
    /// The layer and the item that the document's content sees.
    pub(crate) locals: Locals,
    /// A document that has these parts stands for any number of documents, depending on the host.
    pub(crate) dynamic: Option<Box<Dynamic>>,
    pub(crate) allowed: Allowed,
}

impl Document {
    /// Reads the envelope. Returns `None` if the version, the type or the name can't be read.
    pub(crate) fn read(
        node: Node,
        extensions: &Extensions,
        errors: &mut Vec<Diagnostic>,
    ) -> Option<Self> {
        if let Err(error) = check_version(&node) {
            errors.push(error);
            return None;
        }
        let kind = required(&node, "type", errors).and_then(|(text, span)| {
            extensions.kind(&text).map_err(|invalid| errors.push(invalid.at(&span))).ok()
        });
        let name = required(&node, "name", errors);
        let (kind, (name, span)) = kind.zip(name)?;
        let dynamic_name = node.get("name").filter(|name| has_placeholder(name)).cloned();
        if let (None, Err(invalid)) = (&dynamic_name, kind.check_name(&name)) {
            errors.push(invalid.at(&span));
        }
        let mut document = Self {
            reference: Reference { kind, name: name.into() },
            span,
            edges: Vec::new(),
            has_triggers: false,
            desired: None,
            extras: Vec::new(),
            base: Arc::clone(&ROOT),
            locals: Locals::default(),
            dynamic: dynamic_name.map(|it| Dynamic { name: Some(it), ..Dynamic::default() }.into()),
            allowed: allowed(&node, kind.name(), errors),
        };
        if let Shape::Map(entries) = node.shape {
            entries.into_iter().for_each(|entry| document.take(entry, extensions, errors));
        }
        document.edges.shrink_to_fit();
        Some(document)
    }

    fn take(&mut self, entry: Entry, extensions: &Extensions, errors: &mut Vec<Diagnostic>) {
        let (key, kind) = (&*entry.key, self.reference.kind);
        if !KEYS.contains(&key) && !kind.envelope().contains(&key) {
            errors.extend((errors.len() < MAX_KEPT_ERRORS).then(|| misplaced(&entry, kind)));
        } else if let Some((_, refresh)) = EDGES.iter().find(|(name, _)| *name == key) {
            self.has_triggers |= refresh.is_some() && !entry.value.items().is_empty();
            for item in entry.value.items() {
                if has_placeholder(item) {
                    self.dynamic.get_or_insert_default().edges.push((item.clone(), *refresh));
                    continue;
                }
                match Reference::read(item, extensions) {
                    Ok(to) => {
                        self.edges.push(Edge { to, refresh: *refresh, span: item.span.clone() })
                    }
                    Err(_) if errors.len() >= MAX_KEPT_ERRORS => break,
                    Err(error) => errors.push(error),
                }
            }
        } else if key == "desired" {
            if has_dynamic_fields(&entry.value) {
                self.dynamic.get_or_insert_default();
            }
            self.desired = Some(entry.value);
        } else if key == "forEach" {
            self.dynamic.get_or_insert_default().for_each = Some(entry.value);
        } else if key == "when" {
            self.dynamic.get_or_insert_default().when = Some(entry.value);
        } else if ["policy", "during", "reboot"].contains(&key) || !KEYS.contains(&key) {
            self.extras.push(entry);
        }
    }

    pub(crate) fn is_only_observed(&self) -> Result<bool, Diagnostic> {
        Ok(self.extra("policy")? == Some(Policy::Observe))
    }

    pub(crate) fn waits_for_maintenance(&self) -> Result<bool, Diagnostic> {
        Ok(self.extra("during")? == Some(During::Maintenance))
    }

    pub(crate) fn needs_reboot(&self) -> Result<bool, Diagnostic> {
        Ok(self.extra("reboot")? == Some(true))
    }

    fn extra<T: serde::de::DeserializeOwned>(&self, key: &str) -> Result<Option<T>, Diagnostic> {
        let written = self.extras.iter().find(|entry| &*entry.key == key);
        written.map(|entry| yaml::read(&entry.value)).transpose()
    }

    /// Returns the place of a field's value. For a missing field, returns the nearest enclosing
    /// place.
    pub(crate) fn span_of(&self, field: &str) -> &Span {
        match &self.desired {
            Some(desired) if field != "name" => &desired.get(field).unwrap_or(desired).span,
            _ => &self.span,
        }
    }

    /// Returns a document for one entry of this document's `names`.
    pub(crate) fn member(&self, name: &Node) -> Self {
        let reference =
            Reference { kind: self.reference.kind, name: name.text().unwrap_or_default().into() };
        let (span, edges, base) = (name.span.clone(), self.edges.clone(), self.base.clone());
        let (extras, locals) = (Vec::new(), self.locals.clone());
        Self {
            reference,
            span,
            edges,
            has_triggers: self.has_triggers,
            desired: None,
            extras,
            base,
            locals,
            dynamic: None,
            allowed: self.allowed,
        }
    }

    /// Lets this document's content find its files and names as the content of `other` does.
    pub(crate) fn take_content_origin(&mut self, other: &Self) {
        (self.base, self.locals) = (Arc::clone(&other.base), other.locals.clone());
    }

    /// Adds the document's item to an error, if the document comes from a `forEach`.
    pub(crate) fn name_item(&self, error: Diagnostic) -> Diagnostic {
        self.locals.name_item(error)
    }

    /// Returns the paths of the content files that this document names, as they are written.
    pub(crate) fn content_paths(&self) -> impl Iterator<Item = &str> {
        let fields = self.reference.kind.content_paths().iter();
        fields.filter_map(|field| self.desired.as_ref()?.get(field)?.text())
    }

    /// Returns the directory of content that the document names, if it names one.
    pub(crate) fn tree_path(&self) -> Option<&str> {
        self.desired.as_ref()?.get(self.reference.kind.tree_field()?)?.text()
    }

    /// Returns the place where the target is named.
    pub(crate) fn target_span(&self) -> &Span {
        self.reference
            .kind
            .target_field()
            .and_then(|key| self.desired.as_ref()?.get(key))
            .map_or(&self.span, |node| &node.span)
    }
}

fn misplaced(entry: &Entry, kind: Kind) -> Diagnostic {
    let key = &*entry.key;

    if kind.field_names().contains(&key) {
        let message = format!("on a {kind}, `{key}` goes under `desired`");
        return entry.key_span.error(message).with_help("indent it, with the other fields");
    }
    if ["vars", "computed"].contains(&key) {
        let message = format!("a {kind} has no `{key}`");
        return entry.key_span.error(message).with_help("put variables on a Layer or a Host");
    }
    let for_ansible_users = match key {
        "notify" => Some("name this resource in the `restartOn` or `reloadOn` of the Service"),
        _ if key == "loop" || key.starts_with("with_") => Some("a loop is written `forEach`"),
        _ => None,
    };
    if let Some(help) = for_ansible_users {
        return entry.key_span.error(format!("unknown key {}", quoted(key))).with_help(help);
    }
    if let Some(owner) = Kind::ALL.iter().find(|other| other.envelope().contains(&key)) {
        return (entry.key_span.error(format!("`{key}` belongs on a {owner}, not on a {kind}")))
            .with_help(format!("put it on the {owner}; to set only the order, use `requires`"));
    }
    let valid = [&KEYS[..], kind.envelope()].concat();
    let mut help = suggest(key, &valid);
    if help.starts_with("expected") {
        help += &format!("\nthe fields of a {kind} go under `desired:`, indented");
    }
    entry.key_span.error(format!("unknown key {}", quoted(key))).with_help(help)
}
