//! Places in the text of a file.

use std::ops::Range;
use std::sync::Arc;

use super::wording::{CONTEXT, is_unsafe_to_print};

/// A file's text, under the name by which the user knows it.
#[derive(Debug)]
pub(crate) struct Source {
    pub(crate) name: String,
    pub(crate) text: String,
}

/// A range of bytes in a source.
#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub(super) source: Arc<Source>,
    pub(super) start: u32,
    len: u32,
}

impl Span {
    pub(crate) fn new(source: &Arc<Source>, start: usize, len: usize) -> Self {
        let narrow = |n: usize| u32::try_from(n).unwrap_or(u32::MAX);
        let start = narrow(source.text.floor_char_boundary(start));
        Self { source: Arc::clone(source), start, len: narrow(len) }
    }

    /// Returns the next occurrence of `needle` from this span's start, or this span if there is
    /// none.
    pub(crate) fn find(&self, needle: &str) -> Self {
        let start = self.start as usize;
        match self.source.text[start..].find(needle) {
            Some(offset) => Self::new(&self.source, start + offset, needle.len()),
            None => self.clone(),
        }
    }

    /// Returns the empty span where this span starts.
    pub(crate) fn start(&self) -> Self {
        Self { len: 0, ..self.clone() }
    }

    /// Returns this span's line in two parts, split where the span starts.
    pub(crate) fn line(&self) -> (&str, &str) {
        let (before, after) = self.source.text.split_at(self.start as usize);
        let head = before.rsplit(['\n', '\r']).next().unwrap_or_default();
        (head, after.split(['\n', '\r']).next().unwrap_or_default())
    }

    /// Returns the line above this span, which often holds the cause of a syntax error.
    pub(crate) fn previous_line(&self) -> &str {
        self.source.text[..self.start as usize].rsplit('\n').nth(1).unwrap_or_default()
    }

    pub(crate) fn covers(&self, text: &str) -> bool {
        self.len as usize == text.len()
            && self.source.text[self.start as usize..].starts_with(text)
            && !text.contains(['\n', '\r'])
    }

    pub(crate) fn follows_a_quote(&self) -> bool {
        self.source.text[..self.start as usize].ends_with(['"', '\''])
    }

    pub(crate) fn file_name(&self) -> &str {
        &self.source.name
    }

    pub(crate) fn is_same_place(&self, other: &Self) -> bool {
        self.is_in_file_of(other) && self.start == other.start
    }

    pub(crate) fn is_in_file_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.source, &other.source)
    }

    pub(crate) fn position(&self) -> Position<'_> {
        let before = &self.source.text[..self.start as usize];
        Position {
            file: &self.source.name,
            line: Some(before.matches('\n').count() + 1),
            column: Some(self.line().0.chars().count() + 1),
        }
    }

    /// Returns the line, shortened and made safe for a terminal, and the range to underline in it.
    pub(super) fn excerpt(&self) -> (String, Range<usize>) {
        let visible = |c: char| if is_unsafe_to_print(c) { char::REPLACEMENT_CHARACTER } else { c };
        let (head, tail) = self.line();
        let (marked, rest) = tail.split_at(tail.floor_char_boundary(self.len as usize));
        let skipped = head.chars().count().saturating_sub(CONTEXT);
        let mut text: String = head.chars().skip(skipped).map(visible).collect();
        let start = text.len();
        text.extend(marked.chars().take(CONTEXT).map(visible));
        let end = text.len();
        text.extend(rest.chars().take(CONTEXT).map(visible));
        (text, start..end)
    }
}

/// Where a diagnostic points. Lines and columns count from 1.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Position<'a> {
    pub file: &'a str,
    pub line: Option<usize>,
    pub column: Option<usize>,
}
