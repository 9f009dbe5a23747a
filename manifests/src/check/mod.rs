//! Checks a host's resources against each other and against the agent's own files.

pub(crate) mod conflicts;
mod graph;
mod patterns;

use std::sync::Arc;

use self::graph::Graph;
pub(crate) use self::patterns::Missing;
use crate::diagnostic::Diagnostic;
use crate::documents::Document;
use crate::protection::AGENT_PACKAGE;
use crate::resolve::{Refusal, Resolved, Resource};
use crate::types::Desired;

/// A host's resources, after every check has passed.
#[derive(Default)]
pub(crate) struct Checked<'a> {
    pub(crate) documents: Vec<&'a Document>,
    pub(crate) resources: Vec<&'a Resource>,
    pub(crate) graph: Graph<'a>,
    pub(crate) batches: Vec<Vec<usize>>,
    /// What resolving has found that is worth a note.
    pub(crate) notes: Vec<&'a Diagnostic>,
}

/// Refuses conflicts, undeclared references and cycles, and puts the resources in batches.
/// `complete` is false if some document couldn't be read.
pub(crate) fn check<'a>(
    resolved: &'a [Arc<Resolved>],
    missing: &Missing<'_>,
    complete: bool,
) -> Result<Checked<'a>, Refusal> {
    let mut errors: Vec<_> = resolved.iter().flat_map(|it| it.errors.iter().cloned()).collect();
    let (mut documents, mut resources, mut lists) = (Vec::new(), Vec::new(), Vec::new());
    for each in resolved {
        let start = documents.len();
        each.parts().for_each(|(document, resource)| {
            documents.push(document);
            resources.push(resource);
        });
        lists.extend(
            each.members.as_ref().map(|_| (&each.document().reference, start..documents.len())),
        );
    }
    let typed =
        documents.iter().zip(&resources).filter_map(|(document, it)| Some((*document, (*it)?)));
    conflicts::overlapping_claims(typed, &mut errors);
    let Some(graph) = Graph::link(&documents, lists, missing, complete, &mut errors) else {
        return Err(Refusal { errors, is_over_a_limit: true });
    };
    let last = resources.iter().position(|it| it.is_some_and(replaces_the_agent));
    let batches = graph.batches(&documents, last, &mut errors);
    match resources.into_iter().collect() {
        Some(resources) if errors.is_empty() => {
            let notes = resolved.iter().flat_map(|it| &it.record.notes).collect();
            Ok(Checked { documents, resources, graph, batches, notes })
        }
        _ => Err(errors.into()),
    }
}

/// Whether the resource pins the agent's own package. It goes last, since it replaces the program
/// that is running the pass.
fn replaces_the_agent(resource: &Resource) -> bool {
    let pinned =
        matches!(&*resource.desired, Desired::Package(package) if package.version.is_some());
    pinned && resource.target.name().split(':').next() == Some(AGENT_PACKAGE)
}
