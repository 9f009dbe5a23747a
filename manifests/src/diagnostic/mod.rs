//! Errors and warnings that point into a file, and how they are shown.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

/// More than this many messages bury the first, which is usually the cause of the rest.
pub(crate) const MOST_SHOWN: usize = 50;
/// A long list of mistakes is no longer searched after this many errors, which bounds their memory.
pub(crate) const MOST_KEPT: usize = 10_000;
/// How many characters of a source line are quoted on either side of a mark.
const CONTEXT: usize = 100;

/// A file's text, under the name by which the user knows it.
#[derive(Debug)]
pub(crate) struct Source {
    pub(crate) name: String,
    pub(crate) text: String,
}

/// A stretch of a source.
#[derive(Clone, Debug)]
pub(crate) struct Span {
    source: Arc<Source>,
    start: u32,
    len: u32,
}

impl Span {
    pub(crate) fn new(source: &Arc<Source>, start: usize, len: usize) -> Self {
        let narrow = |n: usize| u32::try_from(n).unwrap_or(u32::MAX);
        let start = narrow(source.text.floor_char_boundary(start));
        Self { source: Arc::clone(source), start, len: narrow(len) }
    }

    /// The next occurrence of `needle` from here on, or this span if there is none.
    pub(crate) fn find(&self, needle: &str) -> Self {
        let start = self.start as usize;
        match self.source.text[start..].find(needle) {
            Some(offset) => Self::new(&self.source, start + offset, needle.len()),
            None => self.clone(),
        }
    }

    /// The text of the line before this span, and from it to the line's end.
    pub(crate) fn line(&self) -> (&str, &str) {
        let (before, after) = self.source.text.split_at(self.start as usize);
        let head = before.rsplit(['\n', '\r']).next().unwrap_or_default();
        (head, after.split(['\n', '\r']).next().unwrap_or_default())
    }

    /// The line before this span's, where the cause of a syntax error often is.
    pub(crate) fn previous_line(&self) -> &str {
        self.source.text[..self.start as usize].rsplit('\n').nth(1).unwrap_or_default()
    }

    pub(crate) fn covers(&self, text: &str) -> bool {
        self.len as usize == text.len()
            && self.source.text[self.start as usize..].starts_with(text)
            && !text.contains(['\n', '\r'])
    }

    pub(crate) fn follows_a_quote(&self) -> bool {
        self.source.text[..self.start as usize].ends_with(['"', '\''])
    }

    pub(crate) fn is_in_file_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.source, &other.source)
    }

    pub(crate) fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(message).mark(self, "")
    }

    pub(crate) fn position(&self) -> Position<'_> {
        let before = &self.source.text[..self.start as usize];
        Position {
            file: &self.source.name,
            line: Some(before.matches('\n').count() + 1),
            column: Some(self.line().0.chars().count() + 1),
        }
    }

    /// The line, cut to a readable length and safe for a terminal, and the range to underline.
    fn excerpt(&self) -> (String, Range<usize>) {
        let visible = |c: char| if is_hazard(c) { char::REPLACEMENT_CHARACTER } else { c };
        let (head, tail) = self.line();
        let (marked, rest) = tail.split_at(tail.floor_char_boundary(self.len as usize));
        let skipped = head.chars().count().saturating_sub(CONTEXT);
        let mut text: String = head.chars().skip(skipped).map(visible).collect();
        let start = text.len();
        text.extend(marked.chars().take(CONTEXT).map(visible));
        let end = text.len();
        text.extend(rest.chars().take(CONTEXT).map(visible));
        (text, start..end)
    }
}

/// Where a diagnostic points. Lines and columns count from 1.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Position<'a> {
    pub file: &'a str,
    pub line: Option<usize>,
    pub column: Option<usize>,
}

/// One error or warning: what is wrong, where, and how to mend it.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    message: String,
    help: Option<Box<str>>,
    /// The first mark is the place of the fault; the others explain it.
    marks: Vec<(Span, String)>,
    /// For a fault of a whole file.
    file: Option<Box<str>>,
    warning: bool,
    /// In a fleet: how many hosts it reaches, and the first of them.
    reach: Option<Box<(usize, String)>>,
}

