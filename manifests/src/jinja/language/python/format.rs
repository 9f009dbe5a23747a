//! Python's `str.format`.

use minijinja::value::ValueKind;
use minijinja::{Error, Value};

use super::arguments::Arguments;
use super::{
    MAX_TEXT_BYTES, Number, describe, float_digits, float_repr, integer_digits, invalid, item,
    repr, str, too_large,
};

pub(crate) fn format(template: &str, arguments: &Arguments) -> Result<String, Error> {
    Fields { arguments, next: 0 }.fill(template, true)
}

struct Fields<'a> {
    arguments: &'a Arguments,
    /// The position of the argument that the next `{}` stands for.
    next: usize,
}

impl Fields<'_> {
    fn fill(&mut self, mut rest: &str, may_nest: bool) -> Result<String, Error> {
        let mut out = String::new();
        while let Some(at) = rest.find(['{', '}']) {
            out.push_str(&rest[..at]);
            rest = &rest[at..];
            if rest.starts_with("{{") || rest.starts_with("}}") {
                out.push_str(&rest[..1]);
                rest = &rest[2..];
                continue;
            }
            let mut depth = 0_isize;
            let end = rest.find(|c| {
                depth += isize::from(c == '{') - isize::from(c == '}');
                depth <= 0
            });
            let field = end.and_then(|end| rest.get(1..end));
            let field = field.filter(|it| may_nest || !it.contains('{'));
            let field = field.ok_or_else(|| invalid("the format's braces don't match"))?;
            out.push_str(&self.field(field)?);
            rest = &rest[field.len() + 2..];
            if out.len() > MAX_TEXT_BYTES {
                return Err(too_large());
            }
        }
        Ok(out + rest)
    }

    fn field(&mut self, field: &str) -> Result<String, Error> {
        let (path, specification) = field.split_once(':').unwrap_or((field, ""));
        let value = match path.split_once('!') {
            None => self.value(path)?,
            Some((path, "s")) => str(&self.value(path)?)?.into(),
            Some((path, "r")) => repr(&self.value(path)?)?.into(),
            Some(_) => return Err(invalid("only `!s` and `!r` are supported in a format")),
        };
        match &*self.fill(specification, false)? {
            "" => str(&value),
            text => Specification::read(text).ok_or_else(unsupported)?.apply(&value),
        }
    }

    fn value(&mut self, path: &str) -> Result<Value, Error> {
        let mut parts = path.split('[');
        let first = parts.next().unwrap_or_default();
        let Arguments { positional, named } = self.arguments;
        let mut value = match first.parse::<usize>() {
            Ok(position) => positional.get(position),
            Err(_) if first.is_empty() => {
                self.next += 1;
                positional.get(self.next - 1)
            }
            Err(_) => named.iter().find(|(name, _)| name == first).map(|(_, value)| value),
        }
        .ok_or_else(|| invalid(format!("the format has no value for `{{{path}}}`")))?
        .clone();
        for part in parts {
            let key = part.strip_suffix(']').ok_or_else(unsupported)?;
            value = item(&value, &key.parse::<u64>().map_or(key.into(), Value::from))
                .unwrap_or_default();
        }
        Ok(value)
    }
}

fn unsupported() -> Error {
    invalid("this format is not supported, or doesn't suit its value")
}

/// What follows the colon, as in `{:>8.2f}`.
struct Specification {
    filler: Option<char>,
    alignment: Option<char>,
    sign: Option<char>,
    is_alternate: bool,
    is_zero_filled: bool,
    width: usize,
    grouping: Option<char>,
    precision: Option<usize>,
    letter: Option<char>,
}

