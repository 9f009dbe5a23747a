//! Reads a tree into the types that derive `Deserialize`.
//!
//! The wanted type decides what a scalar means, so `1.10` stays `1.10` in a text field.

use std::fmt;

use serde::de::value::{StrDeserializer, StringDeserializer};
use serde::de::{self, DeserializeOwned, DeserializeSeed, Visitor};

use super::{Entry, Node, ScalarType, Shape, SmallString};
use crate::diagnostic::{Diagnostic, MAX_SHOWN_ERRORS, Span, quoted, suggest};

/// Ansible's names for some fields, each with the field that was probably meant.
const FOR_ANSIBLE_USERS: [(&str, &str); 11] = [
    ("dest", "path"),
    ("src", "source"),
    ("src", "device"),
    ("regexp", "match"),
    ("line", "value"),
    ("option", "key"),
    ("cmd", "apply"),
    ("chdir", "directory"),
    ("opts", "options"),
    ("append", "memberOf"),
    ("ignoreerrors", "optional"),
];

pub(crate) fn read<T: DeserializeOwned>(node: &Node) -> Result<T, Diagnostic> {
    T::deserialize(NodeDeserializer { node, skip: &[] })
        .map_err(|error| error.into_diagnostic(&node.span))
}

/// Reads a map. It continues after each bad key, so that all the map's errors are reported at once.
pub(crate) fn read_fields<T: DeserializeOwned>(
    node: &Node,
    skip: &[&str],
    errors: &mut Vec<Diagnostic>,
) -> Option<T> {
    let mut skip: Vec<SmallString> = skip.iter().map(|&key| key.into()).collect();
    let mut clean = true;
    while skip.len() <= MAX_SHOWN_ERRORS {
        let mut error = match T::deserialize(NodeDeserializer { node, skip: &skip }) {
            Ok(value) => return clean.then_some(value),
            Err(error) => error,
        };
        let key = error.key.take();
        // After a misspelt key, a "missing" error would only report the same mistake again.
        if key.is_some() || clean {
            errors.push(error.into_diagnostic(&node.span));
        }
        skip.push(key?);
        clean = false;
    }
    None
}

/// Returns the keys of a struct in declaration order. serde lists them when it refuses an unknown
/// key.
pub(crate) fn field_names<T: DeserializeOwned>() -> &'static [&'static str] {
    let unknown = de::value::MapDeserializer::<_, Error>::new([("", "")].into_iter());
    T::deserialize(unknown).err().map_or(&[], |error| error.valid)
}

#[derive(Debug, Default)]
struct Error {
    message: String,
    help: Option<String>,
    span: Option<Span>,
    /// The outermost key under which the error was found.
    key: Option<SmallString>,
    /// The valid keys, if the error is about an unknown key.
    valid: &'static [&'static str],
}

impl Error {
    fn new(message: String, help: impl Into<String>) -> Self {
        Self { message, help: Some(help.into()), ..Self::default() }
    }

    fn at(mut self, span: &Span) -> Self {
        self.span.get_or_insert_with(|| span.clone());
        self
    }

    fn under(mut self, entry: &Entry, span: &Span) -> Self {
        self.key = Some(entry.key.clone());
        self.at(span)
    }

    fn into_diagnostic(self, fallback: &Span) -> Diagnostic {
        let diagnostic = self.span.as_ref().unwrap_or(fallback).error(self.message);
        match self.help {
            Some(help) => diagnostic.with_help(help),
            None => diagnostic,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl de::Error for Error {
    /// A second line in the message is the help, as `values::Invalid` writes it.
    fn custom<T: fmt::Display>(message: T) -> Self {
        let message = message.to_string();
        match message.split_once('\n') {
            Some((message, help)) => Self::new(message.into(), help),
            None => Self { message, ..Self::default() },
        }
    }

    fn unknown_field(field: &str, valid: &'static [&'static str]) -> Self {
        let help = match field {
            "when" | "forEach" | "requires" | "during" | "reboot" => {
                format!("`{field}` goes beside `desired`")
            }
            _ => match FOR_ANSIBLE_USERS
                .iter()
                .find(|(theirs, ours)| *theirs == field && valid.contains(ours))
            {
                Some((_, ours)) => format!("did you mean `{ours}`?"),
                None => suggest(field, valid),
            },
        };
        Self { valid, ..Self::new(format!("unknown key {}", quoted(field)), help) }
    }

    fn unknown_variant(variant: &str, valid: &'static [&'static str]) -> Self {
        Self::new(format!("{} is not a valid value here", quoted(variant)), suggest(variant, valid))
    }

    fn missing_field(field: &'static str) -> Self {
        Self::new(format!("`{field}` is missing"), format!("add `{field}:` here"))
    }
}

#[derive(Clone, Copy)]
struct NodeDeserializer<'a> {
    node: &'a Node,
    skip: &'a [SmallString],
}

