//! Constants, and the meaning of a backslash in quotes.

use minijinja::Value;
use minijinja::machinery::ast::{Const, Expr, Spanned, UnaryOpKind};
use minijinja::machinery::parse_expr;
use minijinja::value::ValueKind;

use super::{Place, Translator};
use crate::jinja::language::python::{self, Dict, List};

/// What a backslash in quotes starts.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Backslash {
    /// One of Python's escapes.
    Escape,
    /// An escape, unless a regular expression would want it: `\1` and `\b` stay as they are.
    EscapeOrPattern,
    /// Nothing. Ansible reads the `{{ }}` of a variable so, because YAML has escapes of its own.
    Itself,
}

impl Translator<'_> {
    pub(super) fn constant(&mut self, constant: &Spanned<Const>) -> &mut Self {
        let (value, span) = (&constant.value, constant.span());
        let written = self.source.get(span.start_offset as usize..span.end_offset as usize);
        let backslash = match self.place {
            Place::ComputedVariable if self.is_printing => Backslash::Itself,
            Place::Field => Backslash::EscapeOrPattern,
            Place::Template | Place::ComputedVariable => Backslash::Escape,
        };
        match (value.as_str(), written) {
            (Some(_), Some(written)) if self.is_ansible() && written.contains(['\\', '\r']) => {
                self.quoted(&unquote(&written.replace("\r\n", "\n"), backslash))
            }
            (Some(text), _) => self.quoted(text),
            (None, Some(written)) if value.kind() == ValueKind::Number => self.write(written),
            (None, _) => self.write(&value.to_string()),
        }
    }

    pub(super) fn quoted(&mut self, text: &str) -> &mut Self {
        self.out.text.push('"');
        for c in text.chars() {
            self.out.text.extend(matches!(c, '"' | '\\').then_some('\\').into_iter().chain([c]));
        }
        self.write("\"")
    }
}

/// Returns the text of one or more adjacent literals, which the parser has already accepted.
fn unquote(written: &str, backslash: Backslash) -> String {
    let (mut text, mut rest, mut quote) = (String::new(), written, None);
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        match quote {
            None => quote = Some(c).filter(|c| matches!(c, '"' | '\'')),
            Some(closing) if c == closing => quote = None,
            Some(_) if c == '\\' => rest = unescape(rest, backslash, &mut text),
            Some(_) => text.push(c),
        }
    }
    text
}

/// Reads what follows a backslash into `text`, and returns the remaining source.
fn unescape<'a>(source: &'a str, backslash: Backslash, text: &mut String) -> &'a str {
    let Some(letter) = source.chars().next() else { return source };
    let after = &source[letter.len_utf8()..];
    let number = |from: &'a str, digits: usize, base| {
        let code = u32::from_str_radix(from.get(..digits)?, base).ok()?;
        Some((Some(char::from_u32(code)?), &from[digits..]))
    };
    let simple =
        "abfnrtv\\'\"".find(letter).and_then(|at| "\x07\x08\x0c\n\r\t\x0b\\'\"".chars().nth(at));
    let escape = match letter {
        _ if backslash == Backslash::Itself => None,
        '1'..='9' | 'b' if backslash == Backslash::EscapeOrPattern => None,
        '\n' => Some((None, after)),
        '0'..='7' => {
            number(source, source.chars().take(3).take_while(|c| c.is_digit(8)).count(), 8)
        }
        'x' => number(after, 2, 16),
        'u' => number(after, 4, 16),
        'U' => number(after, 8, 16),
        _ => simple.map(|c| (Some(c), after)),
    };
    match escape {
        Some((meaning, rest)) => {
            text.extend(meaning);
            rest
        }
        None => {
            text.extend(['\\', letter]);
            after
        }
    }
}

/// Reads text that spells a list, a map or a boolean, as Ansible does with a variable's result.
pub(crate) fn literal_data(text: &str) -> Option<Value> {
    let looks_like_data = text.starts_with(['[', '{']) || text == "True" || text == "False";
    literal(&looks_like_data.then(|| parse_expr(text).ok())??)
}

fn literal(expression: &Expr<'_>) -> Option<Value> {
    let all = |items: &[Expr<'_>]| items.iter().map(literal).collect::<Option<Vec<_>>>();
    match expression {
        Expr::Const(it) => Some(it.value.clone()),
        Expr::Var(it) if it.id == "null" => Some(().into()),
        Expr::UnaryOp(it) if matches!(it.op, UnaryOpKind::Neg) => {
            python::negate(&literal(&it.expr)?).ok()
        }
        Expr::List(it) => all(&it.items).map(List::of),
        Expr::Tuple(it) => all(&it.items).map(python::tuple),
        Expr::Map(it) => Some(Dict::of(all(&it.keys)?.into_iter().zip(all(&it.values)?))),
        _ => None,
    }
}
