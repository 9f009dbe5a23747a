//! A fleet as Prometheus has seen it. There is no server of ours, and no host is asked.

mod census;
mod prometheus;
mod selector;

pub(crate) use self::census::{Census, Member, Standing, Verdict};
pub(crate) use self::prometheus::Prometheus;
pub(crate) use self::selector::Selector;
