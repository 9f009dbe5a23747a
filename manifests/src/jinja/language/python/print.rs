//! Python's `str` and `repr`.

use std::fmt::Write;

use minijinja::value::ValueKind;
use minijinja::{Error, Value};

use super::{
    AsTyped, Blank, MAX_DEPTH, MAX_TEXT_BYTES, Number, View, describe, invalid, is, items, pairs,
    present, too_large,
};

/// Returns Python's `str(value)`. An undefined part is an error.
pub(crate) fn str(value: &Value) -> Result<String, Error> {
    match value.as_str() {
        Some(text) => Ok(text.into()),
        None if is::<AsTyped>(value) || is::<Blank>(value) => Ok(value.to_string()),
        None => repr(value),
    }
}

/// Returns Python's `repr(value)`. An undefined part is an error.
pub(crate) fn repr(value: &Value) -> Result<String, Error> {
    let mut out = String::new();
    write_repr(&mut out, value, 0)?;
    Ok(out)
}

fn write_repr(out: &mut String, value: &Value, depth: usize) -> Result<(), Error> {
    if depth > MAX_DEPTH || out.len() > MAX_TEXT_BYTES {
        return Err(too_large());
    }
    match present(value)?.kind() {
        ValueKind::None | ValueKind::Bool => write!(out, "{value}")?,
        ValueKind::String if value.is_safe() => {
            return Err(super::unsupported(
                "printing text that was escaped for HTML inside a list or a map",
            ));
        }
        ValueKind::String => write_quoted(out, value.as_str().unwrap_or_default())?,
        ValueKind::Map => {
            out.push('{');
            for (position, (key, value)) in pairs(value)?.iter().enumerate() {
                out.push_str(if position == 0 { "" } else { ", " });
                write_repr(out, key, depth + 1)?;
                out.push_str(": ");
                write_repr(out, value, depth + 1)?;
            }
            out.push('}');
        }
        ValueKind::Seq | ValueKind::Iterable => match value.downcast_object_ref::<View>() {
            Some(View::Range { start, stop, step: 1 }) => write!(out, "range({start}, {stop})")?,
            Some(View::Range { start, stop, step }) => {
                write!(out, "range({start}, {stop}, {step})")?;
            }
            Some(View::OfDict { method, items }) => {
                write!(out, "dict_{method}(")?;
                write_items(out, ("[", "]"), items, depth)?;
                out.push(')');
            }
            None => {
                let items = items(value)?;
                let brackets = match (value.is_tuple(), items.len()) {
                    (true, 1) => ("(", ",)"),
                    (true, _) => ("(", ")"),
                    (false, _) => ("[", "]"),
                };
                write_items(out, brackets, &items, depth)?;
            }
        },
        _ if is::<Blank>(value) => out.push_str("Undefined"),
        _ => match Number::of(value) {
            Some(number) => write!(out, "{number}")?,
            None => return Err(invalid(format!("{} can't be written as text", describe(value)))),
        },
    }
    Ok(())
}

fn write_items(
    out: &mut String,
    (opening, closing): (&str, &str),
    items: &[Value],
    depth: usize,
) -> Result<(), Error> {
    out.push_str(opening);
    for (position, item) in items.iter().enumerate() {
        out.push_str(if position == 0 { "" } else { ", " });
        write_repr(out, item, depth + 1)?;
    }
    out.push_str(closing);
    Ok(())
}

fn write_quoted(out: &mut String, text: &str) -> std::fmt::Result {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    out.push(quote);
    for c in text.chars() {
        match c {
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            _ if c == quote || c == '\\' => out.extend(['\\', c]),
            _ if is_printable(c) => out.push(c),
            '\0'..='\u{ff}' => write!(out, "\\x{:02x}", u32::from(c))?,
            '\u{100}'..='\u{ffff}' => write!(out, "\\u{:04x}", u32::from(c))?,
            _ => write!(out, "\\U{:08x}", u32::from(c))?,
        }
    }
    out.push(quote);
    Ok(())
}

/// Rust and Python call the same characters printable, if the character doesn't start the text.
fn is_printable(c: char) -> bool {
    match c.is_ascii() {
        true => !c.is_ascii_control(),
        false => String::from_iter([' ', c]).escape_debug().count() == 2,
    }
}

/// Returns the shortest text that reads back as this float, in Python's notation.
pub(crate) fn float_repr(number: f64) -> String {
    // Rust changes to an exponent at the same sizes as Python, but writes the exponent differently.
    let text = format!("{number:?}").to_lowercase();
    match text.split_once('e').map(|(digits, exponent)| (digits, exponent.parse::<i32>())) {
        Some((digits, Ok(exponent))) => format!("{digits}e{exponent:+03}"),
        _ => text,
    }
}
