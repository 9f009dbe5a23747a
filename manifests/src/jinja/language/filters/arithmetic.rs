//! Filters that make numbers, or calculate with them.

use minijinja::{Error, Value};

use super::{Filter, Outcome, alone};
use crate::jinja::language::python::{
    self, Arguments, Number, Operator, float, integer, invalid, optional, present, text,
};

pub(super) const ALL: &[(&str, Filter)] = &[
    ("int", to_integer),
    ("float", to_float),
    ("abs", |it, rest| match Number::of(alone(it, rest)?) {
        Some(Number::Int(number)) => Ok(Number::Int(number.saturating_abs()).into()),
        _ => Ok(float(it)?.abs().into()),
    }),
    ("round", round),
    ("pow", |it, rest| finite(float(it)?.powf(float(&rest.bind(["y"], 1)?[0])?))),
    ("log", |it, rest| match optional(&rest.bind(["base"], 0)?[0], float)? {
        None => finite(float(it)?.ln()),
        Some(10.0) => finite(float(it)?.log10()),
        Some(base) => finite(float(it)?.ln() / base.ln()),
    }),
    ("root", |it, rest| match optional(&rest.bind(["base"], 0)?[0], float)? {
        None | Some(2.0) => finite(float(it)?.sqrt()),
        Some(base) => finite(float(it)?.powf(base.recip())),
    }),
];

fn finite(number: f64) -> Outcome {
    if number.is_finite() { Ok(number.into()) } else { Err(invalid("the result is not a number")) }
}

/// Python allows white space around a number, and one `_` between its digits.
fn without_separators(text: &str) -> Option<String> {
    let text = text.trim();
    let is_digit_at = |at: usize| text.as_bytes().get(at).is_some_and(u8::is_ascii_hexdigit);
    let is_inside = |(at, _): (usize, _)| is_digit_at(at.wrapping_sub(1)) && is_digit_at(at + 1);
    text.match_indices('_').all(is_inside).then(|| text.replace('_', ""))
}

/// Returns Python's `float(value)`, or nothing if the value is not a number.
pub(super) fn read_float(value: &Value) -> Result<Option<f64>, Error> {
    Ok(match present(value)?.as_str() {
        Some(text) => without_separators(text).and_then(|text| text.parse().ok()),
        None => Number::of(value).map(Number::to_float),
    })
}

fn read_integer(text: &str, base: i64) -> Option<i128> {
    let text = without_separators(text)?.to_lowercase();
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(&text);
    let prefixed = [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().find_map(|(prefix, its_base)| {
        Some((unsigned.strip_prefix(prefix).filter(|_| base == 0 || base == its_base)?, its_base))
    });
    let (digits, base) = prefixed.unwrap_or((unsigned, if base == 0 { 10 } else { base }));
    let base = u32::try_from(base).ok().filter(|base| (2..=36).contains(base))?;
    let size =
        i128::from_str_radix(digits, base).ok().filter(|_| !digits.starts_with(['-', '+']))?;
    Some(if text.starts_with('-') { -size } else { size })
}

/// Returns the whole part of a float.
pub(super) fn whole(number: f64) -> Outcome {
    match number.abs() < i128::MAX as f64 {
        true => Ok(Number::Int(number as i128).into()),
        false => Err(invalid("the number is too large")),
    }
}

fn to_integer(value: &Value, arguments: Arguments) -> Outcome {
    let has_fallback = arguments.has("default", 0);
    let [fallback, base] = arguments.bind(["default", "base"], 0)?;
    let base = optional(&base, integer)?.unwrap_or(10);
    let exact = match present(value)?.as_str() {
        Some(text) => read_integer(text, base),
        None => Number::of(value).and_then(Number::as_int),
    };
    match (exact, read_float(value)?.filter(|it| !it.is_nan())) {
        (Some(number), _) => Ok(Number::Int(number).into()),
        (None, Some(number)) => whole(number),
        (None, None) => Ok(if has_fallback { fallback } else { 0.into() }),
    }
}

fn to_float(value: &Value, arguments: Arguments) -> Outcome {
    let has_fallback = arguments.has("default", 0);
    let [fallback] = arguments.bind(["default"], 0)?;
    Ok(read_float(value)?.map_or(if has_fallback { fallback } else { 0.0.into() }, Value::from))
}

fn round(value: &Value, arguments: Arguments) -> Outcome {
    let [precision, method] = arguments.bind(["precision", "method"], 0)?;
    let (number, digits) = (float(value)?, optional(&precision, integer)?.unwrap_or(0));
    let scale = Operator::Power.apply(&10.into(), &digits.into())?;
    let scaled = || float(&Operator::Multiply.apply(value, &scale)?);
    match (optional(&method, text)?.unwrap_or("common"), usize::try_from(digits)) {
        ("ceil", _) => Operator::Divide.apply(&whole(scaled()?.ceil())?, &scale),
        ("floor", _) => Operator::Divide.apply(&whole(scaled()?.floor())?, &scale),
        ("common", digits) => match (Number::of(value), digits) {
            (Some(exact @ Number::Int(_)), Ok(_)) => Ok(exact.into()),
            // Printing rounds the exact value, with ties to even, which is what Python does.
            (_, Ok(digits)) => {
                format!("{number:.digits$}").parse().map_err(invalid).and_then(finite)
            }
            (_, Err(_)) => Err(python::unsupported("a negative precision")),
        },
        _ => Err(invalid("the methods are common, ceil and floor")),
    }
}
