//! The bytes of a shared file, and the edits that parts make to them.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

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
        let start = self.start();
        let mut edits = Vec::from_iter(edits.into_iter().enumerate());
        edits.sort_by_key(|&(position, edit)| match edit {
            Edit::Prepend { .. } => (start, 0, usize::MAX - position),
            Edit::Insert { offset, rank, .. } => (*offset, 1, *rank),
            Edit::Replace { range, .. } => (range.start, 2, 0),
        });
        let (mut spliced, mut copied) = (Vec::with_capacity(self.bytes.len()), 0);
        for (_, edit) in edits {
            let (range, new) = match edit {
                Edit::Prepend { lines } => (start..start, lines),
                Edit::Insert { offset, lines, .. } => (*offset..*offset, lines),
                Edit::Replace { range, bytes } => (range.clone(), bytes),
            };
            spliced.extend(self.bytes.get(copied..range.start).ok_or(Overlap)?);
            // A last line that has no newline must not run into the lines that are added after it.
            let adds_lines = !matches!(edit, Edit::Replace { .. });
            if adds_lines && spliced.len() > start && !spliced.ends_with(b"\n") {
                spliced.push(b'\n');
            }
            spliced.extend(new);
            copied = range.end;
        }
        spliced.extend(self.bytes.get(copied..).ok_or(Overlap)?);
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
