//! Runs the earlier stages in order, from a path to one host's manifest.

mod catalog;
mod facts;
mod host;
mod inputs;
mod manifest;
mod options;
mod pools;
mod root;
mod secrets;

use std::path::Path;

pub use self::catalog::Catalog;
pub use self::manifest::Manifest;
pub use self::options::Options;
use crate::diagnostic::Diagnostics;

/// Loads one host's manifest from a file, or from the files below a directory.
pub fn load(path: &Path, options: &Options) -> Result<Manifest, Diagnostics> {
    Catalog::read(path, options)?.manifest()
}
