//! Lists and dicts that a template can change, and Python's ranges and views.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use indexmap::IndexMap;
use minijinja::value::{Enumerator, Object, ObjectRepr, ValueKind};
use minijinja::{Error, Value};

use super::{AsTyped, describe, invalid, present};

/// A list that has `append` and the other methods that change it.
pub(crate) struct List(Mutex<Vec<Value>>);

impl List {
    pub(crate) fn of(items: Vec<Value>) -> Value {
        Value::from_object(Self(Mutex::new(items)))
    }

    /// The guard must be dropped before any item is looked into, because a list can hold itself.
    pub(crate) fn lock(&self) -> MutexGuard<'_, Vec<Value>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("list")
    }
}

impl Object for List {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, index: &Value) -> Option<Value> {
        self.lock().get(index.as_usize()?).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(self.lock().len())
    }
}

/// A dict that has `update` and the other methods that change it.
pub(crate) struct Dict(Mutex<IndexMap<Value, Value>>);

impl Dict {
    /// Each key must have passed through [`hashable`].
    pub(crate) fn of(pairs: impl IntoIterator<Item = (Value, Value)>) -> Value {
        Value::from_object(Self(Mutex::new(pairs.into_iter().collect())))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, IndexMap<Value, Value>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Dict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("dict")
    }
}

impl Object for Dict {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.lock().get(key).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.lock().keys().cloned().collect())
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(self.lock().len())
    }
}

/// Returns a value as the key of a dict. A list or a dict can't be a key.
pub(crate) fn hashable(value: &Value) -> Result<Value, Error> {
    match present(value)?.kind() {
        ValueKind::Seq if value.is_tuple() => {
            let items = value.try_iter()?.map(|item| hashable(&item));
            Ok(super::tuple(items.collect::<Result<Vec<_>, _>>()?))
        }
        ValueKind::Seq | ValueKind::Iterable | ValueKind::Map => {
            Err(invalid(format!("{} can't be the key of a map", describe(value))))
        }
        _ => {
            Ok(value.downcast_object_ref::<AsTyped>().map_or(value.clone(), |it| it.number.into()))
        }
    }
}

/// Something that Python can loop over, but that is not a list.
#[derive(Debug)]
pub(crate) enum View {
    /// The step is never zero.
    Range { start: i64, stop: i64, step: i64 },
    /// The result of the method `keys`, `values` or `items`.
    OfDict { method: &'static str, items: Vec<Value> },
}

impl Object for View {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, index: &Value) -> Option<Value> {
        let index = index.as_usize().filter(|index| Some(*index) < self.enumerator_len())?;
        match &**self {
            Self::Range { start, step, .. } => {
                let number = i128::from(*start) + i128::from(*step) * index as i128;
                Some(super::Number::Int(number).into())
            }
            Self::OfDict { items, .. } => items.get(index).cloned(),
        }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(match **self {
            Self::Range { start, stop, step } => {
                let distance = (i128::from(stop) - i128::from(start)) * i128::from(step.signum());
                let length = distance.max(0).unsigned_abs().div_ceil(step.unsigned_abs().into());
                usize::try_from(length).unwrap_or(usize::MAX)
            }
            Self::OfDict { ref items, .. } => items.len(),
        })
    }
}

/// Returns what identifies a list or a dict, as Python's `id` does.
pub(crate) fn address(value: &Value) -> Option<usize> {
    fn of<T: 'static>(value: &Value) -> Option<usize> {
        value.downcast_object_ref::<T>().map(|object| std::ptr::from_ref(object).addr())
    }
    let of_a_variable = || of::<Vec<Value>>(value).or_else(|| of::<IndexMap<Value, Value>>(value));
    of::<List>(value).or_else(|| of::<Dict>(value)).or_else(of_a_variable)
}
