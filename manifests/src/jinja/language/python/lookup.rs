//! Jinja's `value.name` and `value[key]`. What is missing is undefined, and so is any part of it.

use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{Object, ObjectRepr, ValueKind};

use super::{Missing, Number, Unavailable, View, hashable, is, is_undefined, method_names};

/// A method that was named and not called. It is defined, but it can't be printed.
#[derive(Debug)]
struct Method;

impl Object for Method {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }
}

/// Returns the part of `value` at `key`. `written` names that part if it is missing.
pub(crate) fn attribute(value: &Value, key: &Value, written: &Value) -> Value {
    if is::<Missing>(value) || is::<Unavailable>(value) {
        return value.clone();
    }
    if is::<Missing>(key) || is::<Unavailable>(key) {
        return key.clone();
    }
    let is_method = || method_names(value).any(|name| key.as_str() == Some(name));
    item(value, key)
        .or_else(|| is_method().then(|| Value::from_object(Method)))
        .unwrap_or_else(|| Missing::value(written.clone(), key.clone(), Some(value.clone())))
}

pub(crate) fn item(value: &Value, key: &Value) -> Option<Value> {
    let found = match value.kind() {
        _ if is_undefined(value) => None,
        ValueKind::Map | ValueKind::Plain => entry(value, key),
        _ if matches!(value.downcast_object_ref(), Some(View::OfDict { .. })) => None,
        ValueKind::String | ValueKind::Seq | ValueKind::Iterable => match key.as_str() {
            // The results of `groupby` are pairs whose items have these names.
            Some("grouper") if value.is_tuple() => at_index(value, &0.into()),
            Some("list") if value.is_tuple() => at_index(value, &1.into()),
            _ => at_index(value, key),
        },
        _ => None,
    };
    found.filter(|it| !it.is_undefined())
}

fn entry(map: &Value, key: &Value) -> Option<Value> {
    let map = map.as_object()?;
    // A key that YAML reads as a number is also found by its text.
    let by_text = || {
        let text = key.as_str()?;
        let number = text.parse::<i64>().ok().filter(|number| number.to_string() == text)?;
        map.get_value(&number.into())
    };
    map.get_value(&hashable(key).ok()?).or_else(by_text)
}

fn at_index(sequence: &Value, index: &Value) -> Option<Value> {
    let index = i64::try_from(Number::of(index)?.as_int()?).ok()?;
    sequence.get_item(&index.into()).ok()
}
