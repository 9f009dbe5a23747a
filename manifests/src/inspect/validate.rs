//! Resolves every host of a fleet, in time proportional to the number of hosts.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::likeness::ResolvedHost;
use super::variants::VariantCache;
use super::warnings;
use crate::check::Checked;
use crate::content::HostContext;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::documents::Reference;
use crate::fleet::vars;
use crate::load::{Catalog, Manifest};
use crate::resolve::{Refusal, collect_within_limits};
use crate::values::Digest;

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
    /// The warnings, and after them the notes.
    pub warnings: Diagnostics,
}

/// Whether a host's summary depends on the content of its files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Content {
    Counts,
    Ignored,
}

/// Collects each message once, with a count of the hosts that have it.
#[derive(Default)]
pub(super) struct SharedMessages(Mutex<HashMap<(usize, String), Diagnostic>>);

impl SharedMessages {
    pub(super) fn add(&self, host: &str, mut found: Vec<Diagnostic>) {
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

    pub(super) fn into_vec(self) -> Vec<Diagnostic> {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner).into_values().collect()
    }
}

impl Catalog {
    /// Resolves every host, or just the one that the options name, and looks for probable mistakes.
    pub fn validate(&self, every_host: bool) -> Result<Validation, Diagnostics> {
        let records = self.current_records();
        let summarize = |context: &HostContext<'_>, checked: Checked<'_>| {
            let found = self.check_secrets(context.host, &checked, &records).into_iter();
            let (errors, notes): (Vec<_>, Vec<_>) = found.partition(|it| it.severity() == "error");
            match errors.is_empty() {
                true => Ok([warnings_and_notes(&checked), notes].concat()),
                false => Err(errors),
            }
        };
        if self.fleet.is_none() || !every_host {
            let hosts = self.fleet.as_ref().map(|_| 1);
            return self.with_selected_host(|context, checked| {
                let resources = checked.resources.len();
                let found = summarize(context, checked).map_err(Diagnostics::new)?;
                let warnings = Diagnostics::new([found, self.notes_on_documents()].concat());
                Ok(Validation { hosts, resources, warnings })
            })?;
        }
        let (errors, warnings) = (SharedMessages::default(), SharedMessages::default());
        let used: Vec<_> = self.layers.iter().map(|_| AtomicBool::new(false)).collect();
        // With encrypted secrets, hosts that are otherwise alike differ in their keys.
        let content =
            if self.encrypted_files().is_empty() { Content::Ignored } else { Content::Counts };
        let finished = self.each_host(&used, content, summarize, |name, result| {
            match result.and_then(Clone::clone) {
                Ok(found) => warnings.add(name, found),
                Err(found) => errors.add(name, found),
            }
        });
        let mut errors = [self.errors.clone(), errors.into_vec()].concat();
        let mut references = finished.map_err(|error| errors.push(error)).unwrap_or_default();
        references.extend(self.resources.iter().map(|all| all[0].document.reference.clone()));
        if !errors.is_empty() {
            return Err(Diagnostics::new(errors));
        }
        let mut warnings = [warnings.into_vec(), self.notes_on_documents()].concat();
        for (layer, used) in self.layers.iter().zip(&used) {
            warnings.extend(self.layer_warnings(layer, used.load(Ordering::Relaxed)));
        }
        Ok(Validation {
            hosts: Some(self.hosts.len()),
            resources: references.len(),
            warnings: Diagnostics::new(warnings),
        })
    }

    fn notes_on_documents(&self) -> Vec<Diagnostic> {
        let of_layers = self.layers.iter().filter_map(|layer| layer.vars.as_ref());
        let all = of_layers.chain(self.hosts.values().filter_map(|host| host.own_vars()));
        let names = all.clone().flat_map(|vars| vars.entries()).map(|entry| &*entry.key);
        let names = HashSet::from_iter(names);
        let is_variable = |name: &str| {
            names.contains(name)
                || ["secrets", "facts", "host", "inventory_hostname"].contains(&name)
                || name.starts_with("ansible_")
        };
        let conditions =
            self.dynamic.iter().filter_map(|it| it.document.dynamic.as_ref()?.when.as_ref());
        let spellings =
            conditions.flat_map(|it| it.items()).filter_map(crate::expand::ansible_spelling);
        all.flat_map(|it| vars::literal_braces(it, &is_variable)).chain(spellings).collect()
    }

    /// Returns every host's digest, or `None` for a host that doesn't resolve. Plain manifests have
    /// one host.
    pub fn digests(&self) -> Result<BTreeMap<String, Option<Digest>>, Diagnostics> {
        self.summarize_hosts(&|_| true, |_, manifest, _| manifest.digest())
    }

