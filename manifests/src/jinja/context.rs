//! The variables and secrets that a template can read.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use minijinja::value::{Enumerator, Object};
use minijinja::{Error, ErrorKind, Value};
use serde::{Deserialize, Serialize};

use crate::fleet::Host;
use crate::values::SecretName;
use crate::yaml::{self, Node, ScalarType, Shape};

/// Returns a secret's text, or the reason why it can't be read.
pub type SecretReader = Arc<dyn Fn(&SecretName) -> Result<String, String> + Send + Sync>;

/// Something that a running template needs, and that only the loading process can read.
#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Template(String),
    Secret(SecretName),
}

/// Answers a request with the text, with `None` if there is no such template, or with an error.
pub(super) type Inputs = Arc<dyn Fn(Request) -> Result<Option<String>, String> + Send + Sync>;

/// The variables that every template of one host sees.
#[derive(Debug, Default)]
pub(crate) struct Variables {
    pub(super) host: String,
    pub(super) labels: Value,
    pub(super) vars: Value,
}

impl Variables {
    pub(crate) fn of(host: &Host) -> Self {
        let no_vars = || Value::from_pairs::<_, &str, &str>([]);
        Self {
            host: host.name.clone(),
            labels: Value::from_pairs(&host.labels),
            vars: host.vars.as_ref().map_or_else(no_vars, value_of),
        }
    }
}

/// Converts YAML for Jinja. A scalar becomes a number only if the number prints as it was typed, so
/// `1.10` stays text.
fn value_of(node: &Node) -> Value {
    match &node.shape {
        Shape::List(items) => items.iter().map(value_of).collect(),
        Shape::Map(entries) => {
            Value::from_pairs(entries.iter().map(|it| (&*it.key, value_of(&it.value))))
        }
        Shape::Scalar(_, ScalarType::Null | ScalarType::Unset) => Value::from(()),
        Shape::Scalar(text, ScalarType::Number) => {
            let number = text
                .parse::<i64>()
                .map(Value::from)
                .or_else(|_| text.parse::<f64>().map(Value::from));
            number
                .ok()
                .filter(|it| it.to_string() == **text)
                .unwrap_or_else(|| Value::from(&**text))
        }
        // An unquoted `no` becomes a boolean, because as text it would count as true.
        Shape::Scalar(text, _) => {
            let flag = yaml::read::<bool>(node).ok().filter(|_| node.is_unquoted());
            flag.map_or_else(|| Value::from(&**text), Value::from)
        }
    }
}

/// The names that a template has asked for.
#[derive(Debug, Default)]
pub(super) struct UsedNames(Mutex<BTreeSet<String>>);

impl UsedNames {
    fn note(&self, name: &str) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(name.into());
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }
}

/// A map that records which of its keys a template uses.
#[derive(Debug)]
pub(super) struct TrackedVars(pub(super) Value, pub(super) Arc<UsedNames>);

impl Object for TrackedVars {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.1.note(key.as_str()?);
        self.0.get_item(key).ok().filter(|value| !value.is_undefined())
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.0.try_iter().map(Iterator::collect).unwrap_or_default())
    }
}

/// The `secrets` object. A template can ask for a secret by name, but can't list the secrets.
pub(super) struct Secrets {
    inputs: Inputs,
    /// Values are cached, so that a loop reads a secret only once.
    known: Mutex<BTreeMap<String, Value>>,
}

impl Secrets {
    pub(super) fn new(inputs: Inputs) -> Self {
        Self { inputs, known: Mutex::default() }
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("secrets")
    }
}

impl Object for Secrets {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let name = key.as_str()?.parse::<SecretName>().ok()?;
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let entry = known.entry(name.to_string());
        let value = entry.or_insert_with(|| match (self.inputs)(Request::Secret(name)) {
            Ok(Some(text)) => text.into(),
            _ => Error::new(ErrorKind::InvalidOperation, "a secret can't be read").into(),
        });
        Some(value.clone())
    }
}
