//! `fleet status` as text.

use datum_manifests::printable;

use super::table::{self, Row};
use super::{BOLD, GREEN, RED, YELLOW, count, paint, report, tally};
use crate::fleet::{Cause, FleetStatus, Health, HostStatus, Verdict};
use crate::source::Revision;

/// The text lists at most this many hosts. The JSON lists them all.
const MAX_LISTED: usize = 50;

fn row(host: &HostStatus) -> Row {
    let style = match host.state {
        state if state <= Health::Stale => RED,
        state if state.is_converged() => GREEN,
        _ => YELLOW,
    };
    let mut row = Row::new(style, &host.state.to_string(), &host.host, &host.instance);
    let refused = host.revision_attempted.as_ref().filter(|it| Some(*it) != host.revision.as_ref());
    let facts = [
        host.revision.as_ref().map(|it| format!("on {}", Revision::short(it))),
        refused.map(|it| format!("refused {}", Revision::short(it))),
        host.source_error.as_ref().map(|reason| format!("source {reason}")),
        host.paused.then(|| "paused".into()),
        host.last_pass
            .filter(|_| host.state == Health::Stale)
            .map(|it| format!("last pass at {}", report::when(it))),
    ];
    row.remark(&Vec::from_iter(facts.into_iter().flatten()).join(", "));
    row
}

fn states(hosts: &[&HostStatus]) -> String {
    let words = Health::ALL
        .map(|state| (hosts.iter().filter(|it| it.state == state).count(), state.to_string()));
    tally(&Vec::from_iter(words.iter().map(|(number, word)| (*number, word.as_str()))))
}

pub(crate) fn fleet(fleet: &FleetStatus, wanted: Option<&str>, causes: &[Cause]) -> String {
    let needs_attention = |host: &&HostStatus| match wanted {
        Some(revision) => host.verdict(revision) != Verdict::Converged,
        None => host.state != Health::Converged || host.paused,
    };
    let notable: Vec<_> = fleet.0.iter().filter(needs_attention).collect();
    let mut rows: Vec<_> = notable.iter().take(MAX_LISTED).map(|it| row(it)).collect();
    if notable.len() > MAX_LISTED {
        rows.push(Row::new(YELLOW, "", &format!("and {} more", notable.len() - MAX_LISTED), ""));
    }
    let mut text = table::render(&rows) + &super::causes::causes(causes);
    for (revision, hosts) in fleet.by_revision() {
        let title = revision.map_or("no known revision".into(), |it| {
            format!("revision {}", printable(Revision::short(it)))
        });
        text += &format!("{title}: {}\n", states(&hosts));
    }
    let all = Vec::from_iter(&fleet.0);
    text + &format!("{}: {}\n", paint(BOLD, count(all.len(), "host")), states(&all))
}
