//! Finds, replaces and restores one block in the bytes of a file. Nothing here touches the host.

use std::collections::HashSet;
use std::ops::Range;

use datum_manifests::Block;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Where a block stands in its file.
#[derive(Debug, PartialEq)]
pub(super) struct Place {
    /// With its markers.
    whole: Range<usize>,
    pub(super) body: Range<usize>,
    pub(super) comment: String,
}

/// The error says what is wrong with the markers. Guessing could take someone else's lines.
pub(super) fn find(block: &Block, name: &str, file: &[u8]) -> Result<Option<Place>, String> {
    // The block that the line is in, with its number and bytes; and ours, once it has ended.
    let (mut open, mut found, mut at) = (None::<(&str, usize, Range<usize>, &str)>, None, 0);
    for (index, line) in file.split_inclusive(|&byte| byte == b'\n').enumerate() {
        let (bytes, number) = (at..at + line.len(), index + 1);
        at = bytes.end;
        let Some(marker) = block.marker(line) else { continue };
        let is_ours = marker.name == name;
        match open.take() {
            None if is_ours && found.is_some() => {
                return Err(format!("line {number} has a second marker of it"));
            }
            None if marker.begins => open = Some((marker.name, number, bytes, marker.comment)),
            None if is_ours => return Err(format!("line {number} ends it, but no line begins it")),
            Some((begun, _, first, comment)) if begun == marker.name && !marker.begins => {
                let place = || Place {
                    whole: first.start..bytes.end,
                    body: first.end..bytes.start,
                    comment: comment.into(),
                };
                found = is_ours.then(place).or(found);
            }
            Some((begun, since, ..)) if begun == name => {
                return Err(format!(
                    "line {since} begins it, but line {number} has another marker before its end"
                ));
            }
            // Another block's damage is that one's to tell.
            Some(_) if is_ours && (found.is_some() || !marker.begins) => {
                return Err(format!("line {number} has a stray marker of it"));
            }
            _ => open = marker.begins.then_some((marker.name, number, bytes, marker.comment)),
        }
    }
    match open.filter(|(begun, ..)| *begun == name) {
        Some((_, since, ..)) => Err(format!("line {since} begins it, but no line ends it")),
        None => Ok(found),
    }
}

/// The file with the block as `body` has it, or without the block.
pub(super) fn spliced(
    block: &Block,
    name: &str,
    file: &[u8],
    place: Option<&Place>,
    body: Option<&[u8]>,
) -> Vec<u8> {
    let first = text_start(file);
    let spot = if block.goes_first() { first } else { file.len() };
    let whole = place.map_or(spot..spot, |place| place.whole.start.max(first)..place.whole.end);
    let mut bytes = file[..whole.start].to_vec();
    if let Some(body) = body {
        let marker = |word| format!("{} {word} datum {name}\n", block.comment());
        // A last line that has no end of its own must not run into the marker.
        bytes.extend(bytes[first..].last().filter(|&&last| last != b'\n').map(|_| b'\n'));
        bytes.extend([marker("BEGIN").as_bytes(), body, marker("END").as_bytes()].concat());
    }
    bytes.extend(&file[whole.end..]);
    bytes
}

fn text_start(file: &[u8]) -> usize {
    if file.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 }
}

/// Returns the file `now` with this one block as the file `earlier` had it.
pub(super) fn restored(
    block: &Block,
    name: &str,
    earlier: &[u8],
    now: &[u8],
) -> Result<Vec<u8>, String> {
    let whole = |file| -> Result<_, String> {
        let place = find(block, name, file)?;
        Ok(place.map(|place| place.whole.start.max(text_start(file))..place.whole.end))
    };
    let (old, replaced) = match (whole(earlier)?, whole(now)?) {
        (None, None) => return Ok(now.into()),
        (old, Some(current)) => (old.unwrap_or_default(), current),
        (Some(old), None) => {
            let offset = former_offset(block, &earlier[..old.start], now);
            (old, offset..offset)
        }
    };
    let (old, after) = (&earlier[old], &now[replaced.end..]);
    let mut bytes = now[..replaced.start].to_vec();
    // A last line that has no newline must not run into the line that now follows it.
    if !old.is_empty() && bytes.len() > text_start(now) && !bytes.ends_with(b"\n") {
        bytes.push(b'\n');
    }
    bytes.extend(old);
    if !old.is_empty() && !after.is_empty() && !old.ends_with(b"\n") {
        bytes.push(b'\n');
    }
    bytes.extend(after);
    Ok(bytes)
}

