//! Rewrites a template so that MiniJinja computes what Ansible's Jinja computes.
//!
//! MiniJinja has no hook for its operators, and they differ from Python's. For example, it orders
//! text after every number, where Python refuses to compare them. So the template is parsed, and is
//! written out again with a filter of `operations` in each operator's place: `a + b` becomes
//! `a|__add(b)`. MiniJinja still runs the loops, macros and includes, and enforces the limits.
//!
//! The default dialect has to keep its results, so only a few of its operations are replaced.

mod expressions;
mod literals;
mod statements;

use std::collections::BTreeSet;
use std::ops::Range;

use minijinja::Error;
use minijinja::machinery::{self, Span, ast};

pub(super) use self::literals::literal_data;
use super::header::Header;
use crate::fleet::Dialect;

/// The name that MiniJinja gives to a lone expression.
pub(super) const EXPRESSION: &str = "<expression>";

/// Where some Jinja was written. That decides what a backslash in quotes means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Template,
    ComputedVariable,
    /// A field or a condition of a document.
    Field,
}

/// The rewritten text, and what is needed to explain an error in it.
#[derive(Default)]
pub(super) struct Translation {
    pub(super) text: String,
    /// Offsets in `text`, in rising order. Each has the part of the source that starts there.
    marks: Vec<(usize, Range<usize>)>,
    /// The names that the source assigns to.
    pub(super) locals: BTreeSet<String>,
}

impl Translation {
    /// Returns the part of the source that an error in the rewritten text belongs to.
    pub(super) fn locate(&self, error: &Error) -> Option<Range<usize>> {
        let end_of_line = || {
            let lines = self.text.split_inclusive('\n').take(error.line()?);
            Some(lines.map(str::len).sum::<usize>().saturating_sub(1))
        };
        let offset = error.range().map(|range| range.start).or_else(end_of_line)?;
        let before = self.marks.partition_point(|(start, _)| *start <= offset);
        Some(self.marks.get(before.checked_sub(1)?)?.1.clone())
    }
}

struct Translator<'a> {
    source: &'a str,
    dialect: Dialect,
    place: Place,
    /// A lone expression has no header.
    header: Option<&'a Header>,
    /// Whether the current expression stands between `{{` and `}}`.
    is_printing: bool,
    out: Translation,
}

/// Parses a template without its header. The positions in an error are those of `source`.
pub(super) fn parse<'a>(
    source: &'a str,
    name: &'a str,
    header: &Header,
) -> Result<ast::Stmt<'a>, Error> {
    machinery::parse(source, name, header.syntax.clone())
}

pub(super) fn template(
    source: &str,
    tree: &ast::Stmt<'_>,
    header: &Header,
    dialect: Dialect,
    place: Place,
) -> Translation {
    let (header, out) = (Some(header), Translation::default());
    let mut translator = Translator { source, dialect, place, header, is_printing: false, out };
    translator.statement(tree);
    translator.out
}

pub(super) fn expression(source: &str, tree: &ast::Expr<'_>, place: Place) -> Translation {
    let (dialect, out) = (Dialect::Ansible, Translation::default());
    let mut translator =
        Translator { source, dialect, place, header: None, is_printing: true, out };
    translator.expression(tree);
    translator.out
}

impl Translator<'_> {
    fn write(&mut self, text: &str) -> &mut Self {
        self.out.text.push_str(text);
        self
    }

    /// Says that what is written next comes from this part of the source.
    fn mark(&mut self, span: Span) -> &mut Self {
        let range = span.start_offset as usize..span.end_offset as usize;
        self.out.marks.push((self.out.text.len(), range));
        self
    }

    fn is_ansible(&self) -> bool {
        self.dialect == Dialect::Ansible
    }

    fn separated<T>(&mut self, all: &[T], mut write_one: impl FnMut(&mut Self, &T)) -> &mut Self {
        for (position, each) in all.iter().enumerate() {
            self.write(if position == 0 { "" } else { ", " });
            write_one(self, each);
        }
        self
    }
}
