//! Honours or refuses every tag, so that none is dropped in silence.
//!
//! serde_yaml reports a local tag such as `!vault`, but hides a standard one such as `!!binary`.
//! So a file that may have tags is parsed once more, from a copy in which every tag is local.

use std::fmt;
use std::sync::Arc;

use serde::de::{
    self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, VariantAccess, Visitor,
};

use super::{Node, ScalarType, Shape};
use crate::diagnostic::{Diagnostic, MAX_SHOWN_ERRORS, Source, Span, quoted};

const STANDARD_PREFIX: &str = "tag:yaml.org,2002:";

/// Whether some `!` stands where a key or a value could start. Only a parser can be sure of more.
pub(super) fn may_be_in(text: &str) -> bool {
    text.match_indices('!').any(|(at, _)| {
        let (before, after) = text.split_at(at);
        let trimmed = before.trim_end_matches([' ', '\t']);
        let is_apart = trimmed.len() < before.len();
        let is_at_a_start = match trimmed.as_bytes() {
            [] | [.., b'\n' | b'\r' | b'[' | b'{' | b',' | b'?'] => true,
            [.., b'"' | b'\'' | b']' | b'}', b':'] => true,
            [.., b':' | b'-'] => is_apart,
            _ => is_apart && ends_with_an_anchor(trimmed),
        };
        is_at_a_start && !after.starts_with("! ")
    })
}

fn ends_with_an_anchor(text: &str) -> bool {
    text.trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-')
        .ends_with('&')
}

/// Applies the tags in `source` to its `documents`, and removes each document with a refused tag.
pub(super) fn apply(source: &Arc<Source>, documents: &mut Vec<Node>, errors: &mut Vec<Diagnostic>) {
    let start = Span::new(source, 0, 0);
    if let Some(directive) = source.text.lines().find(|line| line.starts_with("%TAG")) {
        let error = start.find(directive).error("`%TAG` is not supported");
        errors.push(error.with_help("remove this line, and the tags that use it"));
        return documents.clear();
    }
    let copy = source.text.replace("!!", "!~").replace("!<", "!<!*");
    let mut parsed = serde_yaml::Deserializer::from_str(&copy);
    documents.retain_mut(|node| {
        let (span, mut refusals) = (node.span.clone(), Vec::new());
        let walk = Walk { node, is_key: false, refusals: &mut refusals };
        if let Some(Err(error)) = parsed.next().map(|document| walk.deserialize(document)) {
            let error = span.error(format!("can't read the tags of this document: {error}"));
            refusals.push(error.with_help("remove the tags"));
        }
        let is_clean = refusals.is_empty();
        errors
            .extend(refusals.into_iter().take((MAX_SHOWN_ERRORS + 1).saturating_sub(errors.len())));
        is_clean
    });
}

/// Returns a tag of the copy as the user would write it.
fn original(tag: &str) -> String {
    match (tag.strip_prefix('~'), tag.strip_prefix('*')) {
        (Some(name), _) => format!("!!{name}"),
        (_, Some(uri)) if uri.starts_with('!') => uri.into(),
        (_, Some(uri)) => uri
            .strip_prefix(STANDARD_PREFIX)
            .map_or_else(|| format!("!<{uri}>"), |name| format!("!!{name}")),
        _ if tag == "!" => tag.into(),
        _ => format!("!{tag}"),
    }
}

/// Gives a node the meaning of its tag. The error is the advice for a tag that is refused.
fn honour(tag: &str, node: &mut Node, is_key: bool) -> Result<(), &'static str> {
    let is_merge_key = is_key && node.text() == Some("<<");
    match (tag, &mut node.shape) {
        ("!!str" | "!unsafe", Shape::Scalar(_, scalar_type)) if !is_merge_key => {
            *scalar_type = if tag == "!unsafe" { ScalarType::Filled } else { ScalarType::Text };
            // Text that its span covers would count as unquoted, and `yes` would be a boolean.
            node.span = node.span.start();
        }
        ("!unsafe", Shape::List(_) | Shape::Map(_)) => {
            node.retype(ScalarType::Filled, &|text, _| text.contains('{'));
        }
        ("!!merge", _) if is_merge_key => {}
        ("!!map", Shape::Map(_)) | ("!!seq", Shape::List(_)) => {}
        // serde_yaml has checked these values, and has given them their types.
        ("!!int" | "!!bool" | "!!null", Shape::Scalar(..)) if !is_key => {}
        ("!!float", Shape::Scalar(text, _)) if !is_key && is_plain_decimal(text) => {}
        _ => return Err(advice(tag)),
    }
    Ok(())
}

