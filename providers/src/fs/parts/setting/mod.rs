//! A Setting: one key of a shared file. Every other byte is left alone.

mod keyed;
mod matched;
mod member;
mod scan;
mod shell;
#[cfg(test)]
mod tests;

use std::fmt;

use datum_manifests::{Setting, SettingFormat, SettingKey, Target, Value};

use super::part::{Damage, FoundPart, Part, ReadFiles};
use super::text::{Edit, Text, Versions};

/// How the settings of one family of formats are found and changed. A value has the form that
/// [`Setting::value`] gives.
trait Syntax: Sync {
    fn value(&self, text: &Text) -> Result<Option<Vec<u8>>, Damage>;

    fn edit(&self, text: &Text, value: Option<&[u8]>) -> Result<Vec<Edit>, Damage>;

    fn restore(&self, versions: &Versions<'_>) -> Result<Vec<Edit>, Damage>;

    fn warnings(&self, _text: &Text, _read: &ReadFiles<'_>) -> Vec<String> {
        Vec::new()
    }
}

struct SettingPart {
    key: SettingKey,
    value: Option<String>,
    syntax: Box<dyn Syntax>,
}

pub(super) fn part(key: SettingKey, value: Option<String>) -> Box<dyn Part> {
    let syntax: Box<dyn Syntax> = match key.format {
        SettingFormat::Json => Box::new(member::Member(key.json_path())),
        SettingFormat::Line => Box::new(matched::Matched::new(&key.key, value.clone())),
        _ => Box::new(keyed::Keyed { key: key.clone(), wanted: value.clone() }),
    };
    Box::new(SettingPart { key, value, syntax })
}

impl fmt::Display for SettingPart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the setting {}", self.key.key)
    }
}

impl Part for SettingPart {
    fn target_in(&self, path: &str) -> Target {
        self.key.target_in(path)
    }

    fn normalize(&self, content: Vec<u8>) -> Result<Vec<u8>, &'static str> {
        Ok(content)
    }

    fn declared_content(&self) -> Option<Vec<u8>> {
        self.value.clone().map(String::into_bytes)
    }

    fn warnings(&self, text: &Text, read: &ReadFiles<'_>) -> Vec<String> {
        self.syntax.warnings(text, read)
    }

    fn predicament(&self) -> &'static str {
        "can't be managed"
    }

    fn report(&self, content: &[u8]) -> (&'static str, Value) {
        ("value", Value::Text(Setting::shown(&String::from_utf8_lossy(content))))
    }

    fn find<'t>(&self, text: &'t Text) -> Result<Option<FoundPart<'t>>, Damage> {
        Ok(self.syntax.value(text)?.map(|it| FoundPart { content: it.into(), fields: Vec::new() }))
    }

    fn edit(&self, text: &Text, content: Option<&[u8]>) -> Result<Vec<Edit>, Damage> {
        self.syntax.edit(text, content)
    }

    fn restore(&self, versions: &Versions<'_>) -> Result<Vec<Edit>, Damage> {
        self.syntax.restore(versions)
    }
}

/// Returns a line without its ending.
fn bare(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

/// Follows the markers of Blocks. A Block would undo any change to the lines between its markers.
#[derive(Default)]
struct BlockTracker {
    is_inside: bool,
}

impl BlockTracker {
    fn see(&mut self, line: &[u8]) -> bool {
        let has = |words: &[u8]| line.windows(words.len()).any(|it| it == words);
        self.is_inside = (self.is_inside || has(b"BEGIN datum ")) && !has(b"END datum ");
        self.is_inside
    }
}

fn inside_a_block() -> Damage {
    Damage { why: "its line is inside a Block".into(), help: "change the Block's content instead" }
}

/// Replaces lines one for one. The remaining old lines go, and the remaining new ones follow the last.
/// `new` holds lines without their endings.
fn replace_lines(text: &Text, old: &[std::ops::Range<usize>], new: &[Vec<u8>]) -> Vec<Edit> {
    let replace = |(position, range): (usize, &std::ops::Range<usize>)| {
        let line = &text.bytes()[range.clone()];
        let count = if position + 1 == old.len() { usize::MAX } else { 1 };
        let own = Vec::from_iter(new.iter().skip(position).take(count).map(Vec::as_slice));
        let ending = if own.is_empty() { &[] } else { &line[bare(line).len()..] };
        let bytes = [&own.join(text.newline().as_bytes()), ending].concat();
        (bytes != line).then(|| Edit::Replace { range: range.clone(), bytes })
    };
    old.iter().enumerate().filter_map(replace).collect()
}

/// Gives each line the text's ending.
fn ended(text: &Text, lines: &[Vec<u8>]) -> Vec<u8> {
    lines.iter().flat_map(|line| [line, text.newline().as_bytes()]).flatten().copied().collect()
}
