//! The methods of Python's `str`.

use minijinja::{Error, Value};

use super::arguments::{Arguments, integer, optional, text};
use super::{List, MAX_TEXT_BYTES, format, invalid, items, too_large, tuple};

/// Every method of `str`, with those that [`call`] refuses.
pub(crate) const NAMES: &str = "capitalize casefold center count encode endswith expandtabs find \
    format format_map index isalnum isalpha isascii isdecimal isdigit isidentifier islower \
    isnumeric isprintable isspace istitle isupper join ljust lower lstrip maketrans partition \
    removeprefix removesuffix replace rfind rindex rjust rpartition rsplit rstrip split \
    splitlines startswith strip swapcase title translate upper zfill";

/// Returns nothing if the method is not supported.
pub(crate) fn call(this: &str, name: &str, arguments: Arguments) -> Result<Option<Value>, Error> {
    Ok(Some(match name {
        "format" => format::format(this, &arguments)?.into(),
        "strip" | "lstrip" | "rstrip" => {
            let [characters] = arguments.bind(["chars"], 0)?;
            let characters = optional(&characters, text)?;
            let is_cut = |c| characters.map_or(is_space(c), |all| all.contains(c));
            let rest = if name == "rstrip" { this } else { this.trim_start_matches(is_cut) };
            (if name == "lstrip" { rest } else { rest.trim_end_matches(is_cut) }).into()
        }
        "split" | "rsplit" => split(this, name, arguments)?,
        "splitlines" => {
            let [keeps_ends] = arguments.bind(["keepends"], 0)?;
            List::of(lines(this, keeps_ends.is_true()).into_iter().map(Value::from).collect())
        }
        "partition" | "rpartition" => {
            let [separator] = arguments.bind(["sep"], 1)?;
            let parts = match (name, separator_of(&separator)?) {
                ("partition", it) => {
                    this.split_once(it).map_or([this, "", ""], |(a, b)| [a, it, b])
                }
                (_, it) => this.rsplit_once(it).map_or(["", "", this], |(a, b)| [a, it, b]),
            };
            tuple(parts.map(Value::from))
        }
        "join" => {
            let [parts] = arguments.bind(["iterable"], 1)?;
            let parts = items(&parts)?;
            let parts = parts.iter().map(text).collect::<Result<Vec<_>, _>>()?;
            fits(parts.iter().fold(0, |sum, part| (part.len() + this.len()).saturating_add(sum)))?;
            parts.join(this).into()
        }
        "replace" => {
            let [old, new, count] = arguments.bind(["old", "new", "count"], 2)?;
            let (old, new, count) = (text(&old)?, text(&new)?, limit(&count)?);
            fits(this.matches(old).take(count).count().saturating_mul(new.len()))?;
            this.replacen(old, new, count).into()
        }
        "removeprefix" | "removesuffix" => {
            let [part] = arguments.bind(["part"], 1)?;
            let rest = match name {
                "removeprefix" => this.strip_prefix(text(&part)?),
                _ => this.strip_suffix(text(&part)?),
            };
            rest.unwrap_or(this).into()
        }
        "startswith" | "endswith" | "count" | "find" | "rfind" | "index" | "rindex" => {
            search(this, name, arguments)?
        }
        "ljust" | "rjust" | "center" | "zfill" => pad(this, name, arguments)?.into(),
        _ => {
            let changed = || change_case(this, name).map(Value::from);
            let Some(result) = classify(this, name).map(Value::from).or_else(changed) else {
                return Ok(None);
            };
            arguments.bind([], 0)?;
            result
        }
    }))
}

fn fits(bytes: usize) -> Result<(), Error> {
    if bytes > MAX_TEXT_BYTES { Err(too_large()) } else { Ok(()) }
}

/// Python also counts the four separators of ASCII as white space.
fn is_space(c: char) -> bool {
    c.is_whitespace() || ('\x1c'..='\x1f').contains(&c)
}

/// A negative limit means no limit.
fn limit(value: &Value) -> Result<usize, Error> {
    Ok(optional(value, integer)?.and_then(|it| it.try_into().ok()).unwrap_or(usize::MAX))
}

fn separator_of(value: &Value) -> Result<&str, Error> {
    Some(text(value)?).filter(|it| !it.is_empty()).ok_or_else(|| invalid("the separator is empty"))
}

fn split(this: &str, name: &str, arguments: Arguments) -> Result<Value, Error> {
    let [separator, most] = arguments.bind(["sep", "maxsplit"], 0)?;
    let (most, is_forwards) = (limit(&most)?, name == "split");
    let mut parts = match optional(&separator, separator_of)? {
        Some(it) if is_forwards => Vec::from_iter(this.splitn(most.saturating_add(1), it)),
        Some(it) => Vec::from_iter(this.rsplitn(most.saturating_add(1), it)),
        None => words(this, most, is_forwards),
    };
    if !is_forwards {
        parts.reverse();
    }
    Ok(List::of(parts.into_iter().map(Value::from).collect()))
}

fn words(mut rest: &str, most: usize, is_forwards: bool) -> Vec<&str> {
    let mut words = Vec::new();
    loop {
        let (trimmed, cut) = if is_forwards {
            let trimmed = rest.trim_start_matches(is_space);
            (trimmed, trimmed.split_once(is_space))
        } else {
            let trimmed = rest.trim_end_matches(is_space);
            (trimmed, trimmed.rsplit_once(is_space).map(|(rest, word)| (word, rest)))
        };
        let Some((word, remainder)) = cut.filter(|_| words.len() < most) else {
            words.extend(Some(trimmed).filter(|it| !it.is_empty()));
            return words;
        };
        words.push(word);
        rest = remainder;
    }
}

