//! The formats `ini`, `space` and `shell`, in which a line starts with its key.

use std::path::PathBuf;
use std::sync::Arc;

use datum_manifests::{SettingFormat, SettingKey};

use super::scan::{self, Entry, Index, Name, indentation};
use super::{Syntax, bare, ended, inside_a_block, replace_lines, shell};
use crate::fs::parts::part::{Damage, ReadFiles};
use crate::fs::parts::text::{Edit, Text, Versions};

pub(super) struct Keyed {
    pub(super) key: SettingKey,
    pub(super) wanted: Option<String>,
}

/// An assignment in its three pieces.
struct Pieces<'t> {
    before: &'t [u8],
    value: Vec<u8>,
    /// The trailing spaces and comment.
    after: &'t [u8],
}

/// Each file that a text includes, after the offset of the line that includes it.
struct Included(Vec<(usize, PathBuf, Text)>);

impl Keyed {
    fn index(&self, text: &Text) -> Arc<Index> {
        text.index(&format!("{:?}", self.key.format), || scan::scan(self.key.format, text))
    }

    fn name(&self) -> Name {
        let SettingKey { format, section, key, .. } = &self.key;
        let key =
            if *format == SettingFormat::Space { key.to_ascii_lowercase() } else { key.clone() };
        (section.clone().unwrap_or_default().into(), key.into())
    }

    fn entries(&self, text: &Text) -> Result<Vec<Entry>, Damage> {
        let (index, name) = (self.index(text), self.name());
        let entries = index.entries.get(&name).cloned().unwrap_or_default();
        let has_it = |section: &&Vec<u8>| {
            let there = ((*section).clone(), name.1.clone());
            !section.is_empty()
                && (index.entries.contains_key(&there) || index.examples.contains_key(&there))
        };
        // A key at the top would be overridden by the one in the section, or be ignored.
        if self.key.section.is_none()
            && entries.is_empty()
            && let Some(section) = index.ends.keys().filter(has_it).min()
        {
            let why = format!("the file has that key under [{}]", String::from_utf8_lossy(section));
            return Err(Damage {
                why,
                help: "name its `section`, or write `section: \"\"` for the top of the file",
            });
        }
        if entries.iter().any(|entry| entry.may_hold_a_key) {
            return Err(Damage {
                why:
                    "the indented line after this key could be a part of its value, or another key"
                        .into(),
                help: "nothing was changed; remove that line's indentation, or use `format: line`",
            });
        }
        if entries.iter().any(|entry| entry.is_in_a_block) {
            return Err(inside_a_block());
        }
        if self.key.format == SettingFormat::Shell && entries.iter().any(|it| it.is_indented) {
            return Err(in_a_script());
        }
        Ok(entries)
    }

