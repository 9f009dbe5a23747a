//! Resolves and checks one host of a catalog.

use std::sync::{Arc, Mutex, PoisonError};

use rayon::prelude::*;

use super::catalog::Catalog;
use super::manifest::Manifest;
use crate::check::{Checked, check, conflicts};
use crate::content::HostContext;
use crate::diagnostic::Diagnostics;
use crate::fleet::Host;
use crate::limits::Cost;
use crate::resolve::{self, LayerDocument, Refusal, Resolved, collect_within_limits};

impl Catalog {
    /// Returns the manifest of the host that the options name. No other host is resolved.
    pub fn manifest(&self) -> Result<Manifest, Diagnostics> {
        self.with_selected_host(Manifest::arrange)
    }

    pub(crate) fn with_selected_host<T>(
        &self,
        finish: impl FnOnce(&Host, Checked<'_>) -> T,
    ) -> Result<T, Diagnostics> {
        let result = self.selected_host().and_then(|host| {
            let resolved = self.resolve_all(&host).map_err(|refusal| refusal.errors)?;
            let finished =
                finish(&host, check(&resolved, self.complete).map_err(|refusal| refusal.errors)?);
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
        let (chosen, context) =
            (self.documents_by_reference(&self.matching(host)), HostContext::new(host));
        let resolve = |documents| Arc::new(self.resolve(documents, &context));
        let spent = Mutex::new(Cost::default());
        let spent = || spent.lock().unwrap_or_else(PoisonError::into_inner);
        let resolved: Vec<_> = chosen
            .par_iter()
            // These runs are shorter than rayon would choose, so that all cores finish together.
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

    /// Returns, for each layer, whether the layer selects the host.
    pub(crate) fn matching(&self, host: &Host) -> Vec<bool> {
        self.layers.iter().map(|layer| layer.matches(&host.labels)).collect()
    }

    /// Returns each reference that the matching layers declare, as its position in the catalog and
    /// the documents of those layers.
    pub(crate) fn documents_by_reference(
        &self,
        matching: &[bool],
    ) -> Vec<(usize, Vec<&LayerDocument>)> {
        let layers = self.members.iter().zip(matching).filter(|(_, matches)| **matches);
        let mut places: Vec<_> = layers.flat_map(|(members, _)| members).copied().collect();
        places.sort();
        let documents = |places: &[(usize, usize)]| {
            places.iter().map(|&(at, rank)| &self.resources[at][rank]).collect()
        };
        places.chunk_by(|a, b| a.0 == b.0).map(|places| (places[0].0, documents(places))).collect()
    }

    /// Resolves one reference, and refuses it if it would harm the agent. That check is made here
    /// so that hosts which share the result share the check too.
    pub(crate) fn resolve<'a>(
        &self,
        documents: &[&'a LayerDocument],
        context: &HostContext<'_>,
    ) -> Resolved<'a> {
        let mut resolved = resolve::resolve(documents, &self.layers, &self.store, context);
        let harms = resolved
            .parts()
            .filter_map(|(document, it)| conflicts::harm(document, it?, &self.options.protection));
        let harms = Vec::from_iter(harms);
        resolved.errors.extend(harms);
        resolved
    }
}