/// A line outside every block, or one whole block.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Piece<'a> {
    Line(&'a [u8]),
    Block(&'a str),
}

/// The pieces of a file, each with the offset at which it ends.
fn pieces<'a>(block: &Block, file: &'a [u8]) -> Vec<(Piece<'a>, usize)> {
    let (mut pieces, mut end, mut is_in_block) = (Vec::new(), text_start(file), false);
    for line in file[end..].split_inclusive(|&byte| byte == b'\n') {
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

/// Where a removed block belongs in `now`, given the text that was `before` it. Order matters in
/// many files, so the block returns behind the nearest of those lines or blocks that still exists.
fn former_offset(block: &Block, before: &[u8], now: &[u8]) -> usize {
    let (before, current) = (pieces(block, before), pieces(block, now));
    let remaining: HashSet<_> = current.iter().map(|(piece, _)| piece).collect();
    let Some(index) = before.iter().rposition(|(piece, _)| remaining.contains(piece)) else {
        return text_start(now);
    };
    // A line such as `}` occurs many times, so its earlier occurrences are counted.
    let anchor = before[index].0;
    let occurrences = before[..=index].iter().filter(|(piece, _)| *piece == anchor).count();
    let matches = current.iter().filter(|(piece, _)| *piece == anchor);
    matches.take(occurrences).last().map_or(now.len(), |(_, end)| *end)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Expands each line `[NAME BODY]` into a block.
    fn text(short: &str) -> String {
        let line = |line: &str| match line.strip_prefix('[').and_then(|it| it.split_once(' ')) {
            Some((name, body)) => {
                format!(
                    "# BEGIN datum {name}\n{}\n# END datum {name}\n",
                    body.trim_end_matches(']')
                )
            }
            None => format!("{line}\n"),
        };
        short.split_terminator(',').map(line).collect()
    }

    fn restore(name: &str, earlier: &str, now: &str) -> String {
        let block = serde_json::from_str(r#"{"path": "/f"}"#).unwrap();
        let bytes = restored(&block, name, earlier.as_bytes(), now.as_bytes()).unwrap();
        String::from_utf8(bytes).unwrap()
    }

    #[test]
    fn only_the_named_block_goes_back() {
        for (earlier, now, expected) in [
            ("x,[a 1],[b 1]", "new,x,[a 2],[b 2],y", "new,x,[a 1],[b 2],y"),
            ("x", "x,[a 2],y", "x,y"),
            ("x", "y", "y"),
            ("[a 1],x", "x,y", "[a 1],x,y"),
            ("x,[a 1],y", "new,x,y", "new,x,[a 1],y"),
            ("x,gone,[a 1],y", "x,y", "x,[a 1],y"),
            ("},},[a 1],}", "new,},},}", "new,},},[a 1],}"),
            ("x,[a 1]", "[b x],x,y", "[b x],x,[a 1],y"),
        ] {
            let once = restore("a", &text(earlier), &text(now));
            assert_eq!(once, text(expected), "{earlier} and {now}");
            assert_eq!(restore("a", &text(earlier), &once), once);
        }
    }

    #[test]
    fn neighbouring_blocks_return_to_their_order_whichever_is_first() {
        let earlier = text("x,[a 1],[b 1],y");
        for [first, second] in [["a", "b"], ["b", "a"]] {
            assert_eq!(restore(second, &earlier, &restore(first, &earlier, "x\ny\n")), earlier);
        }
    }

    #[test]
    fn a_missing_final_newline_joins_no_lines() {
        assert_eq!(restore("a", &text("x,[a 1]"), "x"), text("x,[a 1]"));
        assert_eq!(restore("a", text("[a 1]").trim_end(), &text("[a 2],y")), text("[a 1],y"));
    }
}
