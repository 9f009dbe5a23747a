//! The value of a variable, a fact or an expression, without its place in a file.

use serde::{Deserialize, Serialize};

use super::{Entry, Node, ScalarType, Shape, SmallString};
use crate::diagnostic::Span;

/// A value that can be compared, shared between hosts, and sent to the template worker.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Data {
    #[default]
    Null,
    /// Text that was quoted, or that is known to be text.
    Text(SmallString),
    /// A scalar as it was typed without quotes. It may be a number, a boolean or a word.
    Bare(SmallString),
    /// The Jinja of a computed variable.
    Computed(SmallString),
    /// The value of `omit`, which leaves a field undeclared.
    Omit,
    List(Vec<Data>),
    Map(Vec<(Data, Data)>),
}

impl From<&Node> for Data {
    fn from(node: &Node) -> Self {
        match &node.shape {
            Shape::List(items) => Self::List(items.iter().map(Self::from).collect()),
            Shape::Map(entries) => Self::Map(entries.iter().map(Self::of_entry).collect()),
            Shape::Scalar(_, ScalarType::Null | ScalarType::Unset) => Self::Null,
            Shape::Scalar(text, ScalarType::Computed) => Self::Computed(text.clone()),
            Shape::Scalar(text, ScalarType::Number | ScalarType::Flag) => Self::Bare(text.clone()),
            Shape::Scalar(text, ScalarType::Filled) => Self::Text(text.clone()),
            // Digits that YAML takes for text have the tag `!!str`.
            Shape::Scalar(text, _) if node.is_unquoted() && !is_plain_integer(text) => {
                Self::Bare(text.clone())
            }
            Shape::Scalar(text, _) => Self::Text(text.clone()),
        }
    }
}

impl From<&serde_json::Value> for Data {
    fn from(json: &serde_json::Value) -> Self {
        use serde_json::Value;
        match json {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::flag(*flag),
            Value::Number(number) => Self::Bare(number.to_string().into()),
            Value::String(text) => Self::text(text),
            Value::Array(items) => Self::List(items.iter().map(Self::from).collect()),
            Value::Object(entries) => {
                Self::Map(entries.iter().map(|(key, it)| (Self::text(key), it.into())).collect())
            }
        }
    }
}

fn is_plain_integer(text: &str) -> bool {
    text.parse::<i64>().is_ok_and(|number| number.to_string() == text)
}

impl Data {
    pub(crate) fn text(text: &str) -> Self {
        Self::Text(text.into())
    }

    /// A boolean, spelt as Jinja prints it.
    pub(crate) fn flag(flag: bool) -> Self {
        Self::Bare(if flag { "True" } else { "False" }.into())
    }

