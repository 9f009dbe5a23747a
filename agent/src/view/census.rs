//! `fleet status` as text.

use datum_manifests::printable;

use super::table::{self, Row};
use super::{BOLD, GREEN, RED, YELLOW, count, paint, report, tally};
use crate::fleet::{Census, Member, Standing, Verdict};
use crate::source::Revision;

/// The text lists at most this many hosts. The JSON lists them all.
const MOST_LISTED: usize = 50;

fn row(member: &Member) -> Row {
    let style = match member.state {
        state if state <= Standing::Stale => RED,
        state if state.is_converged() => GREEN,
        _ => YELLOW,
    };
    let mut row = Row::new(style, &member.state.to_string(), &member.host, &member.instance);
    let refused =
        member.revision_attempted.as_ref().filter(|it| Some(*it) != member.revision.as_ref());
    let facts = [
        member.revision.as_ref().map(|it| format!("on {}", Revision::short(it))),
        refused.map(|it| format!("refused {}", Revision::short(it))),
        member.source_error.as_ref().map(|reason| format!("source {reason}")),
        member.paused.then(|| "paused".into()),
        member
            .last_pass
            .filter(|_| member.state == Standing::Stale)
            .map(|it| format!("last pass at {}", report::when(it))),
    ];
    row.remark(&Vec::from_iter(facts.into_iter().flatten()).join(", "));
    row
}

fn states(members: &[&Member]) -> String {
    let words = Standing::ALL
        .map(|state| (members.iter().filter(|it| it.state == state).count(), state.to_string()));
    tally(&Vec::from_iter(words.iter().map(|(number, word)| (*number, word.as_str()))))
}

pub(crate) fn census(census: &Census, wanted: Option<&str>) -> String {
    let needs_attention = |member: &&Member| match wanted {
        Some(revision) => member.verdict(revision) != Verdict::Converged,
        None => member.state != Standing::Converged || member.paused,
    };
    let notable: Vec<_> = census.0.iter().filter(needs_attention).collect();
    let mut rows: Vec<_> = notable.iter().take(MOST_LISTED).map(|it| row(it)).collect();
    if notable.len() > MOST_LISTED {
        rows.push(Row::new(YELLOW, "", &format!("and {} more", notable.len() - MOST_LISTED), ""));
    }
    let mut text = table::render(&rows);
    for (revision, members) in census.by_revision() {
        let title = revision.map_or("no known revision".into(), |it| {
            format!("revision {}", printable(Revision::short(it)))
        });
        text += &format!("{title}: {}\n", states(&members));
    }
    let all = Vec::from_iter(&census.0);
    text + &format!("{}: {}\n", paint(BOLD, count(all.len(), "host")), states(&all))
}
