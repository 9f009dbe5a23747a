//! The filters that people bring with them from Ansible.

use std::io;

use minijinja::value::Kwargs;
use minijinja::{Environment, Error, ErrorKind, Value};
use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use crate::yaml;

pub(super) fn add_to(environment: &mut Environment<'_>) {
    environment.add_filter("to_json", to_json);
    environment.add_filter("to_nice_yaml", to_nice_yaml);
    environment.add_filter("quote", quote);
    environment.add_filter("comment", comment);
}

fn invalid(why: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, why.to_string())
}

/// Written out, an undefined value would pass for null or for nothing.
fn defined(value: &Value) -> Result<&Value, Error> {
    if value.is_undefined() { Err(ErrorKind::UndefinedError.into()) } else { Ok(value) }
}

/// On one line, with a space after each comma and colon, as Python writes it.
struct Spaced;

impl Formatter for Spaced {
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
        .serialize(&mut Serializer::with_formatter(&mut bytes, Spaced))
        .map_err(invalid)?;
    String::from_utf8(bytes).map_err(invalid)
}

fn to_nice_yaml(value: &Value, options: Kwargs) -> Result<String, Error> {
    if options.get::<Option<u32>>("indent")?.is_some_and(|indent| indent != 2) {
        return Err(invalid("to_nice_yaml always indents by 2"));
    }
    options.assert_all_used()?;
    yaml::write(defined(value)?).map_err(invalid)
}

/// One word for a POSIX shell.
fn quote(value: &Value) -> Result<String, Error> {
    let text = defined(value)?.to_string();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_@%+=:,./-".contains(c);
    Ok(match !text.is_empty() && text.chars().all(is_plain) {
        true => text,
        false => format!("'{}'", text.replace('\'', "'\"'\"'")),
    })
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
