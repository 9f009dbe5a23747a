//! Hears of changes to units. systemd sends every signal to each client of its private socket.

use std::io;
use std::time::Duration;

use super::bus::{Bus, SOCKET};
use crate::failure::Failure;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// A connection that only listens.
pub struct UnitEvents(Bus);

impl UnitEvents {
    pub fn connect() -> Result<Self, Failure> {
        Bus::connect(HANDSHAKE_TIMEOUT)
            .and_then(|bus| bus.set_timeout(None).map(|()| Self(bus)))
            .map_err(|error| Failure::io(format!("listen to systemd on {SOCKET}"), error))
    }

    /// Waits for a change, and names its unit unless it may concern any. It fails when systemd
    /// hangs up, as it does when it is upgraded.
    pub fn wait(&mut self) -> io::Result<Option<String>> {
        loop {
            let signal = self.0.receive()?;
            match (signal.member(), signal.unit()) {
                ("PropertiesChanged", Some(unit)) => return Ok(Some(unit)),
                ("UnitFilesChanged" | "Reloading", _) => return Ok(None),
                _ => {}
            }
        }
    }
}
