//! Keeps `writeOnly` values out of the words of an extension that datum passes on.
//!
//! A traceback or a server's error often repeats a value, but quoted, escaped or cut short. So only
//! letters and digits are compared, and a long enough piece of a value counts as the value.

use std::cell::OnceCell;
use std::collections::HashSet;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::failure::Failure;

/// A line is hidden if it has this many letters and digits of a value in a row.
const PIECE: usize = 8;

#[derive(Default)]
pub(super) struct Redaction {
    values: Vec<String>,
    /// The pieces of all the values. They are worked out at the first error.
    pieces: OnceCell<HashSet<String>>,
}

impl Redaction {
    pub(super) fn add(&mut self, value: &str) {
        self.values.push(value.into());
    }

    pub(super) fn applied_to(&self, failure: Failure) -> Failure {
        failure.hiding_quotes(|line| self.is_revealed_by(line))
    }

    fn is_revealed_by(&self, line: &str) -> bool {
        let pieces =
            self.pieces.get_or_init(|| self.values.iter().flat_map(|it| pieces_of(it)).collect());
        let has_a_piece = |text: &str| {
            (1..=PIECE).any(|length| windows(text, length).any(|it| pieces.contains(it)))
        };
        has_a_piece(line) || has_a_piece(&essence(line))
    }
}

fn essence(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Returns each run of `length` characters.
fn windows(text: &str, length: usize) -> impl Iterator<Item = &str> {
    let starts = || text.char_indices().map(|(at, _)| at).chain([text.len()]);
    starts().zip(starts().skip(length)).map(|(start, end)| &text[start..end])
}

fn pieces_of(value: &str) -> Vec<String> {
    let in_json = |unit: u16| match u8::try_from(unit).ok().filter(u8::is_ascii) {
        Some(byte) => byte.escape_ascii().to_string(),
        None => format!("u{unit:04x}"),
    };
    // Encoders agree on leaving these marks as they are, and differ on `/`.
    let in_a_url = |kept: &[char]| {
        let encoded = |c: char| utf8_percent_encode(&c.to_string(), NON_ALPHANUMERIC).to_string();
        String::from_iter(value.chars().filter(|c| !kept.contains(c)).map(encoded))
    };
    let escaped = [
        value.into(),
        value.encode_utf16().map(in_json).collect(),
        value.as_bytes().escape_ascii().to_string(),
        in_a_url(&['-', '.', '_', '~']),
        in_a_url(&['-', '.', '_', '~', '/']),
    ];
    let spellings = escaped.iter().map(|it| essence(it)).chain([value.into()]);
    let cut = |text: String| {
        Vec::from_iter(windows(&text, text.chars().count().clamp(1, PIECE)).map(String::from))
    };
    spellings.flat_map(cut).collect()
}

#[cfg(test)]
mod tests {
    fn reveals(line: &str, value: &str) -> bool {
        super::Redaction { values: vec![value.into()], ..Default::default() }.is_revealed_by(line)
    }

    #[test]
    fn a_value_is_found_however_a_program_quotes_it() {
        for (value, line) in [
            ("it's", r"KeyError: 'it\'s'"),
            ("it's", "near 'it''s' at line 1"),
            ("correct horse battery", "LINE 1: ...PASSWORD 'correct hor..."),
            ("pä\nß", r#"{"password": "p\u00e4\n\u00df"}"#),
            ("first-line\nsecond-line", "second-line"),
            ("p@ss/w0rd#24", "postgres://u:p%40ss%2Fw0rd%2324@db"),
            ("пароль", r"b'\xd0\xbf\xd0\xb0\xd1\x80\xd0\xbe\xd0\xbb\xd1\x8c'"),
            ("§§§", "bad value §§§"),
        ] {
            assert!(reveals(line, value), "{line}");
        }
        assert!(!reveals("the server is not running", "correct horse battery"));
        assert!(!reveals("the server is not running", "!!!"));
    }
}
