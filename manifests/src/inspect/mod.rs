//! Answers questions about manifests, for commands that change nothing.

pub(crate) mod compare;
pub(crate) mod difference;
pub(crate) mod explain;
pub(crate) mod import;
mod leftover;
mod likeness;
pub(crate) mod recipients;
pub(crate) mod render;
pub(crate) mod schema;
pub(crate) mod secrets;
pub(crate) mod validate;
mod variants;
pub(crate) mod warnings;
