//! Quotes a user's text safely in a message, and suggests corrections.

use std::borrow::Cow;

/// This many characters of a source line are quoted on either side of a mark.
pub(super) const CONTEXT: usize = 100;

/// Whether a character controls a terminal, or reorders the text that it shows.
pub(super) fn is_unsafe_to_print(c: char) -> bool {
    (c.is_control() && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes control characters and line breaks, so that the text prints safely on one line.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe_to_print) {
        return Cow::Borrowed(text);
    }
    let mut out = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_unsafe_to_print(c) { out.extend(c.escape_default()) } else { out.push(c) }
    }
    Cow::Owned(out)
}

/// Puts a user's text in backticks for a message, and shortens it if it is long.
pub(crate) fn quoted(text: &str) -> String {
    let cut = &text[..text.floor_char_boundary(CONTEXT * 2)];
    let more = if cut.len() < text.len() { "..." } else { "" };
    // A no-break space, often pasted from a web page, is escaped because it looks like a space.
    format!("`{}{more}`", printable(cut).replace('\u{a0}', "\\u{a0}"))
}

/// Returns the candidate that `typed` is most likely a misspelling of.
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

/// Returns the help for a word that is not in `valid`: the nearest valid word, or the whole list.
pub(crate) fn suggest(typed: &str, valid: &[&str]) -> String {
    if typed.contains('\u{a0}') {
        return "replace the no-break spaces on this line with ordinary ones".into();
    }
    match nearest(typed, valid.iter().copied()) {
        Some(name) => format!("did you mean `{name}`?"),
        None => format!("expected one of: {}", valid.join(", ")),
    }
}
