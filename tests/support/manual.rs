//! The examples of the manual, for tests to run as they are written.

use super::REPOSITORY;

/// Every fenced block of a page, with its language.
pub(crate) fn blocks(page: &str) -> Vec<(String, String)> {
    let text = std::fs::read_to_string(format!("{REPOSITORY}/{page}")).unwrap();
    let fenced = text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    fenced.map(|(language, body)| (language.into(), body.into())).collect()
}

/// The one block of a page that starts with these words.
#[track_caller]
pub(crate) fn block(page: &str, start: &str) -> String {
    let mut found: Vec<_> =
        blocks(page).into_iter().filter(|(_, it)| it.starts_with(start)).collect();
    assert_eq!(found.len(), 1, "blocks of {page} that start with {start:?}");
    found.remove(0).1
}
