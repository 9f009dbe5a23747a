//! Python's `text % values`, and the ways of writing a number that `str.format` shares with it.

use std::iter::Peekable;
use std::str::Chars;

use minijinja::value::ValueKind;
use minijinja::{Error, Value};

use super::{
    MAX_TEXT_BYTES, Number, describe, invalid, is_list, items, present, repr, str, too_large,
};

/// Rust's formatter takes no larger precision.
const MAX_PRECISION: usize = 1000;

/// Returns `format % values`. Several values are given as a tuple, and named values as a dict.
pub(crate) fn percent_format(format: &str, values: &Value) -> Result<String, Error> {
    let positional =
        if values.is_tuple() { items(values)? } else { vec![present(values)?.clone()] };
    let mut positional = positional.into_iter();
    let (mut out, mut rest) = (String::new(), format.chars().peekable());
    while let Some(c) = rest.next() {
        if c != '%' || rest.next_if_eq(&'%').is_some() {
            out.push(c);
            continue;
        }
        if rest.next_if_eq(&'(').is_some() {
            let name = String::from_iter(rest.by_ref().take_while(|c| *c != ')'));
            positional = vec![named(values, &name)?].into_iter();
        }
        let mut next = || positional.next().ok_or_else(|| invalid("the format needs more values"));
        let conversion = Conversion::read(&mut rest, &mut next)?;
        out.push_str(&conversion.apply(&next()?)?);
        if out.len() > MAX_TEXT_BYTES {
            return Err(too_large());
        }
    }
    // Python lets anything that has keys or indexes go unused, unless it is a tuple or text.
    match positional.next() {
        Some(_) if values.kind() != ValueKind::Map && !is_list(values) => {
            Err(invalid("the format has no place for some of the values"))
        }
        _ => Ok(out),
    }
}

fn named(values: &Value, name: &str) -> Result<Value, Error> {
    let map = values.as_object().filter(|_| values.kind() == ValueKind::Map);
    let value = map.and_then(|map| map.get_value(&name.into()));
    value.ok_or_else(|| invalid(format!("the format needs a value named `{name}`")))
}

/// What follows one `%`.
struct Conversion {
    flags: String,
    width: usize,
    precision: Option<usize>,
    letter: char,
}

impl Conversion {
    fn read(
        rest: &mut Peekable<Chars<'_>>,
        next_value: &mut dyn FnMut() -> Result<Value, Error>,
    ) -> Result<Self, Error> {
        let mut flags =
            String::from_iter(std::iter::from_fn(|| rest.next_if(|c| "-+ #0".contains(*c))));
        let mut read_size = |rest: &mut Peekable<Chars<'_>>| {
            if rest.next_if_eq(&'*').is_some() {
                let size = Number::of(&next_value()?).and_then(Number::as_int);
                return size.ok_or_else(|| invalid("`*` in a format needs an integer"));
            }
            let digits = std::iter::from_fn(|| rest.next_if(char::is_ascii_digit)?.to_digit(10));
            Ok(digits.fold(0_i128, |n, digit| n.saturating_mul(10).saturating_add(digit.into())))
        };
        let bounded = |size: u128| {
            usize::try_from(size).ok().filter(|it| *it <= MAX_TEXT_BYTES).ok_or_else(too_large)
        };
        let width = read_size(rest)?;
        flags.extend((width < 0).then_some('-'));
        let precision = match rest.next_if_eq(&'.') {
            Some(_) => Some(bounded(read_size(rest)?.max(0).unsigned_abs())?),
            None => None,
        };
        rest.next_if(|c| "hlL".contains(*c));
        let letter = rest.next().ok_or_else(|| invalid("the format ends after a `%`"))?;
        Ok(Self { flags, width: bounded(width.unsigned_abs())?, precision, letter })
    }

    fn apply(&self, value: &Value) -> Result<String, Error> {
        let cut = |text: String| text.chars().take(self.precision.unwrap_or(usize::MAX)).collect();
        let text: String = match self.letter {
            's' => cut(str(value)?),
            'r' => cut(repr(value)?),
            'c' => character(value)?.into(),
            'd' | 'i' | 'u' | 'o' | 'x' | 'X' | 'e' | 'E' | 'f' | 'F' | 'g' | 'G' => {
                self.number(value)?
            }
            other => return Err(invalid(format!("`%{other}` in a format is not supported"))),
        };
        let padding = " ".repeat(self.width.saturating_sub(text.chars().count()));
        Ok(if self.flags.contains('-') { text + &padding } else { padding + &text })
    }

    fn number(&self, value: &Value) -> Result<String, Error> {
        let letter = self.letter;
        let refusal = || invalid(format!("`%{letter}` can't format {}", describe(value)));
        let number = Number::of(present(value)?).ok_or_else(refusal)?;
        let is_alternate = self.flags.contains('#');
        let (is_negative, prefix, digits) = if "eEfFgG".contains(letter) {
            let number = number.to_float();
            let digits = float_digits(number, letter, self.precision.unwrap_or(6), is_alternate)?;
            (number.is_sign_negative(), "", digits)
        } else {
            let integer = match number {
                Number::Int(integer) => integer,
                Number::Float(float) if "diu".contains(letter) && float.abs() < 1e38 => {
                    float as i128
                }
                Number::Float(_) => return Err(refusal()),
            };
            let (prefix, digits) = integer_digits(integer, letter);
            let zeros = "0".repeat(self.precision.unwrap_or(0).saturating_sub(digits.len()));
            (integer < 0, if is_alternate { prefix } else { "" }, zeros + &digits)
        };
        let positive = ["+", " "].into_iter().find(|sign| self.flags.contains(sign));
        let sign = if is_negative { "-" } else { positive.unwrap_or_default() };
        let is_filled = self.flags.contains('0') && !self.flags.contains('-');
        let missing = self.width.saturating_sub(sign.len() + prefix.len() + digits.len());
        Ok([sign, prefix, &"0".repeat(if is_filled { missing } else { 0 }), &digits].concat())
    }
}

