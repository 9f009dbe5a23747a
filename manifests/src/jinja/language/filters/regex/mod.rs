//! Filters that search and replace with regular expressions.

mod pattern;

use fancy_regex::Captures;
use minijinja::{Error, Value};

pub(crate) use self::pattern::Pattern;
use super::{Filter, Outcome};
use crate::jinja::language::python::{
    self, Arguments, List, MAX_TEXT_BYTES, invalid, optional, str, text, unsupported,
};

pub(super) const ALL: &[(&str, Filter)] = &[
    ("regex_replace", replace),
    ("regex_search", search),
    ("regex_findall", find_all),
    ("regex_escape", escape),
];

/// Returns the text of the group with this number or name, or nothing if it took no part.
fn group<'t>(
    found: &Captures<'t, str>,
    pattern: &Pattern,
    name: &str,
) -> Result<Option<&'t str>, Error> {
    let number =
        name.parse().ok().or_else(|| pattern.number_of(name)).filter(|it| *it < found.len());
    let number = number.ok_or_else(|| invalid(format!("the pattern has no group {name}")))?;
    Ok(found.get(number).map(|it| it.as_str()))
}

fn replace(subject: &Value, arguments: Arguments) -> Outcome {
    let [pattern, replacement, ignores_case, is_multiline] =
        arguments.bind(["pattern", "replacement", "ignorecase", "multiline"], 0)?;
    let (subject, replacement) = (str(subject)?, optional(&replacement, text)?.unwrap_or(""));
    let pattern =
        Pattern::new(optional(&pattern, text)?.unwrap_or(""), &ignores_case, &is_multiline)?;
    let (mut result, mut copied) = (String::new(), 0);
    for found in pattern.find_all(&subject)? {
        let Some(whole) = found.get(0) else { continue };
        result.push_str(&subject[copied..whole.start()]);
        expand(replacement, &mut result, |name| group(&found, &pattern, name))?;
        copied = whole.end();
        if result.len() > MAX_TEXT_BYTES {
            return Err(python::too_large());
        }
    }
    Ok((result + &subject[copied..]).into())
}

/// Writes a replacement, with `\1`, `\g<name>` and the escapes of Python filled in.
fn expand<'t>(
    mut rest: &str,
    out: &mut String,
    group: impl Fn(&str) -> Result<Option<&'t str>, Error>,
) -> Result<(), Error> {
    while let Some((before, escape)) = rest.split_once('\\') {
        out.push_str(before);
        let digits = escape.chars().take_while(char::is_ascii_digit).count();
        let numbered = matches!(digits, 1 | 2).then(|| escape.split_at(digits));
        let numbered = numbered.filter(|(number, _)| !number.starts_with('0'));
        if let Some((name, after)) =
            numbered.or(escape.strip_prefix("g<").and_then(|it| it.split_once('>')))
        {
            out.push_str(group(name)?.unwrap_or_default());
            rest = after;
            continue;
        }
        let mut after = escape.chars();
        match after.next() {
            Some('n') => out.push('\n'),
            Some('r') => out.push('\r'),
            Some('t') => out.push('\t'),
            Some('\\') => out.push('\\'),
            Some(c) if !c.is_ascii_alphanumeric() => out.extend(['\\', c]),
            other => {
                return Err(unsupported(format!(
                    "`\\{}` in a replacement",
                    String::from_iter(other)
                )));
            }
        }
        rest = after.as_str();
    }
    out.push_str(rest);
    Ok(())
}

fn search(subject: &Value, mut arguments: Arguments) -> Outcome {
    let wanted = arguments.positional.split_off(arguments.positional.len().min(1));
    let [pattern, ignores_case, is_multiline] =
        arguments.bind(["regex", "ignorecase", "multiline"], 1)?;
    let (subject, pattern) =
        (str(subject)?, Pattern::new(text(&pattern)?, &ignores_case, &is_multiline)?);
    let Some(found) = pattern.find(&subject)? else { return Ok(().into()) };
    if wanted.is_empty() {
        return group(&found, &pattern, "0").map(Value::from);
    }
    let one = |reference: &Value| {
        let name = text(reference)?.strip_prefix('\\');
        let name = name.ok_or_else(|| invalid(r"name a group as in '\\1' or '\\g<name>'"))?;
        let name = name.strip_prefix("g<").and_then(|it| it.strip_suffix('>')).unwrap_or(name);
        group(&found, &pattern, name).map(Value::from)
    };
    wanted.iter().map(one).collect::<Result<_, _>>().map(List::of)
}

fn find_all(subject: &Value, arguments: Arguments) -> Outcome {
    let [pattern, is_multiline, ignores_case] =
        arguments.bind(["regex", "multiline", "ignorecase"], 1)?;
    let (subject, pattern) =
        (str(subject)?, Pattern::new(text(&pattern)?, &ignores_case, &is_multiline)?);
    let result = |found: Captures<'_, str>| {
        let text_of = |number| Value::from(found.get(number).map_or("", |it| it.as_str()));
        match found.len() {
            count @ (1 | 2) => text_of(count - 1),
            count => python::tuple((1..count).map(text_of)),
        }
    };
    Ok(List::of(pattern.find_all(&subject)?.into_iter().map(result).collect()))
}

fn escape(subject: &Value, arguments: Arguments) -> Outcome {
    let special = match optional(&arguments.bind(["re_type"], 0)?[0], text)? {
        None | Some("python") => "()[]{}?*+-|^$\\.&~# \t\n\r\x0b\x0c",
        Some("posix_basic") => "[].^$*\\",
        Some(_) => return Err(invalid("the types are python and posix_basic")),
    };
    let escaped = |c: char| special.contains(c).then_some('\\').into_iter().chain([c]);
    Ok(String::from_iter(str(subject)?.chars().flat_map(escaped)).into())
}
