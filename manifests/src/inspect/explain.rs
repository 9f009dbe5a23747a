//! Explains which layer each field of a resource came from, and why that layer applies.

use std::sync::Arc;

use serde::Serialize;

use crate::content::{HostContext, Lookup};
use crate::diagnostic::{Diagnostic, Diagnostics, Span, nearest};
use crate::documents::Reference;
use crate::expand::{Expansion, LayerDocument};
use crate::fleet::Host;
use crate::load::Catalog;
use crate::resolve::Resource;
use crate::resolve::merge::{self, LayerValue};
use crate::types::Kind;
use crate::values::SENSITIVE;
use crate::yaml::{Data, Node};

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    pub host: String,
    #[serde(rename = "ref")]
    pub reference: Reference,
    /// Every layer that declares the resource, from the highest precedence down.
    pub layers: Vec<LayerMatch>,
    /// Any `forEach` and `when`, then the resource's fields, then the variables and facts that it
    /// uses, then one entry for each dependency.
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
    /// The value with its placeholders filled, if it has any. For `forEach` this is the item, and
    /// for `when` it is the result.
    pub resolved: Option<String>,
    /// The same for a field that may hold secrets, such as `content`. A secret stays a placeholder.
    #[serde(skip)]
    pub resolved_text: Option<String>,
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
        let (context, matching) = (self.context(&host), self.matching(&host));
        let expanded = self.expand_all(&matching, |written| self.expand(written, &context));
        let expanded = expanded.map_err(|refusal| Diagnostics::new(refusal.errors))?;
        let (groups, errors) = self.groups(&matching, &expanded);
        if !errors.is_empty() {
            return Err(Diagnostics::new(errors));
        }
        let declares = |placed: &&Arc<LayerDocument>| placed.document.reference == *reference;
        let group = groups.iter().find(|group| declares(&group[0])).map_or(&[][..], |it| it);
        let concerns = |it: &&Arc<Expansion>| {
            it.left_out.contains(reference) || it.documents.iter().any(|it| declares(&it))
        };
        let expansions = Vec::from_iter(expanded.expansions.iter().filter(concerns));
        let elsewhere = self.dynamic.iter().filter(|written| !matching[written.layer]);
        let mut all =
            Vec::from_iter(self.resources.iter().flatten().chain(elsewhere).filter(declares));
        all.extend(expansions.iter().map(|expansion| &expansion.written));
        if all.is_empty() {
            let known =
                self.resources.iter().map(|all| &all[0]).chain(groups.iter().map(|it| it[0]));
            return Err(self.undeclared(reference, known.map(|it| &it.document.reference)).into());
        }
        let is_sensitive = all.iter().chain(group).any(|placed| {
            let mut entries = placed.document.desired.iter().flat_map(Node::entries);
            entries.any(|it| it.key == "sensitive" || is_write_only(placed, &it.key))
        });
        let mut fields = Vec::new();
        for expansion in &expansions {
            self.explain_expansion(expansion, reference, is_sensitive, &mut fields);
        }
        let lookups = self.explain_fields(group, &context, is_sensitive, &mut fields)?;
        for lookup in expansions.iter().flat_map(|it| &it.record.lookups).chain(&lookups) {
            match lookup {
                Lookup::Var(path, _) => self.explain_var(&host, path, is_sensitive, &mut fields),
                Lookup::Fact(name, _) => explain_fact(&context, name, &mut fields),
                Lookup::WholeHost | Lookup::Label(..) => {}
            }
        }
        for placed in group {
            let edges = placed.document.edges.iter();
            fields.extend(edges.map(|it| {
                self.provenance(placed, it.key(reference.kind), it.to.to_string(), &it.span)
            }));
        }
        Ok(Explanation {
            host: host.name.clone(),
            reference: reference.clone(),
            layers: self.explain_layers(&host, all),
            fields,
        })
    }

    fn explain_layers(&self, host: &Host, mut all: Vec<&Arc<LayerDocument>>) -> Vec<LayerMatch> {
        all.sort_by_key(|placed| (self.layers[placed.layer].precedence, placed.layer));
        all.dedup_by_key(|placed| placed.layer);
        let layers = all.iter().rev().filter(|_| self.fleet.is_some()).map(|placed| {
            let layer = &self.layers[placed.layer];
            let (matched, reasons) = (layer.matches(&host.labels), layer.reasons(&host.labels));
            LayerMatch { name: layer.name.clone(), precedence: layer.precedence, matched, reasons }
        });
        layers.collect()
    }

    /// Adds the `forEach` and the `when` that made the resource, or that left it out.
    fn explain_expansion(
        &self,
        expansion: &Expansion,
        reference: &Reference,
        is_sensitive: bool,
        fields: &mut Vec<Provenance>,
    ) {
        let Some(dynamic) = &expansion.written.document.dynamic else { return };
        let made = expansion.documents.iter().find(|it| it.document.reference == *reference);
        let hide = |text: String| if is_sensitive { SENSITIVE.into() } else { text };
        let mut add = |key, node: &Node, value, resolved| {
            let written = self.provenance(&expansion.written, key, value, &node.span);
            fields.push(Provenance { resolved, ..written });
        };
        if let Some(node) = &dynamic.for_each {
            let item = made.and_then(|it| it.document.locals.item.as_ref());
            let value = node.text().map_or_else(|| hide(node.one_line()), String::from);
            add("forEach", node, value, item.map(|item| hide(item.one_line())));
        }
        if let Some(node) = &dynamic.when {
            add("when", node, node.one_line(), Some(made.is_some().to_string()));
        }
    }

    /// Adds each field of the resource, and returns what the fields have read from the host.
    fn explain_fields(
        &self,
        group: &[&Arc<LayerDocument>],
        context: &HostContext<'_>,
        is_sensitive: bool,
        fields: &mut Vec<Provenance>,
    ) -> Result<Vec<Lookup>, Diagnostics> {
        let Some(first) = group.first() else { return Ok(Vec::new()) };
        let mut resolved = self.resolve(group, context);
        resolved.errors.extend(resolved.record.cost.limit_error(&first.document.span));
        if !resolved.errors.is_empty() {
            return Err(Diagnostics::new(resolved.errors));
        }
        for settings in merge::values_by_field(group) {
            let mut settings = settings.iter().rev().map(|it| self.setting(it, is_sensitive));
            let Some(mut winner) = settings.next() else { continue };
            let filled = resolved.document().desired.as_ref().and_then(|it| it.get(&winner.field));
            winner.resolved = filled
                .map(|node| node.one_line())
                .filter(|it| *it != winner.value && winner.value != SENSITIVE);
            if !is_sensitive && winner.value.contains("{{") {
                let text = resolved.resource.as_ref().and_then(|it| filled_text(it, &winner.field));
                winner.resolved_text = text.filter(|text| *text != winner.value);
            }
            winner.overrode = settings.collect();
            fields.push(winner);
        }
        Ok(resolved.record.lookups)
    }

    /// Adds the origin of each var at or below `path`. The command line's value comes first, then
    /// the Host's, and then the layers' values from the highest precedence down.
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
        let own = self.host_as_written(&host.name).ok().and_then(|it| it.vars);
        let first = [("--var".into(), &self.overrides), (format!("Host {}", host.name), &own)];
        let all = first.into_iter().chain(layers.into_iter().map(|it| (it.name.clone(), &it.vars)));
        let mut settings = all.filter_map(|(layer, vars)| {
            let node = vars.as_ref()?.at(path)?;
            let (position, value) = (
                node.span.position(),
                if is_sensitive { SENSITIVE.into() } else { node.one_line() },
            );
            let (field, file) = (format!("vars.{path}"), position.file.into());
            Some(Provenance {
                field,
                value,
                resolved: None,
                resolved_text: None,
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
        let key = &*setting.entry.key;
        // An expansion has already filled its fields, so they are looked up as they were written.
        let written = setting.from.written.as_ref().and_then(|it| it.document.desired.as_ref());
        let entry = written.and_then(|desired| desired.entry(key)).unwrap_or(setting.entry);
        let is_hidden = is_sensitive && key == "content" || is_write_only(setting.from, key);
        let value = if is_hidden { SENSITIVE.into() } else { entry.value.one_line() };
        self.provenance(setting.from, key, value, &entry.key_span)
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
            resolved_text: None,
            layer,
            file,
            line,
            overrode: Vec::new(),
        }
    }

    fn undeclared<'a>(
        &self,
        reference: &Reference,
        declared: impl Iterator<Item = &'a Reference>,
    ) -> Diagnostic {
        let peers = declared.filter(|other| other.kind == reference.kind).map(Reference::name);
        Diagnostic::in_file(&self.shown, format!("{reference} is not declared")).with_help(
            match nearest(reference.name(), peers) {
                Some(name) => format!("did you mean `{}[{name}]`?", reference.kind),
                None => "`datum render` lists a host's resources".into(),
            },
        )
    }
}

