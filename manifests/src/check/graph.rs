//! Links references, refuses cycles, and puts resources in the order of a pass.

use std::collections::BTreeMap;
use std::ops::Range;

use smallvec::SmallVec;

use super::patterns::{Index, Missing, Patterns};
use crate::diagnostic::{Diagnostic, MAX_KEPT_ERRORS, MAX_SHOWN_ERRORS, nearest};
use crate::documents::{Document, Edge, Reference};
use crate::limits::Cost;
use crate::types::Kind;

/// A cycle is always listed whole, but only this many of its edges are quoted.
const QUOTED_EDGES: usize = 6;

/// The positions that one document depends on, each with the reference that says so.
type Links<'a> = SmallVec<[(usize, &'a Edge); 2]>;

/// The dependencies among one host's documents. Each document is known by its position.
#[derive(Default)]
pub(crate) struct Graph<'a> {
    pub(crate) links: Vec<Links<'a>>,
    pub(crate) dependents: Vec<Vec<usize>>,
}

impl<'a> Graph<'a> {
    /// Finds the document that each reference names. A reference to one of `lists` leads to all the
    /// members of that list, and a pattern to all its matches. Returns `None` if there are too many dependencies.
    ///
    /// If `complete` is false, some documents couldn't be read. An unknown reference may name one
    /// of them, so it is not reported.
    pub(crate) fn link(
        documents: &[&'a Document],
        lists: Vec<(&'a Reference, Range<usize>)>,
        missing: &Missing<'_>,
        complete: bool,
        errors: &mut Vec<Diagnostic>,
    ) -> Option<Self> {
        let mut index = Index::default();
        index.reserve(documents.len());
        for (at, document) in documents.iter().enumerate() {
            // The catalog refuses repeated documents, so only a member of `names` can repeat a
            // reference here. If the targets are also equal, that error is already reported.
            if let Some(first) =
                index.insert(&document.reference, at..at + 1).filter(|_| errors.is_empty())
            {
                let error =
                    document.span.error(format!("{} is declared twice", document.reference));
                errors.push(
                    error
                        .mark(&documents[first.start].span, "first declared here")
                        .with_help("give the document another name"),
                );
            }
        }
        let siblings = Vec::from_iter(lists.iter().map(|(_, members)| members.clone()));
        index.extend(lists);
        let (mut patterns, mut dangling) = (Patterns::new(&index, missing), Vec::new());
        let (mut links, mut total) = (Vec::with_capacity(documents.len()), Cost::default());
        for (position, document) in documents.iter().enumerate() {
            let mut own = Links::new();
            for edge in &document.edges {
                let before = own.len();
                if let Some(found) = index.get(&edge.to) {
                    own.extend(found.clone().map(|to| (to, edge)));
                } else if let Some(found) =
                    patterns.targets(edge).map_err(|it| errors.push(it)).ok()?
                {
                    // A pattern leaves out the document that holds it, with all its `names`.
                    let list = siblings.get(siblings.partition_point(|it| it.end <= position));
                    let itself = list.filter(|it| it.contains(&position)).cloned();
                    let itself = itself.unwrap_or(position..position + 1);
                    own.extend(
                        found.iter().filter(|to| !itself.contains(to)).map(|&to| (to, edge)),
                    );
                } else if dangling.len() < MAX_KEPT_ERRORS {
                    dangling.push((document, edge));
                }
                total.dependencies += own.len() - before;
                if let Some(refusal) = total.limit_error(&edge.span) {
                    errors.push(refusal);
                    return None;
                }
            }
            links.push(own);
        }
        if complete {
            // A suggestion compares every name, so only the errors that will be shown get one.
            let among = |count| if count < MAX_SHOWN_ERRORS { documents } else { &[] };
            let error = |(count, (document, edge)): (usize, (&&Document, &Edge))| {
                let error = undeclared(edge, among(count));
                // The items of a loop share a reference that has no placeholder, and so its error.
                if edge.span.covers(&edge.to.to_string()) {
                    error
                } else {
                    document.name_item(error)
                }
            };
            errors.extend(dangling.into_iter().enumerate().map(error));
        }
        let mut dependents = vec![Vec::new(); links.len()];
        for (position, links) in links.iter().enumerate() {
            links.iter().for_each(|&(to, _)| dependents[to].push(position));
        }
        Some(Self { links, dependents })
    }

    /// Returns batches that each hold one type and depend only on earlier batches. Documents that
    /// are in a cycle, or depend on one, are left out. The document at `last` is taken only when no
    /// other is ready.
    pub(crate) fn batches(
        &self,
        documents: &[&Document],
        last: Option<usize>,
        errors: &mut Vec<Diagnostic>,
    ) -> Vec<Vec<usize>> {
        let mut waiting: Vec<usize> = self.links.iter().map(SmallVec::len).collect();
        let mut ready: BTreeMap<(bool, Kind), Vec<usize>> = BTreeMap::new();
        let kind =
            |position: usize| (last == Some(position), documents[position].reference.kind.batch());
        for position in (0..waiting.len()).filter(|&position| waiting[position] == 0) {
            ready.entry(kind(position)).or_default().push(position);
        }
        let mut batches = Vec::new();
        while let Some((_, batch)) = ready.pop_first() {
            for &dependent in batch.iter().flat_map(|&position| &self.dependents[position]) {
                waiting[dependent] -= 1;
                if waiting[dependent] == 0 {
                    ready.entry(kind(dependent)).or_default().push(dependent);
                }
            }
            batches.push(batch);
        }
        self.refuse_cycles(documents, &waiting, errors);
        batches
    }

    /// Reports each cycle. Every document that still waits depends on another waiting document, so
    /// following those dependencies always reaches a cycle.
    fn refuse_cycles(
        &self,
        documents: &[&Document],
        waiting: &[usize],
        errors: &mut Vec<Diagnostic>,
    ) {
        let mut seen = vec![false; waiting.len()];
        for start in (0..waiting.len()).filter(|&position| waiting[position] > 0) {
            let (mut trail, mut at) = (Vec::new(), start);
            while !std::mem::replace(&mut seen[at], true) {
                let Some(&(next, edge)) = self.links[at].iter().find(|(to, _)| waiting[*to] > 0)
                else {
                    break;
                };
                trail.push((at, edge));
                at = next;
            }
            if let Some(first) = trail.iter().position(|&(position, _)| position == at) {
                errors.push(Self::cycle(documents, &trail[first..]));
            }
        }
    }

    fn cycle(documents: &[&Document], steps: &[(usize, &Edge)]) -> Diagnostic {
        let name = |&(position, _): &(usize, &Edge)| documents[position].reference.to_string();
        let names: Vec<_> = steps.iter().chain(steps.first()).map(name).collect();
        let error = Diagnostic::new(format!("dependency cycle: {}", names.join(" -> "))).with_help(
            "these resources depend on each other, so none can go first; remove one of the \
             references",
        );
        steps.iter().take(QUOTED_EDGES).fold(error, |error, step| {
            error.mark(&step.1.span, format!("{} waits for this", name(step)))
        })
    }
}

fn undeclared(edge: &Edge, documents: &[&Document]) -> Diagnostic {
    if edge.to.is_pattern() {
        return (edge.span.error(format!("{} matches no resource", edge.to)))
            .with_help("check its spelling; no `forEach` or `when` could make a match either");
    }
    let declared = || documents.iter().map(|document| &document.reference);
    let peers = declared().filter(|other| other.kind == edge.to.kind).map(|other| other.name());
    let help = match nearest(edge.to.name(), peers) {
        Some(name) => format!("did you mean `{}[{name}]`?", edge.to.kind),
        None => match declared().find(|other| other.name == edge.to.name) {
            Some(other) => format!("did you mean `{other}`?"),
            None => {
                "declare the resource, or remove the reference; in a fleet, declare it in a layer \
                 that applies to this host"
                    .into()
            }
        },
    };
    edge.span.error(format!("{} is not declared", edge.to)).with_help(help)
}
