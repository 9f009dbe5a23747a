//! `history` and `backup list` as text.

use std::path::Path;

use bytesize::ByteSize;
use datum_manifests::printable;

use super::table::{self, Row};
use super::{GREEN, PLAIN, RED, YELLOW, count, report};
use crate::report::{Outcome, Report, first_few};
use crate::source::Revision;
use crate::state::backups::Version;

fn row(pass: &Report) -> Row {
    let outcome = pass.outcome.unwrap_or(Outcome::Failed);
    let style = match outcome {
        Outcome::Failed => RED,
        Outcome::Drifted => YELLOW,
        _ => GREEN,
    };
    let title = format!("{} {}", pass.id.unwrap_or(0), outcome.word());
    let when = pass.finished_at.map(|at| format!("{at:.0}")).unwrap_or_default();
    let mut row = Row::new(style, &title, &when, pass.trigger.map_or("", |it| it.word()));
    let mut entries = Vec::from_iter(&pass.resources);
    entries.sort_by_key(|entry| entry.error.is_none());
    let told =
        Vec::from_iter(entries.iter().map(|it| format!("{} {}", it.reference, report::verb(it).1)));
    let parts = [
        pass.revision_applied.as_ref().map(|id| format!("revision {}", Revision::short(id))),
        (!told.is_empty()).then(|| first_few(&Vec::from_iter(told.iter().map(String::as_str)))),
        pass.error.as_ref().and_then(|error| error.lines().next()).map(String::from),
    ];
    row.remark(&Vec::from_iter(parts.into_iter().flatten()).join("; "));
    row
}

pub(crate) fn history(passes: &[Report], total: usize, state: &Path) -> String {
    let rows = table::render(&Vec::from_iter(passes.iter().map(row)));
    match total {
        0 => format!(
            "no pass in {} has changed anything, failed or found drift\n",
            printable(&state.to_string_lossy())
        ),
        _ => format!(
            "{rows}{} of {total}, newest first; `datum history ID` shows one\n",
            passes.len()
        ),
    }
}

pub(crate) fn backups(versions: &[Version], state: &Path) -> String {
    let row = |version: &Version| {
        let mut row = Row::new(
            PLAIN,
            &version.id(),
            &format!("{:.0}", version.at),
            &version.path.to_string_lossy(),
        );
        let what = if version.symlink {
            "symlink".into()
        } else {
            format!("{}, mode {}", ByteSize(version.size), version.mode)
        };
        row.remark(&format!("{what}, owner {}:{}", version.uid, version.gid));
        row
    };
    format!(
        "{}{} kept in {}\n",
        table::render(&Vec::from_iter(versions.iter().map(row))),
        count(versions.len(), "version"),
        printable(&state.to_string_lossy())
    )
}