pub(crate) fn lines(mut rest: &str, keeps_ends: bool) -> Vec<&str> {
    let is_break = |c| "\n\r\x0b\x0c\x1c\x1d\x1e\u{85}\u{2028}\u{2029}".contains(c);
    let mut lines = Vec::new();
    while let Some((at, ending)) = rest.match_indices(is_break).next() {
        let end = at + if rest[at..].starts_with("\r\n") { 2 } else { ending.len() };
        lines.push(&rest[..if keeps_ends { end } else { at }]);
        rest = &rest[end..];
    }
    lines.extend((!rest.is_empty()).then_some(rest));
    lines
}

/// The methods that look for a part between two positions, which count characters.
fn search(this: &str, name: &str, arguments: Arguments) -> Result<Value, Error> {
    let [wanted, start, end] = arguments.bind(["sub", "start", "end"], 1)?;
    let length = this.chars().count();
    let position = |bound: i64| {
        let distance = usize::try_from(bound.unsigned_abs()).unwrap_or(usize::MAX);
        if bound < 0 { length.saturating_sub(distance) } else { distance }
    };
    let start = optional(&start, integer)?.map_or(0, position);
    let end = optional(&end, integer)?.map_or(length, position).min(length);
    let window = (start <= end).then(|| String::from_iter(this.chars().take(end).skip(start)));
    if name.ends_with("with") {
        let choices = if wanted.is_tuple() { items(&wanted)? } else { vec![wanted] };
        let choices = choices.iter().map(text).collect::<Result<Vec<_>, _>>()?;
        let matches = |window: &str, part: &str| match name {
            "startswith" => window.starts_with(part),
            _ => window.ends_with(part),
        };
        return Ok(window.is_some_and(|it| choices.iter().any(|part| matches(&it, part))).into());
    }
    let wanted = text(&wanted)?;
    if name == "count" {
        return Ok(window.map_or(0, |it| it.matches(wanted).count()).into());
    }
    let found = window.and_then(|window| {
        let at = if name.starts_with('r') { window.rfind(wanted) } else { window.find(wanted) };
        Some(start + window[..at?].chars().count())
    });
    match found {
        Some(position) => Ok(position.into()),
        None if name.ends_with("find") => Ok((-1).into()),
        None => Err(invalid("the text doesn't contain that substring")),
    }
}

fn pad(this: &str, name: &str, arguments: Arguments) -> Result<String, Error> {
    let [width, filler] = arguments.bind(["width", "fillchar"], 1)?;
    let width = usize::try_from(integer(&width)?).unwrap_or(0);
    fits(width)?;
    let filler = optional(&filler, text)?.unwrap_or(" ");
    if filler.chars().count() != 1 {
        return Err(invalid("the filler must be one character"));
    }
    let missing = width.saturating_sub(this.chars().count());
    let before = match name {
        "zfill" => {
            let (sign, digits) = this.split_at(usize::from(this.starts_with(['+', '-'])));
            return Ok([sign, &"0".repeat(missing), digits].concat());
        }
        "ljust" => 0,
        "rjust" => missing,
        _ => missing / 2 + (missing & width & 1),
    };
    Ok([&filler.repeat(before), this, &filler.repeat(missing - before)].concat())
}

fn classify(this: &str, name: &str) -> Option<bool> {
    let all = |test: fn(char) -> bool| !this.is_empty() && this.chars().all(test);
    let any = |test: fn(char) -> bool| this.chars().any(test);
    Some(match name {
        "isascii" => this.is_ascii(),
        "isspace" => all(is_space),
        "isalpha" => all(char::is_alphabetic),
        "isalnum" => all(char::is_alphanumeric),
        "islower" => any(char::is_lowercase) && !any(char::is_uppercase),
        "isupper" => any(char::is_uppercase) && !any(char::is_lowercase),
        // The three differ on numerals outside ASCII, which Rust doesn't tell apart.
        "isdigit" | "isdecimal" | "isnumeric" if this.is_ascii() || !all(char::is_numeric) => {
            all(char::is_numeric)
        }
        _ => return None,
    })
}

fn change_case(this: &str, name: &str) -> Option<String> {
    let is_cased = |c: char| c.is_lowercase() || c.is_uppercase();
    let by_character = |is_raised: &dyn Fn(Option<char>, char) -> bool| {
        let previous = [None].into_iter().chain(this.chars().map(Some));
        let change = |(previous, c): (_, char)| match is_raised(previous, c) {
            true => c.to_uppercase().to_string(),
            false => c.to_lowercase().to_string(),
        };
        previous.zip(this.chars()).map(change).collect()
    };
    Some(match name {
        "lower" => this.to_lowercase(),
        "casefold" if this.is_ascii() => this.to_lowercase(),
        "upper" => this.to_uppercase(),
        "capitalize" => by_character(&|previous, _| previous.is_none()),
        "title" => by_character(&|previous, _| !previous.is_some_and(is_cased)),
        "swapcase" => by_character(&|_, c| c.is_lowercase()),
        _ => return None,
    })
}