impl<'a> NodeDeserializer<'a> {
    fn text(self) -> Result<&'a str, Error> {
        match &self.node.shape {
            Shape::Scalar(text, ScalarType::Null) if text.is_empty() => Err(Error::new(
                "this key has no value".into(),
                "add a value (\"\" is empty text), or remove the key",
            )),
            Shape::Scalar(text, _) => Ok(text),
            _ => Err(Error::new(
                format!("expected a single value, but this is {}", self.node.describe()),
                "if it is meant as text, put it in quotes",
            )),
        }
    }
}

impl<'de> de::Deserializer<'de> for NodeDeserializer<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.node.shape {
            Shape::List(_) => self.deserialize_seq(visitor),
            Shape::Map(_) => self.deserialize_map(visitor),
            Shape::Scalar(..) => self.deserialize_str(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.text()?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let text = self.text()?;
        match text.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => visitor.visit_bool(true),
            "false" | "no" | "off" => visitor.visit_bool(false),
            _ => Err(Error::new(
                format!("{} is neither true nor false", quoted(text)),
                "write `true` or `false`",
            )),
        }
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let text = self.text()?;
        visitor.visit_i64(text.parse().map_err(|_| {
            Error::new(format!("{} is not a whole number", quoted(text)), "write digits only")
        })?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.node.shape {
            Shape::Scalar(_, ScalarType::Unset) => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.node.is_null() {
            // Null is refused, because taking it for an empty list could remove a user from every
            // group.
            return Err(Error::new(
                "this list has no value".into(),
                "write `[]` for an empty list",
            ));
        }
        visitor.visit_seq(Items(self.node.items().iter()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if !matches!(self.node.shape, Shape::Map(_)) && !self.node.is_null() {
            return Err(Error::new(
                format!("expected keys and values, but this is {}", self.node.describe()),
                "write each as `key: value`, with a space after the colon, on an indented line",
            ));
        }
        visitor.visit_map(Entries { rest: self.node.entries().iter(), skip: self.skip, last: None })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_enum(StringDeserializer::new(self.text()?.to_owned()))
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 u8 u16 u32 u64 f32 f64 char bytes byte_buf unit unit_struct tuple
        tuple_struct identifier ignored_any
    }
}

struct Items<'a>(std::slice::Iter<'a, Node>);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some(node) = self.0.next() else { return Ok(None) };
        seed.deserialize(NodeDeserializer { node, skip: &[] })
            .map(Some)
            .map_err(|error| error.at(&node.span))
    }
}

struct Entries<'a> {
    rest: std::slice::Iter<'a, Entry>,
    skip: &'a [SmallString],
    last: Option<&'a Entry>,
}

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.last = self.rest.find(|entry| !self.skip.contains(&entry.key));
        let Some(entry) = self.last else { return Ok(None) };
        seed.deserialize(StrDeserializer::<Error>::new(&entry.key))
            .map(Some)
            .map_err(|error| error.under(entry, &entry.key_span))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let entry = self.last.ok_or_else(|| de::Error::custom("a value without a key"))?;
        seed.deserialize(NodeDeserializer { node: &entry.value, skip: &[] })
            .map_err(|error| error.under(entry, &entry.value.span))
    }
}
