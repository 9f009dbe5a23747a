//! Resolves every host of a fleet, in time proportional to the number of hosts.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;
use rayon::prelude::*;

use super::warnings;
use crate::check::{Checked, check};
use crate::content::HostContext;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::fleet::{Host, Layer};
use crate::limits::MAX_GENERATED_BYTES;
use crate::load::{Catalog, Manifest};
use crate::resolve::{LayerDocument, Refusal, Resolved, collect_within_limits};
use crate::values::{Digest, Invalid};

/// No more variants of a resource are cached, since it then probably differs on every host.
const MAX_VARIANTS: usize = 32;
/// Checking stops after this many hosts go over a limit. Reaching a limit can take seconds, and the
/// cause usually affects every host.
const MAX_HOSTS_OVER_A_LIMIT: usize = 3;

/// The size of manifests that load, and the warnings about them.
#[derive(Debug)]
#[non_exhaustive]
pub struct Validation {
    /// The number of hosts that were checked, or `None` for plain manifests.
    pub hosts: Option<usize>,
    /// Each reference counts once, however many hosts have it.
    pub resources: usize,
    pub warnings: Diagnostics,
}

/// The resources that one thread has resolved. Most resources are the same on many hosts.
struct VariantCache<'a> {
    variants: Vec<Vec<(Vec<&'a LayerDocument>, Arc<Resolved<'a>>)>>,
    /// The estimated memory of the variants. It is capped at the limit for one host.
    bytes: usize,
}

impl<'a> VariantCache<'a> {
    fn resolve(
        &mut self,
        catalog: &Catalog,
        position: usize,
        documents: Vec<&'a LayerDocument>,
        context: &HostContext<'_>,
    ) -> Arc<Resolved<'a>> {
        let (variants, host) = (&mut self.variants[position], context.host);
        let fits = |(from, resolved): &&(Vec<&LayerDocument>, Arc<Resolved<'_>>)| {
            from.iter().map(|it| it.layer).eq(documents.iter().map(|it| it.layer))
                && resolved.lookups.iter().all(|lookup| lookup.holds_for(host))
        };
        if let Some((_, known)) = variants.iter().find(fits) {
            return Arc::clone(known);
        }
        let resolved = Arc::new(catalog.resolve(&documents, context));
        let bytes = self.bytes.saturating_add(resolved.cost.size_in_memory());
        if variants.len() < MAX_VARIANTS
            && bytes <= MAX_GENERATED_BYTES
            && !resolved.lookups.iter().any(|lookup| lookup.is_unique())
        {
            self.bytes = bytes;
            variants.push((documents, Arc::clone(&resolved)));
        }
        resolved
    }
}

/// Collects each message once, with a count of the hosts that have it.
#[derive(Default)]
struct SharedMessages(Mutex<HashMap<(usize, String), Diagnostic>>);

impl SharedMessages {
    fn add(&self, host: &str, mut found: Vec<Diagnostic>) {
        if found.is_empty() {
            return;
        }
        Diagnostic::sort_and_dedup(&mut found);
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for diagnostic in found {
            all.entry(diagnostic.identity(host))
                .or_insert_with(|| diagnostic.clone())
                .add_host(host, diagnostic);
        }
    }

    fn into_vec(self) -> Vec<Diagnostic> {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner).into_values().collect()
    }
}

impl Catalog {
    /// Resolves every host, or just the one that the options name, and looks for probable mistakes.
    pub fn validate(&self, every_host: bool) -> Result<Validation, Diagnostics> {
        if self.fleet.is_none() || !every_host {
            let hosts = self.fleet.as_ref().map(|_| 1);
            return self.with_selected_host(|_, checked| Validation {
                hosts,
                resources: checked.resources.len(),
                warnings: Diagnostics::new(warnings::warnings(&checked)),
            });
        }
        let (errors, warnings) = (SharedMessages::default(), SharedMessages::default());
        let used: Vec<_> = self.layers.iter().map(|_| AtomicBool::new(false)).collect();
        let finished = self.each_host(&used, |name, result| match result {
            Ok((_, checked)) => warnings.add(name, warnings::warnings(&checked)),
            Err(found) => errors.add(name, found),
        });
        let errors =
            [self.errors.clone(), errors.into_vec(), Vec::from_iter(finished.err())].concat();
        if !errors.is_empty() {
            return Err(Diagnostics::new(errors));
        }
        let mut warnings = warnings.into_vec();
        warnings.extend(self.layers.iter().flat_map(|layer| self.impossible_values(layer)));
        let unused =
            self.layers.iter().zip(&used).filter(|(_, used)| !used.load(Ordering::Relaxed));
        warnings.extend(unused.filter_map(|(layer, _)| {
            let warning =
                layer.span.as_ref()?.error(format!("the layer {} matches no host", layer.name));
            Some(
                warning
                    .with_help(
                        "check its `match`; until a host has them, its resources go unchecked",
                    )
                    .into_warning(),
            )
        }));
        Ok(Validation {
            hosts: Some(self.hosts.len()),
            resources: self.resources.len(),
            warnings: Diagnostics::new(warnings),
        })
    }

