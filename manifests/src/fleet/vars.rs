//! Reads `vars` and `computed`, and merges them from the layers, the Host and the command line.

use std::sync::Arc;

use foldhash::HashMap;

use super::Layer;
use crate::diagnostic::{Diagnostic, MAX_KEPT_ERRORS, Source, Span};
use crate::yaml::{self, Entry, Node, ScalarType, Shape};

/// Returns a document's `vars` and `computed` as one map, in which Jinja is marked as such.
pub(super) fn of_document(document: &Node, errors: &mut Vec<Diagnostic>) -> Option<Node> {
    let mut read = |key| {
        let map = document.get(key).filter(|map| !map.is_null())?;
        if !matches!(map.shape, Shape::Map(_)) {
            let message =
                format!("`{key}` must be a map of keys and values, but this is {}", map.describe());
            errors.push(map.span.error(message).with_help("write each as `name: value`"));
            return None;
        }
        Some(map.clone())
    };
    let (literal, mut computed) = (read("vars"), read("computed"));
    let is_jinja = |text: &str, kind| {
        kind == ScalarType::Text && ["{{", "{%", "{#"].iter().any(|it| text.contains(it))
    };
    computed.iter_mut().for_each(|map| map.retype(ScalarType::Computed, &is_jinja));
    let (literal, computed) = match (literal, computed) {
        (Some(literal), Some(computed)) => (literal, computed),
        (literal, computed) => return literal.or(computed),
    };
    for_each_overlap("", &literal, &computed, &mut |name, a, b| {
        let message = format!("`{}` is set in both `vars` and `computed`", &name[1..]);
        errors.push(b.span.error(message).mark(&a.span, "also set here").with_help("keep one"));
    });
    Some(literal.merged_with(&computed))
}

/// Reads the variables of the command line. A dotted name sets one key of a map.
pub(crate) fn of_overrides(
    overrides: &[(String, String)],
    errors: &mut Vec<Diagnostic>,
) -> Option<Node> {
    let maps = overrides.iter().filter_map(|(name, text)| {
        let source = Arc::new(Source { name: format!("--var {name}"), text: text.clone() });
        let span = Span::new(&source, 0, text.len());
        let scalar = |kind| Node { span: span.clone(), shape: Shape::Scalar(text.into(), kind) };
        // Only these starts make the value YAML, so that a `#` or a `: ` in plain text stays text.
        let value = match text.chars().next() {
            Some('[' | '{' | '"' | '\'') => yaml::parse(&source, errors).0.pop()?,
            None => scalar(ScalarType::Filled),
            Some(_) if text.parse::<i64>().is_ok() => scalar(ScalarType::Number),
            Some(_) => scalar(ScalarType::Text),
        };
        Some(name.rsplit('.').fold(value, |value, key| {
            let entry = Entry { key: key.into(), key_span: span.clone(), value };
            Node { span: span.clone(), shape: Shape::Map(vec![entry]) }
        }))
    });
    maps.reduce(|earlier, later| earlier.merged_with(&later))
}

/// Merges the vars of the `layers` that select a host with the host's `own`. Two layers of equal
/// precedence may not give one var different values.
pub(crate) fn merged<'a>(
    mut layers: Vec<&'a Layer>,
    own: impl Iterator<Item = &'a Node>,
) -> Result<Option<Node>, Vec<Diagnostic>> {
    layers.retain(|layer| layer.vars.is_some());
    layers.sort_by_key(|layer| layer.precedence);
    let mut errors = Vec::new();
    for (rank, second) in layers.iter().enumerate() {
        for first in layers[..rank].iter().filter(|first| first.precedence == second.precedence) {
            if let (Some(a), Some(b)) = (&first.vars, &second.vars) {
                for_each_overlap("vars", a, b, &mut |name, a, b| {
                    if !is_same_value(a, b) && errors.len() < MAX_KEPT_ERRORS {
                        errors.push(conflict_error(name, (first, a), (second, b)));
                    }
                });
            }
        }
    }
    let mut all = layers.iter().filter_map(|layer| layer.vars.as_ref()).chain(own);
    let merged = all.next().cloned().map(|lowest| all.fold(lowest, Node::merged_with));
    if errors.is_empty() { Ok(merged) } else { Err(errors) }
}

fn is_same_value(a: &Node, b: &Node) -> bool {
    let is_computed = |node: &Node| node.has_scalar(&|_, kind| kind == ScalarType::Computed);
    a.one_line() == b.one_line() && is_computed(a) == is_computed(b)
}

/// Visits each pair of values of which a merge would keep only one.
fn for_each_overlap(name: &str, a: &Node, b: &Node, visit: &mut impl FnMut(&str, &Node, &Node)) {
    match (&a.shape, &b.shape) {
        (Shape::Map(entries), Shape::Map(others)) => {
            let others: HashMap<_, _> = others.iter().map(|it| (&it.key, &it.value)).collect();
            for (entry, other) in entries.iter().filter_map(|it| Some((it, *others.get(&it.key)?)))
            {
                for_each_overlap(&format!("{name}.{}", entry.key), &entry.value, other, visit);
            }
        }
        _ => visit(name, a, b),
    }
}

fn conflict_error(
    name: &str,
    (first, a): (&Layer, &Node),
    (second, b): (&Layer, &Node),
) -> Diagnostic {
    let message = format!(
        "the layers {} and {} give a different `{name}`, both at precedence {}",
        first.name, second.name, first.precedence
    );
    (b.span.error(message).mark(&a.span, "the other value is here")).with_help(
        "give one layer a higher `precedence`, or narrow a `match` so that no host gets both",
    )
}

/// Returns a note for each value in a document's `vars` that looks as if it should be computed.
pub(crate) fn literal_braces(vars: &Node, is_variable: &impl Fn(&str) -> bool) -> Vec<Diagnostic> {
    let first_word = |inside: &str| {
        let inside = inside.trim_start().trim_start_matches("vars.");
        inside.split(|c: char| !c.is_alphanumeric() && c != '_').next().map(String::from)
    };
    match &vars.shape {
        Shape::List(items) => items.iter().flat_map(|it| literal_braces(it, is_variable)).collect(),
        Shape::Map(entries) => {
            entries.iter().flat_map(|it| literal_braces(&it.value, is_variable)).collect()
        }
        Shape::Scalar(_, ScalarType::Computed) => Vec::new(),
        Shape::Scalar(text, _) => {
            let name = text.split("{{").skip(1).filter_map(first_word).find(|it| is_variable(it));
            let note = name.map(|name| {
                (vars
                    .span
                    .error(format!("`{name}` is not filled in here, because `vars` are literal")))
                .with_help("move this variable under `computed`")
                .into_note()
            });
            Vec::from_iter(note)
        }
    }
}
