//! Finds the YAML files at a path and reads the keys that every document has.

pub(crate) mod discover;
pub(crate) mod document;
pub(crate) mod files;
