//! Expands a document with `forEach`, `when` or a computed name into one host's documents.
//!
//! This comes before the merge, so that a higher layer can override the resource of one item.

mod conditions;
mod groups;
mod items;

use std::ops::ControlFlow;
use std::sync::Arc;

pub(crate) use self::conditions::ansible_spelling;
pub(crate) use self::groups::{Group, add_to_groups};
use crate::content::{Filled, HostContext, Record, Scope};
use crate::diagnostic::{Diagnostic, MAX_SHOWN_ERRORS, Span};
use crate::documents::{Document, Dynamic, Edge, Reference};
use crate::limits::Cost;
use crate::types::Extensions;
use crate::yaml::{self, Node, Shape};

/// An item counts as this many template steps, which bounds loops whose items are all left out.
const STEPS_PER_ITEM: u64 = 100;
/// A loop may leave this many bad values for higher layers to override. Any more are errors at once.
const MAX_UNFILLED: usize = 1000;

/// A resource's document, and the position of its layer.
#[derive(Debug)]
pub(crate) struct LayerDocument {
    pub(crate) layer: usize,
    pub(crate) document: Document,
    /// The dynamic document that this one was made from.
    pub(crate) written: Option<Arc<LayerDocument>>,
    /// The errors of the values that couldn't be filled, each with the place of its value. An error
    /// counts only if its value is still needed once the layers are merged.
    pub(crate) unfilled: Vec<(Span, Diagnostic)>,
}

impl LayerDocument {
    pub(crate) fn new(layer: usize, document: Document) -> Self {
        Self { layer, document, written: None, unfilled: Vec::new() }
    }
}

/// What one dynamic document stands for on a host.
pub(crate) struct Expansion {
    pub(crate) written: Arc<LayerDocument>,
    pub(crate) documents: Vec<Arc<LayerDocument>>,
    /// The resources that a false `when` has left out. References to them are dropped.
    pub(crate) left_out: Vec<Reference>,
    pub(crate) errors: Vec<Diagnostic>,
    pub(crate) record: Record,
}

pub(crate) fn expand(
    written: &Arc<LayerDocument>,
    extensions: &Extensions,
    context: &HostContext<'_>,
) -> Expansion {
    let (scope, no_parts) = (Scope::new(context), Dynamic::default());
    scope.set_locals(written.document.locals.clone());
    let dynamic = written.document.dynamic.as_deref().unwrap_or(&no_parts);
    let expander = Expander { written, dynamic, extensions, scope: &scope };
    let (mut documents, mut left_out, mut errors) = (Vec::new(), Vec::new(), Vec::new());

    let items = items::of(dynamic, &scope).unwrap_or_else(|found| {
        errors.extend(found);
        Vec::new()
    });
    let steps = (items.len() as u64).saturating_mul(STEPS_PER_ITEM);
    scope.charge(Cost { template_steps: steps, ..Cost::default() });
    // The items are sorted out first, so that no field is evaluated for an item that is left out.
    let (mut chosen, mut skipped) = (Vec::new(), Vec::new());
    scope.for_each_item(&items, |position| {
        match conditions::hold(dynamic, &scope) {
            Ok(true) => chosen.push(items[position].clone()),
            Ok(false) => skipped.push(items[position].clone()),
            Err(error) => expander.report(vec![error], &mut errors),
        }
        go_on_while_few(&errors)
    });
    let mut unfilled = 0;
    scope.for_each_item(&chosen, |_| {
        match expander.document() {
            Ok(document) if unfilled > MAX_UNFILLED && !document.unfilled.is_empty() => {
                let found = document.unfilled.into_iter().map(|(_, error)| error);
                expander.report(found.collect(), &mut errors);
            }
            Ok(document) => {
                unfilled += document.unfilled.len();
                documents.push(Arc::new(document));
            }
            Err(found) => expander.report(found, &mut errors),
        }
        go_on_while_few(&errors)
    });
    scope.for_each_item(&skipped, |_| {
        left_out.extend(expander.references(&mut errors));
        go_on_while_few(&errors)
    });
    Expansion { written: Arc::clone(written), documents, left_out, errors, record: scope.finish() }
}

/// An error can take far longer than a result, and a loop may have the same one for every item.
fn go_on_while_few(errors: &[Diagnostic]) -> ControlFlow<()> {
    if errors.len() > MAX_SHOWN_ERRORS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

/// Makes documents for the item that the scope is at.
struct Expander<'a> {
    written: &'a Arc<LayerDocument>,
    dynamic: &'a Dynamic,
    extensions: &'a Extensions,
    scope: &'a Scope<'a>,
}

