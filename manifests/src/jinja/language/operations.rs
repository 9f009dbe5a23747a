//! The filters that stand for operators in a translated template. Their names start with `__`.

use std::cmp::Ordering;

use minijinja::value::{Rest, ValueKind, ValueOrKwargs};
use minijinja::{Environment, Error, State, Value};

use super::errors::EMPTY;
use super::python::{
    self, Arguments, Blank, Dict, List, Missing, Number, Operator, invalid, present, unsupported,
};
use super::scalars;

pub(super) fn add_ansibles(environment: &mut Environment<'_>) {
    use Operator::{Add, Divide, FloorDivide, Multiply, Power, Remainder, Subtract};
    for (name, operator) in [
        ("__add", Add),
        ("__subtract", Subtract),
        ("__multiply", Multiply),
        ("__divide", Divide),
        ("__floor_divide", FloorDivide),
        ("__remainder", Remainder),
        ("__power", Power),
    ] {
        environment.add_filter(name, move |state: &State<'_, '_>, left: &Value, right: &Value| {
            charged(state, operator.apply(left, right))
        });
    }
    environment.add_filter("__concatenate", |left: &Value, right: &Value| -> Result<_, Error> {
        Ok(python::str(left)? + &python::str(right)?)
    });
    environment.add_filter("__negate", python::negate);
    environment.add_filter("__compare", |first: &Value, others: Rest<Value>| {
        compare_in_turn(first, &others, holds)
    });
    environment.add_filter("__name", |value: &Value, name: &Value| match value.is_undefined() {
        true => Missing::value(name.clone(), name.clone(), None),
        false => value.clone(),
    });
    environment.add_filter("__attribute", python::attribute);
    environment.add_filter(
        "__slice",
        |state: &State<'_, '_>, value: &Value, start: Value, stop: Value, step: Value| {
            charged(state, python::slice(value, &[start, stop, step]))
        },
    );
    environment.add_filter("__method", call_method);
    environment.add_filter("__present", |value: &Value| present(value).cloned());
    environment.add_filter("__items", |value: &Value| python::items(value).map(Value::from));
    environment.add_filter("__list", |value: &Value| python::items(value).map(List::of));
    environment.add_filter("__dict", |value: &Value| {
        let entry = |(key, value): (Value, Value)| Ok((python::hashable(&key)?, value));
        python::pairs(value)?
            .into_iter()
            .map(entry)
            .collect::<Result<Vec<_>, Error>>()
            .map(Dict::of)
    });
    environment.add_filter("__blank", |_: &Value| Value::from_object(Blank));
    environment.add_filter("__not_empty", |value: &Value| match present(value)?.is_none() {
        true => Err(invalid(EMPTY)),
        false => Ok(value.clone()),
    });
    environment.add_filter("__no_autoescape", |value: &Value| match python::is_true(value)? {
        true => Err(unsupported("`autoescape true`")),
        false => Ok(false),
    });
}

/// Adds the few operations in which the default dialect departs from MiniJinja.
pub(super) fn add_datums(environment: &mut Environment<'_>) {
    environment.add_filter("__attribute", |value: &Value, key: &Value, _written: &Value| {
        value.get_item(key).unwrap_or_default()
    });
    environment.add_filter("__remainder", python::percent_format);
    environment.add_filter("__factor", |value: &Value| match value.as_str() {
        Some(text) if is_number_kept_as_text(text) => kept_number(text),
        _ => Ok(value.clone()),
    });
    environment.add_filter(
        "__compare",
        |state: &mut State<'_, '_>, first: &Value, others: Rest<Value>| {
            refuse_undefined(state, [first].into_iter().chain(&*others))?;
            compare_in_turn(first, &others, is_in_order)
        },
    );
}

/// Fails with MiniJinja's own error, which names the variable, if one of the values is undefined.
pub(super) fn refuse_undefined<'a>(
    state: &mut State<'_, '_>,
    values: impl IntoIterator<Item = &'a Value>,
) -> Result<(), Error> {
    let mut undefined = values.into_iter().filter(|value| value.is_undefined());
    undefined.try_for_each(|value| state.format(value.clone()).map(drop))
}

/// Counts a new list or map against the limit on steps. MiniJinja counts only its own types.
pub(super) fn charged(state: &State<'_, '_>, result: Result<Value, Error>) -> Result<Value, Error> {
    let value = result?;
    state.consume_fuel(value.as_object().and(value.len()).unwrap_or(0) as u64 / 2)?;
    Ok(value)
}

/// `others` holds a symbol and a value for each comparison of a chain such as `1 < a < 5`.
fn compare_in_turn<'a>(
    mut left: &'a Value,
    others: &'a [Value],
    holds: fn(&Value, &str, &Value) -> Result<bool, Error>,
) -> Result<bool, Error> {
    for [symbol, right] in others.as_chunks().0 {
        if !holds(left, symbol.as_str().unwrap_or_default(), right)? {
            return Ok(false);
        }
        left = right;
    }
    Ok(true)
}

pub(super) fn holds(left: &Value, symbol: &str, right: &Value) -> Result<bool, Error> {
    match symbol {
        "==" | "!=" => Ok(python::equal(left, right)? == (symbol == "==")),
        "in" | "not in" => Ok(python::contains(right, left)? == (symbol == "in")),
        _ => Ok(satisfies(python::compare(left, right)?, symbol)),
    }
}

pub(super) fn satisfies(order: Ordering, symbol: &str) -> bool {
    match order {
        Ordering::Less => symbol.starts_with('<') || symbol == "!=",
        Ordering::Greater => symbol.starts_with('>') || symbol == "!=",
        Ordering::Equal => symbol.ends_with('=') && symbol != "!=",
    }
}

/// MiniJinja puts all text after all numbers, which is never what was meant.
fn is_in_order(left: &Value, symbol: &str, right: &Value) -> Result<bool, Error> {
    let number = |value: &Value| match value.as_str() {
        Some(text) if is_number_kept_as_text(text) => kept_number(text),
        _ => Ok(value.clone()),
    };
    match (left.kind(), right.kind()) {
        (ValueKind::String, ValueKind::Number) | (ValueKind::Number, ValueKind::String) => {
            holds(&number(left)?, symbol, &number(right)?)
        }
        _ => Ok(satisfies(left.cmp(right), symbol)),
    }
}

fn is_number_kept_as_text(text: &str) -> bool {
    scalars::number(text).is_some() && scalars::number_that_prints_as(text).is_none()
}

fn kept_number(text: &str) -> Result<Value, Error> {
    match scalars::number(text) {
        Some(Number::Float(number)) => Ok(number.into()),
        _ => {
            Err(invalid("a number such as 0640 is kept as text; add `| int` to calculate with it"))
        }
    }
}

fn call_method(
    state: &mut State<'_, '_>,
    this: &Value,
    name: &str,
    arguments: Rest<ValueOrKwargs>,
) -> Result<Value, Error> {
    let arguments = arguments.into_values();
    if python::method_names(present(this)?).any(|known| known == name) {
        return charged(
            state,
            python::call_method(this, name, Arguments::from_values(&arguments)?),
        );
    }
    this.call_method(state, name, &arguments)
}
