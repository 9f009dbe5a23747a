//! Python's numbers, and numbers that print as they were typed.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{DynObject, Object, ObjectRepr, ValueKind};

/// Python's integers have no limit. A result that doesn't fit here is an error.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Number {
    Int(i128),
    Float(f64),
}

impl Number {
    /// Reads a number, an [`AsTyped`] number or a boolean, which counts as 0 or 1.
    pub(crate) fn of(value: &Value) -> Option<Self> {
        match value.kind() {
            ValueKind::Bool => Some(Self::Int(value.is_true().into())),
            ValueKind::Number if value.is_integer() => value.clone().try_into().ok().map(Self::Int),
            ValueKind::Number => value.clone().try_into().ok().map(Self::Float),
            _ => value.downcast_object_ref::<AsTyped>().map(|it| it.number),
        }
    }

    pub(crate) fn to_float(self) -> f64 {
        match self {
            Self::Int(number) => number as f64,
            Self::Float(number) => number,
        }
    }

    pub(crate) fn as_int(self) -> Option<i128> {
        match self {
            Self::Int(number) => Some(number),
            Self::Float(_) => None,
        }
    }

    /// Returns nothing if one of the two is NaN.
    pub(crate) fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Int(left), Self::Int(right)) => Some(left.cmp(&right)),
            // A large integer is rounded on its way to a float, so a tie is settled as integers.
            (Self::Int(left), Self::Float(right)) => {
                Some((left as f64).partial_cmp(&right)?.then(left.cmp(&(right as i128))))
            }
            (Self::Float(_), Self::Int(_)) => other.compare(self).map(Ordering::reverse),
            (Self::Float(left), Self::Float(right)) => left.partial_cmp(&right),
        }
    }
}

impl From<Number> for Value {
    fn from(number: Number) -> Self {
        match number {
            Number::Int(number) => i64::try_from(number).map_or(number.into(), Self::from),
            Number::Float(number) => number.into(),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Int(number) => number.fmt(f),
            Self::Float(number) => f.write_str(&super::float_repr(number)),
        }
    }
}

/// A number such as `1.10` or `0640`, which calculates as a number but prints as it was typed.
#[derive(Debug)]
pub(crate) struct AsTyped {
    pub(crate) text: String,
    pub(crate) number: Number,
}

impl Object for AsTyped {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn is_true(self: &Arc<Self>) -> bool {
        self.number.to_float() != 0.0
    }

    fn custom_cmp(self: &Arc<Self>, other: &DynObject) -> Option<Ordering> {
        self.number.compare(other.downcast_ref::<Self>()?.number)
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
