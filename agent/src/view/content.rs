//! A unified diff of a file's content.

use std::time::{Duration, Instant};

use datum_manifests::Content;
use similar::ChangeTag;
use similar::algorithms::{Capture, Compact, Replace, myers};
use similar::udiff::UnifiedHunkHeader;

use super::table::Row;
use super::{CYAN, DIM, GREEN, PLAIN, RED};

/// Content over this size is reported as different, without a diff.
pub(super) const LIMIT: u64 = 1 << 20;
/// After this time, the diff is still correct but may not be the shortest.
const EFFORT: Duration = Duration::from_millis(500);

/// Adds the diff to the row. `old` is empty if the old content is over the limit.
pub(super) fn show(row: &mut Row, old: Option<Vec<u8>>, new: &Content) {
    if new.fetch().is_some() {
        return row.line(DIM, &format!("the content becomes {}", new.digest()));
    }
    let mut bytes = Vec::new();
    let old = old.filter(|_| new.size() <= LIMIT && new.write_to(&mut bytes).is_ok());
    let Some(old) = old else {
        return row.line(DIM, "the content differs; it is too large to show");
    };
    let text = |bytes| String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let (Some(old), Some(new)) = (text(old), text(bytes)) else {
        return row.line(DIM, "the content differs; it is not text");
    };
    // As in diff(1), a carriage return alone doesn't end a line.
    let [old, new] = [&old, &new].map(|text| Vec::from_iter(text.split_inclusive('\n')));
    // The algorithm is named, because `TextDiff` would link them all and enlarge the program by a
    // sixth.
    let mut steps = Compact::new(Replace::new(Capture::new()), &old, &new);
    let Ok(()) = myers::diff_deadline(
        &mut steps,
        &old,
        0..old.len(),
        &new,
        0..new.len(),
        Some(Instant::now() + EFFORT),
    );
    for hunk in similar::group_diff_ops(steps.into_inner().into_inner().into_ops(), 3) {
        row.line(CYAN, &UnifiedHunkHeader::new(&hunk).to_string());
        for change in hunk.iter().flat_map(|step| step.iter_changes(&old, &new)) {
            let (style, sign) = match change.tag() {
                ChangeTag::Equal => (PLAIN, ' '),
                ChangeTag::Delete => (RED, '-'),
                ChangeTag::Insert => (GREEN, '+'),
            };
            let line = change.value();
            row.line(style, &format!("{sign}{}", line.strip_suffix('\n').unwrap_or(line)));
            if !line.ends_with('\n') {
                row.line(DIM, "\\ No newline at end of file");
            }
        }
    }
}
