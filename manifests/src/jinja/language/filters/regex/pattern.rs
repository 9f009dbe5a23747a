//! A regular expression that is written, and that matches, as Python's do.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Write as _;
use std::rc::Rc;

use fancy_regex::{Captures, Regex, RegexBuilder};
use minijinja::{Error, Value};

use crate::jinja::language::python::{MAX_ITEMS, invalid, is_true, too_large, unsupported};

/// A loop usually applies a few patterns many times, and compiling one can take milliseconds.
const MAX_CACHED: usize = 64;

thread_local! {
    static CACHE: RefCell<HashMap<(String, Empty), Rc<Regex>>> = RefCell::default();
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Empty {
    Allowed,
    Skipped,
}

pub(crate) struct Pattern {
    written: String,
    flags: String,
    regex: Rc<Regex>,
}

impl Pattern {
    pub(crate) fn new(
        written: &str,
        ignores_case: &Value,
        is_multiline: &Value,
    ) -> Result<Self, Error> {
        let flags = [(is_true(ignores_case)?, "(?i)"), (is_true(is_multiline)?, "(?m)")];
        let flags =
            String::from_iter(flags.into_iter().filter_map(|(is_set, it)| is_set.then_some(it)));
        let regex = compile(flags.clone() + &translate(written, "$")?, Empty::Allowed)?;
        Ok(Self { written: written.into(), flags, regex })
    }

    pub(super) fn number_of(&self, name: &str) -> Option<usize> {
        self.regex.capture_names().position(|each| each == Some(name))
    }

    /// Python's `$` also matches before a final newline. That is slower, so it is used only there.
    fn regex_for(&self, text: &str, empty: Empty) -> Result<Rc<Regex>, Error> {
        if empty == Empty::Allowed && !text.ends_with('\n') {
            return Ok(Rc::clone(&self.regex));
        }
        compile(self.flags.clone() + &translate(&self.written, r"(?:$|(?=\n\z))")?, empty)
    }

    pub(crate) fn find<'t>(&self, text: &'t str) -> Result<Option<Captures<'t, str>>, Error> {
        self.regex_for(text, Empty::Allowed)?.captures(text).map_err(invalid)
    }

    /// Unlike Rust's own search, this finds an empty match right after another match.
    pub(super) fn find_all<'t>(&self, text: &'t str) -> Result<Vec<Captures<'t, str>>, Error> {
        let regex = self.regex_for(text, Empty::Allowed)?;
        let (mut all, mut position) = (Vec::new(), 0);
        while let Some(found) = regex.captures_from_pos(text, position).map_err(invalid)? {
            let Some(whole) = found.get(0).map(|it| it.range()) else { break };
            all.push(found);
            position = whole.end;
            if whole.is_empty() {
                let Some(next) = text[position..].chars().next() else { break };
                let longer = self.longer_match_at(text, position);
                let end = longer.as_ref().and_then(|it| it.get(0)).map(|it| it.end());
                position = end.unwrap_or(position + next.len_utf8());
                all.extend(longer);
            }
            if all.len() > MAX_ITEMS {
                return Err(too_large());
            }
        }
        Ok(all)
    }

    /// A pattern that can match only the empty text doesn't compile here, and has no longer match.
    fn longer_match_at<'t>(&self, text: &'t str, position: usize) -> Option<Captures<'t, str>> {
        let found =
            self.regex_for(text, Empty::Skipped).ok()?.captures_from_pos(text, position).ok()??;
        (found.get(0)?.start() == position).then_some(found)
    }
}

fn compile(pattern: String, empty: Empty) -> Result<Rc<Regex>, Error> {
    CACHE.with_borrow_mut(|cache| {
        let key = (pattern, empty);
        if let Some(known) = cache.get(&key) {
            return Ok(Rc::clone(known));
        }
        let regex = RegexBuilder::new(&key.0).find_not_empty(empty == Empty::Skipped).build();
        let regex =
            Rc::new(regex.map_err(|why| invalid(format!("the pattern is not valid: {why}")))?);
        if cache.len() == MAX_CACHED {
            cache.clear();
        }
        cache.insert(key, Rc::clone(&regex));
        Ok(regex)
    })
}

/// Rewrites the parts of a pattern that the two syntaxes read differently. `end` stands for `$`.
fn translate(mut rest: &str, end: &str) -> Result<String, Error> {
    let mut out = String::new();
    // Inside a class, this is the length of `out` at the class's first member.
    let mut class = None;
    let literal = |out: &mut String, c: char| write!(out, r"\x{{{:x}}}", u32::from(c));
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        match (c, class) {
            ('\\', _) => {
                let next =
                    rest.chars().next().ok_or_else(|| invalid("the pattern ends in `\\`"))?;
                rest = &rest[next.len_utf8()..];
                match (next, class) {
                    ('Z', None) => out.push_str(r"\z"),
                    ('A' | 'b' | 'B' | '1'..='9', None) => out.extend([c, next]),
                    _ if "dDsSwWafnrtvxuU".contains(next) => out.extend([c, next]),
                    _ if !next.is_ascii_alphanumeric() => literal(&mut out, next)?,
                    _ => return Err(unsupported(format!("`\\{next}` in a pattern"))),
                }
            }
            ('[', None) => {
                let negated = rest.strip_prefix('^');
                out.push_str(if negated.is_some() { "[^" } else { "[" });
                (rest, class) = (negated.unwrap_or(rest), Some(out.len()));
            }
            (']', Some(first)) if out.len() > first => {
                out.push(c);
                class = None;
            }
            ('-', Some(_)) if rest.starts_with('-') => return Err(unsupported("`--` in a class")),
            ('[' | ']' | '&' | '~', Some(_)) | ('}', None) => literal(&mut out, c)?,
            ('$', None) => out.push_str(end),
            ('{', None) => match rest.split_once('}').filter(|(inside, _)| is_repetition(inside)) {
                Some((inside, after)) => {
                    write!(out, "{{{}{inside}}}", if inside.starts_with(',') { "0" } else { "" })?;
                    rest = after;
                }
                None => literal(&mut out, c)?,
            },
            _ => out.push(c),
        }
    }
    Ok(out)
}

fn is_repetition(inside: &str) -> bool {
    !inside.is_empty() && inside.replacen(',', "", 1).chars().all(|c| c.is_ascii_digit())
}
