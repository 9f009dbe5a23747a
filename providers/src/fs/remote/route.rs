//! Sorts resources by the remote mount that their paths are on.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datum_manifests::Resource;

use crate::fs::spec::PathSpec;
use crate::mounts::{Mount, Mounts};

/// Finds the remote mount of each path. It remembers the last directory, since paths come sorted.
pub(super) struct Router<'p> {
    mounts: Mounts,
    last: Option<(&'p Path, PathBuf)>,
}

impl<'p> Router<'p> {
    pub(super) fn new() -> Self {
        Self { mounts: Mounts::current(), last: None }
    }

    /// The last component of a managed path is never followed.
    pub(super) fn mount_at(&mut self, path: &'p Path) -> Option<Arc<Mount>> {
        let directory = path.parent().filter(|_| !self.mounts.is_empty())?;
        self.last.take_if(|(last, _)| last.as_os_str() != directory.as_os_str());
        let (_, real) =
            self.last.get_or_insert_with(|| (directory, self.mounts.resolve_locally(directory)));
        self.mounts.covering(&real.join(path.file_name()?)).cloned()
    }

    pub(super) fn mount_of(&mut self, resource: &'p Resource) -> Option<Arc<Mount>> {
        self.mount_at(PathSpec::of(resource).ok()?.path)
    }
}

/// Gives the local items to `local` and those of each mount to `remote`, and returns the answers in
/// the order of `items`.
pub(super) fn route<'r, I: Clone, T>(
    items: &[I],
    resource_of: impl Fn(&I) -> &'r Resource,
    local: impl FnOnce(&[I]) -> Vec<T>,
    remote: impl Fn(&Mount, &[I]) -> Vec<T>,
) -> Vec<T> {
    let mut router = Router::new();
    if router.mounts.is_empty() || items.iter().all(|it| router.mount_of(resource_of(it)).is_none())
    {
        return local(items);
    }
    let (mut local_positions, mut by_mount) = (Vec::new(), BTreeMap::new());
    for (position, item) in items.iter().enumerate() {
        match router.mount_of(resource_of(item)) {
            None => local_positions.push(position),
            Some(mount) => {
                by_mount.entry(mount.point.clone()).or_insert((mount, Vec::new())).1.push(position);
            }
        }
    }
    let pick = |positions: &[usize]| Vec::from_iter(positions.iter().map(|&at| items[at].clone()));
    let mut answers = Vec::with_capacity(items.len());
    if !local_positions.is_empty() {
        answers.extend(local_positions.iter().zip(local(&pick(&local_positions))));
    }
    for (mount, positions) in by_mount.values() {
        answers.extend(positions.iter().zip(remote(mount, &pick(positions))));
    }
    answers.sort_by_key(|(position, _)| **position);
    answers.into_iter().map(|(_, answer)| answer).collect()
}

/// Makes one call for each declared path, and returns the answers in the order of `items`. Work on
/// a single path never goes to the shared thread pool, which must not wait for a remote mount. The
/// parts of one file still stay together, so that the file is read once.
pub(super) fn path_by_path<'r, I: Clone, T>(
    items: &[I],
    resource_of: impl Fn(&I) -> &'r Resource,
    call: impl Fn(&[I]) -> Vec<T>,
) -> Vec<T> {
    let mut by_path = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
    for (position, item) in items.iter().enumerate() {
        let path = PathSpec::of(resource_of(item)).ok().map(|spec| spec.path);
        by_path.entry(path).or_default().extend([(position, item.clone())]);
    }
    let groups = by_path.into_values();
    let mut answers = Vec::from_iter(
        groups.flat_map(|(positions, items)| positions.into_iter().zip(call(&items))),
    );
    answers.sort_by_key(|(position, _)| *position);
    answers.into_iter().map(|(_, answer)| answer).collect()
}
