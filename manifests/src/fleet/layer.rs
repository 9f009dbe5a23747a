//! Reads Layer documents, and matches them against the labels of a host.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;

use super::{Dialect, FleetDocument, Labels};
use crate::diagnostic::{Allowed, Code, Diagnostic, Span};
use crate::yaml::Node;

/// A directory of resources, and the hosts that get them.
#[derive(Debug)]
pub(crate) struct Layer {
    pub(crate) name: String,
    /// The place of the name. Plain manifests have one implicit layer, which has no place.
    pub(crate) span: Option<Span>,
    /// The directory is relative to the root.
    pub(crate) directory: Arc<Path>,
    pub(crate) precedence: i64,
    pub(crate) vars: Option<Node>,
    pub(crate) facts: Option<Node>,
    pub(crate) allowed: Allowed,
    conditions: Vec<(String, Condition)>,
}

#[derive(Debug)]
enum Condition {
    OneOf(Vec<String>),
    NoneOf(Vec<String>),
    Set,
    Unset,
}

/// The resources in this directory, and the hosts that get them.
#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Fields {
    /// Where layers set the same field, the highest wins. The default is 0.
    precedence: i64,
    /// Conditions on a host's labels, all of which must hold. Without `match`, every host is
    /// selected.
    r#match: Matcher,
    /// Only without a Fleet. With `ansible`, a `*.j2` sees bare variable names and follows
    /// Ansible's rules.
    jinja: Dialect,
    /// The codes of the warnings that `validate` should not give about this Layer.
    allow: Vec<Code>,
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Matcher {
    /// Each label has this value.
    labels: Labels,
    /// Each label has one of these values.
    one_of: BTreeMap<String, Vec<String>>,
    /// Each label is unset, or has none of these values.
    none_of: BTreeMap<String, Vec<String>>,
    /// Each of these labels is set.
    has: Vec<String>,
    /// None of these labels is set.
    missing: Vec<String>,
}

impl Layer {
    pub(crate) fn plain() -> Self {
        Self {
            name: String::new(),
            span: None,
            directory: Path::new("").into(),
            precedence: 0,
            vars: None,
            facts: None,
            allowed: Allowed::default(),
            conditions: Vec::new(),
        }
    }

    /// Reads the one Layer that plain manifests may have, which covers all of their directory.
    pub(crate) fn read_lone(
        document: &FleetDocument,
        errors: &mut Vec<Diagnostic>,
    ) -> (Self, Dialect) {
        // Such a Layer was written for some hosts of a fleet, and would now apply to any host.
        for entry in ["match", "precedence"].iter().filter_map(|key| document.node.entry(key)) {
            let message = format!(
                "a Layer with `{}` belongs to a fleet, but there is no Fleet here",
                entry.key
            );
            let help = "give the directory that holds the Fleet document, or add one";
            errors.push(entry.key_span.error(message).with_help(help));
        }
        let Fields { jinja, .. } = document.fields(errors).unwrap_or_default();
        let (name, span) = (document.name.clone(), Some(document.span.clone()));
        let (vars, facts) = (document.read_vars(errors), document.read_facts(errors));
        (Self { name, span, vars, facts, ..Self::plain() }, jinja)
    }

    pub(crate) fn read(
        document: &FleetDocument,
        directory: &Path,
        errors: &mut Vec<Diagnostic>,
    ) -> Self {
        // A Layer that can't be read selects no host, so that it causes no further errors.
        let unreadable = || Fields {
            r#match: Matcher { missing: vec!["datum/host".into()], ..Matcher::default() },
            ..Fields::default()
        };
        let Fields { precedence, r#match: matcher, allow, .. } =
            document.fields(errors).unwrap_or_else(unreadable);
        errors.extend(document.node.entry("jinja").map(|entry| {
            (entry.key_span.error("in a fleet, `jinja` applies to every layer"))
                .with_help("move it to the Fleet document")
        }));
        // A key without a value is refused, because a half-written `match` would select every host.
        let empty = document
            .node
            .entry("match")
            .into_iter()
            .flat_map(|it| [it].into_iter().chain(it.value.entries()));
        for entry in
            empty.filter(|entry| entry.value.is_null() && !matches!(&*entry.key, "has" | "missing"))
        {
            let help = "add a value; to select every host, remove `match` from the Layer";
            errors.push(
                entry.key_span.error(format!("`{}` has no value", entry.key)).with_help(help),
            );
        }
        let conditions = (matcher
            .labels
            .into_iter()
            .map(|(label, value)| (label, Condition::OneOf(vec![value]))))
        .chain(matcher.one_of.into_iter().map(|(label, values)| (label, Condition::OneOf(values))))
        .chain(
            matcher.none_of.into_iter().map(|(label, values)| (label, Condition::NoneOf(values))),
        )
        .chain(matcher.has.into_iter().map(|label| (label, Condition::Set)))
        .chain(matcher.missing.into_iter().map(|label| (label, Condition::Unset)))
        .collect();
        let (name, span) = (document.name.clone(), Some(document.span.clone()));
        Self {
            name,
            span,
            directory: directory.into(),
            precedence,
            vars: document.read_vars(errors),
            facts: document.read_facts(errors),
            allowed: match allow.is_empty() {
                true => Allowed::default(),
                false => crate::header::allowed(&document.node, "Layer", errors),
            },
            conditions,
        }
    }

    pub(crate) fn matches(&self, labels: &Labels) -> bool {
        self.conditions.iter().all(|(label, condition)| condition.holds(labels.get(label)))
    }

    /// Returns every value that a condition names, with its label.
    pub(crate) fn values(&self) -> impl Iterator<Item = (&str, &str)> {
        self.conditions.iter().flat_map(|(label, condition)| {
            let values = match condition {
                Condition::OneOf(values) | Condition::NoneOf(values) => &values[..],
                Condition::Set | Condition::Unset => &[],
            };
            values.iter().map(move |value| (label.as_str(), value.as_str()))
        })
    }

    /// Says in words why each condition holds or fails for these labels.
    pub(crate) fn reasons(&self, labels: &Labels) -> Vec<String> {
        let reason = |(label, condition): &(String, Condition)| {
            let value = labels.get(label);
            let is = format!("{label} is {}", value.map_or("not set", String::as_str));
            match (condition, condition.holds(value)) {
                (Condition::OneOf(values), false) => {
                    format!("{is}, but has to be {}", values.join(" or "))
                }
                (Condition::NoneOf(values), true) => {
                    format!("{is}, which is none of {}", values.join(", "))
                }
                (Condition::NoneOf(_), false) => format!("{is}, which is ruled out"),
                (Condition::Set, false) => format!("{is}, but has to be"),
                (Condition::Unset, false) => format!("{is}, but must not be set"),
                _ => is,
            }
        };
        match &self.conditions[..] {
            [] => vec!["it selects every host".into()],
            conditions => conditions.iter().map(reason).collect(),
        }
    }
}

impl Condition {
    fn holds(&self, value: Option<&String>) -> bool {
        match self {
            Self::OneOf(values) => value.is_some_and(|value| values.contains(value)),
            Self::NoneOf(values) => value.is_none_or(|value| !values.contains(value)),
            Self::Set => value.is_some(),
            Self::Unset => value.is_none(),
        }
    }
}
