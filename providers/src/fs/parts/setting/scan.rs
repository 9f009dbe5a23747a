//! Finds every key of a file in one scan, for the formats `ini`, `space` and `shell`.

use std::collections::HashMap;
use std::ops::Range;

use datum_manifests::SettingFormat;

use super::{BlockTracker, bare, shell};
use crate::fs::parts::text::Text;

/// One assignment.
#[derive(Clone, Debug)]
pub(super) struct Entry {
    /// Its lines, with the continuation lines and the last line's ending.
    pub(super) whole: Range<usize>,
    /// The offset of its value, which is after the separator and its spaces.
    pub(super) value_start: usize,
    pub(super) is_continued: bool,
    /// Whether one of its continuation lines could just as well be a key without a value.
    pub(super) may_hold_a_key: bool,
    pub(super) is_indented: bool,
    pub(super) is_in_a_block: bool,
}

/// A section's name, and a key in the form in which keys are compared.
pub(super) type Name = (Vec<u8>, Vec<u8>);

#[derive(Default)]
pub(super) struct Index {
    pub(super) entries: HashMap<Name, Vec<Entry>>,
    /// The first commented-out assignment of each key. One with no space after its comment sign
    /// goes first, because the others may be prose.
    pub(super) examples: HashMap<Name, (bool, Entry)>,
    /// Where a new key of each section goes. The lines before any section have the empty name.
    pub(super) ends: HashMap<Vec<u8>, usize>,
    /// What stands between the key and the value of the first assignment.
    pub(super) separator: Option<Vec<u8>>,
}

