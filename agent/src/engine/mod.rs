//! Observe, diff, plan, apply, verify. Nothing here knows one resource type from another.

mod batch;
mod diff;
mod focus;
mod observations;
mod pass;
mod plan;
mod planner;
mod rollback;
mod selection;
#[cfg(test)]
mod tests;

pub(crate) use diff::FieldChange;
pub(crate) use focus::Focus;
pub(crate) use observations::{ObservationResult, Observations};
pub(crate) use pass::{Coverage, Pass, PassObserver, PassOptions};
pub(crate) use plan::{Plan, Step};
pub(crate) use planner::{differences, plan};
pub(crate) use selection::Selection;
