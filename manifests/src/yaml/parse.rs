//! Builds the tree with serde_yaml.
//!
//! serde_yaml gives neither positions nor the spelling of a number. Positions come from the
//! addresses of the scalars that it borrows from the input. Spellings come from a second parse,
//! which asks for text at just those places. Only a file with an unquoted number, boolean or null
//! is parsed twice.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;

use serde::de::{
    self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, VariantAccess, Visitor,
};

use super::nesting::{self, MAX_DEPTH};
use super::{Entry, Node, ScalarType, Shape, SmallString, maps, syntax_error, tags};
use crate::diagnostic::{Diagnostic, Source, Span};

const MAX_EXPANDED_BYTES: usize = 64 << 20;
/// The estimated memory of a node. It counts towards the limit only after `free_nodes` is used up.
const NODE_BYTES: usize = 96;

/// Returns the file's documents, without the empty ones, and an estimate of their memory in bytes.
/// Parsing stops at the first syntax error.
pub(crate) fn parse(source: &Arc<Source>, errors: &mut Vec<Diagnostic>) -> (Vec<Node>, usize) {
    if let Some(offset) = nesting::too_deep(&source.text) {
        errors.push(too_deep(&Span::new(source, offset, 1)));
        return (Vec::new(), source.text.len());
    }
    let free_nodes = source.text.len() / 6;
    let state = ParseState {
        source,
        last_position: Cell::new((0, 0)),
        bytes: Cell::new(0),
        free_nodes: Cell::new(free_nodes),
        needs_second_parse: Cell::new(false),
        has_a_local_tag: Cell::new(false),
        refusal: Cell::new(None),
    };
    let mut documents = Vec::new();
    for document in serde_yaml::Deserializer::from_str(&source.text) {
        match (BuildNode { state: &state, depth: 0 }).deserialize(document) {
            Ok(node) => documents.push(node),
            Err(error) => {
                errors.push(state.explain(&error));
                // The library's iterator would repeat the error for ever.
                break;
            }
        }
    }
    if state.needs_second_parse.get() {
        let again = serde_yaml::Deserializer::from_str(&source.text);
        for (node, document) in documents.iter_mut().zip(again) {
            if let Err(error) = (FillInText { state: &state, node }).deserialize(document) {
                errors.push(state.explain(&error));
            }
        }
    }
    if state.has_a_local_tag.get() || tags::may_be_in(&source.text) {
        tags::apply(source, &mut documents, errors);
    }
    documents.retain(|document| !document.is_null());
    documents.iter_mut().for_each(|document| maps::normalize(document, errors));
    let free_bytes = (free_nodes - state.free_nodes.get()) * NODE_BYTES;
    (documents, source.text.len() + state.bytes.get() + free_bytes)
}

fn too_deep(span: &Span) -> Diagnostic {
    span.error(format!("this is past the nesting limit of {MAX_DEPTH} levels"))
        .with_help("look for a bracket that is never closed, or an alias inside its own anchor")
}

fn too_large(span: &Span) -> Diagnostic {
    span.error("aliases expand this file past the limit of 64 MiB")
        .with_help("put repeated content in a file and name it with `source`")
}

type Refusal = fn(&Span) -> Diagnostic;

struct ParseState<'a> {
    source: &'a Arc<Source>,
    /// The latest known position, which is used for nodes that have no position of their own.
    last_position: Cell<(usize, usize)>,
    bytes: Cell<usize>,
    /// This many more nodes don't count towards the limit. It starts at about the number of nodes
    /// that a manifest of this size has without aliases.
    free_nodes: Cell<usize>,
    needs_second_parse: Cell<bool>,
    has_a_local_tag: Cell<bool>,
    /// The reason why this module stopped the parser, if it did.
    refusal: Cell<Option<Refusal>>,
}

impl ParseState<'_> {
    fn here(&self) -> Span {
        let (start, len) = self.last_position.get();
        Span::new(self.source, start, len)
    }

    fn locate(&self, borrowed: &str) {
        let start = borrowed.as_ptr().addr().wrapping_sub(self.source.text.as_ptr().addr());
        if start <= self.source.text.len() {
            self.last_position.set((start, borrowed.len()));
        }
    }

    fn refuse<E: de::Error>(&self, why: Refusal) -> E {
        self.refusal.set(Some(why));
        E::custom("refused")
    }

    fn charge<E: de::Error>(&self, text: usize) -> Result<(), E> {
        let free = self.free_nodes.get();
        self.free_nodes.set(free.saturating_sub(1));
        self.bytes.set(self.bytes.get() + text + if free == 0 { NODE_BYTES } else { 0 });
        if self.bytes.get() > MAX_EXPANDED_BYTES { Err(self.refuse(too_large)) } else { Ok(()) }
    }

    fn explain(&self, error: &serde_yaml::Error) -> Diagnostic {
        let span = match error.location() {
            Some(location) => Span::new(self.source, location.index(), 1),
            None => self.here(),
        };
        match self.refusal.take() {
            Some(why) => why(&span),
            None => match error.to_string() {
                text if text.contains("repetition limit") => too_large(&span),
                text => syntax_error::explain(&span, &text),
            },
        }
    }
}

