//! The bytes of a shared file, and the edits that parts make to them.

use std::any::{Any, TypeId};
use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use super::json::{self, JsonEdit};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// At one offset, lines are prepended, then inserted, and then comes what replaces the bytes there.
const REPLACES: u8 = 2;

pub(crate) struct Text {
    bytes: Vec<u8>,
    indexes: Indexes,
}

/// One change to a text. Its offsets refer to the text before any edit.
#[derive(Debug)]
pub(crate) enum Edit {
    Replace {
        range: Range<usize>,
        bytes: Vec<u8>,
    },
    /// Adds lines. Insertions at one offset are ordered by `rank`, and then as they were given.
    Insert {
        offset: usize,
        rank: usize,
        lines: Vec<u8>,
    },
    /// Adds lines at the end, under a heading that the text lacks. Edits with one heading share it.
    AppendUnder {
        heading: String,
        lines: Vec<u8>,
    },
    /// Sets or removes a member of a JSON document. Its commas depend on the other edits.
    Json(JsonEdit),
    /// Adds lines at the very start, even before those of an earlier edit.
    Prepend {
        lines: Vec<u8>,
    },
}

/// Two edits change the same bytes.
#[derive(Debug)]
pub(crate) struct Overlap;

impl Text {
    pub(crate) fn new(bytes: Vec<u8>) -> Self {
        Self { bytes, indexes: Indexes::default() }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The offset of the first line, which is after any byte order mark.
    pub(super) fn start(&self) -> usize {
        if self.bytes.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 }
    }

    /// The line ending that new lines get. A few stray carriage returns don't make a file CRLF.
    pub(super) fn newline(&self) -> &'static str {
        *self.index("newline", || {
            let ended = || self.lines().filter(|(_, line)| line.ends_with(b"\n"));
            let with_return = ended().filter(|(_, line)| line.ends_with(b"\r\n")).count();
            if with_return * 4 > ended().count() * 3 { "\r\n" } else { "\n" }
        })
    }

    /// Returns each line with its ending, after the offset at which it starts.
    pub(super) fn lines(&self) -> impl Iterator<Item = (usize, &[u8])> {
        let lines = self.bytes[self.start()..].split_inclusive(|&byte| byte == b'\n');
        lines
            .scan(self.start(), |end, line| Some((std::mem::replace(end, *end + line.len()), line)))
    }

    /// Runs `scan` once for all the parts that ask for this type of index in this `dialect`.
    pub(super) fn index<T: Any + Send + Sync>(
        &self,
        dialect: &str,
        scan: impl FnOnce() -> T,
    ) -> Arc<T> {
        self.indexes.get(dialect, scan)
    }

    /// Makes all the edits in one pass over the text.
    pub(crate) fn splice<'e>(
        &self,
        edits: impl IntoIterator<Item = &'e Edit>,
    ) -> Result<Vec<u8>, Overlap> {
        let (start, end, newline) = (self.start(), self.bytes.len(), self.newline().as_bytes());
        let (mut placed, mut headings, mut members) = (Vec::new(), HashMap::new(), Vec::new());
        for (position, edit) in edits.into_iter().enumerate() {
            placed.push(match edit {
                Edit::Prepend { lines } => {
                    ((start, 0, usize::MAX - position), start..start, Cow::from(lines))
                }
                Edit::Insert { offset, rank, lines } => {
                    ((*offset, 1, *rank), *offset..*offset, lines.into())
                }
                Edit::Replace { range, bytes } => {
                    ((range.start, REPLACES, 0), range.clone(), bytes.into())
                }
                Edit::AppendUnder { heading, lines } => {
                    let rank = *headings.entry(heading).or_insert(position);
                    let gap = if end == start && headings.len() == 1 { &[] } else { newline };
                    let above = [gap, heading.as_bytes(), newline].concat();
                    let above = if rank == position { &above[..] } else { &[] };
                    ((end, REPLACES + 1, rank), end..end, [above, lines].concat().into())
                }
                Edit::Json(member) => {
                    members.push(member);
                    continue;
                }
            });
        }
        placed.sort_by_key(|(order, ..)| *order);
        let (mut spliced, mut copied) = (Vec::with_capacity(end), 0);
        for ((_, class, _), range, new) in placed {
            spliced.extend(self.bytes.get(copied..range.start).ok_or(Overlap)?);
            // A last line that has no newline must not run into the lines that are added after it.
            if class != REPLACES && spliced.len() > start && !spliced.ends_with(b"\n") {
                spliced.extend(newline);
            }
            spliced.extend(&*new);
            copied = range.end;
        }
        spliced.extend(self.bytes.get(copied..).ok_or(Overlap)?);
        if !members.is_empty() {
            let document = json::edit(&spliced.split_off(start), &members).ok_or(Overlap)?;
            spliced.extend(document.as_bytes());
        }
        Ok(spliced)
    }
}

