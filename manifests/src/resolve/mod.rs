//! Turns the documents of one reference into a typed resource for one host.

mod fields;
pub(crate) mod merge;
mod resource;

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::Arc;

use self::fields::FieldReader;
pub use self::resource::Resource;
use crate::content::{ContentStore, HostContext, Record, Scope};
use crate::diagnostic::Diagnostic;
use crate::documents::Document;
use crate::expand::LayerDocument;
use crate::fleet::Layer;
use crate::limits::Cost;
use crate::types::Extensions;

/// The result of resolving one reference for a host.
pub(crate) struct Resolved {
    /// The document of the lowest layer.
    first: Arc<LayerDocument>,
    /// The document after merging and filling, if that changed it. It is boxed because most
    /// documents stay as written.
    rewritten: Option<Box<Document>>,
    /// The resource, still without its dependencies. It is `None` if the fields couldn't be read.
    pub(crate) resource: Option<Resource>,
    /// One resource for each entry of `names`. These take the place of `resource`.
    pub(crate) members: Option<Box<[(Document, Resource)]>>,
    pub(crate) errors: Vec<Diagnostic>,
    pub(crate) record: Record,
}

/// The errors that keep a host from having a manifest.
pub(crate) struct Refusal {
    pub(crate) errors: Vec<Diagnostic>,
    pub(crate) is_over_a_limit: bool,
}

impl From<Vec<Diagnostic>> for Refusal {
    fn from(errors: Vec<Diagnostic>) -> Self {
        Self { errors, is_over_a_limit: false }
    }
}

/// Takes a host's resources in order, and stops at the one that goes over a limit. `total` is
/// what has been spent before them.
pub(crate) fn collect_within_limits(
    mut total: Cost,
    resources: impl Iterator<Item = Arc<Resolved>>,
) -> Result<Vec<Arc<Resolved>>, Refusal> {
    let mut taken: Vec<Arc<Resolved>> = Vec::with_capacity(resources.size_hint().0);
    for resolved in resources {
        total += resolved.record.cost;
        if !total.is_within_limits() {
            let earlier = taken.iter().chain([&resolved]).flat_map(|it| it.errors.iter().cloned());
            let errors = earlier.chain(total.limit_error(&resolved.document().span)).collect();
            return Err(Refusal { errors, is_over_a_limit: true });
        }
        taken.push(resolved);
    }
    Ok(taken)
}

impl Resolved {
    pub(crate) fn document(&self) -> &Document {
        self.rewritten.as_deref().unwrap_or(&self.first.document)
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = (&Document, Option<&Resource>)> {
        let members = self.members.iter().flatten().map(|(document, it)| (document, Some(it)));
        members.chain(self.members.is_none().then(|| (self.document(), self.resource.as_ref())))
    }
}

/// Merges `documents`, which run from the lowest precedence up, and reads the fields of the result.
pub(crate) fn resolve(
    documents: &[&Arc<LayerDocument>],
    layers: &[Layer],
    store: &Arc<ContentStore>,
    extensions: &Extensions,
    context: &HostContext<'_>,
) -> Resolved {
    let (scope, mut errors) = (Scope::new(context), Vec::new());
    let fields = FieldReader { sources: documents, scope: &scope, store, extensions };
    let mut document = merge::merge(documents);
    if documents.len() > 1 {
        let limit_errors = RefCell::new(Vec::new());
        errors = merge::conflicts(layers, documents, &document, |variant| {
            let policy = [
                variant.is_only_observed(),
                variant.waits_for_maintenance(),
                variant.needs_reboot(),
            ]
            .map(Result::ok);
            let mut faults = Vec::new();
            let desired = fields.read(&mut Cow::Owned(variant), &mut faults);
            if scope.cost().was_cut_short {
                limit_errors.borrow_mut().append(&mut faults);
            }
            serde_json::to_vec(&(desired?, policy)).ok()
        });
        // A comparison that hit a limit says nothing about the layers, so only the limit is
        // reported.
        if !scope.cost().is_within_limits() {
            errors = limit_errors.into_inner();
        }
    }
    let desired = fields.read(&mut document, &mut errors);
    let [is_only_observed, waits_for_maintenance, needs_reboot] =
        [document.is_only_observed(), document.waits_for_maintenance(), document.needs_reboot()]
            .map(|flag| flag.map_err(|error| errors.push(error)) == Ok(true));
    let resource = desired.map(|it| Resource {
        is_only_observed,
        waits_for_maintenance,
        needs_reboot,
        ..Resource::new(document.reference.clone(), it)
    });
    // The members of `names` are counted before they are made, since each gets a copy of every
    // dependency.
    let names = document.desired.as_ref().and_then(|desired| desired.get("names"));
    let resources = names.map_or(1, |names| names.items().len().max(1));
    let dependencies = resources.saturating_mul(document.edges.len());
    scope.charge(Cost { resources, dependencies, ..Cost::default() });
    let has_room = scope.cost().is_within_limits();
    let members = resource.as_ref().filter(|_| has_room).and_then(|whole| {
        let (each, list) =
            (Arc::new(whole.desired.for_each_name()?), Arc::new(whole.reference.clone()));
        let member = |name| {
            let document = document.member(name);
            let (reference, target) =
                (document.reference.clone(), each.target(document.reference.name()));
            let listed_in = Some(Arc::clone(&list));
            (
                document,
                Resource {
                    reference,
                    target,
                    desired: Arc::clone(&each),
                    listed_in,
                    ..whole.clone()
                },
            )
        };
        Some(document.desired.as_ref()?.get("names")?.items().iter().map(member).collect())
    });
    let rewritten = match document {
        Cow::Owned(document) => Some(document.into()),
        Cow::Borrowed(_) => None,
    };
    if let Some(looped) = documents.iter().rfind(|it| it.document.locals.item.is_some()) {
        errors = errors.into_iter().map(|error| looped.document.name_item(error)).collect();
    }
    let generated_bytes = errors.iter().map(Diagnostic::size_in_memory).sum();
    scope.charge(Cost { generated_bytes, ..Cost::default() });
    let (first, record) = (Arc::clone(documents[0]), scope.finish());
    Resolved { first, rewritten, resource, members, errors, record }
}
