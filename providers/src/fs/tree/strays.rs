//! Finds the entries that a tree removes: those of an earlier version, or with `purge` all others.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use datum_manifests::MAX_TREE_ENTRIES;
use nix::sys::stat::FileStat;

use super::compare::{Difference, Need, holds};
use super::{Leftovers, Tree};
use crate::failure::Failure;
use crate::fs::Filesystem;
use crate::fs::path::entry::{self, FileType, OpenDirectory};
use crate::fs::path::walk::Parent;
use crate::mount_table;

/// Each level holds descriptors open.
pub(super) const MAX_DEPTH: usize = 200;

/// Returns the removals. The entries of a directory come before the directory.
pub(super) fn find(
    tree: &Tree<'_>,
    files: &Filesystem<'_>,
    differences: &[Difference],
) -> Result<Vec<Difference>, Failure> {
    let in_the_way = differences.iter().filter(|it| it.is_in_the_way()).map(|it| &*it.path);
    let in_the_way = HashSet::from_iter(in_the_way);
    if !tree.purges && tree.leftovers.listing().is_empty() && in_the_way.is_empty() {
        return Ok(Vec::new());
    }
    let Parent::Open(root) = files.walker().open(&tree.root)? else { return Ok(Vec::new()) };
    let mut search =
        Search { tree, in_the_way, mount_points: mount_table::mount_points(), found: Vec::new() };
    search.empty(&root, Path::new(""))?;
    Ok(search.found)
}

struct Search<'a> {
    tree: &'a Tree<'a>,
    in_the_way: HashSet<&'a Path>,
    mount_points: HashSet<PathBuf>,
    found: Vec<Difference>,
}

impl Search<'_> {
    /// Finds the removals in a directory, and returns whether they leave it empty.
    fn empty(&mut self, directory: &OpenDirectory, name: &Path) -> Result<bool, Failure> {
        let failed = |errno| Failure::io_at("list", &directory.path, errno);
        let mut is_emptied = true;
        for own_name in entry::names(&directory.reopen().map_err(failed)?).map_err(failed)? {
            is_emptied &= self.remove(directory, &own_name.map_err(failed)?, name)?;
            if self.found.len() > MAX_TREE_ENTRIES || name.components().count() > MAX_DEPTH {
                let root = self.tree.root.display();
                return Err(Failure::new(format!(
                    "the files to remove from {root} are over the limit of 200,000 entries, or of \
                     {MAX_DEPTH} levels"
                ))
                .help("nothing was removed; check the path, and clear the directory by hand"));
            }
        }
        Ok(is_emptied)
    }

    /// Returns whether the entry goes.
    fn remove(
        &mut self,
        directory: &OpenDirectory,
        own_name: &OsStr,
        above: &Path,
    ) -> Result<bool, Failure> {
        let (tree, name, path) = (self.tree, above.join(own_name), directory.path.join(own_name));
        let (member, is_in_the_way) =
            (tree.members.get(name.as_os_str()), self.in_the_way.contains(&*path));
        let leftover = tree.leftovers.listing().get(name.as_os_str());
        let is_of_interest = match member {
            Some(member) => member.is_directory() != is_in_the_way,
            None => tree.purges || leftover.is_some(),
        };
        if !is_of_interest
            || tree.exclusions.cover(&name)
            || tree.taken_over.contains_key(name.as_os_str())
            || self.mount_points.contains(&path)
        {
            return Ok(false);
        }
        let failed = |error| Failure::io_at("read", &path, error);
        let Some(stat) = entry::stat(directory, own_name).map_err(|it| failed(it.into()))? else {
            return Ok(true);
        };
        let goes = match (FileType::of(&stat), leftover, &tree.leftovers) {
            (FileType::Other(_), ..) => false,
            (FileType::Directory, ..) => {
                let inner = directory.enter(own_name).map_err(|it| failed(it.into()))?;
                self.empty(&inner, &name)?
            }
            (_, Some(old), Leftovers::Settled(_)) if !tree.purges => {
                holds(directory, own_name, &stat, &old.body).map_err(failed)?
            }
            _ => true,
        };
        if is_in_the_way && !goes {
            return Err(Failure::new(format!(
                "{} is a directory that holds other files, and the tree has no directory there",
                path.display()
            ))
            .help("move it away, or set `purge`"));
        }
        let goes = goes && member.is_none() && !tree.claimed.spares(&path);
        self.found.extend(goes.then(|| removal(path, stat)));
        Ok(goes)
    }
}

pub(super) fn removal(path: PathBuf, stat: FileStat) -> Difference {
    Difference { path, found: Some(stat), need: Need::Remove }
}
