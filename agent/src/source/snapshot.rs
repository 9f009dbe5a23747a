//! The last good manifests: a private copy, which no edit or checkout can change under a pass.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use datum_manifests::{Digest, Manifest, Options};
use datum_providers::Failure;
use datum_providers::record::{self, Format};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::Revision;
use crate::error::Error;
use crate::state::{Locked, StateFolder, create_private};

const RECORD: &str = "source.json";
const COPIES: &str = "snapshots";

/// Which copy is in force. Writing this is what switches to a new one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Snapshot {
    format: Format,
    pub(super) revision: Revision,
    /// The folder below `snapshots/`.
    copy: String,
    /// What to load in it, if not all.
    file: Option<PathBuf>,
}

impl Snapshot {
    pub(super) fn read(
        state: &StateFolder,
        set_aside: bool,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Self>, Failure> {
        state.read(RECORD, set_aside, warnings)
    }

    fn folder(&self, state: &Path) -> PathBuf {
        state.join(COPIES).join(&self.copy)
    }

    pub(super) fn load(&self, state: &Path, options: &Options) -> Result<Manifest, Error> {
        let mut path = self.folder(state);
        path.extend(&self.file);
        Ok(datum_manifests::load(&path, options)?)
    }

    /// Copies what loading `path` read, and switches to the copy if it loads to `digest` as well.
    pub(super) fn take(
        (path, inputs, digest): (&Path, &BTreeSet<PathBuf>, Digest),
        revision: Revision,
        state: &Locked,
        options: &Options,
    ) -> Result<(Self, Manifest), Error> {
        let (root, file) = match path.is_dir() {
            true => (path, None),
            false => (path.parent().unwrap_or(path), path.file_name().map(PathBuf::from)),
        };
        let copy = format!("{}-{:.12}", jiff::Timestamp::now().as_microsecond(), digest.hex());
        let snapshot = Self { format: Format, revision, copy, file };
        let folder = snapshot.folder(state.path());
        let switch = || -> Result<_, Error> {
            create_private(&folder)?;
            copy_durably(root, inputs, &folder).map_err(|error| {
                Failure::io(format!("copy the manifests to {}", folder.display()), error)
            })?;
            let manifest =
                snapshot.load(state.path(), options).ok().filter(|it| it.digest() == digest);
            let manifest = manifest
                .ok_or_else(|| Failure::new("the manifests changed while they were being read"))?;
            record::write(&state.path().join(RECORD), &snapshot)?;
            Ok(manifest)
        };
        let switched = switch();
        sweep(state);
        Ok((snapshot.clone(), switched?))
    }
}

fn copy_durably(root: &Path, inputs: &BTreeSet<PathBuf>, to: &Path) -> io::Result<()> {
    let mut folders: BTreeSet<_> =
        inputs.iter().flat_map(|input| input.ancestors().skip(1)).collect();
    folders.iter().try_for_each(|folder| fs::create_dir_all(to.join(folder)))?;
    inputs.par_iter().try_for_each(|input| {
        let mut copy = File::create(to.join(input))?;
        io::copy(&mut File::open(root.join(input))?, &mut copy)?;
        copy.sync_all()
    })?;
    folders.extend([Path::new("."), Path::new("..")]);
    folders.iter().try_for_each(|folder| File::open(to.join(folder))?.sync_all())
}

/// Removes every copy but the one in force. Any that stays goes the next time.
fn sweep(state: &Locked) {
    let Ok(kept) = Snapshot::read(state.folder(), false, &mut Vec::new()) else { return };
    for entry in fs::read_dir(state.path().join(COPIES)).into_iter().flatten().flatten() {
        if kept.as_ref().is_none_or(|kept| entry.file_name() != *kept.copy) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
