//! From a catalog to one host's manifest.

pub(crate) mod catalog;
pub(crate) mod manifest;

use std::borrow::Cow;
use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use rayon::prelude::*;

use crate::check::conflicts;
use crate::check::graph::Graph;
use crate::check::protection::Protection;
use crate::content::placeholders::{HostContext, Lookup, Scope};
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::documents::document::Document;
use crate::fleet::Host;
use crate::jinja::TemplateWorker;
use crate::limits::Cost;
use crate::load::catalog::{Catalog, Placed};
use crate::load::manifest::{Manifest, Resource};
use crate::resolve;
use crate::resolve::merge;

/// What loading depends on, beside the files.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Which of a fleet's hosts is meant, and what `{{ host }}` stands for.
    pub host: String,
    /// If not, `host` is only the machine's name, which a fleet doesn't accept.
    pub host_is_named: bool,
    /// The largest content file, in bytes.
    pub max_source_size: u64,
    pub protection: Protection,
    /// What messages call the path, where that is a copy of something that the user knows.
    pub shown_as: Option<PathBuf>,
    /// Where Jinja is rendered. Without a worker it is rendered in this process, which a template
    /// can then abort or keep busy without end.
    pub template_worker: Option<TemplateWorker>,
}

impl Options {
    pub fn new(host: impl Into<String>) -> Self {
        let protection = Protection::default();
        Self {
            host: host.into(),
            host_is_named: true,
            max_source_size: 1 << 30,
            protection,
            shown_as: None,
            template_worker: None,
        }
    }
}

/// Loads one host's manifest from a file, or from the files below a directory.
pub fn load(path: &Path, options: &Options) -> Result<Manifest, Diagnostics> {
    Catalog::read(path, options)?.manifest()
}

/// One reference, merged and filled in for a host.
pub(crate) struct Resolved<'a> {
    written: &'a Document,
    /// If merging or placeholders changed it. Most stay as written, and take no room for this.
    rewritten: Option<Box<Document>>,
    /// Without its edges.
    pub(crate) resource: Option<Resource>,
    /// What it comes to instead, if it has `names`.
    members: Option<Box<[(Document, Resource)]>>,
    pub(crate) errors: Vec<Diagnostic>,
    /// All that it took from the host. Another host that agrees on these has the same result.
    pub(crate) lookups: Vec<Lookup>,
    pub(crate) cost: Cost,
}

/// Why a host has no manifest.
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
            let errors = earlier.chain(total.refusal(span)).collect();
            return Err(Refusal { errors, is_over_a_limit: true });
        }
    }
    Ok(taken)
}

impl Resolved<'_> {
    pub(crate) fn document(&self) -> &Document {
        self.rewritten.as_deref().unwrap_or(self.written)
    }

    fn parts(&self) -> impl Iterator<Item = (&Document, Option<&Resource>)> {
        let members = self.members.iter().flatten().map(|(document, it)| (document, Some(it)));
        members.chain(self.members.is_none().then(|| (self.document(), self.resource.as_ref())))
    }
}

/// A host's resources, once they are known to make a sound graph.
pub(crate) struct Checked<'a> {
    pub(crate) documents: Vec<&'a Document>,
    pub(crate) resources: Vec<&'a Resource>,
    pub(crate) graph: Graph<'a>,
    batches: Vec<Vec<usize>>,
}

impl Catalog {
    /// The manifest of the host that the options name. No other host is resolved.
    pub fn manifest(&self) -> Result<Manifest, Diagnostics> {
        self.own(|host, checked| checked.arrange(host))
    }

    pub(crate) fn own<T>(
        &self,
        finish: impl FnOnce(&Host, Checked<'_>) -> T,
    ) -> Result<T, Diagnostics> {
        let result = self.own_host().and_then(|host| {
            let resolved = self.resolve_all(&host).map_err(|refusal| refusal.errors)?;
            let finished = finish(&host, self.check(&resolved).map_err(|refusal| refusal.errors)?);
            resolved.into_par_iter().for_each(drop);
            Ok(finished)
        });
        match result {
            Ok(value) if self.errors.is_empty() => Ok(value),
            other => Err(Diagnostics::new(
                [self.errors.clone(), other.err().unwrap_or_default()].concat(),
            )),
        }
    }

    /// Resolves in parallel until a limit is reached. The results are then counted again in order,
    /// so that the error names the same resource however the threads ran.
    fn resolve_all(&self, host: &Host) -> Result<Vec<Arc<Resolved<'_>>>, Refusal> {
        let (chosen, context) = (self.choose(&self.matching(host)), HostContext::new(host));
        let resolve = |documents| Arc::new(self.resolve(documents, &context));
        let spent = Mutex::new(Cost::default());
        let spent = || spent.lock().unwrap_or_else(PoisonError::into_inner);
        let resolved: Vec<_> = chosen
            .par_iter()
            // In shorter runs than rayon would choose, so that all cores finish together.
            .with_max_len(128)
            .map(|(_, documents)| {
                let has_room = spent().is_within_limits();
                has_room.then(|| resolve(documents)).inspect(|it| *spent() += it.cost)
            })
            .collect();
        let in_order = resolved.into_iter().zip(&chosen);
        collect_within_limits(
            in_order
                .map(|(resolved, (_, documents))| resolved.unwrap_or_else(|| resolve(documents))),
        )
    }

