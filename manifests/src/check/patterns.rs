//! Finds what a reference means if no resource has that very name.

use std::cell::OnceCell;
use std::ops::Range;

use foldhash::{HashMap, HashSet};

use crate::content::braces;
use crate::diagnostic::Diagnostic;
use crate::documents::{Document, Edge, Reference};

/// Patterns are compared with at most this many names in all, which takes about a second.
const MAX_COMPARISONS: usize = 50_000_000;

/// The resources that a host could have had, but doesn't.
#[derive(Default)]
pub(crate) struct Missing<'a> {
    /// A false `when` has left these out.
    pub(crate) left_out: Vec<&'a Reference>,
    /// The documents of any layer that have a `forEach` or a `when`.
    pub(crate) conditional: Vec<&'a Document>,
}

/// The positions of the documents that each reference stands for.
pub(super) type Index<'a> = HashMap<&'a Reference, Range<usize>>;

pub(super) struct Patterns<'a> {
    index: &'a Index<'a>,
    missing: &'a Missing<'a>,
    /// Most manifests have no patterns and no `when`, so these are built on first use.
    left_out: OnceCell<HashSet<&'a Reference>>,
    sorted: OnceCell<Vec<&'a Reference>>,
    /// `None` marks a pattern that is probably misspelt.
    known: HashMap<&'a Reference, Option<Vec<usize>>>,
    comparisons: usize,
}

impl<'a> Patterns<'a> {
    pub(super) fn new(index: &'a Index<'a>, missing: &'a Missing<'a>) -> Self {
        let (left_out, sorted) = Default::default();
        Self { index, missing, left_out, sorted, known: HashMap::default(), comparisons: 0 }
    }

    /// Returns the positions that an edge leads to, or `None` if it names nothing that could exist.
    pub(super) fn targets(&mut self, edge: &'a Edge) -> Result<Option<&[usize]>, Diagnostic> {
        if !edge.to.is_pattern() {
            let all = || self.missing.left_out.iter().copied().collect();
            return Ok(self.left_out.get_or_init(all).contains(&edge.to).then_some(&[]));
        }
        if !self.known.contains_key(&edge.to) {
            let found = self.search(&edge.to);
            self.known.insert(&edge.to, found);
        }
        if self.comparisons > MAX_COMPARISONS {
            let message = "patterns take the manifests over the limit of 50 million comparisons";
            let help = "start each pattern with the fixed part of the names, and not with `*`";
            return Err(edge.span.error(message).with_help(help));
        }
        Ok(self.known.get(&edge.to).and_then(Option::as_deref))
    }

    fn search(&mut self, pattern: &Reference) -> Option<Vec<usize>> {
        let sorted = self.sorted.get_or_init(|| {
            let mut all = Vec::from_iter(self.index.keys().chain(&self.missing.left_out).copied());
            all.sort_unstable();
            all
        });
        let parts = Vec::from_iter(pattern.name().split('*'));
        let start = (pattern.kind, parts[0]);
        let rest = &sorted[sorted.partition_point(|it| (it.kind, it.name()) < start)..];
        let count = rest.partition_point(|it| it.kind == start.0 && it.name().starts_with(start.1));
        self.comparisons += count;
        let names = Vec::from_iter(rest[..count].iter().filter(|it| matches(&parts, it.name())));
        if names.is_empty() {
            self.comparisons += self.missing.conditional.len();
            let mut peers = self.missing.conditional.iter().map(|document| &document.reference);
            let could_match = |written: &Reference| {
                written.kind == pattern.kind
                    && overlap(&parts, &braces::literal_parts(&written.name))
            };
            return peers.any(could_match).then(Vec::new);
        }
        Some(
            names
                .into_iter()
                .filter_map(|name| self.index.get(name))
                .flat_map(Range::clone)
                .collect(),
        )
    }
}

/// Whether a name consists of these parts, with any text between them.
fn matches(parts: &[&str], name: &str) -> bool {
    let [first, middle @ .., last] = parts else { return parts == [name] };
    let inner = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    let after = |rest: &str, part: &&str| rest.find(part).map(|at| at + part.len());
    inner
        .and_then(|inner| {
            middle.iter().try_fold(inner, |rest, part| rest.get(after(rest, part)?..))
        })
        .is_some()
}

/// Whether some name matches both a pattern and a name with placeholders.
fn overlap(pattern: &[&str], written: &[&str]) -> bool {
    match (pattern, written) {
        ([a_first, .., a_last], [b_first, .., b_last]) => {
            (a_first.starts_with(b_first) || b_first.starts_with(a_first))
                && (a_last.ends_with(b_last) || b_last.ends_with(a_last))
        }
        (_, [name]) => matches(pattern, name),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(pattern: &str) -> Vec<&str> {
        pattern.split('*').collect()
    }

    #[test]
    fn a_star_matches_any_text_and_parts_do_not_overlap() {
        for (pattern, name) in [("*", "a"), ("a*", "a"), ("a*b*c", "abbc"), ("*.conf", "é.conf")] {
            assert!(matches(&parts(pattern), name), "{pattern} {name}");
        }
        for (pattern, name) in [("a*a", "a"), ("a*b*b", "ab"), ("a*", "ba"), ("*a", "ab")] {
            assert!(!matches(&parts(pattern), name), "{pattern} {name}");
        }
    }

    #[test]
    fn two_patterns_overlap_if_their_ends_agree() {
        assert!(overlap(&parts("vhost-*"), &parts("*.conf")));
        assert!(overlap(&parts("vhost-a*"), &parts("vhost-*")));
        assert!(!overlap(&parts("vhots-*"), &parts("vhost-*")));
        assert!(!overlap(&parts("*.conf"), &parts("*.pem")));
    }
}
