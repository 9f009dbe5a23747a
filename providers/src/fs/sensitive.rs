//! The paths that hold sensitive content, whatever the manifest says of them now.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

use crate::failure::Failure;
use crate::record::{self, Format, Found};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Record {
    format: Format,
    /// The paths are stored with their symlinks resolved.
    paths: BTreeSet<PathBuf>,
    /// The `paths` that have been given the value of an encrypted secret.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    decrypted: BTreeSet<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Secrecy {
    Sensitive,
    /// The content holds the value of an encrypted secret, so even a rollback's copy is encrypted.
    Decrypted,
}

pub(super) struct SensitivePaths {
    file: PathBuf,
    /// This is `None` if the record can't be read. Every path then counts as sensitive.
    known: Mutex<Option<Record>>,
}

impl SensitivePaths {
    pub(super) fn read(state: &Path) -> Self {
        let file = state.join("sensitive.json");
        let known = match record::read(&file) {
            Ok(Found::Record(record)) => Some(record),
            Ok(Found::Nothing) => Some(Record::default()),
            _ => None,
        };
        Self { file, known: Mutex::new(known) }
    }

    fn known(&self) -> MutexGuard<'_, Option<Record>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn is_known(&self) -> bool {
        self.known().is_some()
    }

    pub(super) fn holds(&self, path: &Path) -> bool {
        self.known().as_ref().is_none_or(|known| known.paths.contains(path))
    }

    pub(super) fn holds_decrypted(&self, path: &Path) -> bool {
        self.known().as_ref().is_some_and(|known| known.decrypted.contains(path))
    }

    /// Sets a corrupt record aside, and returns a warning for the user.
    pub(super) fn replace_if_corrupt(&self) -> Result<Option<String>, Failure> {
        if self.known().is_some() {
            return Ok(None);
        }
        let Found::Corrupt(why) = record::read::<Record>(&self.file)? else { return Ok(None) };
        let aside = record::set_aside(&self.file)?;
        *self.known() = Some(Record::default());
        let (file, aside) = (self.file.display(), aside.display());
        Ok(Some(format!(
            "{file} is corrupt ({why}); it was set aside as {aside}, and datum now treats a file \
             as sensitive only if the manifests declare it so"
        )))
    }

    /// Adds paths. The new record is on disk when this returns.
    pub(super) fn add(
        &self,
        paths: impl IntoIterator<Item = (PathBuf, Secrecy)>,
    ) -> Result<(), Failure> {
        self.change(|record| {
            for (path, secrecy) in paths {
                record.decrypted.extend((secrecy == Secrecy::Decrypted).then(|| path.clone()));
                record.paths.insert(path);
            }
        })
    }

    /// Changes the set of paths. The new record is on disk when this returns.
    pub(super) fn update(
        &self,
        change: impl FnOnce(&mut BTreeSet<PathBuf>),
    ) -> Result<(), Failure> {
        self.change(|Record { paths, decrypted, .. }| {
            change(paths);
            decrypted.retain(|path| paths.contains(path));
        })
    }

    fn change(&self, change: impl FnOnce(&mut Record)) -> Result<(), Failure> {
        let mut known = self.known();
        let unreadable = || Failure::new(format!("can't read {}", self.file.display()));
        let mut next = known.clone().ok_or_else(unreadable)?;
        change(&mut next);
        if known.as_ref() != Some(&next) {
            record::write(&self.file, &next)?;
            *known = Some(next);
        }
        Ok(())
    }
}
