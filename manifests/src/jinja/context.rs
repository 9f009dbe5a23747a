//! What a template is given.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use minijinja::value::{Enumerator, Object};
use minijinja::{Error, ErrorKind, Value};

use crate::values::SecretName;
use crate::yaml::{Node, Reading, Shape};

/// Gives a secret's text, or why it can't be had.
pub type SecretReader = Arc<dyn Fn(&SecretName) -> Result<String, String> + Send + Sync>;

/// A scalar is a number or a flag only where that loses nothing of what was typed.
pub(super) fn value_of(node: &Node) -> Value {
    match &node.shape {
        Shape::List(items) => items.iter().map(value_of).collect(),
        Shape::Map(entries) => {
            Value::from_pairs(entries.iter().map(|it| (&*it.key, value_of(&it.value))))
        }
        Shape::Scalar(_, Reading::Null | Reading::Unset) => Value::from(()),
        Shape::Scalar(text, Reading::Number) => {
            let number = text
                .parse::<i64>()
                .map(Value::from)
                .or_else(|_| text.parse::<f64>().map(Value::from));
            number
                .ok()
                .filter(|it| it.to_string() == **text)
                .unwrap_or_else(|| Value::from(&**text))
        }
        // As text, `no` would count as true.
        Shape::Scalar(text, _) => {
            node.as_bare_flag().map_or_else(|| Value::from(&**text), Value::from)
        }
    }
}

/// The names that a template has asked for.
#[derive(Debug, Default)]
pub(super) struct Asked(Mutex<BTreeSet<String>>);

impl Asked {
    fn note(&self, name: &str) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(name.into());
    }

    pub(super) fn names(&self) -> BTreeSet<String> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

/// A map that notes which of its keys are used.
#[derive(Debug)]
pub(super) struct Vars(pub(super) Value, pub(super) Arc<Asked>);

impl Object for Vars {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.1.note(key.as_str()?);
        self.0.get_item(key).ok().filter(|value| !value.is_undefined())
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.0.try_iter().map(Iterator::collect).unwrap_or_default())
    }
}

/// They can be asked for by name, and not listed.
pub(super) struct Secrets {
    pub(super) read: SecretReader,
    pub(super) asked: Asked,
    /// The first that couldn't be had. No `default` in the template makes up for it.
    pub(super) fault: Mutex<Option<String>>,
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("secrets")
    }
}

impl Object for Secrets {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let name = key.as_str()?.parse::<SecretName>().ok()?;
        self.asked.note(&name.to_string());
        Some((self.read)(&name).map(Value::from).unwrap_or_else(|why| {
            self.fault.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(why);
            Error::new(ErrorKind::InvalidOperation, "a secret can't be read").into()
        }))
    }
}