    /// Warns of values in `match` that no host can have. A misspelt value in `noneOf` would select
    /// the hosts that it was meant to rule out.
    fn impossible_values(&self, layer: &Layer) -> Vec<Diagnostic> {
        let (Some(fleet), Some(span)) = (&self.fleet, &layer.span) else { return Vec::new() };
        let check = |(label, value): (&str, &str)| {
            match label {
                "datum/host" if !self.hosts.contains_key(value) => {
                    Some(Invalid::new(value, "is not a Host", "check the name"))
                }
                _ => fleet.check_label(label, value).err(),
            }
            .map(|invalid| invalid.at(&span.find(value)).into_warning())
        };
        layer.values().filter_map(check).collect()
    }

    /// Returns every host's digest, or `None` for a host that doesn't resolve. Plain manifests have
    /// one host.
    pub fn digests(&self) -> Result<BTreeMap<String, Option<Digest>>, Diagnostics> {
        if self.fleet.is_none() || !self.errors.is_empty() {
            return match self.fleet {
                None => Ok([(self.options.host.clone(), Some(self.manifest()?.digest()))].into()),
                Some(_) => Err(Diagnostics::new(self.errors.clone())),
            };
        }
        let digests = Mutex::new(BTreeMap::new());
        self.each_host(&[], |name, result| {
            let digest =
                result.ok().map(|(host, checked)| Manifest::arrange(host, checked).digest());
            digests.lock().unwrap_or_else(PoisonError::into_inner).insert(name.into(), digest);
        })?;
        Ok(digests.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    /// Resolves and checks every host, and passes each result to `visit`. Marks in `used` the
    /// layers that select some host. Fails if it had to leave hosts out.
    fn each_host(
        &self,
        used: &[AtomicBool],
        visit: impl Fn(&str, Result<(&Host, Checked<'_>), Vec<Diagnostic>>) + Sync,
    ) -> Result<(), Diagnostic> {
        // The layers' vars are added later, or all hosts would hold a copy of them at once.
        let read = |name: &String| {
            let host =
                self.host_as_written(name).map_err(|errors| visit(name, Err(errors))).ok()?;
            Some((self.matching(&host), host))
        };
        let mut hosts: Vec<_> =
            Vec::from_iter(self.hosts.keys()).into_par_iter().filter_map(read).collect();
        // Hosts with the same layers are sorted together, so their shared data stays in the CPU
        // cache.
        hosts.sort_by(|a, b| a.0.cmp(&b.0));
        let share = hosts.len().div_ceil(rayon::current_num_threads()).max(1);
        let hosts_over_a_limit = AtomicUsize::new(0);
        hosts.par_chunks_mut(share).try_for_each(|hosts| {
            let mut cache =
                VariantCache { variants: vec![Vec::new(); self.resources.len()], bytes: 0 };
            for (matching, host) in hosts {
                if hosts_over_a_limit.load(Ordering::Relaxed) >= MAX_HOSTS_OVER_A_LIMIT {
                    let message = "several hosts are over a limit, so the rest were not checked";
                    return Err(Diagnostic::in_file(&self.shown, message).with_help(
                        "`datum validate` names the limit; fix that, and run this again",
                    ));
                }
                used.iter()
                    .zip(&*matching)
                    .filter(|it| *it.1)
                    .for_each(|it| it.0.store(true, Ordering::Relaxed));
                let name = host.name.clone();
                let host = self.with_layer_vars(std::mem::take(host)).map_err(Refusal::from);
                let visited = host.and_then(|host| {
                    let context = HostContext::new(&host);
                    let resolve = |(at, documents)| cache.resolve(self, at, documents, &context);
                    let resolved = collect_within_limits(
                        self.documents_by_reference(matching).into_iter().map(resolve),
                    )?;
                    visit(&name, Ok((&host, check(&resolved, self.complete)?)));
                    Ok(())
                });
                if let Err(refusal) = visited {
                    hosts_over_a_limit.fetch_add(refusal.is_over_a_limit.into(), Ordering::Relaxed);
                    visit(&name, Err(refusal.errors));
                }
            }
            Ok(())
        })
    }
}