fn is_blank(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

/// Whether a line is a key without a value, such as MySQL's `skip-networking`.
fn is_lone_key(line: &[u8]) -> bool {
    line.first().is_some_and(u8::is_ascii_alphabetic)
        && line.iter().all(|it| it.is_ascii_alphanumeric() || b"_-".contains(it))
}

pub(super) fn indentation(line: &[u8]) -> usize {
    line.iter().take_while(|byte| is_blank(byte)).count()
}

/// Returns the place of the key in an assignment, and the offset of its value.
fn split(format: SettingFormat, line: &[u8]) -> Option<(Range<usize>, usize)> {
    let mut start = indentation(line);
    if format == SettingFormat::Shell && line[start..].starts_with(b"export ") {
        start += "export".len();
        start += indentation(&line[start..]);
    }
    let first =
        |ends_key: fn(&u8) -> bool| line[start..].iter().position(ends_key).map(|at| start + at);
    let past_blanks = |at: usize| at + indentation(&line[at..]);
    let (end, value) = match format {
        SettingFormat::Shell => {
            let end = first(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_')?;
            (line[end] == b'=').then_some((end, end + 1))?
        }
        SettingFormat::Space => {
            let end = first(|byte| is_blank(byte) || *byte == b'=').unwrap_or(line.len());
            let next = past_blanks(end);
            (end, past_blanks(next + usize::from(line.get(next) == Some(&b'='))))
        }
        _ => {
            let sign = first(|byte| *byte == b'=')?;
            (start + line[start..sign].trim_ascii_end().len(), past_blanks(sign + 1))
        }
    };
    (end > start).then_some((start..end, value))
}

struct Scanner<'t> {
    text: &'t Text,
    format: SettingFormat,
    index: Index,
    section: Vec<u8>,
    /// The latest assignment, which later lines may still continue.
    open: Option<(Name, Entry)>,
    /// The examples since the last line of the open assignment. A continuation line makes them void,
    /// because a key that was put after one of them would split that assignment.
    pending: Vec<(Name, bool, Entry)>,
}

pub(super) fn scan(format: SettingFormat, text: &Text) -> Index {
    let (index, section, pending) = Default::default();
    let mut scanner = Scanner { text, format, index, section, open: None, pending };
    let mut blocks = BlockTracker::default();
    scanner.index.ends.insert(Vec::new(), text.start());
    let mut end_of_text = text.bytes().len();
    for (start, line) in text.lines() {
        let was_in_a_block = blocks.is_inside;
        let is_in_a_block = blocks.see(line);
        let first_word = line
            .trim_ascii_start()
            .split(|byte| byte.is_ascii_whitespace() || *byte == b'=')
            .next();
        if format == SettingFormat::Space
            && first_word.is_some_and(|it| it.eq_ignore_ascii_case(b"match"))
        {
            end_of_text = scanner.index.ends[&scanner.section];
            break;
        }
        let is_setting = scanner.take(start..start + line.len(), is_in_a_block);
        // A new key must not land between the markers of a Block.
        if !is_in_a_block && (is_setting || was_in_a_block) {
            scanner.index.ends.insert(scanner.section.clone(), start + line.len());
        }
    }
    scanner.close();
    if scanner.index.ends.len() == 1 {
        scanner.index.ends.insert(Vec::new(), end_of_text);
    }
    scanner.index
}

impl Scanner<'_> {
    /// Reads one line, and returns whether it is more than a comment or a blank line.
    fn take(&mut self, range: Range<usize>, is_in_a_block: bool) -> bool {
        let line = bare(&self.text.bytes()[range.clone()]);
        let trimmed = line.trim_ascii();
        let is_comment = trimmed.starts_with(b"#")
            || (self.format == SettingFormat::Ini && trimmed.starts_with(b";"));
        if self.continues(&range, is_comment || trimmed.is_empty())
            && let Some((_, entry)) = &mut self.open
        {
            let before = self.text.bytes()[entry.value_start..entry.whole.end].trim_ascii();
            let is_open_ended =
                before.is_empty() || before.ends_with(b",") || before.ends_with(b"\\");
            entry.may_hold_a_key |= !entry.is_continued
                && !self.section.is_empty()
                && !is_open_ended
                && is_lone_key(trimmed);
            (entry.whole.end, entry.is_continued) = (range.end, true);
            self.pending.clear();
            return true;
        }
        let skipped = if is_comment { indentation(line) + 1 } else { 0 };
        let assignment = split(self.format, &line[skipped..]).map(|(key, value)| {
            let entry = Entry {
                whole: range.clone(),
                value_start: range.start + skipped + value,
                is_continued: false,
                may_hold_a_key: false,
                is_indented: key.start > 0 && is_blank(&line[skipped]),
                is_in_a_block,
            };
            let mut name = line[skipped..][key.clone()].to_vec();
            if self.format == SettingFormat::Space {
                name.make_ascii_lowercase();
            }
            ((self.section.clone(), name), entry, &line[skipped..][key.end..value])
        });
        if is_comment || trimmed.is_empty() {
            let example = assignment.filter(|_| !is_in_a_block);
            self.pending.extend(example.map(|(name, entry, _)| (name, !entry.is_indented, entry)));
            return false;
        }
        self.close();
        let heading = trimmed.strip_prefix(b"[").filter(|_| self.format == SettingFormat::Ini);
        if let Some(name) =
            heading.and_then(|rest| Some(&rest[..rest.iter().position(|it| *it == b']')?]))
        {
            self.section = name.trim_ascii().into();
            self.index.ends.insert(self.section.clone(), range.end);
        } else if let Some((name, entry, separator)) = assignment {
            let has_a_value = entry.value_start < range.start + line.len();
            self.index.separator =
                self.index.separator.take().or(has_a_value.then(|| separator.into()));
            self.open = Some((name, entry));
        } else if self.format == SettingFormat::Ini && is_lone_key(trimmed) {
            let entry = Entry {
                value_start: range.start + line.trim_ascii_end().len(),
                whole: range,
                is_continued: false,
                may_hold_a_key: false,
                is_indented: indentation(line) > 0,
                is_in_a_block,
            };
            self.index
                .entries
                .entry((self.section.clone(), trimmed.into()))
                .or_default()
                .push(entry);
        }
        true
    }

    fn continues(&self, range: &Range<usize>, is_empty: bool) -> bool {
        let (Some((_, entry)), bytes) = (&self.open, self.text.bytes()) else { return false };
        let (so_far, line) = (bare(&bytes[entry.whole.clone()]), bare(&bytes[range.clone()]));
        let is_next = entry.whole.end == range.start;
        match self.format {
            SettingFormat::Shell => {
                is_next
                    && shell::word(&bytes[entry.value_start..range.start])
                        .is_none_or(|it| entry.value_start + it.length == range.start)
            }
            SettingFormat::Space => false,
            _ if is_empty => false,
            _ if is_next && so_far.ends_with(b"\\") => true,
            _ if indentation(line) <= indentation(so_far) => false,
            _ if line.trim_ascii().starts_with(b"[")
                && line.trim_ascii().ends_with(b"]")
                && !self.section.is_empty() =>
            {
                false
            }
            // Some files indent their keys unevenly, and others continue a value with `NAME=...`.
            _ => {
                let is_word = |key: &[u8]| {
                    key.iter().all(|it| it.is_ascii_alphanumeric() || b"_.-: ".contains(it))
                };
                let is_complete =
                    !entry.is_continued && entry.value_start < entry.whole.start + so_far.len();
                let is_key = |(key, _): (Range<usize>, _)| {
                    let (is_spaced, key) = (is_blank(&line[key.end]), &line[key]);
                    // Samba's keys are several words.
                    is_word(key) && (is_spaced || is_complete && !key.contains(&b' '))
                };
                !split(self.format, line).is_some_and(is_key)
            }
        }
    }

    fn close(&mut self) {
        if let Some((name, entry)) = self.open.take() {
            self.index.entries.entry(name).or_default().push(entry);
        }
        for (name, is_tight, entry) in self.pending.drain(..) {
            if self.index.examples.get(&name).is_none_or(|(was_tight, _)| is_tight && !was_tight) {
                self.index.examples.insert(name, (is_tight, entry));
            }
        }
    }
}