    fn pieces<'t>(&self, text: &'t Text, entry: &Entry) -> Result<Pieces<'t>, Damage> {
        let (before, rest) = bare(&text.bytes()[entry.whole.clone()])
            .split_at(entry.value_start - entry.whole.start);
        if self.key.format == SettingFormat::Shell {
            let word = shell::word(rest).ok_or_else(in_a_script)?;
            let (written, after) = rest.split_at(word.length);
            let value =
                word.literal.unwrap_or_else(|| [b"(the expansion of ", written, b")"].concat());
            return self
                .is_trailer(after)
                .then_some(Pieces { before, value, after })
                .ok_or_else(in_a_script);
        }
        if entry.is_continued {
            let lines = rest.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
            let lines = lines.filter(|line| !line.is_empty() && !line.starts_with(b"#"));
            let value = Vec::from_iter(lines).join(&b' ');
            return Ok(Pieces { before, value, after: &[] });
        }
        // A declared value may itself hold a comment sign.
        let mut wanted = self.wanted.iter().flat_map(|all| all.split('\n')).map(str::as_bytes);
        let own = wanted.find(|it| {
            !it.is_empty() && rest.strip_prefix(*it).is_some_and(|after| self.is_trailer(after))
        });
        let (value, after) =
            rest.split_at(own.map_or_else(|| self.length_of_value(before, rest), <[u8]>::len));
        Ok(Pieces { before, value: value.into(), after })
    }

    fn is_comment_sign(&self, byte: u8) -> bool {
        byte == b'#' || (byte == b';' && self.key.format == SettingFormat::Ini)
    }

    /// Whether only spaces follow a value, or spaces and then a comment.
    fn is_trailer(&self, after: &[u8]) -> bool {
        let gap = indentation(after);
        after.get(gap).is_none_or(|&next| gap > 0 && self.is_comment_sign(next))
    }

    fn length_of_value(&self, before: &[u8], rest: &[u8]) -> usize {
        if before.ends_with(b" ") && matches!(rest, [sign, b' ', ..] if self.is_comment_sign(*sign))
        {
            return 0;
        }
        let mut quote = None;
        let is_end = |&at: &usize| {
            let is_end = quote.is_none() && self.is_trailer(&rest[at..]);
            quote = match (quote, rest[at]) {
                (None, opening @ (b'"' | b'\'')) => Some(opening),
                (open, byte) => open.filter(|closing| *closing != byte),
            };
            is_end
        };
        (0..rest.len()).find(is_end).unwrap_or(rest.len())
    }

    fn line(&self, Pieces { before, after, .. }: &Pieces<'_>, value: &[u8]) -> Vec<u8> {
        let value = if self.key.format == SettingFormat::Shell {
            shell::quoted(value)
        } else {
            value.into()
        };
        // An empty old value leaves no space after its separator, nor before its comment.
        let lacks_a_space = match self.key.format {
            SettingFormat::Space => !before.ends_with(b"=") && before.trim_ascii_end() == *before,
            SettingFormat::Ini => before.ends_with(b" =") && !value.is_empty(),
            _ => false,
        };
        let space_if = |is_needed: bool| if is_needed { &b" "[..] } else { &[] };
        let lacks_a_sign =
            self.key.format == SettingFormat::Ini && !before.contains(&b'=') && !value.is_empty();
        let sign = if lacks_a_sign { b" = " } else { space_if(lacks_a_space) };
        let has_comment = after.first().is_some_and(|&first| self.is_comment_sign(first));
        [before, sign, &value, space_if(has_comment), after].concat()
    }

    /// Writes the key and a separator in the style of its example, or else of the file.
    fn new_start(&self, text: &Text, index: &Index) -> Vec<u8> {
        let usual = match self.key.format {
            SettingFormat::Shell => &b"="[..],
            SettingFormat::Space => b" ",
            _ => index.separator.as_deref().filter(|it| *it == b"=").unwrap_or(b" = "),
        };
        let example = index.examples.get(&self.name()).filter(|(is_tight, _)| *is_tight);
        let copied =
            example.map(|(_, it)| text.bytes()[it.whole.start..it.value_start].trim_ascii_start());
        let copied = copied
            .map(|start| &start[1..])
            .filter(|start| start.starts_with(self.key.key.as_bytes()));
        copied.map_or_else(|| [self.key.key.as_bytes(), usual].concat(), Vec::from)
    }

    fn insert(&self, text: &Text, lines: &[Vec<u8>]) -> Vec<Edit> {
        let (index, name, lines) = (self.index(text), self.name(), ended(text, lines));
        let after_example = index.examples.get(&name).map(|(_, example)| example.whole.end);
        match after_example.or(index.ends.get(&name.0).copied()) {
            _ if lines.is_empty() => Vec::new(),
            Some(offset) => vec![Edit::Insert { offset, rank: 0, lines }],
            None => vec![Edit::AppendUnder {
                heading: format!("[{}]", String::from_utf8_lossy(&name.0)),
                lines,
            }],
        }
    }

    fn put(&self, text: &Text, old: &[Entry], lines: &[Vec<u8>]) -> Vec<Edit> {
        match old {
            [] => self.insert(text, lines),
            _ => replace_lines(text, &Vec::from_iter(old.iter().map(|it| it.whole.clone())), lines),
        }
    }

    fn included(&self, text: &Text, read: &ReadFiles<'_>) -> Included {
        let index = self.index(text);
        let lines = index.entries.get(&(Vec::new(), b"include".into())).into_iter().flatten();
        let files_of = |entry: &Entry| {
            let patterns = self.pieces(text, entry).map(|it| it.value).unwrap_or_default();
            let patterns = String::from_utf8_lossy(&patterns).replace('"', "");
            let files = patterns.split_whitespace().flat_map(read);
            Vec::from_iter(files.map(|(path, bytes)| (entry.whole.start, path, Text::new(bytes))))
        };
        Included(lines.flat_map(files_of).collect())
    }
}

