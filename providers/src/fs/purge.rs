//! Finds the entries of a purged directory that no resource claims.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::ops::Bound;
use std::path::{Path, PathBuf};

use datum_manifests::{Claim, Extent, Manifest};

use super::path::entry::{self, FileType, OpenEntry};
use super::path::walk::{Parent, Walker};
use super::spec::PathSpec;
use crate::failure::Failure;
use crate::mounts::Mounts;
use crate::options::Options;

/// The most files and symlinks that one purge removes.
const MAX_STRAYS: usize = 100_000;
/// Linux gives up on a path after following this many symlinks.
const MAX_LINKS: usize = 40;

/// Everything that a purge must spare.
#[derive(Default)]
pub(super) struct ClaimedPaths {
    /// The real path of everything that is claimed, and of every directory or link on the way to it.
    paths: HashSet<PathBuf>,
    /// How much is claimed of each path, under its declared name and under its real one.
    extents: BTreeMap<PathBuf, Extent>,
    /// The real paths of the trees that are claimed as a whole.
    trees: Vec<PathBuf>,
    /// The mount points that did not answer. The real paths below them are unknown.
    unresponsive_mounts: HashSet<PathBuf>,
}

impl ClaimedPaths {
    pub(super) fn of(manifest: &Manifest) -> Self {
        let (mut paths, mut trees) = (Vec::new(), Vec::new());
        for claim in manifest.resources().iter().flat_map(|it| it.claims()) {
            if let Claim::Path(path, extent) = claim {
                trees.extend((extent == Extent::Tree).then(|| path.clone()));
                paths.push((path, extent));
            }
        }
        let declared: HashSet<_> =
            paths.iter().flat_map(|(it, _)| Path::new(&**it).ancestors()).collect();
        let (mounts, mut directories, mut unresponsive_mounts) =
            (Mounts::current(), HashMap::new(), HashSet::new());
        let mut links = Vec::new();
        let mut resolve = |directory: &PathBuf| {
            let _ = crate::deadline::report_progress();
            let real = mounts.ask(directory, Path::canonicalize);
            if real.as_ref().is_err_and(|error| error.kind() == std::io::ErrorKind::TimedOut) {
                unresponsive_mounts
                    .extend(mounts.holding(directory).map(|mount| mount.point.clone()));
            }
            if real.as_ref().is_ok_and(|real| real != directory) {
                let found = mounts.ask(directory, |path| Ok(links_on_the_way(path)));
                links.extend(found.unwrap_or_default());
            }
            real.ok()
        };
        let mut real = |path: &'_ Path| {
            let real =
                directories.entry(path.parent()?.to_owned()).or_insert_with_key(&mut resolve);
            Some(real.as_ref()?.join(path.file_name()?))
        };
        let trees = trees.iter().filter_map(|tree| real(Path::new(&**tree))).collect();
        let mut extents = BTreeMap::new();
        for (path, extent) in
            paths.iter().filter(|(_, it)| !matches!(it, Extent::Entries | Extent::Part))
        {
            let path = Path::new(&**path);
            extents.extend(real(path).into_iter().chain([path.into()]).map(|it| (it, *extent)));
        }
        let mut paths: HashSet<_> = declared.into_iter().filter_map(real).collect();
        paths.extend(links);
        Self { paths, extents, trees, unresponsive_mounts }
    }

    pub(super) fn spares(&self, real_path: &Path) -> bool {
        self.paths.contains(real_path)
    }

    /// Returns the claims below a directory, by their paths from there.
    pub(super) fn below(&self, root: &Path) -> impl Iterator<Item = (OsString, Extent)> {
        let after = self.extents.range::<Path, _>((Bound::Excluded(root), Bound::Unbounded));
        after.map_while(move |(path, extent)| Some((path.strip_prefix(root).ok()?.into(), *extent)))
    }

    /// Returns the real paths of the files and symlinks that a purge of this directory removes.
    pub(super) fn strays(
        &self,
        spec: &PathSpec<'_>,
        walker: &mut Walker,
        options: &Options,
    ) -> Result<Vec<(PathBuf, FileType)>, Failure> {
        let location = spec.locate(walker, options)?;
        let (Parent::Open(parent), Some(_)) = (&location.parent, location.stat) else {
            return Ok(Vec::new());
        };
        // A tree around this directory brings entries too, so a purge would fight with it.
        if self
            .trees
            .iter()
            .any(|tree| location.real_path.starts_with(tree) && location.real_path != *tree)
        {
            return Ok(Vec::new());
        }
        let failed = |error: std::io::Error| spec.failed("list", error);
        let directory =
            OpenEntry::open(parent, spec.name(), FileType::Directory).map_err(failed)?;
        let mut harm = options.protection.harm_of_purging(&location.real_path);
        let mut strays = Vec::new();
        if self.unresponsive_mounts.iter().any(|point| location.real_path.starts_with(point)) {
            return Err(failed(std::io::Error::other("its filesystem did not answer in time")));
        }
        let mounts = Mounts::current();
        for name in entry::names(&directory.file).map_err(|errno| failed(errno.into()))? {
            crate::deadline::report_progress().map_err(failed)?;
            let name = name.map_err(|errno| failed(errno.into()))?;
            let path = location.real_path.join(&name);
            // A mount point can't be removed, and looking at a remote one may never end.
            let is_mount_point = mounts.covering(&path).is_some_and(|mount| mount.point == path);
            if self.paths.contains(&path) || is_mount_point {
                continue;
            }
            let stat =
                entry::stat_in(&directory.file, &name).map_err(|errno| failed(errno.into()))?;
            if let Some(file_type @ (FileType::File | FileType::Symlink)) =
                stat.as_ref().map(FileType::of)
            {
                harm = harm.or_else(|| options.protection.harm_at(&path, true));
                strays.push((path, file_type));
            }
            if strays.len() > MAX_STRAYS {
                return Err(Failure::new(format!(
                    "{} holds more than {MAX_STRAYS} unmanaged entries, which is the limit for `purge`",
                    spec.path.display()
                ))
                .help("nothing was removed; check the path, and clear the directory by hand"));
            }
        }
        strays.sort_by(|one, other| one.0.cmp(&other.0));
        harm.map_or(Ok(strays), |harm| {
            Err(Failure::new(format!("purging {} would {harm}", spec.path.display()))
                .help("a manifest may not disable the agent or change what it trusts")
                .because_of("trust-anchor"))
        })
    }
}

/// Returns the real path of each symlink that is followed to reach `path`.
fn links_on_the_way(path: &Path) -> Vec<PathBuf> {
    let reversed = |path: &Path| Vec::from_iter(path.iter().rev().map(OsStr::to_owned));
    let (mut links, mut real, mut pending) = (Vec::new(), PathBuf::new(), reversed(path));
    while let Some(name) = pending.pop().filter(|_| links.len() < MAX_LINKS) {
        if name == ".." {
            real.pop();
        } else if let Ok(target) = real.join(&name).read_link() {
            links.push(real.join(name));
            pending.extend(reversed(&target));
        } else {
            real.push(name);
        }
    }
    links
}
