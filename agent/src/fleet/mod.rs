//! The state of a fleet, as Prometheus has seen it. datum has no server, and contacts no host.

mod causes;
mod prometheus;
mod selector;
mod status;

pub(crate) use self::causes::{Cause, causes};
pub(crate) use self::prometheus::Prometheus;
pub(crate) use self::selector::Selector;
pub(crate) use self::status::{FleetStatus, Health, HostStatus, Verdict};