/// A file as it was before a change that is being rolled back, and as it is now.
pub(crate) struct Versions<'t> {
    pub(super) earlier: &'t Text,
    pub(super) now: &'t Text,
    indexes: Indexes,
}

impl<'t> Versions<'t> {
    pub(crate) fn new(earlier: &'t Text, now: &'t Text) -> Self {
        Self { earlier, now, indexes: Indexes::default() }
    }

    /// Returns where a line that began at `earlier_offset` belongs now. That is behind the nearest
    /// line before it that is still there, and that has no twin.
    pub(super) fn offset_now(&self, earlier_offset: usize) -> usize {
        let ends = self.index("unique lines", || {
            let mut ends = HashMap::<Vec<u8>, Option<usize>>::new();
            for (start, line) in self.now.lines() {
                ends.entry(line.trim_ascii_end().into())
                    .and_modify(|end| *end = None)
                    .or_insert(Some(start + line.len()));
            }
            ends
        });
        let before = self.earlier.bytes[..earlier_offset].split_inclusive(|&byte| byte == b'\n');
        let before = Vec::from_iter(before.map(<[u8]>::trim_ascii_end));
        let anchor = before
            .iter()
            .enumerate()
            .rev()
            .find_map(|(at, line)| Some((at + 1, (*ends.get(*line)?)?)));
        let (next, mut offset) = anchor.unwrap_or((0, self.now.start()));
        // The lines between the two, such as blank ones, are passed as far as they are still there.
        for line in &before[next..] {
            let here = self.now.bytes[offset..].split_inclusive(|&byte| byte == b'\n').next();
            offset += here.filter(|it| it.trim_ascii_end() == *line).map_or(0, <[u8]>::len);
        }
        offset
    }

    /// Like [`Text::index`], for what is learned by comparing the two texts.
    pub(super) fn index<T: Any + Send + Sync>(
        &self,
        dialect: &str,
        compare: impl FnOnce() -> T,
    ) -> Arc<T> {
        self.indexes.get(dialect, compare)
    }
}

type AnyIndex = Arc<dyn Any + Send + Sync>;

/// The results of scans, by their type and dialect.
#[derive(Default)]
struct Indexes(Mutex<HashMap<(TypeId, String), AnyIndex>>);

impl Indexes {
    fn get<T: Any + Send + Sync>(&self, dialect: &str, build: impl FnOnce() -> T) -> Arc<T> {
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (TypeId::of::<T>(), dialect.to_owned());
        let known = lock().get(&key).cloned().and_then(|index| index.downcast().ok());
        // The lock is not held during a scan, because one index may be built from another.
        known.unwrap_or_else(|| {
            let index = Arc::new(build());
            lock().insert(key, index.clone());
            index
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edits_of_the_same_bytes_are_refused() {
        let text = Text::new("a\nb\nc\n".into());
        let remove = |range| Edit::Replace { range, bytes: Vec::new() };
        let insert = |offset| Edit::Insert { offset, rank: 0, lines: "x\n".into() };
        assert!(text.splice(&[remove(0..4), remove(2..6)]).is_err());
        assert!(text.splice(&[insert(2), remove(0..4)]).is_err());
        assert_eq!(text.splice(&[remove(2..4), insert(2), remove(0..2)]).unwrap(), b"x\nc\n");
    }

    #[test]
    fn a_text_is_scanned_once_for_each_dialect() {
        let text = Text::new(Vec::new());
        let scans = [("a", 1), ("a", 2), ("b", 3)].map(|(dialect, n)| *text.index(dialect, || n));
        assert_eq!(scans, [1, 1, 3]);
    }
}
