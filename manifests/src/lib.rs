//! Reads YAML manifests and returns one host's checked resources. Nothing here looks at a host.
//!
//! A [`Catalog`] holds the documents at a path. Resolving it for a host merges the layers that
//! select the host, gives each resource its type and links the references. The result is a
//! [`Manifest`] in the order in which it is applied, or every error that was found.
//!
//! Each module uses only the modules above it in this list:
//!
//! 1. `diagnostic` holds errors and warnings that point into a file.
//! 2. `limits` counts what one host's resources cost.
//! 3. `yaml` parses text into a tree with positions.
//! 4. `values` checks single values, such as a path or a mode.
//! 5. `header` reads the keys that every document starts with.
//! 6. `facts` holds what a host is, such as its distribution.
//! 7. `fleet` reads Fleet, Host and Layer documents.
//! 8. `jinja` evaluates templates and expressions in a worker process.
//! 9. `content` reads content files and fills placeholders.
//! 10. `protection` knows the agent's own files, and which changes would harm them.
//! 11. `types` defines the fields and rules of each resource type.
//! 12. `documents` finds the manifest files, and reads each resource's name and dependencies.
//! 13. `expand` evaluates `forEach` and `when` for one host.
//! 14. `resolve` merges a resource's layers and reads its fields for one host.
//! 15. `check` refuses conflicts, cycles and harm to the agent, and orders the resources.
//! 16. `load` runs those stages, from a path to a [`Manifest`].
//! 17. `inspect` answers `validate`, `explain`, `render`, `schema` and `import`.

mod check;
mod content;
mod diagnostic;
mod documents;
mod expand;
mod facts;
mod fleet;
mod header;
mod inspect;
mod jinja;
mod limits;
mod load;
mod protection;
mod resolve;
mod types;
mod values;
mod yaml;

pub use content::{
    Content, MAX_TREE_ENTRIES, Part, SigningKey, SourceTree, TreeDetail, TreeDetails, TreeEntry,
};
pub use diagnostic::{Diagnostic, Diagnostics, Position, printable};
pub use documents::discover::{directory_and_file, holds_manifests, is_yaml};
pub use documents::{Reference, Refresh};
pub use facts::{FactFile, FactSource, Facts, NAMES as FACT_NAMES, read_data_file};
pub use fleet::Expectation;
pub use inspect::compare::{Comparison, ResourceChange};
pub use inspect::difference::Difference;
pub use inspect::explain::{Explanation, LayerMatch, Provenance};
pub use inspect::import::MissingEdge;
pub use inspect::recipients::{KeyHolder, Recipients, RecipientsRecord};
pub use inspect::render::Rendered;
pub use inspect::schema::{Field, json_schema};
pub use inspect::secrets::SecretReaders;
pub use inspect::validate::Validation;
pub use jinja::{SecretReader, TemplateWorker, serve_templates};
pub use load::{Catalog, Manifest, Options, load};
pub use protection::{AGENT_PACKAGE, AGENT_UNIT, Edit, Protection, SSH_HOST_KEY};
pub use resolve::Resource;
pub use types::*;
pub use values::{
    AbsolutePath, Account, AnyMode, Arguments, AuthorizedKeys, Check, Days, Digest, Expiry, Fetch,
    Mode, Period, PublicKey, Rule, SecretName, SymbolicMode, Target, Validator, Value, Want,
};
pub use yaml::settings::SettingsFile;
pub use yaml::write as to_yaml;

#[deprecated = "use `directory_and_file`"]
pub fn folder_and_file(path: &std::path::Path) -> (&std::path::Path, Option<&std::path::Path>) {
    directory_and_file(path)
}