    /// Summarizes each wanted host from its name, its manifest and the digests of its resources. A
    /// host that doesn't resolve has no summary.
    pub(super) fn summarize_hosts<T: Send>(
        &self,
        is_wanted: &dyn Fn(&str) -> bool,
        summarize: impl Fn(&str, &Manifest, &[Digest]) -> T + Sync,
    ) -> Result<BTreeMap<String, Option<T>>, Diagnostics> {
        let summaries = Mutex::new(BTreeMap::new());
        let insert = |name: &str, summary| {
            summaries.lock().unwrap_or_else(PoisonError::into_inner).insert(name.into(), summary);
        };
        let add = |context: &HostContext<'_>, checked: Checked<'_>| {
            let secrets = self.encrypted_for(&checked);
            let (manifest, digests) =
                Manifest::arrange_with_digests(context.host, checked, secrets);
            let name = &context.host.name;
            insert(name, Some(summarize(name, &manifest, &digests)));
        };
        if self.fleet.is_none() {
            self.with_selected_host(add)?;
        } else if self.errors.is_empty() {
            let names = self.hosts.keys().filter(|name| is_wanted(name)).collect();
            self.each_host_of(names, &[], Content::Counts, add, |name, result| {
                if result.is_err() {
                    insert(name, None);
                }
            })?;
        } else {
            return Err(Diagnostics::new(self.errors.clone()));
        }
        Ok(summaries.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    /// Resolves and checks every host, and passes each summary to `visit`. Marks in `used` the
    /// layers that select some host. Returns the references that expansions have made, and
    /// fails if it had to leave hosts out.
    pub(super) fn each_host<T>(
        &self,
        used: &[AtomicBool],
        content: Content,
        summarize: impl Fn(&HostContext<'_>, Checked<'_>) -> T + Sync,
        visit: impl Fn(&str, Result<&T, Vec<Diagnostic>>) + Sync,
    ) -> Result<HashSet<Reference>, Diagnostic> {
        self.each_host_of(self.hosts.keys().collect(), used, content, summarize, visit)
    }

    fn each_host_of<T>(
        &self,
        names: Vec<&String>,
        used: &[AtomicBool],
        content: Content,
        summarize: impl Fn(&HostContext<'_>, Checked<'_>) -> T + Sync,
        visit: impl Fn(&str, Result<&T, Vec<Diagnostic>>) + Sync,
    ) -> Result<HashSet<Reference>, Diagnostic> {
        // The layers' vars are added later, or all hosts would hold a copy of them at once.
        let read = |name: &String| {
            let host =
                self.host_as_written(name).map_err(|errors| visit(name, Err(errors))).ok()?;
            Some((self.matching(&host), host))
        };
        let mut hosts: Vec<_> = names.into_par_iter().filter_map(read).collect();
        // Hosts with the same layers are sorted together, so their shared data stays in the CPU
        // cache.
        hosts.sort_by(|a, b| a.0.cmp(&b.0));
        let share = hosts.len().div_ceil(rayon::current_num_threads()).max(1);
        let hosts_over_a_limit = AtomicUsize::new(0);
        let references = hosts.par_chunks_mut(share).map(|hosts| {
            let mut cache = VariantCache::new(self);
            let mut previous: Option<(ResolvedHost<'_>, T)> = None;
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
                    let context = self.context(&host);
                    let expanded = self.expand_all(matching, |it| cache.expand(it, &context))?;
                    let (groups, errors) = self.groups(matching, &expanded);
                    let resolved = groups.iter().map(|group| cache.resolve(group, &context));
                    let this = ResolvedHost {
                        matching,
                        expansions: expanded.expansions.clone(),
                        resources: collect_within_limits(expanded.cost, resolved)?,
                    };
                    let alike = previous.take().filter(|(other, _)| {
                        content == Content::Ignored && this.differs_only_in_content(other, &groups)
                    });
                    let summary = match alike {
                        Some((_, summary)) => summary,
                        None => {
                            summarize(&context, self.check(&this.resources, &expanded, errors)?)
                        }
                    };
                    visit(&name, Ok(&previous.insert((this, summary)).1));
                    Ok(())
                });
                if let Err(refusal) = visited {
                    hosts_over_a_limit.fetch_add(refusal.is_over_a_limit.into(), Ordering::Relaxed);
                    visit(&name, Err(refusal.errors));
                }
            }
            Ok(cache.expanded_references)
        });
        Ok(references.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
    }
}

fn warnings_and_notes(checked: &Checked<'_>) -> Vec<Diagnostic> {
    let mut all = warnings::warnings(checked);
    all.extend(checked.notes.iter().copied().cloned());
    all
}
