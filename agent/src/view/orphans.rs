//! `orphans` as text.

use super::table::{self, Row};
use super::{DIM, PLAIN, count};
use crate::orphans::Managed;

/// Each orphan comes with the reason why datum can't tell whether it exists, if there is one.
pub(crate) fn orphans(all: &[(&Managed, Option<&str>)]) -> String {
    if all.is_empty() {
        return "no orphans\n".into();
    }
    let row = |(orphan, doubt): &(&Managed, Option<&str>)| {
        let mut row = Row::new(PLAIN, "", &orphan.reference.to_string(), &orphan.target);
        doubt.iter().for_each(|why| row.detail(DIM, &format!("it may be gone: {why}")));
        row
    };
    format!(
        "{}{}; to remove one, declare it `state: absent`\n",
        table::render(&Vec::from_iter(all.iter().map(row))),
        count(all.len(), "orphan")
    )
}
