//! What Python does with a value, for MiniJinja's values. Operators and filters both build on it.
//!
//! A list is any value of the kind `Seq` or `Iterable`, a tuple is MiniJinja's `Tuple`, and a dict is
//! any value of the kind `Map`. A number may be an object, so read it with [`Number::of`].

mod arguments;
mod compare;
mod containers;
mod format;
mod lookup;
mod methods;
mod missing;
mod number;
mod operators;
mod percent;
mod print;
mod text_methods;

use minijinja::value::{Object, ObjectRepr, Tuple, ValueKind};
use minijinja::{Error, ErrorKind, Value};

pub(crate) use self::arguments::{Arguments, float, integer, optional, size, text};
pub(crate) use self::compare::{Direction, compare, contains, equal, sorted};
pub(crate) use self::containers::{Dict, List, View, address, hashable};
pub(crate) use self::lookup::{attribute, item};
pub(crate) use self::methods::{call_method, entries, method_names};
pub(crate) use self::missing::{Missing, Unavailable, Unknown};
pub(crate) use self::number::{AsTyped, Number};
pub(crate) use self::operators::{Operator, negate, slice};
pub(crate) use self::percent::{float_digits, integer_digits, percent_format};
pub(crate) use self::print::{float_repr, repr, str};
pub(crate) use self::text_methods::lines;

/// A template can nest one list many times at almost no cost, so each walk over a value is bounded.
pub(crate) const MAX_DEPTH: usize = 64;
pub(crate) const MAX_ITEMS: usize = 1_000_000;
/// No operation builds a text that is longer than the largest output.
pub(crate) const MAX_TEXT_BYTES: usize = 16 << 20;

pub(crate) fn invalid(why: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, why.to_string())
}

pub(crate) fn unsupported(what: impl std::fmt::Display) -> Error {
    invalid(format!("{what} is not supported"))
}

pub(crate) fn too_large() -> Error {
    invalid("this value is too deep or too large to write out")
}

/// The result of `a if b` when `b` is false. It is not defined, but it prints as nothing.
#[derive(Debug)]
pub(crate) struct Blank;

impl Object for Blank {
    fn repr(self: &std::sync::Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn is_true(self: &std::sync::Arc<Self>) -> bool {
        false
    }

    fn render(self: &std::sync::Arc<Self>, _: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Ok(())
    }
}

/// The value of `omit`.
#[derive(Debug)]
pub(crate) struct Omit;

impl Object for Omit {
    fn repr(self: &std::sync::Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }
}

pub(crate) fn is<T: 'static>(value: &Value) -> bool {
    value.downcast_object_ref::<T>().is_some()
}

/// Returns whether `default` replaces this value, and `is defined` is false for it.
pub(crate) fn is_undefined(value: &Value) -> bool {
    value.is_undefined() || is::<Missing>(value) || is::<Blank>(value)
}

/// Returns Python's `bool(value)`. An undefined value is neither true nor false.
pub(crate) fn is_true(value: &Value) -> Result<bool, Error> {
    present(value).map(Value::is_true)
}

/// Refuses an undefined value, without looking inside a list or a dict.
pub(crate) fn present(value: &Value) -> Result<&Value, Error> {
    match value.kind() {
        ValueKind::Undefined => Err(ErrorKind::UndefinedError.into()),
        ValueKind::Invalid => Err(invalid(value)),
        _ => value
            .downcast_object_ref::<Missing>()
            .map_or(Unavailable::refuse(value), |it| Err(it.error())),
    }
}

/// Refuses a value that has an undefined part, which would otherwise print as null or as nothing.
pub(crate) fn defined(value: &Value) -> Result<&Value, Error> {
    if value.as_object().is_none() {
        return present(value);
    }
    let (mut rest, mut seen) = (vec![(value.clone(), 0)], 0);
    while let Some((each, depth)) = rest.pop() {
        let inner = match present(&each)?.kind() {
            ValueKind::Seq | ValueKind::Iterable => items(&each)?,
            ValueKind::Map => pairs(&each)?.into_iter().map(|(_, value)| value).collect(),
            _ => continue,
        };
        seen += inner.len();
        if depth > MAX_DEPTH || seen > MAX_ITEMS {
            return Err(too_large());
        }
        rest.extend(inner.into_iter().map(|value| (value, depth + 1)));
    }
    Ok(value)
}

/// Returns Python's `list(value)`: a text's characters, a dict's keys or a list's items.
pub(crate) fn items(value: &Value) -> Result<Vec<Value>, Error> {
    match present(value)?.kind() {
        ValueKind::String | ValueKind::Seq | ValueKind::Iterable | ValueKind::Map => {
            let items = Vec::from_iter(value.try_iter()?.take(MAX_ITEMS + 1));
            if items.len() > MAX_ITEMS { Err(too_large()) } else { Ok(items) }
        }
        _ if is::<Blank>(value) => Ok(Vec::new()),
        _ => Err(invalid(format!("{} is not a list, so it has no items", describe(value)))),
    }
}

/// Ansible turns a range or a view of a dict into a list when a filter or `{{ }}` gives it.
pub(crate) fn unrolled(value: &Value) -> Result<Value, Error> {
    if is::<View>(value) { items(value).map(List::of) } else { Ok(value.clone()) }
}

/// Returns the keys and values of a dict, in their order.
pub(crate) fn pairs(value: &Value) -> Result<Vec<(Value, Value)>, Error> {
    let map = present(value)?.as_object().filter(|_| value.kind() == ValueKind::Map);
    let pairs = map.and_then(|map| map.try_iter_pairs()).map(Vec::from_iter);
    pairs.ok_or_else(|| invalid(format!("{} is not a map", describe(value))))
}

pub(crate) fn tuple(items: impl IntoIterator<Item = Value>) -> Value {
    Value::from(Tuple::new(Vec::from_iter(items)))
}

/// Returns whether this is a list, and not a tuple, a range or a view of a dict.
pub(crate) fn is_list(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable)
        && !value.is_tuple()
        && !is::<View>(value)
}

pub(crate) fn is_range(value: &Value) -> bool {
    matches!(value.downcast_object_ref(), Some(View::Range { .. }))
}

/// Names the type of a value for an error, as in "a list". It never quotes the value.
pub(crate) fn describe(value: &Value) -> &'static str {
    match value.kind() {
        ValueKind::Undefined => "an undefined value",
        ValueKind::None => "an empty value",
        ValueKind::Bool => "a boolean",
        ValueKind::String => "text",
        ValueKind::Map => "a map",
        _ if Number::of(value).is_some() => "a number",
        _ if value.is_tuple() => "a tuple",
        _ if is::<View>(value) => "a range or a view of a map",
        ValueKind::Seq | ValueKind::Iterable => "a list",
        _ if is::<Missing>(value) => "an undefined value",
        _ if is::<Omit>(value) => "`omit`",
        _ if is::<Blank>(value) => "the result of an `if` without `else`",
        _ => "a function or an object",
    }
}
