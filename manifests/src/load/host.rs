//! Expands, resolves and checks one host of a catalog.

use std::sync::{Arc, Mutex, PoisonError};

use rayon::prelude::*;

use super::catalog::Catalog;
use super::manifest::Manifest;
use crate::check::{Checked, Missing, check, conflicts};
use crate::content::HostContext;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::expand::{self, Expansion, Group, LayerDocument};
use crate::fleet::Host;
use crate::limits::Cost;
use crate::resolve::{self, Refusal, Resolved, collect_within_limits};
use crate::types::Kind;

/// The dynamic documents of one host, expanded.
pub(crate) struct Expanded {
    pub(crate) expansions: Vec<Arc<Expansion>>,
    /// Resolving counts the resources and dependencies again, so they are not in here.
    pub(crate) cost: Cost,
}

impl Catalog {
    /// Returns the manifest of the host that the options name. No other host is resolved.
    pub fn manifest(&self) -> Result<Manifest, Diagnostics> {
        self.with_selected_host(|context, checked| {
            let harms = self.harms_to_host_key(context.host, &checked);
            if !harms.is_empty() {
                return Err(Diagnostics::new(harms));
            }
            let secrets = self.encrypted_for(&checked);
            Ok(Manifest::arrange(context.host, checked, secrets).resting_on(&context.facts))
        })?
    }

    pub(crate) fn with_selected_host<T>(
        &self,
        finish: impl FnOnce(&HostContext<'_>, Checked<'_>) -> T,
    ) -> Result<T, Diagnostics> {
        let result = self.selected_host().map_err(Refusal::from).and_then(|host| {
            let (context, matching) = (self.context(&host), self.matching(&host));
            let expanded = self.expand_all(&matching, |written| self.expand(written, &context))?;
            let (groups, errors) = self.groups(&matching, &expanded);
            let resolved = self.resolve_in_parallel(&groups, &context, expanded.cost)?;
            let finished = finish(&context, self.check(&resolved, &expanded, errors)?);
            resolved.into_par_iter().for_each(drop);
            Ok(finished)
        });
        match result {
            Ok(value) if self.errors.is_empty() => Ok(value),
            other => {
                let own = other.err().map(|refusal| refusal.errors).unwrap_or_default();
                Err(Diagnostics::new([self.errors.clone(), own].concat()))
            }
        }
    }

    pub(crate) fn context<'a>(&'a self, host: &'a Host) -> HostContext<'a> {
        HostContext::new(host, self.facts_of(host), &self.jinja)
    }

    /// Returns, for each layer, whether the layer selects the host.
    pub(crate) fn matching(&self, host: &Host) -> Vec<bool> {
        self.layers.iter().map(|layer| layer.matches(&host.labels)).collect()
    }

    pub(crate) fn expand(
        &self,
        written: &Arc<LayerDocument>,
        context: &HostContext<'_>,
    ) -> Arc<Expansion> {
        let expansion = expand::expand(written, &self.extensions, context);
        self.note_uncertain_paths(&expansion.record, [&written.document].into_iter());
        expansion.into()
    }

    /// Expands the dynamic documents of the matching layers, and stops at the first limit.
    pub(crate) fn expand_all(
        &self,
        matching: &[bool],
        mut expand: impl FnMut(&Arc<LayerDocument>) -> Arc<Expansion>,
    ) -> Result<Expanded, Refusal> {
        let (mut expansions, mut total) = (Vec::new(), Cost::default());
        for written in self.dynamic.iter().filter(|written| matching[written.layer]) {
            let expansion = expand(written);
            total += expansion.record.cost;
            if !total.is_within_limits() {
                let limit = total.limit_error(&written.document.span);
                let errors = expansion.errors.iter().cloned().chain(limit).collect();
                return Err(Refusal { errors, is_over_a_limit: true });
            }
            expansions.push(expansion);
        }
        Ok(Expanded { expansions, cost: Cost { resources: 0, dependencies: 0, ..total } })
    }

