//! Parses YAML into a tree that keeps each scalar as it was typed, and knows its position.
//! This is the only module of the crate that uses the YAML library.
//!
//! # Why serde_yaml
//!
//! An event parser would make `nesting` and the second parse in `parse` unnecessary, and is faster.
//! But neither candidate reads every manifest as serde_yaml does. The figures are millions of
//! instructions, counted by callgrind, for the 201 kB that `tests/workload datum` writes. The
//! candidates built the same tree, but without aliases, limits or scalar types.
//!
//! | Parser | Instructions | Problem |
//! |---|---|---|
//! | this module | 104 | |
//! | saphyr-parser 0.4.1 | 67 | It changes what some manifests mean, and refuses others. |
//! | libyaml-safer 0.3.0 | 71 | It panics on some input. |
//!
//! If a file ends in a `|` block without a final line break, saphyr-parser adds one, which changes
//! the content and the digest. libyaml-safer panics on that same file. saphyr-parser also refuses
//! a `[...]` list or a quoted text whose later lines are not indented further than their key.
//!
//! # Tags and quotes
//!
//! `tags` honours or refuses each tag. [`Node::is_unquoted`] tells whether a scalar was written
//! without quotes, and without a tag that makes it text.

mod data;
mod maps;
mod nesting;
mod node;
mod parse;
pub(crate) mod settings;
mod source;
mod syntax_error;
mod tags;
mod typed;

pub(crate) use data::Data;
pub(crate) use node::{Entry, Node, ScalarType, Shape, SmallString};
pub(crate) use parse::parse;
pub(crate) use source::read_source;
pub(crate) use typed::{field_names, read, read_fields};

/// Writes a value as one YAML document, without a leading `---`.
pub fn write(value: &impl serde::Serialize) -> Result<String, String> {
    serde_yaml::to_string(value).map_err(|error| error.to_string())
}
