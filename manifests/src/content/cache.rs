//! A cache by path that threads share.

use std::collections::hash_map::Entry;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock};

use foldhash::HashMap;

/// The keys are the bytes of a path, which hash much faster than its components.
pub(super) struct Cache<T>(RwLock<HashMap<OsString, T>>);

impl<T: Clone> Cache<T> {
    pub(super) fn new() -> Self {
        Self(RwLock::default())
    }

    pub(super) fn get<E>(&self, key: &Path, find: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        if let Some(known) = self.known(key) {
            return Ok(known);
        }
        let found = find()?;
        Ok(self
            .0
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(key.into())
            .or_insert(found)
            .clone())
    }

    /// Works like `get`, but runs one `find` at a time, and never runs it twice for a key that it
    /// found.
    pub(super) fn get_exclusively<E>(
        &self,
        key: &Path,
        find: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        if let Some(known) = self.known(key) {
            return Ok(known);
        }
        match self.0.write().unwrap_or_else(PoisonError::into_inner).entry(key.into()) {
            Entry::Occupied(entry) => Ok(entry.get().clone()),
            Entry::Vacant(entry) => Ok(entry.insert(find()?).clone()),
        }
    }

    fn known(&self, key: &Path) -> Option<T> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).get(key.as_os_str()).cloned()
    }

    pub(super) fn entries(&self) -> Vec<(PathBuf, T)> {
        let all = self.0.read().unwrap_or_else(PoisonError::into_inner);
        all.iter().map(|(key, value)| (key.into(), value.clone())).collect()
    }

    pub(super) fn keys(&self) -> Vec<PathBuf> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).keys().map(PathBuf::from).collect()
    }
}
