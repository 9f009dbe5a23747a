//! The filters that the default dialect had before it had Ansible's. Their results differ from
//! Ansible's in details, and can't change, because the digests of manifests depend on them.

use std::io;

use minijinja::value::{Kwargs, Rest, ValueOrKwargs};
use minijinja::{Error, State, Value, filters};
use serde::Serialize;
use serde_json::Value as Json;
use serde_json::ser::{Formatter, Serializer};

use super::text::shell_word;
use crate::jinja::language::python::{defined, invalid};

/// Returns the older filter of this name. MiniJinja's `bool` is left out, because it takes the text
/// "false" for true.
pub(super) fn named(name: &str) -> Option<Value> {
    macro_rules! one_of {
        ($($name:ident)*) => {
            match name {
                $(stringify!($name) => Value::from_function(filters::$name),)*
                "count" => Value::from_function(filters::length),
                "d" => Value::from_function(filters::default),
                "e" => Value::from_function(filters::escape),
                "join" => Value::from_function(join),
                "to_json" => Value::from_function(to_json),
                "to_nice_yaml" => Value::from_function(to_nice_yaml),
                "quote" => Value::from_function(quote),
                "comment" => Value::from_function(comment),
                _ => return None,
            }
        };
    }
    Some(one_of! {
        abs attr batch capitalize default dictsort escape first float format groupby indent int items
        last length list lower map max min reject rejectattr replace reverse round safe select
        selectattr slice sort split string sum title trim unique upper zip
    })
}

/// MiniJinja lets an undefined value through when it is inside a list or a map.
fn join(state: &mut State<'_, '_>, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let arguments = arguments.into_values();
    arguments.first().map(defined).transpose()?;
    Value::from_function(filters::join).call(state, &arguments)
}

/// Formats JSON on one line, with a space after each comma and colon, as Python does.
struct PythonStyle;

impl Formatter for PythonStyle {
    fn begin_array_value<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        first: bool,
    ) -> io::Result<()> {
        out.write_all(if first { b"" } else { b", " })
    }

    fn begin_object_key<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        first: bool,
    ) -> io::Result<()> {
        self.begin_array_value(out, first)
    }

    fn begin_object_value<W: ?Sized + io::Write>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b": ")
    }
}

fn to_json(value: &Value) -> Result<String, Error> {
    let mut bytes = Vec::new();
    defined(value)?
        .serialize(&mut Serializer::with_formatter(&mut bytes, PythonStyle))
        .map_err(invalid)?;
    String::from_utf8(bytes).map_err(invalid)
}

fn to_nice_yaml(value: &Value, options: Kwargs) -> Result<String, Error> {
    let indent = options.get::<Option<usize>>("indent")?.unwrap_or(4).clamp(2, 9);
    options.assert_all_used()?;
    let json = serde_json::to_value(defined(value)?).map_err(invalid)?;
    Ok(yaml_lines(&json, indent).join("\n") + "\n")
}

/// Quotes text where needed. serde_yaml leaves `no` and `22:22` bare, which readers of YAML 1.1
/// take for a boolean and a number.
fn yaml_text(text: &str) -> String {
    let words = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let is_plain = text.starts_with(|c: char| c.is_alphabetic() || c == '/')
        && text.chars().all(|c| c.is_alphanumeric() || "/._-@ ".contains(c))
        && !text.ends_with(' ')
        && !words.contains(&&*text.to_lowercase());
    if is_plain { text.into() } else { Json::from(text).to_string() }
}

/// Formats a value as Ansible does: keys are sorted, and a list is not indented below its key.
fn yaml_lines(value: &Json, indent: usize) -> Vec<String> {
    let is_nested = |it: &Json| {
        it.as_object().is_some_and(|it| !it.is_empty())
            || it.as_array().is_some_and(|it| !it.is_empty())
    };
    let (mut lines, margin) = (Vec::new(), " ".repeat(indent));
    match value {
        Json::Object(entries) if is_nested(value) => {
            for (key, value) in entries {
                let (key, inner) = (yaml_text(key), yaml_lines(value, indent));
                if is_nested(value) {
                    let margin = if value.is_array() { "" } else { &margin };
                    lines.extend(
                        [format!("{key}:")]
                            .into_iter()
                            .chain(inner.iter().map(|it| format!("{margin}{it}"))),
                    );
                } else {
                    lines.push(format!("{key}: {}", inner.concat()));
                }
            }
        }
        Json::Array(items) if is_nested(value) => {
            for item in items {
                let dash = format!("{:1$}", "-", if is_nested(item) { indent } else { 2 });
                let margins = [&dash].into_iter().chain(std::iter::repeat(&margin));
                lines.extend(
                    margins
                        .zip(yaml_lines(item, indent))
                        .map(|(margin, it)| format!("{margin}{it}")),
                );
            }
        }
        Json::String(text) => lines.push(yaml_text(text)),
        other => lines.push(other.to_string()),
    }
    lines
}

fn quote(value: &Value) -> Result<String, Error> {
    Ok(shell_word(defined(value)?.to_string()))
}

fn comment(value: &Value, style: Option<&str>, options: Kwargs) -> Result<String, Error> {
    let (opening, usual, closing) = match style.unwrap_or("plain") {
        "plain" => (None, "# ", None),
        "c" => (None, "// ", None),
        "erlang" => (None, "% ", None),
        "cblock" => (Some("/*"), " * ", Some(" */")),
        "xml" => (Some("<!--"), " - ", Some("-->")),
        _ => return Err(invalid("the styles of comment are plain, c, cblock, erlang and xml")),
    };
    let decoration = options.get::<Option<&str>>("decoration")?.unwrap_or(usual);
    options.assert_all_used()?;
    let text = defined(value)?.to_string();
    let lines = [""].into_iter().chain(text.lines()).chain([""]);
    let lines = lines.map(|line| format!("{decoration}{line}").trim_end().to_owned());
    let all = opening.map(String::from).into_iter().chain(lines).chain(closing.map(String::from));
    Ok(Vec::from_iter(all).join("\n"))
}
