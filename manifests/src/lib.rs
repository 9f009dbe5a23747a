//! Text in, one host's checked graph out. Nothing here looks at a host.
//!
//! A [`Catalog`] holds the documents at a path. Resolving it for a host merges the layers that
//! select it, gives each resource its type, links the references and returns a [`Manifest`] in the
//! order in which it is applied, or every error that was met.

mod check;
mod content;
mod diagnostic;
mod documents;
mod fleet;
mod inspect;
mod jinja;
mod limits;
mod load;
mod resolve;
mod types;
mod values;
mod yaml;

pub use check::protection::{AGENT_PACKAGE, AGENT_UNIT, Edit, Protection};
pub use content::{Content, Part};
pub use diagnostic::{Diagnostic, Diagnostics, Position, printable};
pub use documents::discover::{directory_and_file, holds_manifests, is_yaml};
pub use fleet::Expectation;
pub use inspect::adoption::MissingEdge;
pub use inspect::explain::{Explanation, LayerMatch, Provenance};
pub use inspect::render::Rendered;
pub use inspect::schema::{Field, json_schema};
pub use inspect::validate::Validation;
pub use jinja::{SecretReader, TemplateWorker, serve_templates};
pub use load::catalog::Catalog;
pub use load::manifest::{Manifest, Refresh, Resource};
pub use load::{Options, load};
pub use types::{
    Block, Desired, Directory, File, Group, Kind, Marker, Package, Repository, RepositoryFiles,
    Service, Symlink, Sysctl, User,
};
pub use values::{
    AbsolutePath, Account, Digest, Fetch, Mode, Period, Reference, Rule, SecretName, SigningKey,
    Target, Validator, Value, Want,
};
pub use yaml::settings::SettingsFile;
pub use yaml::write as to_yaml;

#[deprecated = "use `directory_and_file`"]
pub fn folder_and_file(path: &std::path::Path) -> (&std::path::Path, Option<&std::path::Path>) {
    directory_and_file(path)
}
