//! Merges `vars` from the layers in order of precedence, and then from the Host.

use foldhash::HashMap;

use super::Layer;
use crate::diagnostic::{Diagnostic, MAX_KEPT_ERRORS};
use crate::yaml::{Node, Shape};

/// Merges the vars of the `layers` that select a host with the host's `own`. Two layers of equal
/// precedence may not give one var different values.
pub(crate) fn merged(
    mut layers: Vec<&Layer>,
    own: Option<&Node>,
) -> Result<Option<Node>, Vec<Diagnostic>> {
    layers.retain(|layer| layer.vars.is_some());
    layers.sort_by_key(|layer| layer.precedence);
    let mut errors = Vec::new();
    for (rank, second) in layers.iter().enumerate() {
        for first in layers[..rank].iter().filter(|first| first.precedence == second.precedence) {
            if let (Some(a), Some(b)) = (&first.vars, &second.vars) {
                compare("vars", a, b, &mut |name, a, b| {
                    if errors.len() < MAX_KEPT_ERRORS {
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

fn compare(name: &str, a: &Node, b: &Node, differs: &mut impl FnMut(&str, &Node, &Node)) {
    match (&a.shape, &b.shape) {
        (Shape::Map(entries), Shape::Map(others)) => {
            let others: HashMap<_, _> = others.iter().map(|it| (&it.key, &it.value)).collect();
            for (entry, other) in entries.iter().filter_map(|it| Some((it, *others.get(&it.key)?)))
            {
                compare(&format!("{name}.{}", entry.key), &entry.value, other, differs);
            }
        }
        _ if a.one_line() != b.one_line() => differs(name, a, b),
        _ => {}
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
