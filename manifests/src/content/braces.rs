//! Finds where a placeholder ends.

/// Returns the position of the `}}` that closes the `{{` at the start of `text`. Braces inside a
/// Jinja string or map don't close it.
pub(crate) fn closing(text: &str) -> Option<usize> {
    let (bytes, mut depth, mut quote, mut at) = (text.as_bytes(), 0_usize, None, 2);
    while let Some(&byte) = bytes.get(at) {
        match (quote, byte) {
            (Some(_), b'\\') => at += 1,
            (Some(open), _) if byte == open => quote = None,
            (Some(_), _) => {}
            (None, b'"' | b'\'') => quote = Some(byte),
            (None, b'{') => depth += 1,
            (None, b'}') if depth == 0 && bytes.get(at + 1) == Some(&b'}') => return Some(at),
            (None, b'}') => depth = depth.saturating_sub(1),
            (None, _) => {}
        }
        at += 1;
    }
    None
}

/// Returns the text between the braces, if one placeholder is the whole text.
pub(crate) fn whole(text: &str) -> Option<&str> {
    let inner = text.strip_prefix("{{")?.strip_suffix("}}")?;
    (closing(text) == Some(text.len() - 2)).then(|| inner.trim())
}

/// Returns the pieces of text before, between and after the placeholders.
pub(crate) fn literal_parts(mut text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    while let Some(open) = text.find("{{") {
        let (before, rest) = text.split_at(open);
        parts.push(before);
        text = closing(rest).map_or("", |close| &rest[close + 2..]);
    }
    parts.push(text);
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn braces_in_strings_and_maps_do_not_close_a_placeholder() {
        assert_eq!(whole("{{ {'a': {'b': 1}} }}"), Some("{'a': {'b': 1}}"));
        assert_eq!(whole(r#"{{ "}}\"}}" }}"#), Some(r#""}}\"}}""#));
        assert_eq!(whole("{{ a }} {{ b }}"), None);
        assert_eq!(whole("{{}"), None);
        assert_eq!(literal_parts("a{{ '}}' }}b{{ c"), ["a", "b", ""]);
    }
}
