//! A private copy of the last good manifests. No edit or fetch can change it during a pass.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use datum_manifests::{Digest, Manifest, Options};
use datum_providers::Failure;
use datum_providers::record::{self, Format};
use serde::{Deserialize, Serialize};

use super::Revision;
use crate::error::Error;
use crate::paths::create_private;
use crate::state::{Locked, StateDirectory};

const RECORD: &str = "source.json";
const COPIES: &str = "snapshots";

/// The record of which copy is in force. Writing this record switches to a new copy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    format: Format,
    pub(crate) revision: Revision,
    /// Whether the next Git revision has to descend from this one.
    pub(crate) baseline: bool,
    /// The name of the copy's directory in `snapshots/`.
    copy: String,
    /// The one file to load, if the source is a single file.
    file: Option<PathBuf>,
    /// The digest of the bundle that the copy was made from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) bundle: Option<Digest>,
}

impl Snapshot {
    pub(super) fn new(revision: Revision, baseline: bool, file: Option<PathBuf>) -> Self {
        let copy = format!("{}-{:.12}", jiff::Timestamp::now().as_microsecond(), revision.id);
        Self { format: Format, revision, baseline, copy, file, bundle: None }
    }

    pub(crate) fn record_path(state: &StateDirectory) -> PathBuf {
        state.path().join(RECORD)
    }

    pub(crate) fn read(
        state: &StateDirectory,
        set_aside: bool,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Self>, Failure> {
        state.read(RECORD, set_aside, warnings)
    }

    pub(super) fn has_its_copy(&self, state: &Path) -> bool {
        state.join(COPIES).join(&self.copy).exists()
    }

    pub(crate) fn save(&self, state: &Locked) -> Result<(), Failure> {
        record::write(&Self::record_path(state.directory()), self)
    }

    /// Returns the path to load, and options that make error messages name the revision.
    pub(crate) fn location(&self, state: &Path, options: &Options) -> (PathBuf, Options) {
        let (mut path, mut shown) = (
            state.join(COPIES).join(&self.copy),
            PathBuf::from(
                self.bundle.map_or("", |_| "bundle-").to_owned()
                    + Revision::short(&self.revision.id),
            ),
        );
        path.extend(&self.file);
        shown.extend(&self.file);
        let mut options = options.clone();
        options.shown_as = Some(shown);
        (path, options)
    }

    pub(super) fn load(&self, state: &Path, options: &Options) -> Result<Manifest, Error> {
        let (path, options) = self.location(state, options);
        Ok(datum_manifests::load(&path, &options)?)
    }

    /// Calls `fill` to write the copy. If the copy loads and passes `check`, it becomes the copy in
    /// force.
    pub(super) fn take(
        &self,
        state: &Locked,
        options: &Options,
        fill: impl FnOnce(&Path) -> Result<(), Failure>,
        check: impl FnOnce(Result<Manifest, Error>) -> Result<Manifest, Error>,
    ) -> Result<Manifest, Error> {
        let directory = state.path().join(COPIES).join(&self.copy);
        let switch = || {
            create_private(&directory).and_then(|()| fill(&directory))?;
            let manifest = check(self.load(state.path(), options))?;
            // One sync of the filesystem is faster than a sync for each of thousands of files.
            let synced = File::open(&directory).and_then(|open| Ok(nix::unistd::syncfs(&open)?));
            synced.map_err(|error| Failure::io_at("sync", &directory, error))?;
            self.save(state)?;
            Ok(manifest)
        };
        let switched = switch();
        sweep(state);
        switched
    }
}

pub(crate) fn copy(root: &Path, inputs: &BTreeSet<PathBuf>, to: &Path) -> Result<(), Failure> {
    let copy = |input: &PathBuf| -> io::Result<()> {
        fs::create_dir_all(to.join(input.parent().unwrap_or(input)))?;
        // Opening would wait for good if a FIFO had taken the file's place since it was loaded.
        let mut original = File::options()
            .read(true)
            .custom_flags(nix::libc::O_NONBLOCK)
            .open(root.join(input))?;
        if !original.metadata()?.is_file() {
            return Err(io::Error::other(format!("{} is not a regular file", input.display())));
        }
        io::copy(&mut original, &mut File::create(to.join(input))?).map(drop)
    };
    inputs
        .iter()
        .try_for_each(copy)
        .map_err(|error| Failure::io_at("copy the manifests to", to, error))
}

/// Removes every copy except the one in force. A copy that can't be removed is tried again next
/// time.
fn sweep(state: &Locked) {
    let Ok(kept) = Snapshot::read(state.directory(), false, &mut Vec::new()) else { return };
    for entry in fs::read_dir(state.path().join(COPIES)).into_iter().flatten().flatten() {
        if kept.as_ref().is_none_or(|kept| entry.file_name() != *kept.copy) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