    /// For each layer, whether it selects the host.
    pub(crate) fn matching(&self, host: &Host) -> Vec<bool> {
        self.layers.iter().map(|layer| layer.matches(&host.labels)).collect()
    }

    /// The references that those layers declare, each with its position and their documents for it.
    pub(crate) fn choose(&self, matching: &[bool]) -> Vec<(usize, Vec<&Placed>)> {
        let layers = self.members.iter().zip(matching).filter(|(_, matches)| **matches);
        let mut places: Vec<_> = layers.flat_map(|(members, _)| members).copied().collect();
        places.sort();
        let documents = |places: &[(usize, usize)]| {
            places.iter().map(|&(at, rank)| &self.resources[at][rank]).collect()
        };
        places.chunk_by(|a, b| a.0 == b.0).map(|places| (places[0].0, documents(places))).collect()
    }

    pub(crate) fn resolve<'a>(
        &self,
        documents: &[&'a Placed],
        context: &HostContext<'_>,
    ) -> Resolved<'a> {
        let (scope, mut errors) = (Scope::new(context), Vec::new());
        let mut document = merge::merge(documents);
        if documents.len() > 1 {
            let limit_errors = RefCell::new(Vec::new());
            errors = self.conflicts(documents, &document, |variant| {
                let policy = variant.is_only_observed().ok();
                let mut faults = Vec::new();
                let desired =
                    resolve::resolve(&mut Cow::Owned(variant), &scope, &self.library, &mut faults);
                if scope.cost().was_cut_short {
                    limit_errors.borrow_mut().append(&mut faults);
                }
                serde_json::to_vec(&(desired?, policy)).ok()
            });
            // A comparison that was cut short says nothing about the layers.
            if !scope.cost().is_within_limits() {
                errors = limit_errors.into_inner();
            }
        }
        let desired = resolve::resolve(&mut document, &scope, &self.library, &mut errors);
        let is_only_observed =
            document.is_only_observed().map_err(|error| errors.push(error)) == Ok(true);
        let resource = desired.map(|it| Resource {
            is_only_observed,
            ..Resource::new(document.reference.clone(), it)
        });
        // These are counted before they are expanded, since each name gets a copy of every edge.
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
        let mut resolved =
            Resolved { written, rewritten, resource, members, errors, lookups, cost };
        let harms = resolved
            .parts()
            .filter_map(|(document, it)| conflicts::harm(document, it?, &self.options.protection));
        let harms = Vec::from_iter(harms);
        resolved.errors.extend(harms);
        resolved
    }

    pub(crate) fn check<'a>(
        &self,
        resolved: &'a [Arc<Resolved<'_>>],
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
                each.members.as_ref().map(|_| (&each.written.reference, start..documents.len())),
            );
        }
        let typed =
            documents.iter().zip(&resources).filter_map(|(document, it)| Some((*document, (*it)?)));
        conflicts::shared_targets(typed.clone(), &mut errors);
        conflicts::shared_files(typed, &mut errors);
        let Some(graph) = Graph::link(&documents, lists, self.complete, &mut errors) else {
            return Err(Refusal { errors, is_over_a_limit: true });
        };
        let last = resources.iter().position(|it| it.is_some_and(Resource::replaces_the_agent));
        let batches = graph.batches(&documents, last, &mut errors);
        match resources.into_iter().collect() {
            Some(resources) if errors.is_empty() => {
                Ok(Checked { documents, resources, graph, batches })
            }
            _ => Err(errors.into()),
        }
    }
}

impl Checked<'_> {
    pub(crate) fn arrange(self, host: &Host) -> Manifest {
        Manifest::arrange(host, &self.resources, &self.graph.links, self.batches)
    }
}
