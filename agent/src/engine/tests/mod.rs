//! The engine alone, over providers that only pretend.

mod decisions;
mod model;
mod ordering;

use datum_manifests::{Manifest, Options};

fn load(text: &str) -> Manifest {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    datum_manifests::load(file.path(), &Options::new("test")).unwrap()
}
