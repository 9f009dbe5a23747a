//! Text in, one host's checked graph out. Nothing here looks at a host.
//!
//! [`load`] finds the documents, gives each its type, links the references and returns a
//! [`Manifest`] in the order in which it is applied, or every error that it met.

mod advice;
mod conflicts;
mod content;
mod diagnostic;
mod discover;
mod document;
mod graph;
mod load;
mod manifest;
mod protection;
mod resolve;
mod settings;
mod substitute;
mod types;
mod values;
mod yaml;

pub use content::Content;
pub use diagnostic::{Diagnostic, Diagnostics, Position, printable};
pub use load::{Options, Validation, load, load_with_inputs, validate};
pub use manifest::{Manifest, Refresh, Resource};
pub use protection::Protection;
pub use settings::SettingsFile;
pub use types::{Desired, Directory, File, Group, Kind, Package, Service, Symlink, User};
pub use values::{
    AbsolutePath, Account, Digest, Mode, Period, Reference, Rule, Target, Value, Want,
};
