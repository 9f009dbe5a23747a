//! The state of a fleet, as Prometheus has seen it. datum has no server, and contacts no host.

mod census;
mod prometheus;
mod selector;

pub(crate) use self::census::{Census, Member, Standing, Verdict};
pub(crate) use self::prometheus::Prometheus;
pub(crate) use self::selector::Selector;