impl Diagnostic {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            help: None,
            marks: Vec::new(),
            file: None,
            warning: false,
            reach: None,
        }
    }

    pub(crate) fn in_file(file: &str, message: impl Into<String>) -> Self {
        Self { file: Some(file.into()), ..Self::new(message) }
    }

    pub(crate) fn mark(mut self, span: &Span, label: impl Into<String>) -> Self {
        self.marks.push((span.clone(), label.into()));
        self
    }

    pub(crate) fn with_help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into().into());
        self
    }

    pub(crate) fn into_warning(mut self) -> Self {
        self.warning = true;
        self
    }

    pub fn message(&self) -> &str {
        &self.message
    }

    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }

    pub fn position(&self) -> Option<Position<'_>> {
        match self.marks.first() {
            Some((span, _)) => Some(span.position()),
            None => self.file.as_deref().map(|file| Position { file, line: None, column: None }),
        }
    }

    /// Roughly, in bytes.
    pub(crate) fn size_in_memory(&self) -> usize {
        let marks = self.marks.capacity() * size_of::<(Span, String)>();
        size_of::<Self>() + marks + self.message.len() + self.help().map_or(0, str::len)
    }

    /// How many of a fleet's hosts it reaches, where all were resolved.
    pub fn hosts(&self) -> Option<usize> {
        self.reach.as_ref().map(|reach| reach.0)
    }

    /// Counts a host that has the same fault, as `own`. The first by name is the one that is told.
    pub(crate) fn reaches(&mut self, host: &str, own: Self) {
        let (count, mut first) = self.reach.take().map_or_else(|| (0, host.into()), |reach| *reach);
        if host < first.as_str() {
            (*self, first) = (own, host.into());
        }
        self.reach = Some(Box::new((count + 1, first)));
    }

    /// The same for every host that has this fault, though the message may hold the host's name.
    pub(crate) fn identity(&self, host: &str) -> (usize, String) {
        let place = self
            .marks
            .first()
            .map_or(0, |(span, _)| span.source.text.as_ptr().addr() + span.start as usize);
        let is_word = |c: char| c.is_alphanumeric();
        let mut parts = self.message.split(host);
        let first = parts.next().unwrap_or_default().to_owned();
        let join =
            |all: String, part: &str| match all.ends_with(is_word) || part.starts_with(is_word) {
                true => all + host + part,
                false => all + "\0" + part,
            };
        (place, parts.fold(first, join))
    }

    /// Whether its file was at least meant to be a manifest.
    pub(crate) fn is_in_a_manifest(&self) -> bool {
        self.marks.first().is_some_and(|(span, _)| {
            span.source.text.lines().any(|line| line.starts_with("datum:"))
        })
    }

    /// Puts them in the order of the files, each once.
    pub(crate) fn sort_out(all: &mut Vec<Self>) {
        all.sort_by(|a, b| a.sort_key().cmp(&b.sort_key()));
        all.dedup_by(|a, b| a.sort_key() == b.sort_key());
    }

    fn sort_key(&self) -> (&str, u32, &str) {
        match self.marks.first() {
            Some((span, _)) => (&span.source.name, span.start, &self.message),
            None => (self.file.as_deref().unwrap_or_default(), 0, &self.message),
        }
    }

    /// The message with its source lines, in ANSI colours.
    pub fn render(&self) -> String {
        let level = if self.warning { Level::WARNING } else { Level::ERROR };
        let mut group = Group::with_title(level.primary_title(printable(&self.message)));
        if let Some(file) = &self.file {
            group = group.element(Origin::path(printable(file)));
        }
        for (index, (span, label)) in self.marks.iter().enumerate() {
            let kind = if index == 0 { AnnotationKind::Primary } else { AnnotationKind::Context };
            let (text, range) = span.excerpt();
            let label = (!label.is_empty()).then(|| printable(label));
            group = group.element(
                Snippet::source(text)
                    .path(printable(&span.source.name))
                    .line_start(span.position().line.unwrap_or(1))
                    .annotation(kind.span(range).label(label)),
            );
        }
        if let Some((count, first)) = self.reach.as_deref() {
            let hosts = if *count == 1 {
                format!("1 host: {first}")
            } else {
                format!("{count} hosts, such as {first}")
            };
            group =
                group.element(Level::NOTE.message(format!("this reaches {}", printable(&hosts))));
        }
        if let Some(help) = &self.help {
            let lines: Vec<_> = help.lines().map(printable).collect();
            group = group.element(Level::HELP.message(lines.join("\n")));
        }
        Renderer::styled().render(&[group])
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.position() {
            Some(Position { file, line: Some(line), .. }) => write!(f, "{file}:{line}: ")?,
            Some(Position { file, .. }) => write!(f, "{file}: ")?,
            None => {}
        }
        f.write_str(&self.message)
    }
}

