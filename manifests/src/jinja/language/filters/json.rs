//! JSON in both directions, laid out as Python lays it out.

use std::fmt::Write as _;

use minijinja::value::ValueKind;
use minijinja::{Error, Value};

use super::{Filter, Outcome, alone};
use crate::jinja::language::python::{
    self, Arguments, Direction, Number, invalid, items, optional, pairs, size, text,
};

pub(super) const ALL: &[(&str, Filter)] = &[
    ("to_json", |it, rest| Style::default().with(rest)?.text_of(it).map(Value::from)),
    ("to_nice_json", |it, mut rest| {
        let by_position = ["indent", "sort_keys"].map(String::from).into_iter();
        rest.named.extend(by_position.zip(std::mem::take(&mut rest.positional)));
        let style = Style { indent: Some(" ".repeat(4)), sorts_keys: true, ..Style::default() };
        style.with(rest)?.text_of(it).map(Value::from)
    }),
    ("tojson", for_html),
    ("from_json", |it, rest| serde_json::from_str(text(alone(it, rest)?)?).map_err(invalid)),
];

#[derive(Default)]
struct Style {
    indent: Option<String>,
    sorts_keys: bool,
    keeps_unicode: bool,
    /// What follows an item, and what follows a key.
    separators: Option<(String, String)>,
}

fn for_html(subject: &Value, arguments: Arguments) -> Outcome {
    let indent = read_indent(&arguments.bind(["indent"], 0)?[0])?;
    let json = Style { indent, sorts_keys: true, ..Style::default() }.text_of(subject)?;
    let escape = |json: String, c: char| json.replace(c, &format!("\\u{:04x}", u32::from(c)));
    Ok(Value::from_safe_string("<>&'".chars().fold(json, escape)))
}

fn read_indent(indent: &Value) -> Result<Option<String>, Error> {
    match indent.as_str() {
        Some(margin) => Ok(Some(margin.into())),
        None => Ok(optional(indent, size)?.map(|width| " ".repeat(width))),
    }
}

impl Style {
    fn with(mut self, mut arguments: Arguments) -> Result<Self, Error> {
        for (name, value) in std::mem::take(&mut arguments.named) {
            match &*name {
                "indent" => self.indent = read_indent(&value)?,
                "sort_keys" => self.sorts_keys = python::is_true(&value)?,
                "ensure_ascii" => self.keeps_unicode = !python::is_true(&value)?,
                "separators" => {
                    let [item, key] = Arguments::of(items(&value)?).bind(["item", "key"], 2)?;
                    self.separators = Some((text(&item)?.into(), text(&key)?.into()));
                }
                "vault_to_text" | "preprocess_unsafe" => {}
                _ => arguments.named.push((name, value)),
            }
        }
        arguments.bind([], 0).map(|[]| self)
    }

    fn text_of(&self, value: &Value) -> Result<String, Error> {
        let mut out = String::new();
        self.write(&mut out, python::defined(value)?, 0)?;
        Ok(out)
    }

    fn write(&self, out: &mut String, value: &Value, depth: usize) -> Result<(), Error> {
        let (brackets, entries): (_, Vec<_>) = match value.kind() {
            ValueKind::String => return self.write_text(out, text(value)?),
            ValueKind::Map => {
                let mut all = pairs(value)?;
                if self.sorts_keys {
                    all = python::sorted(all, Direction::Ascending)?;
                }
                (['{', '}'], all.into_iter().map(|(key, it)| (Some(key), it)).collect())
            }
            _ if python::is_list(value) || value.is_tuple() => {
                (['[', ']'], items(value)?.into_iter().map(|it| (None, it)).collect())
            }
            _ => return scalar(value).map(|text| out.push_str(&text)),
        };
        let usual = (if self.indent.is_some() { "," } else { ", " }, ": ");
        let (after_item, after_key) = self.separators.as_ref().map_or(usual, |(a, b)| (a, b));
        let margin = |depth| self.indent.as_ref().map(|it| format!("\n{}", it.repeat(depth)));
        out.push(brackets[0]);
        for (position, (key, item)) in entries.iter().enumerate() {
            out.push_str(if position == 0 { "" } else { after_item });
            out.extend(margin(depth + 1));
            if let Some(key) = key {
                self.write_text(
                    out,
                    &key.as_str().map_or_else(|| scalar(key), |it| Ok(it.into()))?,
                )?;
                out.push_str(after_key);
            }
            self.write(out, item, depth + 1)?;
        }
        out.extend(margin(depth).filter(|_| !entries.is_empty()));
        out.push(brackets[1]);
        Ok(())
    }

    fn write_text(&self, out: &mut String, text: &str) -> Result<(), Error> {
        for c in serde_json::Value::from(text).to_string().chars() {
            if c < '\x7f' || self.keeps_unicode {
                out.push(c);
            } else {
                c.encode_utf16(&mut [0; 2])
                    .iter()
                    .try_for_each(|unit| write!(out, "\\u{unit:04x}"))?;
            }
        }
        Ok(())
    }
}

/// Writes null, a boolean or a number. YAML spells them the same way.
pub(super) fn scalar(value: &Value) -> Result<String, Error> {
    match (value.kind(), Number::of(value)) {
        (ValueKind::None, _) => Ok("null".into()),
        (ValueKind::Bool, _) => Ok(value.is_true().to_string()),
        (_, Some(number)) if number.to_float().is_finite() => Ok(number.to_string()),
        _ => Err(invalid(format!("{} can't be written in this format", python::describe(value)))),
    }
}
