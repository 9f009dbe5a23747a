//! Merges the documents that several layers have for one reference.

use std::borrow::Cow;
use std::sync::Arc;

use crate::diagnostic::Diagnostic;
use crate::documents::Document;
use crate::expand::LayerDocument;
use crate::fleet::Layer;
use crate::yaml::{Entry, Node, Shape};

/// The value that one layer gives to one field.
#[derive(Clone, Copy)]
pub(crate) struct LayerValue<'a> {
    pub(crate) from: &'a LayerDocument,
    pub(crate) entry: &'a Entry,
    in_desired: bool,
}

impl LayerValue<'_> {
    /// Whether this is a content field. All the content fields of a type merge as one field.
    pub(crate) fn is_content(&self) -> bool {
        self.in_desired
            && self.from.document.reference.kind.content_fields().contains(&&*self.entry.key)
    }

    fn is_same_field(&self, other: &Self) -> bool {
        let is_same_key = self.in_desired == other.in_desired && self.entry.key == other.entry.key;
        is_same_key || (self.is_content() && other.is_content())
    }

    fn is_same_document(&self, other: &Self) -> bool {
        std::ptr::eq(self.from, other.from)
    }
}

/// Returns, for each field, the values that the layers give it, from the lowest precedence up.
pub(crate) fn values_by_field<'a>(
    documents: &[&'a Arc<LayerDocument>],
) -> Vec<Vec<LayerValue<'a>>> {
    let mut fields: Vec<Vec<LayerValue<'a>>> = Vec::new();
    for &from in documents {
        let desired =
            from.document.desired.iter().flat_map(Node::entries).map(|entry| (entry, true));
        for (entry, in_desired) in
            desired.chain(from.document.extras.iter().map(|entry| (entry, false)))
        {
            let setting = LayerValue { from, entry, in_desired };
            match fields.iter_mut().find(|field| field[0].is_same_field(&setting)) {
                Some(field) => field.push(setting),
                None => fields.push(vec![setting]),
            }
        }
    }
    fields
}

/// Merges the documents. The highest precedence wins each field, and all dependencies are kept.
pub(crate) fn merge<'a>(documents: &[&'a Arc<LayerDocument>]) -> Cow<'a, Document> {
    let (first, rest) = (&documents[0].document, &documents[1..]);
    if rest.is_empty() {
        return Cow::Borrowed(first);
    }
    let mut merged = first.clone();
    merged.edges.extend(rest.iter().flat_map(|placed| placed.document.edges.iter().cloned()));
    merged.has_triggers = documents.iter().any(|it| it.document.has_triggers);
    merged.allowed = rest.iter().fold(first.allowed, |all, it| all.union(it.document.allowed));
    let all = || documents.iter().filter_map(|placed| placed.document.desired.as_ref());
    // A `desired` that isn't a map is kept as it is, so that the type refuses it.
    let malformed = all().find(|node| !matches!(node.shape, Shape::Map(_)) && !node.is_null());
    let mut desired = Vec::new();
    merged.extras.clear();
    for field in values_by_field(documents) {
        let Some(winner) = field.last() else { continue };
        // Two content fields in one document are both kept, so that the type refuses them.
        let entries = field.iter().filter(|it| it.is_same_document(winner)).map(|it| {
            // A map, such as `fetch`, merges by key.
            let mut values = field
                .iter()
                .filter(|other| other.entry.key == it.entry.key)
                .map(|it| &it.entry.value);
            let lowest = values.next().unwrap_or(&it.entry.value).clone();
            Entry { value: values.fold(lowest, Node::merged_with), ..it.entry.clone() }
        });
        if winner.in_desired { &mut desired } else { &mut merged.extras }.extend(entries);
        if winner.is_content() {
            merged.take_content_origin(&winner.from.document);
        }
    }
    let joined =
        || all().next().map(|node| Node { span: node.span.clone(), shape: Shape::Map(desired) });
    merged.desired = malformed.cloned().or_else(joined);
    Cow::Owned(merged)
}

/// Reports fields to which layers of equal precedence give different values. `meaning` resolves a
/// document, so that two spellings of one value, such as `644` and `"0644"`, count as equal.
pub(super) fn conflicts<T: PartialEq>(
    layers: &[Layer],
    documents: &[&Arc<LayerDocument>],
    merged: &Document,
    meaning: impl Fn(Document) -> Option<T>,
) -> Vec<Diagnostic> {
    let with = |setting: &LayerValue<'_>| {
        let mut document = merged.clone();
        let entries = match document.desired.as_mut().map(|node| &mut node.shape) {
            Some(Shape::Map(entries)) if setting.in_desired => entries,
            _ => &mut document.extras,
        };
        entries.retain(|entry| !LayerValue { entry, ..*setting }.is_same_field(setting));
        entries.push(setting.entry.clone());
        if setting.is_content() {
            document.take_content_origin(&setting.from.document);
        }
        meaning(document)
    };
    let layer = |setting: &LayerValue<'_>| &layers[setting.from.layer];
    let mut errors = Vec::new();
    for [first, second] in values_by_field(documents).iter().flat_map(|field| field.array_windows())
    {
        let is_tied =
            layer(first).precedence == layer(second).precedence && !first.is_same_document(second);
        let is_same_text =
            !first.is_content() && first.entry.value.one_line() == second.entry.value.one_line();
        if !is_tied || is_same_text || with(first).is_some_and(|it| Some(it) == with(second)) {
            continue;
        }
        let fields = merged.reference.kind.content_fields();
        let field =
            fields.first().filter(|_| first.is_content()).map_or(&*first.entry.key, |it| it);
        let message = format!(
            "the layers {} and {} give {} a different `{field}`, both at precedence {}",
            layer(first).name,
            layer(second).name,
            merged.reference,
            layer(first).precedence
        );
        errors.push(
                (second.entry.value.span.error(message).mark(&first.entry.value.span, "the other value is here"))
                    .with_help("give one layer a higher `precedence`, or narrow a `match` so that no host gets both"),
            );
    }
    errors
}