#[derive(Clone, Copy)]
struct BuildNode<'a> {
    state: &'a ParseState<'a>,
    depth: usize,
}

impl BuildNode<'_> {
    fn scalar<E: de::Error>(self, text: &str, scalar_type: ScalarType) -> Result<Node, E> {
        self.state.charge(text.len())?;
        if scalar_type != ScalarType::Text {
            self.state.needs_second_parse.set(true);
        }
        Ok(Node { span: self.state.here(), shape: Shape::Scalar(text.into(), scalar_type) })
    }

    fn inner<E: de::Error>(self) -> Result<Self, E> {
        self.state.charge(0)?;
        if self.depth == MAX_DEPTH {
            return Err(self.state.refuse(too_deep));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }
}

impl<'de> DeserializeSeed<'de> for BuildNode<'_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars_without_text {
    ($($method:ident($($value:ty)?) => $scalar_type:ident,)*) => {$(
        fn $method<E: de::Error>(self $(, _: $value)?) -> Result<Node, E> {
            self.scalar("", ScalarType::$scalar_type)
        }
    )*};
}

impl<'de> Visitor<'de> for BuildNode<'_> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    scalars_without_text! {
        visit_unit() => Null,
        visit_none() => Null,
        visit_bool(bool) => Flag,
        visit_i64(i64) => Number,
        visit_u64(u64) => Number,
        visit_i128(i128) => Number,
        visit_u128(u128) => Number,
        visit_f64(f64) => Number,
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Node, E> {
        self.scalar(text, ScalarType::Text)
    }

    fn visit_borrowed_str<E: de::Error>(self, text: &'de str) -> Result<Node, E> {
        self.state.locate(text);
        self.scalar(text, ScalarType::Text)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Node, A::Error> {
        let (span, inner) = (self.state.here(), self.inner()?);
        let mut items = Vec::new();
        while let Some(item) = list.next_element_seed(inner)? {
            items.push(item);
        }
        items.shrink_to_fit();
        Ok(Node { span, shape: Shape::List(items) })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Node, A::Error> {
        let (span, inner) = (self.state.here(), self.inner()?);
        let mut entries: Vec<Entry> = Vec::new();
        while let Some((key, key_span)) = map.next_key_seed(Text(self.state))? {
            self.state.charge(key.len())?;
            entries.push(Entry { key, key_span, value: map.next_value_seed(inner)? });
        }
        entries.shrink_to_fit();
        // A document has no key of its own to point at, so its first key is used.
        let first = entries.first().filter(|_| self.depth == 0);
        let span = first.map_or(span, |entry| entry.key_span.clone());
        Ok(Node { span, shape: Shape::Map(entries) })
    }

    fn visit_enum<A: de::EnumAccess<'de>>(self, tagged: A) -> Result<Node, A::Error> {
        self.state.has_a_local_tag.set(true);
        tagged.variant::<IgnoredAny>()?.1.newtype_variant_seed(self)
    }
}

/// Reads a scalar as it was typed, with its place.
struct Text<'a>(&'a ParseState<'a>);

impl<'de> DeserializeSeed<'de> for Text<'_> {
    type Value = (SmallString, Span);

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl<'de> Visitor<'de> for Text<'_> {
    type Value = (SmallString, Span);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok((text.into(), self.0.here()))
    }

    fn visit_borrowed_str<E: de::Error>(self, text: &'de str) -> Result<Self::Value, E> {
        self.0.locate(text);
        self.visit_str(text)
    }
}

/// Walks a document beside its finished tree, and fills in the text of numbers, booleans and nulls.
struct FillInText<'a> {
    state: &'a ParseState<'a>,
    node: &'a mut Node,
}

impl<'de> DeserializeSeed<'de> for FillInText<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        match &mut self.node.shape {
            Shape::Scalar(_, ScalarType::Text) => {
                deserializer.deserialize_ignored_any(IgnoredAny).map(drop)
            }
            Shape::Scalar(text, scalar_type) => {
                // serde_yaml doesn't treat an empty document as a scalar, and it has no text
                // anyway.
                let typed = match Text(self.state).deserialize(deserializer) {
                    Err(_) if *scalar_type == ScalarType::Null => return Ok(()),
                    other => other?,
                };
                self.state.charge(typed.0.len())?;
                if !typed.0.is_empty() {
                    (*text, self.node.span) = typed;
                }
                Ok(())
            }
            _ => deserializer.deserialize_any(self),
        }
    }
}

impl<'de> Visitor<'de> for FillInText<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the same document")
    }

    fn visit_enum<A: de::EnumAccess<'de>>(self, tagged: A) -> Result<(), A::Error> {
        tagged.variant::<IgnoredAny>()?.1.newtype_variant_seed(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        if let Shape::List(items) = &mut self.node.shape {
            for node in items {
                list.next_element_seed(FillInText { state: self.state, node })?;
            }
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        if let Shape::Map(entries) = &mut self.node.shape {
            for entry in entries {
                map.next_key::<IgnoredAny>()?;
                map.next_value_seed(FillInText { state: self.state, node: &mut entry.value })?;
            }
        }
        Ok(())
    }
}
