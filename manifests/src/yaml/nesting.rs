//! Finds runaway nesting before the library sees it.
//!
//! The library reads a whole document before we can count its depth, in time that grows with the
//! square of that depth. This scan knows just enough YAML to pass over the brackets in comments,
//! quotes and text. The tree builder counts again, exactly, so a miss here only costs time.

pub(super) const MAX_DEPTH: usize = 64;

/// Returns the offset at which `[`, `{` or a run of `- ` goes deeper than the limit.
pub(super) fn too_deep(text: &str) -> Option<usize> {
    let mut scan = Scan { bytes: text.as_bytes(), at: 0, owner: None };
    while scan.at < scan.bytes.len() {
        if let Err(offset) = scan.line() {
            return Some(offset);
        }
    }
    None
}

struct Scan<'a> {
    bytes: &'a [u8],
    at: usize,
    /// The column of the key or dash whose value is being read.
    owner: Option<usize>,
}

impl Scan<'_> {
    fn peek(&self) -> Option<u8> {
        self.bytes.get(self.at).copied()
    }

    fn blank(&self, ahead: usize) -> bool {
        self.bytes.get(self.at + ahead).is_none_or(u8::is_ascii_whitespace)
    }

    fn skip_while(&mut self, test: impl Fn(u8) -> bool) {
        while self.peek().is_some_and(&test) {
            self.at += 1;
        }
    }

    fn skip_line(&mut self) {
        self.skip_while(|byte| !matches!(byte, b'\n' | b'\r'));
        self.at += 1;
    }

    fn at_document_marker(&self) -> bool {
        self.bytes.get(self.at..).is_some_and(|rest| rest.starts_with(b"---")) && self.blank(3)
    }

    fn line(&mut self) -> Result<(), usize> {
        let start = self.at;
        if self.at_document_marker() {
            (self.at, self.owner) = (self.at + 3, None);
        }
        let (mut depth, mut key) = (0, None);
        loop {
            self.skip_while(|byte| matches!(byte, b' ' | b'\t'));
            let column = self.at - start;
            match self.peek() {
                None | Some(b'#' | b'\n' | b'\r') => {
                    self.skip_line();
                    return Ok(());
                }
                Some(b'-' | b'?' | b':') if self.blank(1) => {
                    depth += 1;
                    if depth > MAX_DEPTH {
                        return Err(self.at);
                    }
                    self.owner = key.take().or(Some(column));
                    self.at += 1;
                    continue;
                }
                Some(b'&' | b'!' | b'*') => self.skip_while(|byte| !byte.is_ascii_whitespace()),
                Some(b'"' | b'\'') => self.quoted(),
                Some(b'[' | b'{') => self.flow()?,
                Some(first) => {
                    if matches!(first, b'|' | b'>') || !self.plain_is_key() {
                        self.skip_text();
                        return Ok(());
                    }
                }
            }
            key = key.or(Some(column));
        }
    }

    /// Moves to the `: ` that makes this text a key, if there is one.
    fn plain_is_key(&mut self) -> bool {
        loop {
            match self.peek() {
                None | Some(b'\n' | b'\r') => return false,
                Some(b' ') if self.bytes.get(self.at + 1) == Some(&b'#') => return false,
                Some(b':') if self.blank(1) => return true,
                Some(_) => self.at += 1,
            }
        }
    }

    /// Skips the rest of a text value, which is every line indented further than its key or dash.
    fn skip_text(&mut self) {
        self.skip_line();
        while self.at < self.bytes.len() && !self.at_document_marker() {
            let start = self.at;
            self.skip_while(|byte| byte == b' ');
            if !self.blank(0) && self.owner.is_some_and(|owner| self.at - start <= owner) {
                self.at = start;
                return;
            }
            self.skip_line();
        }
    }

    fn quoted(&mut self) {
        let quote = self.peek();
        self.at += 1;
        while let Some(byte) = self.peek() {
            let doubled = byte == b'\'' && self.bytes.get(self.at + 1) == Some(&b'\'');
            let escape = if quote == Some(b'"') { byte == b'\\' } else { doubled };
            self.at += if escape { 2 } else { 1 };
            if !escape && Some(byte) == quote {
                return;
            }
        }
    }

    fn flow(&mut self) -> Result<(), usize> {
        let (mut depth, mut in_text) = (0_usize, false);
        while let Some(byte) = self.peek() {
            match byte {
                b'[' | b'{' => {
                    (depth, in_text) = (depth + 1, false);
                    if depth > MAX_DEPTH {
                        return Err(self.at);
                    }
                }
                b']' | b'}' => (depth, in_text) = (depth.saturating_sub(1), false),
                b',' => in_text = false,
                b':' if !in_text || self.blank(1) => in_text = false,
                b'"' | b'\'' if !in_text => {
                    self.quoted();
                    continue;
                }
                b'#' if self.bytes[self.at - 1].is_ascii_whitespace() => {
                    self.skip_line();
                    continue;
                }
                _ => in_text |= !byte.is_ascii_whitespace(),
            }
            self.at += 1;
            if depth == 0 {
                break;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::too_deep;

    #[test]
    fn deep_structure_is_found() {
        for open in ["[", "{a: ", "[\"]\", ", "[ # ]\n", "[it's, "] {
            assert!(too_deep(&format!("a: b\nc: &x {}", open.repeat(65))).is_some(), "{open}");
            assert_eq!(too_deep(&format!("a: b\nc: &x {}", open.repeat(64))), None, "{open}");
        }
        assert!(too_deep(&"- ".repeat(65)).is_some());
        assert!(too_deep(&format!("a: |\n  text\nb: {}", "[".repeat(65))).is_some());
    }

    #[test]
    fn brackets_in_text_are_not_structure() {
        let many = "[".repeat(200);
        for text in [
            format!("a: |\n  {many}\n\n  - {many}\nb: c\n"),
            format!("- a: >-\r\n    {many}\r\n\r\n    {many}\r\n"),
            format!("a:\n  |\n  {many}\n"),
            format!("a: \"\\\" {many}\n  {many}\"\n"),
            format!("a: 'it''s {many}'\n"),
            format!("a: x{many}\n  {many}\n"),
            format!("# {many}\na: b # {many}\n"),
            format!("a: [\"{many}\"]\n"),
        ] {
            assert_eq!(too_deep(&text), None, "{text}");
        }
    }
}