    /// Returns the documents of each reference that the host has, and the errors of the expansion.
    pub(crate) fn groups<'a>(
        &'a self,
        matching: &[bool],
        expanded: &'a Expanded,
    ) -> (Vec<Group<'a>>, Vec<Diagnostic>) {
        let layers = self.members.iter().zip(matching).filter(|(_, matches)| **matches);
        let mut places: Vec<_> = layers.flat_map(|(members, _)| members).copied().collect();
        places.sort();
        let group = |places: &[(usize, usize)]| {
            places.iter().map(|&(at, rank)| &self.resources[at][rank]).collect()
        };
        let mut groups = places.chunk_by(|a, b| a.0 == b.0).map(group).collect();
        let mut errors =
            Vec::from_iter(expanded.expansions.iter().flat_map(|it| it.errors.clone()));
        expand::add_to_groups(&mut groups, &expanded.expansions, &self.layers, &mut errors);
        (groups, errors)
    }

    /// Resolves until a limit is reached. The results are then counted again in order, so that the
    /// error names the same resource however the threads ran.
    fn resolve_in_parallel(
        &self,
        groups: &[Group<'_>],
        context: &HostContext<'_>,
        already_spent: Cost,
    ) -> Result<Vec<Arc<Resolved>>, Refusal> {
        let resolve = |group| Arc::new(self.resolve(group, context));
        let spent = Mutex::new(already_spent);
        let spent = || spent.lock().unwrap_or_else(PoisonError::into_inner);
        let resolved: Vec<_> = groups
            .par_iter()
            // These runs are shorter than rayon would choose, so that all cores finish together.
            .with_max_len(128)
            .map(|group| {
                let has_room = spent().is_within_limits();
                has_room.then(|| resolve(group)).inspect(|it| *spent() += it.record.cost)
            })
            .collect();
        let in_order = resolved.into_iter().zip(groups);
        let in_order = in_order.map(|(resolved, group)| resolved.unwrap_or_else(|| resolve(group)));
        collect_within_limits(already_spent, in_order)
    }

    /// Resolves one reference, and refuses it if it would harm the agent. That check is made here
    /// so that hosts which share the result share the check too.
    pub(crate) fn resolve(
        &self,
        group: &[&Arc<LayerDocument>],
        context: &HostContext<'_>,
    ) -> Resolved {
        let mut resolved =
            resolve::resolve(group, &self.layers, &self.store, &self.extensions, context);
        self.note_uncertain_paths(&resolved.record, group.iter().map(|it| &it.document));
        let harms = resolved
            .parts()
            .filter_map(|(document, it)| conflicts::harm(document, it?, &self.options.protection));
        let harms = Vec::from_iter(harms);
        resolved.errors.extend(harms);
        let field = resolved.resource.as_ref().and_then(|it| it.desired.program_field());
        if let Some(field) = field.filter(|_| !self.options.allows_commands) {
            let document = resolved.document();
            let message = format!("{} runs a program, which this host forbids", document.reference);
            let other_way = match document.reference.kind {
                Kind::Custom(_) => {
                    "install the extension's program on the host, and name that in `program`"
                }
                _ => "declare it in another way",
            };
            let help = format!("{other_way}, or remove `trust.commands: false` from agent.yaml");
            let error = document.span_of(field).error(message).with_help(help);
            resolved.errors.push(error);
        }
        resolved
    }

    /// Checks a host's resources. `errors` are those of its expansion.
    pub(crate) fn check<'a>(
        &self,
        resolved: &'a [Arc<Resolved>],
        expanded: &Expanded,
        mut errors: Vec<Diagnostic>,
    ) -> Result<Checked<'a>, Refusal> {
        let is_conditional = |written: &&Arc<LayerDocument>| {
            let parts = written.document.dynamic.as_ref();
            parts.is_some_and(|it| it.for_each.is_some() || it.when.is_some())
        };
        let missing = Missing {
            left_out: expanded.expansions.iter().flat_map(|it| &it.left_out).collect(),
            conditional: self
                .dynamic
                .iter()
                .filter(is_conditional)
                .map(|it| &it.document)
                .collect(),
        };
        match check(resolved, &missing, self.complete && errors.is_empty()) {
            Ok(checked) if errors.is_empty() => Ok(checked),
            Ok(_) => Err(errors.into()),
            Err(refusal) => {
                errors.extend(refusal.errors);
                Err(Refusal { errors, ..refusal })
            }
        }
    }
}
