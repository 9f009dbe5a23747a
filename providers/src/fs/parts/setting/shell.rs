//! Values in a file that a shell reads.

/// One word of a shell.
pub(super) struct Word {
    /// The number of bytes that it takes, which may span several lines.
    pub(super) length: usize,
    /// What it stands for. This is `None` if that takes a shell to tell, as with `$HOME`.
    pub(super) literal: Option<Vec<u8>>,
}

/// Reads the word that starts `bytes`. Returns `None` if one of its quotes is never closed.
pub(super) fn word(bytes: &[u8]) -> Option<Word> {
    let (mut literal, mut is_literal, mut quote, mut length) = (Vec::new(), true, None, 0);
    while let Some(&byte) = bytes.get(length) {
        match (quote, byte, bytes.get(length + 1)) {
            (None, b' ' | b'\t' | b'\r' | b'\n' | b';' | b'&' | b'|', _) => break,
            (None, b'"' | b'\'', _) => quote = Some(byte),
            (Some(closing), ..) if byte == closing => quote = None,
            (Some(b'\''), ..) => literal.push(byte),
            (_, b'\\', Some(&next)) if quote.is_none() || b"\\\"$`\n".contains(&next) => {
                literal.extend((next != b'\n').then_some(next));
                length += 1;
            }
            (_, b'$' | b'`', _) | (None, b'(' | b'~', _) => is_literal = false,
            _ => literal.push(byte),
        }
        length += 1;
    }
    quote.is_none().then(|| Word { length, literal: is_literal.then_some(literal) })
}

/// Quotes a value so that a shell, and systemd's `EnvironmentFile=`, take it as text.
pub(super) fn quoted(value: &[u8]) -> Vec<u8> {
    let escaped = value
        .iter()
        .flat_map(|byte| b"\\\"$`".contains(byte).then_some(&b'\\').into_iter().chain([byte]));
    b"\"".iter().chain(escaped).chain(b"\"").copied().collect()
}