fn is_plain_decimal(text: &str) -> bool {
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|it| it.is_ascii_digit());
    let parts = text.trim_start_matches(['-', '+']).split_once('.');
    parts.is_some_and(|(whole, fraction)| is_digits(whole) && is_digits(fraction))
}

fn advice(tag: &str) -> &'static str {
    match tag {
        "!!binary" => "decode the bytes into a file, and name that file as a File's `source`",
        "!vault" | "!vault-encrypted" => {
            "datum can't decrypt it; put the secret on the host, and use `{{ secrets.NAME }}`"
        }
        "!!float" => "remove the tag, and write the number with a decimal point, as in `1.0`",
        "!!timestamp" => "remove the tag, and put the date in quotes",
        "!!set" => "remove the tag, and write a list",
        "!!omap" | "!!pairs" => "remove the tag, and write a map or a list",
        "!include" | "!env" | "!ENV" => "remove the tag, and use a variable or a `source` file",
        _ if tag.starts_with("!!") || tag.starts_with("!<") => {
            "remove the tag, and write a plain value, list or map"
        }
        _ => "if the `!` is part of the text, put the value in quotes",
    }
}

/// Walks the copy beside the tree of the original.
struct Walk<'a> {
    node: &'a mut Node,
    is_key: bool,
    refusals: &'a mut Vec<Diagnostic>,
}

impl<'de> DeserializeSeed<'de> for Walk<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! untagged_scalars {
    ($($method:ident($($value:ty)?),)*) => {$(
        fn $method<E: de::Error>(self $(, _: $value)?) -> Result<(), E> {
            Ok(())
        }
    )*};
}

impl<'de> Visitor<'de> for Walk<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the same document")
    }

    untagged_scalars! {
        visit_unit(), visit_none(), visit_bool(bool), visit_i64(i64), visit_u64(u64),
        visit_i128(i128), visit_u128(u128), visit_f64(f64), visit_str(&str),
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        if let Shape::List(items) = &mut self.node.shape {
            for node in items {
                list.next_element_seed(Walk { node, is_key: false, refusals: self.refusals })?;
            }
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Shape::Map(entries) = &mut self.node.shape else { return Ok(()) };
        for entry in entries {
            let shape = Shape::Scalar(entry.key.clone(), ScalarType::Text);
            let mut key = Node { span: entry.key_span.clone(), shape };
            map.next_key_seed(Walk { node: &mut key, is_key: true, refusals: self.refusals })?;
            entry.key_span = key.span;
            let node = &mut entry.value;
            map.next_value_seed(Walk { node, is_key: false, refusals: self.refusals })?;
        }
        Ok(())
    }

    fn visit_enum<A: de::EnumAccess<'de>>(self, tagged: A) -> Result<(), A::Error> {
        let (tag, value) = tagged.variant::<String>()?;
        let tag = original(&tag);
        let Err(help) = honour(&tag, self.node, self.is_key) else {
            return value.newtype_variant_seed(self);
        };
        if self.refusals.len() <= MAX_SHOWN_ERRORS {
            let message =
                format!("{} is not one of the YAML tags that datum accepts here", quoted(&tag));
            self.refusals.push(self.node.span.error(message).with_help(help));
        }
        value.newtype_variant::<IgnoredAny>().map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::may_be_in;

    #[test]
    fn an_exclamation_mark_in_ordinary_text_costs_no_second_parse() {
        for text in ["a: Hello!", "a: |\n  #!/bin/sh\n  if ! x; [ a != b ]", "a: HIGH:!aNULL"] {
            assert!(!may_be_in(text), "{text}");
        }
    }
}