/// The first messages of a run, in the order of the files.
#[derive(Clone, Debug, Default)]
pub struct Diagnostics {
    shown: Vec<Diagnostic>,
    omitted: usize,
}

impl Diagnostics {
    pub(crate) fn new(mut all: Vec<Diagnostic>) -> Self {
        Diagnostic::sort_out(&mut all);
        let omitted = all.len().saturating_sub(MOST_SHOWN);
        all.truncate(MOST_SHOWN);
        Self { shown: all, omitted }
    }

    pub fn shown(&self) -> &[Diagnostic] {
        &self.shown
    }

    /// Whether some document is of a version of the format that we don't know.
    pub fn has_unknown_version(&self) -> bool {
        self.shown
            .iter()
            .any(|it| it.message.starts_with(crate::documents::document::UNKNOWN_VERSION))
    }

    /// How many were found, shown or not.
    pub fn total(&self) -> usize {
        self.shown.len() + self.omitted
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(only: Diagnostic) -> Self {
        Self::new(vec![only])
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.shown.first(), self.total()) {
            (None, _) => Ok(()),
            (Some(first), 1) => write!(f, "{first}"),
            (Some(first), total) => write!(f, "{first} (and {} more)", total - 1),
        }
    }
}

impl std::error::Error for Diagnostics {}

/// Characters that drive a terminal, or reorder what it shows.
fn is_hazard(c: char) -> bool {
    (c.is_control() && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line of text with its control characters, line breaks included, spelt out.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_hazard) {
        return Cow::Borrowed(text);
    }
    let mut out = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_hazard(c) { out.extend(c.escape_default()) } else { out.push(c) }
    }
    Cow::Owned(out)
}

/// A user's text in backticks, for a message.
pub(crate) fn quoted(text: &str) -> String {
    let cut = &text[..text.floor_char_boundary(CONTEXT * 2)];
    let more = if cut.len() < text.len() { "..." } else { "" };
    // A no-break space, as pasted from a web page, looks exactly like the space it isn't.
    format!("`{}{more}`", printable(cut).replace('\u{a0}', "\\u{a0}"))
}

/// The candidate that `typed` was most likely meant to be.
pub(crate) fn nearest<'a>(
    typed: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let typed = typed[..typed.floor_char_boundary(CONTEXT)].to_lowercase();
    let allowed = (typed.chars().count() / 3).max(1);
    candidates
        .into_iter()
        .filter(|name| name.len().abs_diff(typed.len()) <= allowed * 4)
        .map(|name| (strsim::osa_distance(&typed, &name.to_lowercase()), name))
        .filter(|(distance, _)| *distance <= allowed)
        .min()
        .map(|(_, name)| name)
}

/// Help for a word that is none of `valid`.
pub(crate) fn suggest(typed: &str, valid: &[&str]) -> String {
    if typed.contains('\u{a0}') {
        return "replace the no-break spaces on this line with ordinary ones".into();
    }
    match nearest(typed, valid.iter().copied()) {
        Some(name) => format!("did you mean `{name}`?"),
        None => format!("expected one of: {}", valid.join(", ")),
    }
}
