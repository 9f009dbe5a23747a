//! Values that stand for something missing, and remember its name for an error.

use std::sync::Arc;

use minijinja::value::{Object, ObjectRepr};
use minijinja::{Error, ErrorKind, Value};

#[derive(Debug)]
pub(crate) struct Missing {
    /// The expression as it was written, such as `db.port`.
    written: Value,
    unknown: Unknown,
}

/// A name that was not found. It is the source of the error for an undefined value.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the name is not defined")]
pub(crate) struct Unknown {
    pub(crate) name: Value,
    /// The value that lacks the name. A variable has none.
    pub(crate) parent: Option<Value>,
}

impl Missing {
    pub(crate) fn value(written: Value, name: Value, parent: Option<Value>) -> Value {
        Value::from_object(Self { written, unknown: Unknown { name, parent } })
    }

    pub(crate) fn error(&self) -> Error {
        Error::new(ErrorKind::UndefinedError, format!("`{}` is undefined", self.written))
            .with_source(self.unknown.clone())
    }
}

impl Object for Missing {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn is_true(self: &Arc<Self>) -> bool {
        false
    }
}

/// A value that Ansible would have, and datum lacks. A template may pass it along, as the fallback
/// of a `default` that isn't needed, but any use of it is an error.
#[derive(Debug)]
pub(crate) struct Unavailable(String);

impl Unavailable {
    /// `what` is the subject of the error's sentence.
    pub(crate) fn value(what: String) -> Value {
        Value::from_object(Self(what))
    }

    pub(crate) fn refuse(value: &Value) -> Result<&Value, Error> {
        value.downcast_object_ref::<Self>().map_or(Ok(value), |it| Err(super::unsupported(&it.0)))
    }
}

impl Object for Unavailable {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }
}
