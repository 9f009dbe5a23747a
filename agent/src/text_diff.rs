//! A unified diff of two contents.

use std::time::{Duration, Instant};

use datum_manifests::Content;
use similar::ChangeTag;
use similar::algorithms::{Capture, Compact, Replace, myers};
use similar::udiff::UnifiedHunkHeader;

/// Content over this size is reported as different, without a diff.
pub(crate) const LIMIT: u64 = 1 << 20;
/// After this time, the diff is still correct but may not be the shortest.
const EFFORT: Duration = Duration::from_millis(500);

/// Returns nothing if the content is over the limit, or can't be read.
pub(crate) fn bytes_of(content: &Content) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    (content.size() <= LIMIT && content.write_to(&mut bytes).is_ok()).then_some(bytes)
}

/// Returns the lines of the diff, or the reason why there is none. A side is `None` if it is over
/// the limit.
pub(crate) fn unified(
    old: Option<Vec<u8>>,
    new: Option<Vec<u8>>,
) -> Result<Vec<String>, &'static str> {
    let (old, new) = old.zip(new).ok_or("it is too large to show")?;
    let text = |bytes| String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let (old, new) = text(old).zip(text(new)).ok_or("it is not text")?;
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
    let mut lines = Vec::new();
    for hunk in similar::group_diff_ops(steps.into_inner().into_inner().into_ops(), 3) {
        lines.push(UnifiedHunkHeader::new(&hunk).to_string());
        for change in hunk.iter().flat_map(|step| step.iter_changes(&old, &new)) {
            let sign = match change.tag() {
                ChangeTag::Equal => ' ',
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
            };
            let line = change.value();
            lines.push(format!("{sign}{}", line.strip_suffix('\n').unwrap_or(line)));
            if !line.ends_with('\n') {
                lines.push("\\ No newline at end of file".into());
            }
        }
    }
    Ok(lines)
}
