//! Converts between datum's values and MiniJinja's.

use minijinja::Value;
use minijinja::value::ValueKind;

use super::python::{self, AsTyped, Blank, Number, Omit};
use super::scalars;
use crate::fleet::Dialect;
use crate::jinja::job::{RenderError, RenderErrorKind};
use crate::yaml::Data;

/// The loading process handles a result recursively, so its depth has to be bounded.
const MAX_RESULT_DEPTH: usize = 32;
const MAX_RESULT_BYTES: usize = 128 << 20;

pub(in crate::jinja) fn to_value(data: &Data, dialect: Dialect) -> Value {
    match data {
        Data::Null => Value::from(()),
        Data::Omit => Value::from_object(Omit),
        Data::Text(text) | Data::Computed(text) => Value::from(&**text),
        // An unquoted `no` becomes a boolean, because as text it would count as true.
        Data::Bare(text) => (data.as_flag().map(Value::from).or_else(|| number(text, dialect)))
            .unwrap_or_else(|| Value::from(&**text)),
        Data::List(items) => items.iter().map(|item| to_value(item, dialect)).collect(),
        Data::Map(entries) => Value::from_pairs(
            entries.iter().map(|(key, value)| (to_key(key, dialect), to_value(value, dialect))),
        ),
    }
}

pub(in crate::jinja) fn to_key(key: &Data, dialect: Dialect) -> Value {
    let as_text = || Value::from(key.as_text().unwrap_or_default());
    let value = to_value(key, dialect);
    if dialect == Dialect::Datum || python::is::<AsTyped>(&value) { as_text() } else { value }
}

/// A number such as `1.10` always prints as it was typed. In the default dialect it stays text.
fn number(text: &str, dialect: Dialect) -> Option<Value> {
    if dialect == Dialect::Datum {
        return scalars::number_that_prints_as(text);
    }
    let number = scalars::number(text)?;
    Some(match number.to_string() == text {
        true => number.into(),
        false => Value::from_object(AsTyped { text: text.into(), number }),
    })
}

/// Converts the result of an expression.
pub(in crate::jinja) fn to_data(value: &Value) -> Result<Data, RenderError> {
    convert(value, 0, &mut 0)
}

fn convert(value: &Value, depth: usize, bytes: &mut usize) -> Result<Data, RenderError> {
    *bytes += size_of::<Data>() + value.as_str().map_or(0, str::len);
    if depth > MAX_RESULT_DEPTH || *bytes > MAX_RESULT_BYTES {
        let message = "this value is over the limit of 128 MiB, or of 32 levels";
        return Err(RenderError::stopped(message, "look for a list that is repeated or nested"));
    }
    let mut inner = |value: &Value| convert(value, depth + 1, bytes);
    let items = value.try_iter().into_iter().flatten();
    Ok(match value.kind() {
        ValueKind::None => Data::Null,
        ValueKind::Bool => Data::flag(value.is_true()),
        _ if Number::of(value).is_some() => {
            Data::Bare(python::str(value).unwrap_or_default().into())
        }
        ValueKind::String => Data::text(value.as_str().unwrap_or_default()),
        ValueKind::Seq | ValueKind::Iterable => {
            Data::List(items.map(|item| inner(&item)).collect::<Result<_, _>>()?)
        }
        ValueKind::Map => {
            let entry = |key| Ok((inner(&key)?, inner(&value.get_item(&key).unwrap_or_default())?));
            Data::Map(items.map(entry).collect::<Result<_, RenderError>>()?)
        }
        _ if python::is::<Omit>(value) => Data::Omit,
        _ if python::is::<Blank>(value) => Data::text(""),
        ValueKind::Undefined => {
            let help = "use `default(...)` for a value that may be unset";
            let error = RenderError::new("a part of this value is not defined", help);
            return Err(RenderError { kind: RenderErrorKind::Undefined, ..error });
        }
        _ => return Err(RenderError::new("this is not a value", "call it, or remove it")),
    })
}
