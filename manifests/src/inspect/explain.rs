//! Explains which layer each field of a resource came from, and why that layer applies.

use serde::Serialize;

use crate::content::{HostContext, Lookup};
use crate::diagnostic::{Diagnostic, Diagnostics, Span, nearest};
use crate::documents::Reference;
use crate::fleet::Host;
use crate::load::Catalog;
use crate::resolve::LayerDocument;
use crate::resolve::merge::{self, LayerValue};
use crate::values::SENSITIVE;

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    pub host: String,
    #[serde(rename = "ref")]
    pub reference: Reference,
    /// Every layer that declares the resource, from the highest precedence down.
    pub layers: Vec<LayerMatch>,
    /// The resource's fields, then the vars that it uses, then one entry for each dependency.
    pub fields: Vec<Provenance>,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct LayerMatch {
    pub name: String,
    pub precedence: i64,
    pub matched: bool,
    pub reasons: Vec<String>,
}

/// A value as written, where it was set, and what it overrode.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Provenance {
    pub field: String,
    pub value: String,
    /// The value with its placeholders filled, if it has any.
    pub resolved: Option<String>,
    /// The layer that set the value. Plain manifests have no layers.
    pub layer: Option<String>,
    pub file: String,
    pub line: Option<usize>,
    pub overrode: Vec<Provenance>,
}

impl Catalog {
    /// Explains a reference for the host that the options name, even if the host doesn't get it.
    pub fn explain(&self, reference: &Reference) -> Result<Explanation, Diagnostics> {
        let host = match self.selected_host() {
            Ok(host) if self.errors.is_empty() => host,
            other => {
                return Err(Diagnostics::new(
                    [self.errors.clone(), other.err().unwrap_or_default()].concat(),
                ));
            }
        };
        let all = self.resources.iter().find(|all| all[0].document.reference == *reference);
        let all = all.ok_or_else(|| self.undeclared(reference))?;
        let matching = self.matching(&host);
        let layers = all.iter().rev().filter(|_| self.fleet.is_some()).map(|placed| {
            let layer = &self.layers[placed.layer];
            let (matched, reasons) = (matching[placed.layer], layer.reasons(&host.labels));
            LayerMatch { name: layer.name.clone(), precedence: layer.precedence, matched, reasons }
        });
        let documents: Vec<_> = all.iter().filter(|placed| matching[placed.layer]).collect();
        let mut fields = Vec::new();
        if !documents.is_empty() {
            let mut resolved = self.resolve(&documents, &HostContext::new(&host));
            resolved.errors.extend(resolved.cost.limit_error(&documents[0].document.span));
            if !resolved.errors.is_empty() {
                return Err(Diagnostics::new(resolved.errors));
            }
            let is_marked = |placed: &LayerDocument| {
                placed.document.desired.iter().any(|it| it.get("sensitive").is_some())
            };
            let is_sensitive = all.iter().any(is_marked);
            for settings in merge::values_by_field(&documents) {
                let mut settings =
                    settings.iter().rev().map(|setting| self.setting(setting, is_sensitive));
                let Some(mut winner) = settings.next() else { continue };
                let filled = resolved
                    .document()
                    .desired
                    .as_ref()
                    .and_then(|desired| desired.get(&winner.field));
                winner.resolved = filled
                    .map(|node| node.one_line())
                    .filter(|it| *it != winner.value && winner.value != SENSITIVE);
                winner.overrode = settings.collect();
                fields.push(winner);
            }
            for lookup in &resolved.lookups {
                if let Lookup::Var(path, _) = lookup {
                    self.explain_var(&host, path, is_sensitive, &mut fields);
                }
            }
        }
        for (placed, edge) in
            documents.iter().flat_map(|it| it.document.edges.iter().map(move |edge| (it, edge)))
        {
            fields.push(self.provenance(placed, edge.key(), edge.to.to_string(), &edge.span));
        }
        Ok(Explanation {
            host: host.name.clone(),
            reference: reference.clone(),
            layers: layers.collect(),
            fields,
        })
    }

    /// Adds the origin of each var at or below `path`. The Host's value comes first, and then the
    /// layers' values from the highest precedence down.
    fn explain_var(
        &self,
        host: &Host,
        path: &str,
        is_sensitive: bool,
        fields: &mut Vec<Provenance>,
    ) {
        let Some(merged) = host.vars.as_ref().and_then(|vars| vars.at(path)) else { return };
        for entry in merged.entries() {
            self.explain_var(host, &format!("{path}.{}", entry.key), is_sensitive, fields);
        }
        let mut layers =
            Vec::from_iter(self.layers.iter().filter(|layer| layer.matches(&host.labels)));
        layers.sort_by_key(|layer| std::cmp::Reverse(layer.precedence));
        let own = self.hosts.get(&host.name).map(|it| (format!("Host {}", it.name), it.own_vars()));
        let all =
            own.into_iter().chain(layers.into_iter().map(|it| (it.name.clone(), it.vars.as_ref())));
        let mut settings = all.filter_map(|(layer, vars)| {
            let node = vars?.at(path)?;
            let (position, value) = (
                node.span.position(),
                if is_sensitive { SENSITIVE.into() } else { node.one_line() },
            );
            let (field, file) = (format!("vars.{path}"), position.file.into());
            Some(Provenance {
                field,
                value,
                resolved: None,
                layer: Some(layer),
                file,
                line: position.line,
                overrode: Vec::new(),
            })
        });
        let winner = settings.next().filter(|it| {
            merged.entries().is_empty() && !fields.iter().any(|told| told.field == it.field)
        });
        fields.extend(winner.map(|winner| Provenance { overrode: settings.collect(), ..winner }));
    }

    fn setting(&self, setting: &LayerValue<'_>, is_sensitive: bool) -> Provenance {
        let entry = setting.entry;
        let value = if is_sensitive && &*entry.key == "content" {
            SENSITIVE.into()
        } else {
            entry.value.one_line()
        };
        self.provenance(setting.from, &entry.key, value, &entry.key_span)
    }

    fn provenance(
        &self,
        from: &LayerDocument,
        field: &str,
        value: String,
        span: &Span,
    ) -> Provenance {
        let (position, layer) =
            (span.position(), self.fleet.as_ref().map(|_| self.layers[from.layer].name.clone()));
        let (file, line) = (position.file.into(), position.line);
        Provenance {
            field: field.into(),
            value,
            resolved: None,
            layer,
            file,
            line,
            overrode: Vec::new(),
        }
    }

    fn undeclared(&self, reference: &Reference) -> Diagnostic {
        let declared = self.resources.iter().map(|all| &all[0].document.reference);
        let peers = declared.filter(|other| other.kind == reference.kind).map(Reference::name);
        Diagnostic::in_file(&self.shown, format!("{reference} is not declared")).with_help(
            match nearest(reference.name(), peers) {
                Some(name) => format!("did you mean `{}[{name}]`?", reference.kind),
                None => "`datum render` lists a host's resources".into(),
            },
        )
    }
}
