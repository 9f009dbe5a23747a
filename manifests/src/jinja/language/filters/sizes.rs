//! Filters between a number of bytes and the way that people write it.

use minijinja::Value;

use super::arithmetic::{read_float, whole};
use super::{Filter, Outcome};
use crate::jinja::language::python::{Arguments, float, invalid, is_true, optional, str, text};

pub(super) const ALL: &[(&str, Filter)] =
    &[("human_to_bytes", to_bytes), ("human_readable", readable), ("filesizeformat", file_size)];

/// Each letter stands for 1,024 of the one before.
const UNITS: &str = "BKMGTPEZY";

fn size_of_unit(position: usize) -> f64 {
    (1_u128 << (10 * position)) as f64
}

fn to_bytes(subject: &Value, arguments: Arguments) -> Outcome {
    let [default_unit, is_bits] = arguments.bind(["default_unit", "isbits"], 0)?;
    let not_a_size = || invalid("expected a size such as `512M` or `1.5 GB`");
    let written = str(subject)?;
    let rest = written.trim().trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let digits = written.trim().strip_suffix(rest).unwrap_or_default();
    let number: f64 = digits.parse().map_err(|_| not_a_size())?;
    let unit = rest.trim_start().split(|c: char| !c.is_ascii_alphabetic()).next();
    let unit = unit.filter(|it| !it.is_empty()).or(optional(&default_unit, text)?).unwrap_or("B");
    let (letter, word) = if is_true(&is_bits)? { ('b', "bit") } else { ('B', "byte") };
    let mut letters = unit.chars();
    let position = letters.next().and_then(|first| UNITS.find(first.to_ascii_uppercase()));
    let is_named =
        letters.next().is_none_or(|it| it == letter) || unit.to_lowercase().contains(word);
    let position = position.filter(|_| is_named).ok_or_else(not_a_size)?;
    whole((number * size_of_unit(position)).round_ties_even())
}

fn readable(subject: &Value, arguments: Arguments) -> Outcome {
    let [is_bits, unit] = arguments.bind(["isbits", "unit"], 0)?;
    let size = float(subject)?;
    let position = match optional(&unit, text)? {
        Some(unit) => UNITS.find(&unit.to_uppercase()).filter(|_| unit.len() == 1),
        None => (0..UNITS.len()).rfind(|&position| size >= size_of_unit(position)),
    };
    let word = if is_true(&is_bits)? { "bits" } else { "Bytes" };
    Ok(Value::from(match position {
        None | Some(0) => format!("{size:.2} {word}"),
        Some(at) => format!("{:.2} {}{}", size / size_of_unit(at), &UNITS[at..=at], &word[..1]),
    }))
}

fn file_size(subject: &Value, arguments: Arguments) -> Outcome {
    let is_binary = is_true(&arguments.bind(["binary"], 0)?[0])?;
    let size = read_float(subject)?.ok_or_else(|| invalid("expected a number"))?;
    let base: f64 = if is_binary { 1024.0 } else { 1000.0 };
    if size < base {
        return Ok(if size == 1.0 {
            "1 Byte".into()
        } else {
            format!("{} Bytes", size as i64).into()
        });
    }
    let power = |position: usize| base.powi(position as i32 + 1);
    let at = (1..UNITS.len()).find(|&at| size < power(at)).unwrap_or(UNITS.len() - 1);
    let letter = if at == 1 && !is_binary { "k" } else { &UNITS[at..=at] };
    let infix = if is_binary { "i" } else { "" };
    Ok(format!("{:.1} {letter}{infix}B", base * size / power(at)).into())
}