impl Expander<'_> {
    fn report(&self, found: Vec<Diagnostic>, errors: &mut Vec<Diagnostic>) {
        let has_room = errors.len() <= MAX_SHOWN_ERRORS || self.scope.cost().was_cut_short;
        let found = found.into_iter().filter(|_| has_room);
        errors.extend(found.map(|error| self.scope.locals().name_item(error)));
    }

    /// Returns a filled copy of a value, or `None` if it is omitted.
    fn filled(&self, node: &Node) -> Result<Option<Node>, Vec<Diagnostic>> {
        let (mut node, mut errors) = (node.clone(), Vec::new());
        let filled = self.scope.fill_field(&mut node, &mut |_, error| errors.push(error));
        if errors.is_empty() { Ok((filled == Filled::Kept).then_some(node)) } else { Err(errors) }
    }

    fn reference(&self) -> Result<Reference, Vec<Diagnostic>> {
        let written = &self.written.document.reference;
        let Some(name) = &self.dynamic.name else { return Ok(written.clone()) };
        let omitted = || vec![name.span.error("a name can't be omitted").with_help("use `when`")];
        let text: String =
            yaml::read(&self.filled(name)?.ok_or_else(omitted)?).map_err(|error| vec![error])?;
        written.kind.check_name(&text).map_err(|invalid| vec![invalid.at(&name.span)])?;
        Ok(Reference { kind: written.kind, name: text.into() })
    }

    fn edges(&self) -> Result<Vec<Edge>, Vec<Diagnostic>> {
        let mut edges = self.written.document.edges.clone();
        for (node, refresh) in &self.dynamic.edges {
            for item in self.filled(node)?.iter().flat_map(Node::items) {
                let to = Reference::read(item, self.extensions).map_err(|error| vec![error])?;
                edges.push(Edge { to, refresh: *refresh, span: item.span.clone() });
            }
        }
        Ok(edges)
    }

    fn document(&self) -> Result<LayerDocument, Vec<Diagnostic>> {
        let written = &self.written.document;
        let (reference, edges) = (self.reference()?, self.edges()?);
        let (mut desired, mut unfilled) = (written.desired.clone(), Vec::new());
        if let Some(node) = &mut desired {
            let mut keep = |span: &Span, error| unfilled.push((span.clone(), error));
            if self.scope.fill_field(node, &mut keep) == Filled::Omitted {
                node.shape = Shape::Map(Vec::new());
            }
        }
        let is_unusable = desired.as_ref().is_some_and(|it| it.text().is_some());
        if self.scope.cost().was_cut_short || is_unusable && !unfilled.is_empty() {
            return Err(unfilled.into_iter().map(|(_, error)| error).collect());
        }
        let sizes = (desired.iter().map(Node::size_in_memory))
            .chain(written.extras.iter().map(|entry| entry.value.size_in_memory()))
            .chain(unfilled.iter().map(|(_, error)| error.size_in_memory()));
        self.scope.charge(Cost {
            resources: 1,
            dependencies: edges.len(),
            generated_bytes: sizes.sum(),
            ..Cost::default()
        });
        let document = Document {
            reference,
            span: written.span.clone(),
            edges,
            has_triggers: written.has_triggers,
            desired,
            extras: written.extras.clone(),
            base: Arc::clone(&written.base),
            locals: self.scope.locals().clone(),
            dynamic: None,
            allowed: written.allowed,
        };
        let layer = self.written.layer;
        Ok(LayerDocument { layer, document, written: Some(Arc::clone(self.written)), unfilled })
    }

    /// Returns the resources that an item would have made. An item that is left out may lack what
    /// its name needs, so only a limit is an error here.
    fn references(&self, errors: &mut Vec<Diagnostic>) -> Vec<Reference> {
        let written = &self.written.document;
        let mut tolerate = |found| {
            if self.scope.cost().was_cut_short {
                self.report(found, errors);
            }
        };
        let own = self.reference().map_err(&mut tolerate).ok();
        let names = written.desired.as_ref().and_then(|desired| desired.get("names"));
        let names = names.and_then(|names| self.filled(names).map_err(tolerate).ok()?);
        let members = names.iter().flat_map(Node::items).filter_map(Node::text);
        let members =
            members.map(|name| Reference { kind: written.reference.kind, name: name.into() });
        own.into_iter().chain(members).collect()
    }
}
