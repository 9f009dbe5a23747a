//! The arguments of a call, by position and by name.

use minijinja::value::Kwargs;
use minijinja::{Error, Value};

use super::{Number, describe, invalid, pairs, present};

#[derive(Clone, Default)]
pub(crate) struct Arguments {
    pub(crate) positional: Vec<Value>,
    pub(crate) named: Vec<(String, Value)>,
}

impl Arguments {
    /// Reads MiniJinja's form, in which the named arguments are the last value.
    pub(crate) fn from_values(values: &[Value]) -> Result<Self, Error> {
        let (positional, named) = match values {
            [positional @ .., last] if last.is_kwargs() => (positional, pairs(last)?),
            _ => (values, Vec::new()),
        };
        let named = named.into_iter().map(|(name, value)| (name.to_string(), value));
        Ok(Self { positional: positional.into(), named: named.collect() })
    }

    pub(crate) fn of(positional: impl IntoIterator<Item = Value>) -> Self {
        Self { positional: Vec::from_iter(positional), named: Vec::new() }
    }

    pub(crate) fn into_values(mut self) -> Vec<Value> {
        if !self.named.is_empty() {
            self.positional.push(Kwargs::from_iter(self.named).into());
        }
        self.positional
    }

    /// Whether the argument with this name and position was given, even if it was None.
    pub(crate) fn has(&self, name: &str, position: usize) -> bool {
        position < self.positional.len() || self.named.iter().any(|(each, _)| each == name)
    }

    pub(crate) fn take_named(&mut self, name: &str) -> Option<Value> {
        let position = self.named.iter().position(|(each, _)| each == name)?;
        Some(self.named.remove(position).1)
    }

    /// Returns one value for each parameter. A parameter that was not given is None.
    pub(crate) fn bind<const N: usize>(
        mut self,
        parameters: [&str; N],
        required: usize,
    ) -> Result<[Value; N], Error> {
        let mut positional = std::mem::take(&mut self.positional).into_iter();
        let given = parameters.map(|name| positional.next().or_else(|| self.take_named(name)));
        let missing = given.iter().zip(parameters).take(required).find(|(it, _)| it.is_none());
        match (missing, self.named.first()) {
            (Some((_, name)), _) => Err(invalid(format!("the argument `{name}` is missing"))),
            (_, Some((name, _))) => Err(invalid(format!("the argument `{name}` is not expected"))),
            _ if positional.next().is_some() => Err(invalid("there are too many arguments")),
            _ => Ok(given.map(|value| value.unwrap_or(Value::from(())))),
        }
    }
}

pub(crate) fn text(value: &Value) -> Result<&str, Error> {
    // A version such as `1.10` is more often meant as text than as a number.
    let as_typed = value.downcast_object_ref::<super::AsTyped>().map(|it| it.text.as_str());
    present(value)?
        .as_str()
        .or(as_typed)
        .ok_or_else(|| invalid(format!("expected text, not {}", describe(value))))
}

pub(crate) fn integer(value: &Value) -> Result<i64, Error> {
    let number = Number::of(present(value)?).and_then(Number::as_int);
    (number.and_then(|number| number.try_into().ok()))
        .ok_or_else(|| invalid(format!("expected an integer, not {}", describe(value))))
}

/// Reads an argument that may be None.
pub(crate) fn optional<'a, T>(
    value: &'a Value,
    read: fn(&'a Value) -> Result<T, Error>,
) -> Result<Option<T>, Error> {
    (!value.is_none()).then(|| read(value)).transpose()
}

pub(crate) fn float(value: &Value) -> Result<f64, Error> {
    let number = Number::of(present(value)?).map(Number::to_float);
    number.ok_or_else(|| invalid(format!("expected a number, not {}", describe(value))))
}

/// Reads a length or a count. A negative one counts as zero.
pub(crate) fn size(value: &Value) -> Result<usize, Error> {
    let size = usize::try_from(integer(value)?).unwrap_or(0);
    if size > super::MAX_ITEMS { Err(super::too_large()) } else { Ok(size) }
}