impl Specification {
    fn read(text: &str) -> Option<Self> {
        let has_filler = text.chars().nth(1).is_some_and(|c| "<>^=".contains(c));
        let mut rest = text.chars().peekable();
        let filler = rest.next_if(|_| has_filler);
        let mut take = |choices: &str| rest.next_if(|c| choices.contains(*c));
        let (alignment, sign) = (take("<>^="), take("+- "));
        let (is_alternate, is_zero_filled) = (take("#").is_some(), take("0").is_some());
        let width = String::from_iter(std::iter::from_fn(|| take("0123456789")));
        let grouping = take(",_");
        let precision = match take(".") {
            Some(_) => {
                String::from_iter(std::iter::from_fn(|| take("0123456789"))).parse().map(Some)
            }
            None => Ok(None),
        };
        let letter = take("sdboxXeEfFgG%");
        let width = if width.is_empty() { 0 } else { width.parse().ok()? };
        (rest.next().is_none() && width <= MAX_TEXT_BYTES).then_some(Self {
            filler,
            alignment,
            sign,
            is_alternate,
            is_zero_filled,
            width,
            grouping,
            precision: precision.ok()?,
            letter,
        })
    }

    fn apply(&self, value: &Value) -> Result<String, Error> {
        let is_for_text = matches!(self.letter, None | Some('s'))
            && (self.sign, self.grouping, self.is_alternate) == (None, None, false)
            && self.alignment != Some('=');
        let ((sign, body), usual) = match (Number::of(value), value.kind()) {
            (Some(number), _) => {
                (self.number(number)?, if self.is_zero_filled { '=' } else { '>' })
            }
            (None, ValueKind::String) if is_for_text => {
                let body = str(value)?.chars().take(self.precision.unwrap_or(usize::MAX)).collect();
                ((String::new(), body), '<')
            }
            _ => return Err(invalid(format!("this format doesn't suit {}", describe(value)))),
        };
        let filler = self.filler.unwrap_or(if self.is_zero_filled { '0' } else { ' ' });
        let fill = |count| String::from(filler).repeat(count);
        let missing = self.width.saturating_sub(sign.len() + body.chars().count());
        Ok(match self.alignment.unwrap_or(usual) {
            '<' => [sign, body, fill(missing)].concat(),
            '>' => [fill(missing), sign, body].concat(),
            '^' => [fill(missing / 2), sign, body, fill(missing.div_ceil(2))].concat(),
            // Python would put separators between the zeros as well.
            _ if self.grouping.is_some() && filler == '0' => return Err(unsupported()),
            _ => [sign, fill(missing), body].concat(),
        })
    }

    /// Returns the sign with the prefix of the base, and the digits.
    fn number(&self, number: Number) -> Result<(String, String), Error> {
        let (float, precision) = (number.to_float(), self.precision.unwrap_or(6));
        let (prefix, mut digits) = match (number, self.letter, self.precision) {
            (Number::Int(it), None | Some('d'), None) => integer_digits(it, 'd'),
            (Number::Int(it), Some(letter @ ('b' | 'o' | 'x' | 'X')), None)
                if self.grouping.is_none() =>
            {
                integer_digits(it, letter)
            }
            (Number::Float(_), None, None) if !self.is_alternate => ("", float_repr(float.abs())),
            (_, Some('%'), _) => {
                ("", float_digits(float * 100.0, 'f', precision, self.is_alternate)? + "%")
            }
            (_, Some(letter @ ('e' | 'E' | 'f' | 'F' | 'g' | 'G')), _) => {
                ("", float_digits(float, letter, precision, self.is_alternate)?)
            }
            _ => return Err(unsupported()),
        };
        if let Some(separator) = self.grouping {
            let whole = digits.find(|c: char| !c.is_ascii_digit()).unwrap_or(digits.len());
            (1..whole).rev().skip(2).step_by(3).for_each(|at| digits.insert(at, separator));
        }
        let sign =
            if float.is_sign_negative() { Some('-') } else { self.sign.filter(|c| *c != '-') };
        Ok((String::from_iter(sign) + if self.is_alternate { prefix } else { "" }, digits))
    }
}