/// Returns a field whose placeholders its type has filled in itself.
fn filled_text(resource: &Resource, field: &str) -> Option<String> {
    resource.reference.kind.secret_fields().contains(&field).then_some(())?;
    let value = match resource.desired.content() {
        Some(content) => content.rendered().1,
        None => {
            let mut fields = resource.desired.fields();
            resource.desired.make_readable(&mut fields);
            fields.remove(field)?
        }
    };
    Some(value.as_str().map_or_else(|| value.to_string(), String::from))
}

fn is_write_only(placed: &LayerDocument, field: &str) -> bool {
    let kind = placed.document.reference.kind;
    matches!(kind, Kind::Custom(_)) && kind.secret_fields().contains(&field)
}

fn explain_fact(context: &HostContext<'_>, name: &str, fields: &mut Vec<Provenance>) {
    let field = format!("facts.{name}");
    let value = context.facts.get(name).ok().flatten();
    // A list of all packages or users would bury the rest.
    let shown = |value: Arc<Data>| value.as_text().unwrap_or(value.describe()).to_owned();
    if !fields.iter().any(|told| told.field == field) {
        fields.push(Provenance {
            field,
            value: value.map_or("not defined".into(), shown),
            resolved: None,
            resolved_text: None,
            layer: None,
            file: "facts".into(),
            line: None,
            overrode: Vec::new(),
        });
    }
}
