//! The format `line`.

use std::ops::Range;

use regex_lite::Regex;

use super::{BlockTracker, Syntax, bare, ended, inside_a_block, replace_lines};
use crate::fs::parts::part::Damage;
use crate::fs::parts::text::{Edit, Text, Versions};

pub(super) struct Matched {
    pattern: Option<Regex>,
    /// A declared line counts even if the pattern misses it, or each pass would add it again.
    wanted: Option<String>,
}

/// Each line of a text, and whether it is inside a Block.
struct Lines(Vec<(Range<usize>, bool)>);

impl Matched {
    pub(super) fn new(pattern: &str, wanted: Option<String>) -> Self {
        Self { pattern: Regex::new(pattern).ok(), wanted }
    }

    fn ranges(&self, text: &Text) -> Result<Vec<Range<usize>>, Damage> {
        let all = text.index("line", || {
            let mut blocks = BlockTracker::default();
            Lines(
                text.lines().map(|(start, it)| (start..start + it.len(), blocks.see(it))).collect(),
            )
        });
        let is_meant = |(range, _): &&(Range<usize>, bool)| {
            let line = String::from_utf8_lossy(bare(&text.bytes()[range.clone()]));
            self.pattern.as_ref().is_some_and(|pattern| pattern.is_match(&line))
                || self.wanted.iter().flat_map(|it| it.lines()).any(|wanted| wanted == line)
        };
        let usable = |(range, is_in_a_block): &(Range<usize>, bool)| {
            if *is_in_a_block { Err(inside_a_block()) } else { Ok(range.clone()) }
        };
        all.0.iter().filter(is_meant).map(usable).collect()
    }

    fn lines(&self, text: &Text) -> Result<Vec<Vec<u8>>, Damage> {
        Ok(self.ranges(text)?.into_iter().map(|range| bare(&text.bytes()[range]).into()).collect())
    }

    fn put(&self, text: &Text, lines: &[Vec<u8>], offset: usize) -> Result<Vec<Edit>, Damage> {
        Ok(match &self.ranges(text)?[..] {
            [] if lines.is_empty() => Vec::new(),
            [] => vec![Edit::Insert { offset, rank: 0, lines: ended(text, lines) }],
            old => replace_lines(text, old, lines),
        })
    }
}

impl Syntax for Matched {
    fn value(&self, text: &Text) -> Result<Option<Vec<u8>>, Damage> {
        Ok(Some(self.lines(text)?).filter(|all| !all.is_empty()).map(|all| all.join(&b'\n')))
    }

    fn edit(&self, text: &Text, value: Option<&[u8]>) -> Result<Vec<Edit>, Damage> {
        let lines = value.iter().flat_map(|all| all.split(|&byte| byte == b'\n'));
        self.put(text, &Vec::from_iter(lines.map(Vec::from)), text.bytes().len())
    }

    /// The order of lines matters in files such as PAM's, so a removed line returns to its place.
    fn restore(&self, versions: &Versions<'_>) -> Result<Vec<Edit>, Damage> {
        let first = self.ranges(versions.earlier)?.first().map_or(0, |range| range.start);
        self.put(versions.now, &self.lines(versions.earlier)?, versions.offset_now(first))
    }
}
