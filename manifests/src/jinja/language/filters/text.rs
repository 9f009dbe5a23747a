//! Filters that change text.

use minijinja::{Error, Value};

use super::{Filter, Outcome, alone, is_true_or_unset};
use crate::jinja::language::python::{
    self, Arguments, Dict, invalid, is_true, lines, optional, size, str, text, unsupported,
};

pub(super) const ALL: &[(&str, Filter)] = &[
    ("upper", |it, rest| method(it, "upper", rest)),
    ("lower", |it, rest| method(it, "lower", rest)),
    ("capitalize", |it, rest| method(it, "capitalize", rest)),
    ("trim", |it, rest| method(it, "strip", rest)),
    ("split", |it, rest| method(&text(it)?.into(), "split", rest)),
    ("center", center),
    ("title", title),
    ("replace", replace),
    ("format", format),
    ("indent", indent),
    ("truncate", truncate),
    ("wordwrap", wordwrap),
    ("wordcount", wordcount),
    ("comment", comment),
    ("quote", quote),
];

/// Turns the subject into text, and calls the method of Python's `str`.
fn method(subject: &Value, name: &str, arguments: Arguments) -> Outcome {
    python::call_method(&str(subject)?.into(), name, arguments)
}

fn center(subject: &Value, arguments: Arguments) -> Outcome {
    let [width] = arguments.bind(["width"], 0)?;
    method(subject, "center", Arguments::of([optional(&width, size)?.unwrap_or(80).into()]))
}

/// Unlike the method of this name, the filter starts no new word after an apostrophe or a digit.
fn title(subject: &Value, arguments: Arguments) -> Outcome {
    let (mut result, mut starts_word) = (String::new(), true);
    for c in str(alone(subject, arguments)?)?.chars() {
        if starts_word {
            result.extend(c.to_uppercase())
        } else {
            result.extend(c.to_lowercase())
        }
        starts_word = c.is_whitespace() || "-({[<".contains(c);
    }
    Ok(result.into())
}

fn replace(subject: &Value, arguments: Arguments) -> Outcome {
    let [old, new, count] = arguments.bind(["old", "new", "count"], 2)?;
    method(subject, "replace", Arguments::of([str(&old)?.into(), str(&new)?.into(), count]))
}

fn format(subject: &Value, Arguments { positional, named }: Arguments) -> Outcome {
    let values = match (positional.is_empty(), named.is_empty()) {
        (_, true) => python::tuple(positional),
        (true, false) => Dict::of(named.into_iter().map(|(name, value)| (name.into(), value))),
        (false, false) => return Err(invalid("give the values by position or by name, not both")),
    };
    python::percent_format(&str(subject)?, &values).map(Value::from)
}

fn indent(subject: &Value, arguments: Arguments) -> Outcome {
    let [width, first, blank] = arguments.bind(["width", "first", "blank"], 0)?;
    let margin = match width.as_str() {
        Some(margin) => margin.to_owned(),
        None => " ".repeat(optional(&width, size)?.unwrap_or(4)),
    };
    let (first, blank) = (is_true(&first)?, is_true(&blank)?);
    let whole = format!("{}\n", text(subject)?);
    let indented = lines(&whole, false).into_iter().enumerate().map(|(number, line)| {
        let is_indented = if number == 0 { first } else { blank || !line.is_empty() };
        [if is_indented { &margin } else { "" }, line].concat()
    });
    Ok(Vec::from_iter(indented).join("\n").into())
}

fn truncate(subject: &Value, arguments: Arguments) -> Outcome {
    let [length, inside_words, end, leeway] =
        arguments.bind(["length", "killwords", "end", "leeway"], 0)?;
    let (length, end) =
        (optional(&length, size)?.unwrap_or(255), optional(&end, text)?.unwrap_or("..."));
    let kept = length.checked_sub(end.chars().count());
    let kept = kept.ok_or_else(|| invalid("the length is shorter than the ending"))?;
    if text(subject)?.chars().count() <= length + optional(&leeway, size)?.unwrap_or(5) {
        return Ok(subject.clone());
    }
    let start = String::from_iter(text(subject)?.chars().take(kept));
    let whole_words = start.rsplit_once(' ').filter(|_| !inside_words.is_true());
    Ok([whole_words.map_or(&*start, |(words, _)| words), end].concat().into())
}

