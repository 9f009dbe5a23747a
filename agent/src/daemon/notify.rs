//! What systemd is told. Outside a unit there is no one to tell, and nothing happens.

use datum_manifests::printable;
use sd_notify::NotifyState;

use super::worker::Worker;
use crate::view;

pub(super) fn send(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!("can't notify systemd: {error}");
    }
}

/// One line: a line break in it would be read as another message.
pub(super) fn say(text: &str) {
    send(NotifyState::Status(&printable(&text[..text.floor_char_boundary(400)])));
}

/// The line that `systemctl status datum` shows.
pub(super) fn status(worker: &Worker) {
    let (report, paused, settings) =
        (worker.report.as_ref(), worker.paused.as_ref(), &worker.settings);
    let mut parts = vec![match report {
        Some(report) => format!("{}: {}", report.host_state.word(), view::counts(report)),
        None => format!("idle: waiting for manifests in {}", settings.source_name()),
    }];
    let contested =
        report.iter().flat_map(|it| &it.resources).filter(|entry| entry.contested).count();
    parts.extend((contested > 0).then(|| format!("{contested} contested")));
    parts.extend(paused.map(|paused| format!("paused {}", view::paused(paused))));
    parts.extend(report.and_then(|it| it.error.as_deref()?.lines().next()).map(String::from));
    parts.extend(worker.troubles.values().filter_map(|it| it.lines().next()).map(String::from));
    say(&parts.join("; "));
}
