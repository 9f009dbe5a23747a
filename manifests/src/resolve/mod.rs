//! Turns the documents of one reference into a typed resource for one host.

mod fields;
pub(crate) mod merge;
mod resource;

use std::borrow::Cow;
use std::cell::RefCell;
use std::sync::Arc;

use self::fields::read_fields;
pub(crate) use self::merge::LayerDocument;
pub use self::resource::Resource;
use crate::content::{ContentStore, HostContext, Lookup, Scope};
use crate::diagnostic::Diagnostic;
use crate::documents::Document;
use crate::fleet::Layer;
use crate::limits::Cost;

/// The result of resolving one reference for a host.
pub(crate) struct Resolved<'a> {
    pub(crate) written: &'a Document,
    /// The document after merging and filling, if that changed it. It is boxed because most
    /// documents stay as written.
    rewritten: Option<Box<Document>>,
    /// The resource, still without its dependencies. It is `None` if the fields couldn't be read.
    pub(crate) resource: Option<Resource>,
    /// One resource for each entry of `names`. These take the place of `resource`.
    pub(crate) members: Option<Box<[(Document, Resource)]>>,
    pub(crate) errors: Vec<Diagnostic>,
    /// The values that were read from the host. Another host with the same values has the same
    /// result.
    pub(crate) lookups: Vec<Lookup>,
    pub(crate) cost: Cost,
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

/// Takes a host's resources in order, and stops at the one that goes over a limit.
pub(crate) fn collect_within_limits<'a>(
    resources: impl Iterator<Item = Arc<Resolved<'a>>>,
) -> Result<Vec<Arc<Resolved<'a>>>, Refusal> {
    let (mut total, mut taken) = (Cost::default(), Vec::with_capacity(resources.size_hint().0));
    for resolved in resources {
        total += resolved.cost;
        let span = &resolved.written.span;
        taken.push(resolved);
        if !total.is_within_limits() {
            let earlier = taken.iter().flat_map(|it| it.errors.iter().cloned());
            let errors = earlier.chain(total.limit_error(span)).collect();
            return Err(Refusal { errors, is_over_a_limit: true });
        }
    }
    Ok(taken)
}

impl Resolved<'_> {
    pub(crate) fn document(&self) -> &Document {
        self.rewritten.as_deref().unwrap_or(self.written)
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = (&Document, Option<&Resource>)> {
        let members = self.members.iter().flatten().map(|(document, it)| (document, Some(it)));
        members.chain(self.members.is_none().then(|| (self.document(), self.resource.as_ref())))
    }
}

/// Merges `documents`, which run from the lowest precedence up, and reads the fields of the result.
pub(crate) fn resolve<'a>(
    documents: &[&'a LayerDocument],
    layers: &[Layer],
    store: &Arc<ContentStore>,
    context: &HostContext<'_>,
) -> Resolved<'a> {
    let (scope, mut errors) = (Scope::new(context), Vec::new());
    let mut document = merge::merge(documents);
    if documents.len() > 1 {
        let limit_errors = RefCell::new(Vec::new());
        errors = merge::conflicts(layers, documents, &document, |variant| {
            let policy = variant.is_only_observed().ok();
            let mut faults = Vec::new();
            let desired = read_fields(&mut Cow::Owned(variant), &scope, store, &mut faults);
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
    let desired = read_fields(&mut document, &scope, store, &mut errors);
    let is_only_observed =
        document.is_only_observed().map_err(|error| errors.push(error)) == Ok(true);
    let resource = desired
        .map(|it| Resource { is_only_observed, ..Resource::new(document.reference.clone(), it) });
    // The members of `names` are counted before they are made, since each gets a copy of every
    // dependency.
    let names = document.desired.as_ref().and_then(|desired| desired.get("names"));
    let resources = names.map_or(1, |names| names.items().len().max(1));
    let dependencies = resources.saturating_mul(document.edges.len());
    scope.charge(Cost { resources, dependencies, ..Cost::default() });
    let mut cost = scope.cost();
    let members = resource.as_ref().filter(|_| cost.is_within_limits()).and_then(|whole| {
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
    let (written, lookups) = (&documents[0].document, scope.into_lookups());
    cost.generated_bytes += errors.iter().map(Diagnostic::size_in_memory).sum::<usize>();
    Resolved { written, rewritten, resource, members, errors, lookups, cost }
}
