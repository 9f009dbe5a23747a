//! Keeps `writeOnly` values out of the words of an extension that datum passes on.
//!
//! A traceback or a server's error often repeats a value, but quoted, escaped or cut short. So only
//! letters and digits are compared, and a long enough piece of a value counts as the value.

use crate::failure::Failure;

/// A line is hidden if it has this many letters and digits of a value in a row.
const PIECE: usize = 8;

#[derive(Default)]
pub(super) struct Redaction {
    values: Vec<String>,
}

impl Redaction {
    pub(super) fn add(&mut self, value: &str) {
        self.values.extend((!value.is_empty()).then(|| value.into()));
    }

    pub(super) fn applied_to(&self, failure: Failure) -> Failure {
        failure.hiding_quotes(|line| self.values.iter().any(|value| reveals(line, value)))
    }
}

fn reveals(line: &str, value: &str) -> bool {
    let essence = |text: &str| String::from_iter(text.chars().filter(char::is_ascii_alphanumeric));
    let (seen, mut spellings) = (essence(line), vec![essence(value)]);
    if !value.is_ascii() || value.contains(char::is_control) {
        let escaped = |unit: u16| match u8::try_from(unit).ok().filter(u8::is_ascii) {
            Some(byte) => byte.escape_ascii().to_string(),
            None => format!("u{unit:04x}"),
        };
        spellings.push(essence(&String::from_iter(value.encode_utf16().map(escaped))));
    }
    let has_a_piece = |spelling: &String| {
        let length = spelling.len().min(PIECE);
        length > 0
            && (length..=spelling.len()).any(|end| seen.contains(&spelling[end - length..end]))
    };
    line.contains(value) || spellings.iter().any(has_a_piece)
}

#[cfg(test)]
mod tests {
    use super::reveals;

    #[test]
    fn a_value_is_found_however_a_program_quotes_it() {
        for (value, line) in [
            ("it's", r"KeyError: 'it\'s'"),
            ("it's", "near 'it''s' at line 1"),
            ("correct horse battery", "LINE 1: ...PASSWORD 'correct hor..."),
            ("pä\nß", r#"{"password": "p\u00e4\n\u00df"}"#),
            ("first-line\nsecond-line", "second-line"),
            ("§§§", "bad value §§§"),
        ] {
            assert!(reveals(line, value), "{line}");
        }
        assert!(!reveals("the server is not running", "correct horse battery"));
        assert!(!reveals("the server is not running", "!!!"));
    }
}
