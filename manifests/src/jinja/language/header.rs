//! The first line of a template may be `#jinja2: key: value, ...`, which changes its syntax.

use minijinja::syntax::SyntaxConfig;

use crate::diagnostic::{quoted, suggest};
use crate::fleet::Dialect;
use crate::jinja::job::{MAIN, RenderError, RenderErrorKind};

const START: &str = "#jinja2:";
const DELIMITERS: [(&str, &str); 6] = [
    ("block_start_string", "{%"),
    ("block_end_string", "%}"),
    ("variable_start_string", "{{"),
    ("variable_end_string", "}}"),
    ("comment_start_string", "{#"),
    ("comment_end_string", "#}"),
];
const OTHER_KEYS: [&str; 6] = [
    "trim_blocks",
    "lstrip_blocks",
    "keep_trailing_newline",
    "newline_sequence",
    "line_statement_prefix",
    "line_comment_prefix",
];

/// The syntax of a template, which also holds for the templates that it includes.
#[derive(Clone)]
pub(super) struct Header {
    /// The number of bytes that the header takes, which is zero if there is none.
    pub(super) length: usize,
    pub(super) syntax: SyntaxConfig,
    /// What every line ending of the template's own text becomes. `None` keeps them as they are.
    pub(super) newline: Option<&'static str>,
}

impl Header {
    pub(super) fn read(text: &str, dialect: Dialect) -> Result<Self, RenderError> {
        let line = text.split_inclusive('\n').next().filter(|line| line.starts_with(START));
        let pairs = line.iter().flat_map(|line| line[START.len()..].split(','));
        let length = line.map_or(0, str::len);
        Self::of_pairs(pairs, dialect, length).map_err(|(message, help)| RenderError {
            template: Some(MAIN.into()),
            line: Some(1),
            range: Some(0..length.saturating_sub(1)),
            kind: RenderErrorKind::Syntax,
            ..RenderError::new(format!("the `#jinja2:` header {message}"), &help)
        })
    }

    fn of_pairs<'a>(
        pairs: impl Iterator<Item = &'a str>,
        dialect: Dialect,
        length: usize,
    ) -> Result<Self, (String, String)> {
        let mut syntax = SyntaxConfig::builder();
        syntax.trim_blocks(true).keep_trailing_newline(dialect == Dialect::Datum);
        let mut newline = (dialect == Dialect::Ansible).then_some("\n");
        let mut delimiters = DELIMITERS.map(|(_, usual)| usual.to_owned());
        for pair in pairs {
            let unreadable = || {
                let help = "write pairs such as `lstrip_blocks: True, comment_start_string: '<#'`";
                (format!("has {}, which is not supported", quoted(pair.trim())), help.into())
            };
            let (key, value) = pair.split_once(':').ok_or_else(unreadable)?;
            let (key, value) = (key.trim(), value.trim());
            let text = ['"', '\''].iter().find_map(|&it| value.strip_prefix(it)?.strip_suffix(it));
            // As in Python, any text but the empty one is true. That includes "False".
            let flag = match value {
                "True" | "1" => Some(true),
                "False" | "0" | "None" => Some(false),
                _ => text.map(|text| !text.is_empty()),
            };
            let mark = text.filter(|it| !it.is_empty() && !it.contains('\\'));
            let mark = || mark.map(String::from).ok_or_else(unreadable);
            match key {
                "trim_blocks" => _ = syntax.trim_blocks(flag.ok_or_else(unreadable)?),
                "lstrip_blocks" => _ = syntax.lstrip_blocks(flag.ok_or_else(unreadable)?),
                "keep_trailing_newline" => {
                    syntax.keep_trailing_newline(flag.ok_or_else(unreadable)?);
                }
                "line_statement_prefix" => _ = syntax.line_statement_prefix(mark()?),
                "line_comment_prefix" => _ = syntax.line_comment_prefix(mark()?),
                "newline_sequence" => {
                    newline = Some(match text {
                        Some(r"\n") => "\n",
                        Some(r"\r\n") => "\r\n",
                        _ => return Err(unreadable()),
                    });
                }
                _ => {
                    let keys = DELIMITERS.map(|(key, _)| key);
                    let position = keys.iter().position(|it| *it == key).ok_or_else(|| {
                        (unreadable().0, suggest(key, &[&OTHER_KEYS[..], &keys].concat()))
                    })?;
                    delimiters[position] = mark()?;
                }
            }
        }
        let [block, block_end, variable, variable_end, comment, comment_end] = delimiters;
        syntax.block_delimiters(block, block_end).variable_delimiters(variable, variable_end);
        let syntax = syntax.comment_delimiters(comment, comment_end).build();
        let clash = |_| {
            (
                "has delimiters that clash".into(),
                "use a different start delimiter for blocks, variables and comments".into(),
            )
        };
        Ok(Self { length, syntax: syntax.map_err(clash)?, newline })
    }
}