    pub(crate) fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self::Map(entries.into_iter().map(|(key, value)| (Self::text(key), value)).collect())
    }

    fn of_entry(entry: &Entry) -> (Self, Self) {
        (Self::of_key(entry), (&entry.value).into())
    }

    pub(crate) fn of_key(entry: &Entry) -> Self {
        let is_bare = entry.key_span.covers(&entry.key) && !entry.key_span.follows_a_quote();
        let key = if is_bare { Self::Bare } else { Self::Text };
        key(entry.key.clone())
    }

    /// A number that would print differently, such as `1.10`, stays text.
    pub(crate) fn to_json(&self) -> serde_json::Value {
        use serde_json::Value;
        match self {
            Self::Null | Self::Omit => Value::Null,
            Self::List(items) => items.iter().map(Self::to_json).collect(),
            Self::Map(entries) => {
                entries.iter().map(|(key, it)| (key.one_line(), it.to_json())).collect()
            }
            Self::Text(text) | Self::Computed(text) => text.as_str().into(),
            Self::Bare(text) => {
                let number =
                    text.parse().ok().map(Value::Number).filter(|it| it.to_string() == *text);
                self.as_flag().map(Value::Bool).or(number).unwrap_or_else(|| text.as_str().into())
            }
        }
    }

    pub(crate) fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Bare(text) => Some(text),
            _ => None,
        }
    }

    /// Returns the value of a word for true or false, such as `yes`, if it was not in quotes.
    pub(crate) fn as_flag(&self) -> Option<bool> {
        let Self::Bare(word) = self else { return None };
        let is_any = |words: [&str; 3]| words.iter().any(|it| word.eq_ignore_ascii_case(it));
        if is_any(["true", "yes", "on"]) {
            return Some(true);
        }
        is_any(["false", "no", "off"]).then_some(false)
    }

    pub(crate) fn entries(&self) -> &[(Self, Self)] {
        match self {
            Self::Map(entries) => entries,
            _ => &[],
        }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|(own, _)| own.as_text() == Some(key)).map(|(_, value)| value)
    }

    /// Returns the value at a dotted path, such as `a.b`.
    pub(crate) fn at(&self, path: &str) -> Option<&Self> {
        let nested = || path.split_once('.').and_then(|(key, rest)| self.get(key)?.at(rest));
        self.get(path).or_else(nested)
    }

    pub(crate) fn has_computed_part(&self) -> bool {
        match self {
            Self::Computed(_) => true,
            Self::List(items) => items.iter().any(Self::has_computed_part),
            Self::Map(entries) => entries.iter().any(|(_, value)| value.has_computed_part()),
            _ => false,
        }
    }

    /// Estimates the memory that this takes as a [`Node`], in bytes.
    pub(crate) fn size_in_memory(&self) -> usize {
        let of_entry = |(key, value): &(Self, Self)| key.size_in_memory() + value.size_in_memory();
        size_of::<Node>()
            + match self {
                Self::List(items) => items.iter().map(Self::size_in_memory).sum(),
                Self::Map(entries) => entries.iter().map(of_entry).sum(),
                scalar => scalar.as_text().map_or(0, str::len),
            }
    }

    /// Formats the value on one line, as in YAML's flow style.
    pub(crate) fn one_line(&self) -> String {
        let entry = |(key, it): &(Self, Self)| format!("{}: {}", key.one_line(), it.one_line());
        match self {
            Self::Null => "null".into(),
            Self::Omit => "omit".into(),
            Self::Text(text) | Self::Bare(text) | Self::Computed(text) => text.to_string(),
            Self::List(all) => {
                format!("[{}]", Vec::from_iter(all.iter().map(Self::one_line)).join(", "))
            }
            Self::Map(all) => format!("{{{}}}", Vec::from_iter(all.iter().map(entry)).join(", ")),
        }
    }

    pub(crate) fn describe(&self) -> &'static str {
        match self {
            Self::Null => "empty",
            Self::Omit => "`omit`",
            Self::List(_) => "a list",
            Self::Map(_) => "a map",
            Self::Text(_) | Self::Computed(_) => "text",
            Self::Bare(_) if self.as_flag().is_some() => "a boolean",
            Self::Bare(text) if text.parse::<f64>().is_ok() => "a number",
            Self::Bare(_) => "text",
        }
    }

    /// Returns the type that a scalar has once it has been filled into a field.
    pub(crate) fn scalar_type(&self) -> ScalarType {
        match self.to_json() {
            serde_json::Value::Bool(_) => ScalarType::Flag,
            serde_json::Value::Number(_) => ScalarType::Number,
            _ => ScalarType::Filled,
        }
    }

    /// Returns the value as if it had been written at `span`. Omitted values are left out.
    pub(crate) fn to_node(&self, span: &Span) -> Option<Node> {
        let entry = |(key, value): &(Self, Self)| {
            let (key, key_span) = (key.as_text().unwrap_or_default().into(), span.clone());
            Some(Entry { key, key_span, value: value.to_node(span)? })
        };
        let shape = match self {
            Self::Omit => return None,
            Self::Null => Shape::Scalar(SmallString::default(), ScalarType::Null),
            Self::Text(text) | Self::Bare(text) | Self::Computed(text) => {
                Shape::Scalar(text.clone(), self.scalar_type())
            }
            Self::List(items) => {
                Shape::List(items.iter().filter_map(|item| item.to_node(span)).collect())
            }
            Self::Map(entries) => Shape::Map(entries.iter().filter_map(entry).collect()),
        };
        Some(Node { span: span.clone(), shape })
    }
}
