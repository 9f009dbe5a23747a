//! What systemd is told. Outside a unit there is nobody to tell, and nothing happens.

use datum_manifests::printable;
use sd_notify::NotifyState;

pub(super) fn send(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!("can't notify systemd: {error}");
    }
}

/// Sets the line that `systemctl status datum` shows. A line break in the text is escaped,
/// because systemd would read the rest as another message.
pub(super) fn say(text: &str) {
    send(NotifyState::Status(&printable(&text[..text.floor_char_boundary(400)])));
}
