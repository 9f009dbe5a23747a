//! An ssh server whose ports belong to a socket unit, as on Ubuntu 24.04.
//!
//! A generator copies `Port` and `ListenAddress` from sshd_config into the socket unit. A restart of
//! the service alone would go on listening where it did before.

use std::path::Path;

use super::DAEMON_RELOAD;
use super::systemctl::{Systemctl, Unit};
use crate::failure::Failure;

const GENERATOR: &str = "/usr/lib/systemd/system-generators/sshd-socket-generator";
const SERVICE: &str = "ssh.service";
const SOCKET: &str = "ssh.socket";

/// Returns the socket that holds a service's configured ports, if it is in use.
pub(super) fn of(service: &Unit, systemctl: Systemctl) -> Result<Option<Unit>, Failure> {
    if service.id() != SERVICE || !Path::new(GENERATOR).exists() {
        return Ok(None);
    }
    // A socket that failed on a bad port has to be restarted once the port is corrected.
    let is_in_use = |socket: &Unit| {
        socket.is_active()
            || socket.get("ActiveState") == "failed" && socket.get("UnitFileState") == "enabled"
    };
    Ok(systemctl.show(&[SOCKET]).pop().transpose()?.filter(is_in_use))
}

/// Has the socket listen where the configuration says. Open sessions stay.
pub(super) fn restart(systemctl: Systemctl) -> Result<(), Failure> {
    // The reload closes a port that is no longer configured, so nothing may come between the two.
    systemctl.run(DAEMON_RELOAD, &[])?;
    let service = systemctl.show(&[SERVICE]).pop().transpose()?;
    // systemd refuses to start a socket beside its running service. It stops the service itself
    // only if the service requires the socket.
    if service.is_some_and(|it| !it.names("Requires").any(|it| it == SOCKET)) {
        systemctl.run("stop", &[SERVICE])?;
    }
    let _ = systemctl.run("reset-failed", &[SOCKET]);
    systemctl.run("restart", &[SOCKET])
}
