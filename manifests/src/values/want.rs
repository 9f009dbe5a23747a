//! Declared fields in the form in which the engine compares them, which is the same for every type.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use super::Digest;

pub(crate) const SENSITIVE: &str = "(sensitive)";

const MAX_LISTED: usize = 30;

/// A declared or observed value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Value {
    Text(String),
    Flag(bool),
    Number(u32),
    Set(BTreeSet<String>),
    Content(Digest),
    /// The files of a tree that are not as declared, each with a mark for how it differs.
    Differences(BTreeSet<String>),
    /// A secret, or sensitive content. The provider compares it in place and passes on only the
    /// result. Not even a digest is kept, so there is nothing here that could be printed.
    #[serde(serialize_with = "conceal")]
    Sensitive {
        as_declared: bool,
    },
}

fn conceal<S: serde::Serializer>(_: &bool, output: S) -> Result<S::Ok, S::Error> {
    output.serialize_str(SENSITIVE)
}

impl Value {
    /// Whether the value stands for content that is too long or too secret to show.
    pub fn is_opaque(&self) -> bool {
        matches!(self, Self::Content(_) | Self::Sensitive { .. })
    }

    pub fn text(value: impl fmt::Display) -> Self {
        Self::Text(value.to_string())
    }
}

/// A list or an object becomes its JSON text, so that the order of a list's items counts.
impl From<&serde_json::Value> for Value {
    fn from(json: &serde_json::Value) -> Self {
        match json {
            serde_json::Value::String(text) => Self::text(text),
            serde_json::Value::Bool(flag) => Self::Flag(*flag),
            other => (other.as_u64().and_then(|number| number.try_into().ok()))
                .map_or_else(|| Self::text(other), Self::Number),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) if text.is_empty() => f.write_str("\"\""),
            Self::Text(text) => text.fmt(f),
            Self::Sensitive { .. } => f.write_str(SENSITIVE),
            Self::Flag(flag) => flag.fmt(f),
            Self::Number(number) => number.fmt(f),
            Self::Set(set) | Self::Differences(set) if set.len() > MAX_LISTED => {
                let first = Vec::from_iter(set.iter().take(MAX_LISTED).cloned()).join(", ");
                write!(f, "[{first} and {} more]", set.len() - MAX_LISTED)
            }
            Self::Set(set) | Self::Differences(set) => {
                write!(f, "[{}]", Vec::from_iter(set.iter().cloned()).join(", "))
            }
            Self::Content(digest) => write!(f, "sha256:{:.12}", digest.hex()),
        }
    }
}

/// The way in which an observed value is compared with a declared value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rule {
    Equal,
    /// The observed set must contain the declared set.
    AtLeast,
    /// The values must be equal, but the field is set only at creation. A difference is reported
    /// and left alone.
    Fixed,
}

/// One declared field.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Want {
    pub field: &'static str,
    pub value: Value,
    pub rule: Rule,
}

impl Want {
    pub fn new(field: &'static str, value: Value) -> Self {
        Self { field, value, rule: Rule::Equal }
    }

    /// Wants every file of a tree to be as declared.
    pub(crate) fn whole_tree() -> Self {
        Self::new("files", Value::Differences(BTreeSet::new()))
    }

    pub(crate) fn text(field: &'static str, value: Option<impl fmt::Display>) -> Option<Self> {
        value.map(|value| Self::new(field, Value::text(value)))
    }

    pub(crate) fn flag(field: &'static str, value: Option<bool>) -> Option<Self> {
        value.map(|value| Self::new(field, Value::Flag(value)))
    }

    pub(crate) fn fixed(field: &'static str, value: Option<u32>) -> Option<Self> {
        value.map(|value| Self { field, value: Value::Number(value), rule: Rule::Fixed })
    }

    pub fn is_met_by(&self, observed: &Value) -> bool {
        match (self.rule, &self.value, observed) {
            (Rule::AtLeast, Value::Set(wanted), Value::Set(held)) => wanted.is_subset(held),
            (.., Value::Sensitive { as_declared }) => *as_declared,
            _ => self.value == *observed,
        }
    }
}
