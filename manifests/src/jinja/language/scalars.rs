//! What an unquoted scalar means in YAML 1.1, which is the version that Ansible reads and writes.

use std::sync::LazyLock;

use minijinja::Value;
use regex_lite::Regex;

use super::python::Number;

/// These are not text either: infinity, numbers in base 60, dates, and two special keys.
static OTHER_TYPES: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let forms = [
        r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)",
        r"[-+]?[1-9][\d_]*(:[0-5]?\d)+|[-+]?\d[\d_]*(:[0-5]?\d)+\.[\d_]*",
        r"\d{4}-\d\d-\d\d",
        r"\d{4}-\d\d?-\d\d?([Tt]|[ \t]+)\d\d?:\d\d:\d\d(\.\d*)?([ \t]*(Z|[-+]\d\d?(:\d\d)?))?",
        "<<|=",
    ];
    Regex::new(&format!("^({})$", forms.join("|"))).ok()
});

/// Returns the value of an unquoted scalar, or nothing if its type is not supported.
pub(super) fn resolve(text: &str) -> Option<Value> {
    Some(match text {
        "" | "~" | "null" | "Null" | "NULL" => ().into(),
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => true.into(),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => false.into(),
        _ if text.starts_with(char::is_alphabetic) => text.into(),
        _ if OTHER_TYPES.as_ref().is_some_and(|it| it.is_match(text)) => return None,
        _ => number(text).map_or_else(|| text.into(), Value::from),
    })
}

/// Reads a number such as `1_000`, `0640`, `0x1F` or `1.10`. `1e3` and `089` are text.
pub(super) fn number(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let starts_with_digit = |text: &str| text.starts_with(|c: char| c.is_ascii_digit());
    if !starts_with_digit(unsigned) && !text.strip_prefix('.').is_some_and(starts_with_digit) {
        return None;
    }
    let digits = unsigned.replace('_', "");
    let sign = if text.starts_with('-') { -1 } else { 1 };
    if let Some((_, fraction)) = digits.split_once('.') {
        let exponent = fraction.split_once(['e', 'E']).map(|(_, exponent)| exponent);
        let number = digits.parse::<f64>().ok().filter(|it| it.is_finite())?;
        let is_valid = exponent.is_none_or(|it| it.starts_with(['-', '+']));
        return is_valid.then_some(Number::Float(number * f64::from(sign)));
    }
    let (base, digits) = match digits.as_bytes() {
        [b'0', b'x', ..] => (16, &digits[2..]),
        [b'0', b'b', ..] => (2, &digits[2..]),
        [b'0', ..] => (8, &digits[..]),
        _ => (10, &digits[..]),
    };
    let number =
        i128::from_str_radix(digits, base).ok().filter(|_| !digits.contains(['-', '+']))?;
    Some(Number::Int(number * i128::from(sign)))
}

/// Returns the number that MiniJinja prints as exactly this text, if there is one.
pub(super) fn number_that_prints_as(text: &str) -> Option<Value> {
    let decimal = || text.parse().ok().filter(|it: &f64| it.is_finite()).map(Value::from);
    let number = text.parse::<i64>().ok().map(Value::from).or_else(decimal);
    number.filter(|it| it.to_string() == text)
}
