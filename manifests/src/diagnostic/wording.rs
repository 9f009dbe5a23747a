//! Quotes a user's text safely in a message, and suggests corrections.

use std::borrow::Cow;

/// How many characters of a source line are quoted on either side of a mark.
pub(super) const CONTEXT: usize = 100;

/// Characters that drive a terminal, or reorder what it shows.
pub(super) fn is_hazard(c: char) -> bool {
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
