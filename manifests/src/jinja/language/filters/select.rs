//! Filters that apply another filter or a test to each item, and the reading of `attribute=`.

use minijinja::{Error, State, Value};

use super::{HigherFilter, Outcome};
use crate::jinja::language::python::{
    self, Arguments, List, invalid, is_true, is_undefined, items, text,
};

pub(super) const ALL: &[(&str, HigherFilter)] = &[
    ("map", map),
    ("select", |state, it, rest| keep(state, it, &Path::default(), rest, true)),
    ("reject", |state, it, rest| keep(state, it, &Path::default(), rest, false)),
    ("selectattr", |state, it, mut rest| {
        keep(state, it, &Path::of(&first(&mut rest)?), rest, true)
    }),
    ("rejectattr", |state, it, mut rest| {
        keep(state, it, &Path::of(&first(&mut rest)?), rest, false)
    }),
];

/// The way to a part of each item, such as `labels.role`. The empty path leads to the item itself.
#[derive(Default)]
pub(super) struct Path {
    written: Value,
    keys: Vec<Value>,
}

impl Path {
    pub(super) fn of(attribute: &Value) -> Self {
        let key = |name: &str| name.parse::<u64>().map_or_else(|_| name.into(), Value::from);
        let keys = match attribute.as_str() {
            Some(dotted) => dotted.split('.').map(key).collect(),
            None => Vec::from_iter(Some(attribute.clone()).filter(|it| !it.is_none())),
        };
        Self { written: attribute.clone(), keys }
    }

    pub(super) fn of_keys(keys: Vec<Value>) -> Self {
        Self { written: Vec::from_iter(keys.iter().map(Value::to_string)).join(".").into(), keys }
    }

    pub(super) fn get(&self, item: &Value) -> Value {
        self.get_or(item, &().into())
    }

    pub(super) fn get_or(&self, item: &Value, fallback: &Value) -> Value {
        self.keys.iter().fold(item.clone(), |parent, key| {
            let part = python::attribute(&parent, key, &self.written);
            if is_undefined(&part) && !fallback.is_none() { fallback.clone() } else { part }
        })
    }

    /// Returns the part by which an item is sorted or compared.
    pub(super) fn key(&self, item: &Value, case_sensitive: &Value) -> Value {
        fold_case(self.get(item), case_sensitive)
    }
}

pub(super) fn fold_case(key: Value, case_sensitive: &Value) -> Value {
    let lowered = key.as_str().filter(|_| !case_sensitive.is_true()).map(str::to_lowercase);
    lowered.map_or(key, Value::from)
}

fn first(arguments: &mut Arguments) -> Outcome {
    match arguments.positional.is_empty() {
        true => Err(invalid("the first argument is missing")),
        false => Ok(arguments.positional.remove(0)),
    }
}

/// These filters take anything that is false for an empty list.
fn items_if_any(subject: &Value) -> Result<Vec<Value>, Error> {
    if is_true(subject)? { items(subject) } else { Ok(Vec::new()) }
}

/// Returns the name of a filter or a test, and its arguments with a place for the item in front.
fn callee(mut arguments: Arguments) -> Result<(String, Vec<Value>), Error> {
    let name = first(&mut arguments)?;
    let name = text(&name)?.trim_start_matches("ansible.builtin.").to_owned();
    arguments.positional.insert(0, Value::UNDEFINED);
    Ok((name, arguments.into_values()))
}

fn map(state: &mut State<'_, '_>, subject: &Value, arguments: Arguments) -> Outcome {
    let items = items_if_any(subject)?.into_iter();
    if arguments.positional.is_empty() {
        let [attribute, fallback] = arguments.bind(["attribute", "default"], 1)?;
        let path = Path::of(&attribute);
        return Ok(List::of(items.map(|item| path.get_or(&item, &fallback)).collect()));
    }
    let (name, mut values) = callee(arguments)?;
    let apply = |item| {
        values[0] = item;
        state.apply_filter(&name, &values)
    };
    items.map(apply).collect::<Result<_, _>>().map(List::of)
}

fn keep(
    state: &mut State<'_, '_>,
    subject: &Value,
    path: &Path,
    arguments: Arguments,
    wanted: bool,
) -> Outcome {
    let mut test = (!arguments.positional.is_empty()).then(|| callee(arguments)).transpose()?;
    let mut kept = Vec::new();
    for item in items_if_any(subject)? {
        let passes = match &mut test {
            Some((name, values)) => {
                values[0] = path.get(&item);
                state.perform_test(name, values)?
            }
            None => is_true(&path.get(&item))?,
        };
        kept.extend((passes == wanted).then_some(item));
    }
    Ok(List::of(kept))
}
