//! A unified diff of a file's content, in colour.

use anstyle::Style;
use datum_manifests::Content;

use super::table::Row;
use super::{CYAN, DIM, GREEN, PLAIN, RED};
use crate::text_diff;
pub(super) use crate::text_diff::LIMIT;

/// Adds the diff to the row. `old` is empty if the old content is over the limit.
pub(super) fn show(row: &mut Row, old: Option<Vec<u8>>, new: &Content) {
    if new.fetch().is_some() {
        return row.line(DIM, &format!("the content becomes {}", new.digest()));
    }
    match text_diff::unified(old, text_diff::bytes_of(new)) {
        Ok(lines) => lines.iter().for_each(|line| row.line(style_of(line), line)),
        Err(why) => row.line(DIM, &format!("the content differs; {why}")),
    }
}

pub(super) fn style_of(line: &str) -> Style {
    match line.chars().next() {
        Some('@') => CYAN,
        Some('-') => RED,
        Some('+') => GREEN,
        Some('\\') => DIM,
        _ => PLAIN,
    }
}
