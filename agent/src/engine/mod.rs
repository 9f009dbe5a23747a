//! Observe, diff, plan, apply, verify. Nothing here knows one resource type from another.
//!
//! The pure core is `diff`, `decide` and `progress`, with the ledger in `crate::state`. `planner`
//! and `pass` both build on that core: one predicts, and the other acts.

mod batch;
mod context;
mod decide;
mod diff;
mod effects;
mod maintenance;
mod observations;
mod options;
mod pass;
mod plan;
mod planner;
mod progress;
mod rejections;
mod rollback;
mod rounds;
mod selection;
mod store;
#[cfg(test)]
mod tests;
mod tracker;

pub(crate) use diff::{FieldChange, NOT_AS_APPLIED, UNDONE};
pub(crate) use observations::{ObservationResult, Observations, are_plainly_right};
pub(crate) use options::{Coverage, Focus, PassObserver, PassOptions};
pub(crate) use pass::Pass;
pub(crate) use plan::{Plan, Step};
pub(crate) use planner::{differences, plan};
pub(crate) use selection::Selection;
pub(crate) use store::DiskStore;
