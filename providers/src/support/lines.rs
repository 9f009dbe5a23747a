//! Edits one line of a system file, and leaves every other byte.

/// Gives the first line that `is_it` accepts the text `new`, and removes any others. Without such a
/// line, `new` goes at the end. Without `new`, all those lines go.
pub(crate) fn replace(
    bytes: &[u8],
    is_it: impl Fn(&str) -> bool,
    mut new: Option<&str>,
) -> Vec<u8> {
    let mut result = Vec::with_capacity(bytes.len());
    for line in bytes.split_inclusive(|&byte| byte == b'\n') {
        if !is_it(String::from_utf8_lossy(line).trim()) {
            result.extend(line);
        } else if let Some(new) = new.take() {
            result.extend(new.bytes().chain([b'\n']));
        }
    }
    if let Some(new) = new {
        result.extend((!result.is_empty() && !result.ends_with(b"\n")).then_some(b'\n'));
        result.extend(new.bytes().chain([b'\n']));
    }
    result
}
