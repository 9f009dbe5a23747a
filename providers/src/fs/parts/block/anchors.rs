//! Where a removed block belongs when it is put back. Order matters in many files, so the block
//! returns behind the nearest line or block that stood before it and still exists.

use std::collections::HashMap;

use datum_manifests::Block;

use crate::fs::parts::text::{Text, Versions};

/// A line outside every block, or one whole block.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Piece<'t> {
    Line(&'t [u8]),
    Block(&'t str),
}

pub(super) struct Anchors {
    /// For each piece that still exists, where it ended in the earlier text and where it ends now.
    ends: Vec<(usize, usize)>,
    start_now: usize,
}

impl Anchors {
    pub(super) fn of(block: &Block, versions: &Versions<'_>) -> Self {
        let mut ends_now = HashMap::<_, Vec<usize>>::new();
        for (piece, end) in pieces(block, versions.now).into_iter().rev() {
            ends_now.entry(piece).or_default().push(end);
        }
        // A line such as `}` occurs many times, so its occurrences are paired off in order. If
        // fewer of them are left now, the last one stands for the rest.
        let pair = |(piece, earlier_end)| {
            let ends = ends_now.get_mut(&piece)?;
            let end_now = if ends.len() > 1 { ends.pop() } else { ends.first().copied() };
            Some((earlier_end, end_now?))
        };
        let ends = pieces(block, versions.earlier).into_iter().filter_map(pair).collect();
        Self { ends, start_now: versions.now.start() }
    }

    /// The offset in the current text for a block that began at `earlier_offset`.
    pub(super) fn offset_for(&self, earlier_offset: usize) -> usize {
        let before = self.ends.partition_point(|&(end, _)| end <= earlier_offset);
        self.ends[..before].last().map_or(self.start_now, |&(_, end_now)| end_now)
    }
}

/// The pieces of a text, each with the offset at which it ends.
fn pieces<'t>(block: &Block, text: &'t Text) -> Vec<(Piece<'t>, usize)> {
    let (mut pieces, mut end, mut is_in_block) = (Vec::new(), text.start(), false);
    for line in text.bytes()[end..].split_inclusive(|&byte| byte == b'\n') {
        end += line.len();
        match block.marker(line) {
            Some(marker) if marker.begins => is_in_block = true,
            Some(marker) => {
                is_in_block = false;
                pieces.push((Piece::Block(marker.name), end));
            }
            None if is_in_block => {}
            None => pieces.push((Piece::Line(line.trim_ascii_end()), end)),
        }
    }
    pieces
}