fn in_a_script() -> Damage {
    Damage {
        why: "the line that sets this key is not a plain assignment".into(),
        help: "nothing was changed; use `format: line`, or a Block at the end of the file",
    }
}

impl Syntax for Keyed {
    fn value(&self, text: &Text) -> Result<Option<Vec<u8>>, Damage> {
        let entries = self.entries(text)?;
        let values = entries.iter().map(|entry| Ok(self.pieces(text, entry)?.value));
        let values = values.collect::<Result<Vec<_>, Damage>>()?;
        Ok((!values.is_empty()).then(|| values.join(&b'\n')))
    }

    fn edit(&self, text: &Text, value: Option<&[u8]>) -> Result<Vec<Edit>, Damage> {
        let (entries, start) = (self.entries(text)?, self.new_start(text, &self.index(text)));
        let old =
            entries.iter().map(|entry| self.pieces(text, entry)).collect::<Result<Vec<_>, _>>()?;
        let before = old.last().map_or(&start[..], |last| last.before);
        let further = Pieces { before, value: Vec::new(), after: &[] };
        let values = value.iter().flat_map(|all| all.split(|&byte| byte == b'\n')).enumerate();
        let lines =
            values.map(|(position, value)| self.line(old.get(position).unwrap_or(&further), value));
        Ok(self.put(text, &entries, &Vec::from_iter(lines)))
    }

    fn restore(&self, versions: &Versions<'_>) -> Result<Vec<Edit>, Damage> {
        let (earlier, now) = (self.entries(versions.earlier)?, self.entries(versions.now)?);
        let lines = earlier
            .iter()
            .map(|entry| bare(&versions.earlier.bytes()[entry.whole.clone()]).to_vec());
        let lines = Vec::from_iter(lines);
        Ok(match earlier.first().filter(|_| now.is_empty()) {
            Some(first) => {
                let (rank, lines) = (first.whole.start, ended(versions.now, &lines));
                vec![Edit::Insert { offset: versions.offset_now(rank), rank, lines }]
            }
            None => self.put(versions.now, &now, &lines),
        })
    }

    /// sshd takes the first value of a key, and writes `Include`. Redis takes the last, and writes
    /// `include`.
    fn warnings(&self, text: &Text, read: &ReadFiles<'_>) -> Vec<String> {
        if self.key.format != SettingFormat::Space {
            return Vec::new();
        }
        let own = self.entries(text).ok().and_then(|all| Some(all.first()?.whole.start));
        let included = text.index("included", || self.included(text, read));
        let overriding = included.0.iter().filter(|(offset, ..)| {
            let is_first_that_counts = text.bytes()[*offset..].trim_ascii_start().starts_with(b"I");
            own.is_none_or(|own| (*offset < own) == is_first_that_counts)
        });
        let warning = |(_, path, other): &(usize, PathBuf, Text)| {
            let value = self.value(other).ok()??;
            let differs = Some(&value[..]) != self.wanted.as_deref().map(str::as_bytes);
            differs.then(|| {
                format!("the included file {} sets it too, and overrides it", path.display())
            })
        };
        overriding.filter_map(warning).collect()
    }
}
