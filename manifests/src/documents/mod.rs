//! Finds the YAML files at a path, and reads each resource's keys apart from `desired`.

pub(crate) mod discover;
mod document;
mod dynamic;
mod edge;
pub(crate) mod files;
mod reference;

pub(crate) use document::{Document, During, KEYS, Policy};
pub(crate) use dynamic::Dynamic;
pub(crate) use edge::Edge;
pub use edge::Refresh;
pub use reference::Reference;
