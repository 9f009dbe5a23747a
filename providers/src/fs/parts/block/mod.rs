//! A Block: the lines between two markers. Every byte outside the markers is left alone.

mod anchors;
mod markers;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::fmt;

use datum_manifests::{Block, Digest, Target, Value};
use serde_json::json;

use self::anchors::Anchors;
use self::markers::{Markers, Place};
use super::part::{Damage, FoundPart, Part};
use super::text::{Edit, Text, Versions};
use crate::failure::Failure;

pub(super) struct BlockPart<'a> {
    block: Cow<'a, Block>,
    name: &'a str,
}

impl<'a> BlockPart<'a> {
    pub(super) fn new(block: &'a Block, name: &'a str) -> Self {
        Self { block: Cow::Borrowed(block), name }
    }

    /// A block that only a checkpoint names. A part never looks at its path, so any path will do.
    pub(super) fn undeclared(name: &'a str, comment: &str) -> Result<Self, Failure> {
        let block = serde_json::from_value(json!({"path": "/file", "comment": comment}))
            .map_err(|error| Failure::io(format!("read the record of the block {name}"), error))?;
        Ok(Self { block: Cow::Owned(block), name })
    }

    /// Blocks with one dialect take the same lines for markers. Every block knows a comment sign
    /// that is all punctuation, but a sign such as `REM` is known only to the blocks that declare it.
    fn dialect(&self) -> &str {
        let comment = self.block.comment();
        if comment.contains(char::is_alphanumeric) { comment } else { "" }
    }

    fn place(&self, text: &Text) -> Result<Option<Place>, Damage> {
        let markers = text.index(self.dialect(), || Markers::scan(&self.block, text));
        markers.place_of(self.name).map_err(|why| Damage {
            why,
            help: "nothing was changed; fix its BEGIN and END lines by hand, or remove the block",
        })
    }

    fn between_markers(&self, body: &[u8]) -> Vec<u8> {
        let marker = |word| self.block.comment_line(&format!("{word} datum {}", self.name)) + "\n";
        [marker("BEGIN").as_bytes(), body, marker("END").as_bytes()].concat()
    }
}

fn with_endings_of(text: &Text, lines: &[u8]) -> Vec<u8> {
    let newline = text.newline().as_bytes();
    let parts = lines.split_inclusive(|&byte| byte == b'\n').flat_map(|line| match line {
        [.., b'\r', b'\n'] => [line, &[]],
        [bare @ .., b'\n'] => [bare, newline],
        _ => [line, &[]],
    });
    parts.flatten().copied().collect()
}

impl fmt::Display for BlockPart<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the block {}", self.name)
    }
}

impl Part for BlockPart<'_> {
    fn target_in(&self, path: &str) -> Target {
        Target::Block(format!("{path}#{}", self.name))
    }

    fn normalize(&self, content: Vec<u8>) -> Result<Vec<u8>, &'static str> {
        self.block.lines(content)
    }

    fn is_as_wanted(&self, text: &Text, found: &[u8], wanted: &[u8]) -> bool {
        found == wanted || found == with_endings_of(text, wanted)
    }

    fn report(&self, content: &[u8]) -> (&'static str, Value) {
        ("content", Value::Content(Digest::of(content)))
    }

    fn find<'t>(&self, text: &'t Text) -> Result<Option<FoundPart<'t>>, Damage> {
        Ok(self.place(text)?.map(|place| FoundPart {
            content: text.bytes()[place.body].into(),
            fields: vec![("comment", Value::Text(place.comment))],
        }))
    }

    fn edit(&self, text: &Text, content: Option<&[u8]>) -> Result<Vec<Edit>, Damage> {
        let lines = content.map(|body| with_endings_of(text, &self.between_markers(body)));
        Ok(vec![match (self.place(text)?, lines) {
            (None, None) => return Ok(Vec::new()),
            (None, Some(lines)) if self.block.goes_first() => Edit::Prepend { lines },
            (None, Some(lines)) => Edit::Insert { offset: text.bytes().len(), rank: 0, lines },
            (Some(place), lines) => {
                Edit::Replace { range: place.whole, bytes: lines.unwrap_or_default() }
            }
        }])
    }

    fn restore(&self, versions: &Versions<'_>) -> Result<Vec<Edit>, Damage> {
        let (earlier, now) = (versions.earlier.bytes(), versions.now.bytes());
        let old = self.place(versions.earlier)?.map(|place| place.whole);
        // The block may have ended its file without a newline, and must not run into a later line.
        let old_lines = |is_last: bool| {
            let mut lines = earlier[old.clone().unwrap_or_default()].to_vec();
            if !lines.is_empty() && !is_last && !lines.ends_with(b"\n") {
                lines.push(b'\n');
            }
            lines
        };
        Ok(Vec::from_iter(match (&old, self.place(versions.now)?) {
            (None, None) => None,
            (_, Some(Place { whole: range, .. })) => {
                let bytes = old_lines(range.end == now.len());
                (bytes != now[range.clone()]).then_some(Edit::Replace { range, bytes })
            }
            (Some(old), None) => {
                let anchors = versions.index(self.dialect(), || Anchors::of(&self.block, versions));
                let offset = anchors.offset_for(old.start);
                let lines = old_lines(offset == now.len());
                Some(Edit::Insert { offset, rank: old.start, lines })
            }
        }))
    }
}
