//! What the state directory keeps of an Archive: the members that were unpacked, and the download.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use datum_manifests::Digest;
use serde::{Deserialize, Serialize};

use super::listing::Listing;
use crate::failure::Failure;
use crate::record::{self, Format, Found};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Record {
    pub(super) format: Format,
    pub(super) sha256: Digest,
    /// The digest of all the fields that the members were listed with.
    pub(super) listed_with: Digest,
    pub(super) members: Listing,
    /// The members that only earlier versions had.
    pub(super) leftovers: Listing,
    /// Whether the leftovers have been removed.
    pub(super) is_finished: bool,
}

/// The directory that holds the files of one Archive. It is named after the Archive's path.
pub(super) struct Shelf(PathBuf);

impl Shelf {
    pub(super) fn of(state: &Path, path: &str) -> Self {
        Self(state.join("archives").join(Digest::of(path.as_bytes()).hex()))
    }

    fn record(&self) -> PathBuf {
        self.0.join("members.json")
    }

    pub(super) fn download(&self, sha256: Digest) -> PathBuf {
        self.0.join(sha256.hex())
    }

    /// Returns an empty directory for work. What a killed pass left in it is removed.
    pub(super) fn scratch(&self) -> Result<PathBuf, Failure> {
        let path = self.0.join("scratch");
        let _ = fs::remove_dir_all(&path);
        create(&path).map(|()| path)
    }

    /// A corrupt record counts as none. The archive is then read again.
    pub(super) fn read(&self) -> Result<Option<Record>, Failure> {
        // Another user may look at the host, but can't enter the state directory.
        if !self.record().exists() {
            return Ok(None);
        }
        Ok(match record::read(&self.record())? {
            Found::Record(record) => Some(record),
            Found::Nothing | Found::Corrupt(_) => None,
        })
    }

    pub(super) fn write(&self, record: &Record) -> Result<(), Failure> {
        create(&self.0).and_then(|()| record::write(&self.record(), record))
    }

    /// Removes everything but the record and the download of this version.
    pub(super) fn tidy(&self, sha256: Digest) {
        let _ = fs::remove_dir_all(self.0.join("scratch"));
        for path in fs::read_dir(&self.0).into_iter().flatten().flatten().map(|it| it.path()) {
            if path != self.record() && path != self.download(sha256) {
                // The next change tries again.
                let _ = fs::remove_file(path);
            }
        }
    }

    pub(super) fn remove(&self) -> Result<(), Failure> {
        fs::remove_dir_all(&self.0).map_err(|error| Failure::io_at("remove", &self.0, error))
    }
}

fn create(directory: &Path) -> Result<(), Failure> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(directory);
    created.map_err(|error| Failure::io_at("create", directory, error))
}
