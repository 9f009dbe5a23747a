//! Evaluates `forEach`.

use std::sync::Arc;

use super::conditions;
use crate::content::{Filled, Scope, braces, has_placeholder};
use crate::diagnostic::Diagnostic;
use crate::documents::Dynamic;
use crate::limits::Cost;
use crate::yaml::{Data, Node, Shape};

/// Returns the items of a document. Without `forEach` there is one entry, which holds no item.
pub(super) fn of(
    dynamic: &Dynamic,
    scope: &Scope<'_>,
) -> Result<Vec<Option<Arc<Data>>>, Vec<Diagnostic>> {
    let Some(written) = &dynamic.for_each else { return Ok(vec![None]) };
    let value = match written.text() {
        Some(_) if written.is_null() => Data::Null,
        Some(expression) => match scope.value_of(expression) {
            Ok(value) => value,
            // `when: people is defined` may guard `forEach: people`.
            Err(failure)
                if failure.is_undefined
                    && matches!(conditions::hold(dynamic, scope), Ok(false)) =>
            {
                return Ok(Vec::new());
            }
            Err(failure) => return Err(vec![failure.at(&written.span)]),
        },
        None => literal(written, scope)?,
    };
    scope.charge(Cost { generated_bytes: value.size_in_memory(), ..Cost::default() });
    let item = |value| Some(Arc::new(value));
    match value {
        Data::List(items) => {
            Ok(items.into_iter().filter(|it| *it != Data::Omit).map(item).collect())
        }
        Data::Map(entries) => {
            let pair = |(key, value)| Data::map([("key", key), ("value", value)]);
            Ok(entries.into_iter().map(pair).map(item).collect())
        }
        other => {
            let message =
                format!("`forEach` needs a list or a map, but this is {}", other.describe());
            let help = match other {
                Data::Null => "write `[]` for an empty list, or add `| default([], true)`",
                _ => "put a single value in `[...]`, or make a list of text with `.split(',')`",
            };
            Err(vec![written.span.error(message).with_help(help)])
        }
    }
}

/// Returns a list or a map that is written in the document, with its placeholders filled.
fn literal(node: &Node, scope: &Scope<'_>) -> Result<Data, Vec<Diagnostic>> {
    match &node.shape {
        _ if !has_placeholder(node) || scope.cost().was_cut_short => Ok(node.into()),
        Shape::List(items) => {
            items.iter().map(|item| literal(item, scope)).collect::<Result<_, _>>().map(Data::List)
        }
        Shape::Map(entries) => {
            let entries =
                entries.iter().map(|it| Ok((Data::of_key(it), literal(&it.value, scope)?)));
            entries.collect::<Result<_, _>>().map(Data::Map)
        }
        Shape::Scalar(text, _) if braces::whole(text).is_some() => {
            let value = scope.value_of(text).map_err(|failure| vec![failure.at(&node.span)])?;
            scope.make_room(value.size_in_memory(), &node.span).map_err(|error| vec![error])?;
            Ok(value)
        }
        Shape::Scalar(..) => {
            let (mut node, mut errors) = (node.clone(), Vec::new());
            match scope.fill_field(&mut node, &mut |_, error| errors.push(error)) {
                _ if !errors.is_empty() => Err(errors),
                Filled::Kept => Ok(Data::from(&node)),
                Filled::Omitted => Ok(Data::Omit),
            }
        }
    }
}
