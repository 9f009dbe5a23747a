//! Finds every block of a text in one scan.

use std::collections::HashMap;
use std::ops::Range;

use datum_manifests::Block;

use crate::fs::parts::text::Text;

/// Where a block stands in its text.
#[derive(Clone, Debug)]
pub(super) struct Place {
    /// The block with both of its markers.
    pub(super) whole: Range<usize>,
    pub(super) body: Range<usize>,
    pub(super) comment: String,
}

/// For each name that a marker has, the block's place or the first thing that is wrong with it.
#[derive(Default)]
pub(super) struct Markers(HashMap<String, Result<Place, String>>);

/// A BEGIN line whose END line the scan hasn't reached yet.
struct Begin<'t> {
    name: &'t str,
    comment: &'t str,
    is_left_open: bool,
    number: usize,
    bytes: Range<usize>,
}

impl Markers {
    /// `block` only decides which lines count as markers.
    pub(super) fn scan(block: &Block, text: &Text) -> Self {
        let (mut markers, mut open, mut end) = (Self::default(), None::<Begin<'_>>, text.start());
        let lines = text.bytes()[end..].split_inclusive(|&byte| byte == b'\n');
        for (number, line) in (1..).zip(lines) {
            let bytes = end..end + line.len();
            end = bytes.end;
            let Some(marker) = block.marker(line) else { continue };
            let (name, is_repeated) = (marker.name, markers.0.contains_key(marker.name));
            match open.take() {
                None if is_repeated => {
                    markers.fail(name, format!("line {number} has a second marker for this block"));
                }
                None if marker.begins => {}
                None => markers.fail(name, format!("line {number} ends it, but no line begins it")),
                Some(begin) if begin.name == name && !marker.begins => {
                    let place = Place {
                        whole: begin.bytes.start..bytes.end,
                        body: begin.bytes.end..bytes.start,
                        comment: match begin.is_left_open || marker.is_left_open {
                            true => format!("{} without its closing sign", begin.comment),
                            false => begin.comment.into(),
                        },
                    };
                    markers.0.entry(name.into()).or_insert(Ok(place));
                }
                Some(Begin { name: unfinished, number: since, .. }) => {
                    let why = format!(
                        "line {since} begins it, but line {number} has another marker before its end"
                    );
                    markers.fail(unfinished, why);
                    // A block that begins here is sound, although the one before it never ended.
                    if is_repeated || !marker.begins {
                        markers
                            .fail(name, format!("line {number} has a stray marker for this block"));
                    }
                }
            }
            let (comment, is_left_open) = (marker.comment, marker.is_left_open);
            open = marker.begins.then_some(Begin { name, comment, is_left_open, number, bytes });
        }
        if let Some(Begin { name, number, .. }) = open {
            markers.fail(name, format!("line {number} begins it, but no line ends it"));
        }
        markers
    }

    fn fail(&mut self, name: &str, why: String) {
        if !matches!(self.0.get(name), Some(Err(_))) {
            self.0.insert(name.into(), Err(why));
        }
    }

    pub(super) fn place_of(&self, name: &str) -> Result<Option<Place>, String> {
        self.0.get(name).cloned().transpose()
    }
}