fn character(value: &Value) -> Result<char, Error> {
    let by_code = || char::from_u32(Number::of(value)?.as_int()?.try_into().ok()?);
    (value.as_str().and_then(|text| text.parse().ok()).or_else(by_code))
        .ok_or_else(|| invalid("`%c` needs one character, or its number"))
}

/// Returns the prefix of the base that `letter` names, and the digits without a sign.
pub(crate) fn integer_digits(number: i128, letter: char) -> (&'static str, String) {
    let size = number.unsigned_abs();
    match letter {
        'b' => ("0b", format!("{size:b}")),
        'o' => ("0o", format!("{size:o}")),
        'x' => ("0x", format!("{size:x}")),
        'X' => ("0X", format!("{size:X}")),
        _ => ("", size.to_string()),
    }
}

/// Writes a float without its sign, as the letter `e`, `f` or `g` asks.
pub(crate) fn float_digits(
    number: f64,
    letter: char,
    precision: usize,
    is_alternate: bool,
) -> Result<String, Error> {
    if precision > MAX_PRECISION || !number.is_finite() {
        return Err(invalid("an infinite number, or this many digits, can't be formatted"));
    }
    let size = number.abs();
    let scientific = |precision: usize| {
        let text = format!("{size:.precision$e}");
        let (digits, exponent) = text.split_once('e').unwrap_or_default();
        (digits.to_owned(), Some(exponent.parse::<isize>().unwrap_or_default()))
    };
    let (mut digits, exponent) = match letter.to_ascii_lowercase() {
        'e' => scientific(precision),
        'f' => (format!("{size:.precision$}"), None),
        _ => {
            let decimals = precision.max(1) - 1;
            let (digits, exponent) = scientific(decimals);
            match exponent.filter(|it| *it >= -4).and_then(|it| decimals.checked_add_signed(-it)) {
                Some(decimals) => (format!("{size:.decimals$}"), None),
                None => (digits, exponent),
            }
        }
    };
    if is_alternate && !digits.contains('.') {
        digits.push('.');
    } else if !is_alternate && letter.eq_ignore_ascii_case(&'g') && digits.contains('.') {
        digits.truncate(digits.trim_end_matches('0').trim_end_matches('.').len());
    }
    let e = if letter.is_uppercase() { 'E' } else { 'e' };
    Ok(exponent.map_or(digits.clone(), |exponent| format!("{digits}{e}{exponent:+03}")))
}
