//! Text in, one host's checked graph out. Nothing here looks at a host.
//!
//! A [`Catalog`] holds the documents at a path. Resolving it for a host merges the layers that
//! select it, gives each resource its type, links the references and returns a [`Manifest`] in the
//! order in which it is applied, or every error that was met.

mod adoption;
mod advice;
mod catalog;
mod conflicts;
mod content;
mod diagnostic;
mod discover;
mod document;
mod explain;
mod files;
mod fleet;
mod graph;
mod jinja;
mod library;
mod limits;
mod load;
mod manifest;
mod merge;
mod protection;
mod render;
mod resolve;
mod schema;
mod settings;
mod substitute;
mod types;
mod validate;
mod values;
mod yaml;

pub use adoption::MissingEdge;
pub use catalog::Catalog;
pub use content::{Content, Part};
pub use diagnostic::{Diagnostic, Diagnostics, Position, printable};
pub use discover::{directory_and_file, holds_manifests, is_yaml};
pub use explain::{Explanation, LayerMatch, Provenance};
pub use fleet::Expectation;
pub use jinja::{SecretReader, TemplateWorker, serve_templates};
pub use load::{Options, load};
pub use manifest::{Manifest, Refresh, Resource};
pub use protection::{AGENT_PACKAGE, AGENT_UNIT, Edit, Protection};
pub use render::Rendered;
pub use schema::{Field, json_schema};
pub use settings::SettingsFile;
pub use types::{
    Block, Desired, Directory, File, Group, Kind, Marker, Package, Repository, RepositoryFiles,
    Service, Symlink, Sysctl, User,
};
pub use validate::Validation;
pub use values::{
    AbsolutePath, Account, Digest, Fetch, Mode, Period, Reference, Rule, SecretName, SigningKey,
    Target, Validator, Value, Want,
};
pub use yaml::write as to_yaml;

#[deprecated = "use `directory_and_file`"]
pub fn folder_and_file(path: &std::path::Path) -> (&std::path::Path, Option<&std::path::Path>) {
    directory_and_file(path)
}