fn wordwrap(subject: &Value, arguments: Arguments) -> Outcome {
    let [width, breaks_long_words, newline, breaks_at_hyphens] =
        arguments.bind(["width", "break_long_words", "wrapstring", "break_on_hyphens"], 0)?;
    let width = optional(&width, size)?.unwrap_or(79);
    let (long_words, hyphens) =
        (is_true_or_unset(&breaks_long_words)?, is_true_or_unset(&breaks_at_hyphens)?);
    let would_be_split = |word: &str| {
        (long_words && word.chars().count() > width) || (hyphens && word.contains('-'))
    };
    let mut all = Vec::new();
    for paragraph in lines(text(subject)?, false) {
        all.extend(wrap(paragraph, width, would_be_split)?);
    }
    Ok(all.join(optional(&newline, text)?.unwrap_or("\n")).into())
}

fn wrap(
    text: &str,
    width: usize,
    would_be_split: impl Fn(&str) -> bool,
) -> Result<Vec<String>, Error> {
    let (mut lines, mut line) = (Vec::new(), String::new());
    let mut rest = text.trim_end_matches([' ', '\t']);
    while !rest.is_empty() {
        let from_word = rest.trim_start_matches([' ', '\t']);
        let word = from_word.split([' ', '\t']).next().unwrap_or_default();
        let (spaced_word, remainder) = rest.split_at(rest.len() - from_word.len() + word.len());
        if line.chars().count() + spaced_word.chars().count() <= width {
            line.push_str(spaced_word);
        } else if would_be_split(word) || (line.is_empty() && spaced_word != word) {
            return Err(unsupported("splitting a long word, or a word with a hyphen,"));
        } else {
            lines.extend(
                Some(std::mem::replace(&mut line, word.into())).filter(|it| !it.is_empty()),
            );
        }
        rest = remainder;
    }
    lines.push(line);
    Ok(lines)
}

fn wordcount(subject: &Value, arguments: Arguments) -> Outcome {
    let whole = str(alone(subject, arguments)?)?;
    let words = whole.split(|c: char| !c.is_alphanumeric() && c != '_');
    Ok(words.filter(|word| !word.is_empty()).count().into())
}

fn comment(subject: &Value, mut arguments: Arguments) -> Outcome {
    let counts = ["prefix_count", "postfix_count"].map(|name| arguments.take_named(name));
    let [above, below] = counts.map(|count| count.as_ref().map_or(Ok(1), size));
    let parts = ["decoration", "beginning", "end", "prefix", "postfix", "newline"];
    let parts = parts.map(|name| arguments.take_named(name).as_ref().map(str).transpose());
    let [decoration, beginning, end, prefix, postfix, newline] = parts;
    let [style] = arguments.bind(["style"], 0)?;
    let usual = match optional(&style, text)?.unwrap_or("plain") {
        "plain" => ["", "# ", ""],
        "erlang" => ["", "% ", ""],
        "c" => ["", "// ", ""],
        "cblock" => ["/*", " * ", " */"],
        "xml" => ["<!--", " - ", "-->"],
        _ => return Err(invalid("the styles are plain, c, cblock, erlang and xml")),
    };
    let (decoration, newline) =
        (decoration?.unwrap_or(usual[1].into()), newline?.unwrap_or("\n".into()));
    let bare = decoration.trim_end();
    let (prefix, postfix) = (prefix?.unwrap_or(bare.into()), postfix?.unwrap_or(bare.into()));
    let body = text(subject)?.split(&newline).map(|line| [&decoration, line].concat());
    let body = Vec::from_iter(body).join(&newline);

    let mut all =
        Vec::from_iter(Some(beginning?.unwrap_or(usual[0].into())).filter(|it| !it.is_empty()));
    let line_above = if prefix == newline { String::new() } else { prefix.clone() };
    all.extend(vec![line_above; if prefix.is_empty() { 0 } else { above? }]);
    all.push(body.replace(&[&*decoration, &newline].concat(), &[bare, &newline].concat()));
    all.extend(vec![postfix; below?]);
    all.extend(Some(end?.unwrap_or(usual[2].into())).filter(|it| !it.is_empty()));
    Ok(all.join(&newline).into())
}

fn quote(subject: &Value, arguments: Arguments) -> Outcome {
    let word = if alone(subject, arguments)?.is_none() { String::new() } else { str(subject)? };
    Ok(shell_word(word).into())
}

/// Quotes text as one word for a POSIX shell.
pub(super) fn shell_word(text: String) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_@%+=:,./-".contains(c);
    match !text.is_empty() && text.chars().all(is_plain) {
        true => text,
        false => format!("'{}'", text.replace('\'', "'\"'\"'")),
    }
}
