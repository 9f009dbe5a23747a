//! Errors and warnings that point into a file, and how they are shown.

mod code;
mod span;
mod wording;

use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

pub(crate) use self::code::{Allowed, Code};
pub use self::span::Position;
pub(crate) use self::span::{Source, Span};
pub use self::wording::printable;
pub(crate) use self::wording::{nearest, quoted, suggest};

/// No more messages than this are shown. More would bury the first, which often causes the rest.
pub(crate) const MAX_SHOWN_ERRORS: usize = 50;
/// Checking stops collecting errors at this number, so that their memory is bounded.
pub(crate) const MAX_KEPT_ERRORS: usize = 10_000;

impl Span {
    pub(crate) fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(message).mark(self, "")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Category {
    Error,
    /// A document is in a version of the format that this program can't read.
    UnknownVersion,
    Warning(Code),
    /// Something worth knowing, which `--strict` ignores.
    Note,
}

/// One error or warning: what is wrong, where, and how to fix it.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    message: String,
    help: Option<Box<str>>,
    /// The first mark is the place of the error. The other marks explain it.
    marks: Vec<(Span, String)>,
    /// The file's name, if the error is about a whole file and has no mark.
    file: Option<Box<str>>,
    category: Category,
    /// In a fleet, the number of hosts that have this error, and the first of their names.
    affected_hosts: Option<Box<(usize, String)>>,
}

impl Diagnostic {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            help: None,
            marks: Vec::new(),
            file: None,
            category: Category::Error,
            affected_hosts: None,
        }
    }

    pub(crate) fn in_file(file: &str, message: impl Into<String>) -> Self {
        Self { file: Some(file.into()), ..Self::new(message) }
    }

    pub(crate) fn mark(mut self, span: &Span, label: impl Into<String>) -> Self {
        self.marks.push((span.clone(), label.into()));
        self
    }

    /// Adds words in brackets to the message, such as the item of a loop.
    pub(crate) fn with_context(mut self, context: &str) -> Self {
        self.message = format!("{} ({context})", self.message);
        self
    }

    pub(crate) fn with_help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into().into());
        self
    }

    pub(crate) fn into_warning(mut self, code: Code) -> Self {
        self.category = Category::Warning(code);
        self
    }

    /// Notes go in the same list as warnings.
    pub(crate) fn into_note(mut self) -> Self {
        self.category = Category::Note;
        self
    }

    pub(crate) fn into_unknown_version(mut self) -> Self {
        self.category = Category::UnknownVersion;
        self
    }

    pub fn message(&self) -> &str {
        &self.message
    }

    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }

    /// Returns `error`, `warning` or `note`.
    pub fn severity(&self) -> &'static str {
        match self.category {
            Category::Error | Category::UnknownVersion => "error",
            Category::Warning(_) => "warning",
            Category::Note => "note",
        }
    }

    /// Returns the code of a warning, by which `allow` silences it.
    pub fn code(&self) -> Option<&'static str> {
        match self.category {
            Category::Warning(code) => Some(code.word()),
            _ => None,
        }
    }

    pub fn position(&self) -> Option<Position<'_>> {
        match self.marks.first() {
            Some((span, _)) => Some(span.position()),
            None => self.file.as_deref().map(|file| Position { file, line: None, column: None }),
        }
    }

    /// Estimates the memory that this takes, in bytes.
    pub(crate) fn size_in_memory(&self) -> usize {
        let marks = self.marks.capacity() * size_of::<(Span, String)>();
        size_of::<Self>() + marks + self.message.len() + self.help().map_or(0, str::len)
    }

    /// Returns how many hosts have this error, if every host of a fleet was resolved.
    pub fn hosts(&self) -> Option<usize> {
        self.affected_hosts.as_ref().map(|affected_hosts| affected_hosts.0)
    }

    /// Counts one more host with this error. `own` is that host's version of the message. The
    /// version of the first host by name is shown, so the output doesn't depend on the order of
    /// threads.
    pub(crate) fn add_host(&mut self, host: &str, own: Self) {
        let (count, mut first) = self
            .affected_hosts
            .take()
            .map_or_else(|| (0, host.into()), |affected_hosts| *affected_hosts);
        if host < first.as_str() {
            (*self, first) = (own, host.into());
        }
        self.affected_hosts = Some(Box::new((count + 1, first)));
    }

    /// Returns a key that is equal for all hosts with this error: its place, and its message
    /// without the host's name.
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

    /// Whether the error is in a file with a `datum:` line, which was probably meant as a manifest.
    pub(crate) fn is_in_a_manifest(&self) -> bool {
        self.marks.first().is_some_and(|(span, _)| {
            span.source.text.lines().any(|line| line.starts_with("datum:"))
        })
    }

    /// Sorts diagnostics by file and position, and removes duplicates.
    pub(crate) fn sort_and_dedup(all: &mut Vec<Self>) {
        all.sort_by(|a, b| a.sort_key().cmp(&b.sort_key()));
        all.dedup_by(|a, b| a.sort_key() == b.sort_key());
    }

    fn sort_key(&self) -> (&str, u32, &str) {
        match self.marks.first() {
            Some((span, _)) => (&span.source.name, span.start, &self.message),
            None => (self.file.as_deref().unwrap_or_default(), 0, &self.message),
        }
    }

    /// Returns the message with its source lines, in ANSI colours.
    pub fn render(&self) -> String {
        let message = printable(&self.message);
        let mut group = Group::with_title(match self.category {
            Category::Error | Category::UnknownVersion => Level::ERROR.primary_title(message),
            Category::Warning(code) => Level::WARNING.primary_title(message).id(code.word()),
            Category::Note => Level::NOTE.primary_title(message),
        });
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
        if let Some((count, first)) = self.affected_hosts.as_deref() {
            let hosts = if *count == 1 {
                format!("1 host: {first}")
            } else {
                format!("{count} hosts, such as {first}")
            };
            group = group
                .element(Level::NOTE.message(format!("this applies to {}", printable(&hosts))));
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
    notes: usize,
}

impl Diagnostics {
    pub(crate) fn new(mut all: Vec<Diagnostic>) -> Self {
        Diagnostic::sort_and_dedup(&mut all);
        // Notes go last, so that they never keep a warning from being shown.
        all.sort_by_key(|it| it.category == Category::Note);
        let notes = all.iter().filter(|it| it.category == Category::Note).count();
        let omitted = all.len().saturating_sub(MAX_SHOWN_ERRORS);
        all.truncate(MAX_SHOWN_ERRORS);
        Self { shown: all, omitted, notes }
    }

    pub fn shown(&self) -> &[Diagnostic] {
        &self.shown
    }

    /// Whether a document is in a version of the format that this program can't read.
    pub fn has_unknown_version(&self) -> bool {
        self.shown.iter().any(|it| it.category == Category::UnknownVersion)
    }

    /// Returns how many messages were found, including those that are not shown.
    pub fn total(&self) -> usize {
        self.shown.len() + self.omitted
    }

    /// Returns how many of the messages are only notes.
    pub fn notes(&self) -> usize {
        self.notes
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
