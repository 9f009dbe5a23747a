//! `fleet status --why` as text.

use super::table::{self, Row};
use super::{DIM, PLAIN, RED, YELLOW, count, some_names};
use crate::fleet::Cause;

/// The text lists at most this many causes. The JSON lists them all.
const MAX_LISTED: usize = 50;

pub(crate) fn causes(all: &[Cause]) -> String {
    let row = |cause: &Cause| {
        let style = if cause.state == "failed" { RED } else { YELLOW };
        let subject = cause.reference.as_deref().unwrap_or("the host");
        let mut row = Row::new(style, &cause.state, subject, &count(cause.hosts.len(), "host"));
        row.line(PLAIN, &cause.reason);
        row.line(DIM, &format!("on {}", some_names(&cause.hosts)));
        row
    };
    let mut rows = Vec::from_iter(all.iter().take(MAX_LISTED).map(row));
    if all.len() > MAX_LISTED {
        rows.push(Row::new(YELLOW, "", &format!("and {} more", all.len() - MAX_LISTED), ""));
    }
    table::render(&rows)
}
