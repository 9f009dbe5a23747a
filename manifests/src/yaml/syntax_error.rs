//! Explains the parser's syntax errors in plain words.

use crate::diagnostic::{Diagnostic, Span};

/// Adds help for the usual mistakes to `text`, which is serde_yaml's message.
pub(super) fn explain(span: &Span, text: &str) -> Diagnostic {
    let (head, tail) = span.line();
    let (cause, context) = text.split_once(" at line ").unwrap_or((text, ""));
    let error = span.error(format!("invalid YAML: {cause}"));
    if let Some(help) = bracketed_reference(head, tail) {
        return span.error("a reference inside `[...]` needs quotes").with_help(help);
    }
    if tail.starts_with("{ ")
        || tail.starts_with("{{")
        || head.ends_with('{')
        || head.contains("{{")
    {
        return span
            .error("YAML reads a value that starts with `{{` as a map")
            .with_help("put the whole value in quotes, as in \"{{ host }}\"");
    }
    if head.trim().is_empty() && (head.contains('\t') || tail.starts_with('\t')) {
        return error.with_help("YAML is indented with spaces; replace the tabs on this line");
    }
    if [span.previous_line(), head, tail].iter().any(|text| text.contains('\u{a0}')) {
        return error
            .with_help("replace the no-break spaces on or above this line with ordinary ones");
    }
    if let Some(key) = key_without_space(span.previous_line())
        && cause.contains("mapping values are not allowed")
    {
        return error.with_help(format!("put a space after `{key}:` on the line above"));
    }
    if cause.contains("unknown anchor") {
        return error.with_help(
            "an anchor (`&name`) must come first, in the same document; \
             if the `*` is part of the text, put the value in quotes",
        );
    }
    if cause.contains("invalid value: string") {
        return error.with_help("the value doesn't fit its YAML tag; remove the tag");
    }
    if cause.contains("control characters") {
        return error
            .with_help("save the file as UTF-8, and keep binary content in a `source` file");
    }
    match context.split_once(", ") {
        Some((_, context)) if context.contains(" at line ") => error
            .with_help(format!("found {context}; check the indentation and quotes from there on")),
        _ => error.with_help("check the indentation, and quote a value that holds `: ` or ` #`"),
    }
}

/// Returns the key of a line such as `path:/etc/motd`, which YAML reads as plain text.
fn key_without_space(line: &str) -> Option<&str> {
    let (key, value) = line.trim().split_once(':')?;
    let is_joined = value.starts_with(|first: char| !first.is_whitespace());
    (is_joined && !key.is_empty() && key.chars().all(char::is_alphanumeric)).then_some(key)
}

/// Returns help with the two valid spellings of `requires: [Package[nginx]]`, if the error is at
/// such a reference.
fn bracketed_reference(head: &str, tail: &str) -> Option<String> {
    let before = head.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let kind = &head[before.len()..];
    let name = tail.strip_prefix('[')?.split(']').next()?;
    let key = head.split_once(':').map_or("requires", |(key, _)| key.trim());
    (!kind.is_empty()).then(|| {
        format!("write\n    {key}: [\"{kind}[{name}]\"]\nor\n    {key}:\n      - {kind}[{name}]")
    })
}
