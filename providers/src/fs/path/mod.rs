//! Reaches a path through descriptors, so that another user can't redirect what datum does to it.

pub(super) mod entry;
pub(super) mod metadata;
pub(super) mod walk;
