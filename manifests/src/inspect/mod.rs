//! Answers questions about manifests, for commands that change nothing.

pub(crate) mod adoption;
pub(crate) mod advice;
pub(crate) mod explain;
pub(crate) mod render;
pub(crate) mod schema;
pub(crate) mod validate;
