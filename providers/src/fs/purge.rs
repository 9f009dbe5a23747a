//! What a purged folder holds that no resource manages.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use datum_manifests::Manifest;

use super::found::{self, Found, Sort};
use super::inode::Inode;
use super::walk::{Parent, Walker};
use crate::failure::Failure;
use crate::registry::Options;

/// The real path of all that is managed, and of every folder or link on the way to it.
pub(super) struct Owned(HashSet<PathBuf>);

impl Owned {
    pub(super) fn by(manifest: &Manifest) -> Self {
        let paths: Vec<_> = manifest.resources().iter().flat_map(|it| it.paths()).collect();
        let declared: HashSet<_> =
            paths.iter().flat_map(|it| Path::new(&**it).ancestors()).collect();
        let mut folders = HashMap::new();
        let real = |path: &'_ Path| {
            let parent = path.parent()?.to_owned();
            let real =
                folders.entry(parent).or_insert_with_key(|it: &PathBuf| it.canonicalize().ok());
            Some(real.as_ref()?.join(path.file_name()?))
        };
        Self(declared.into_iter().filter_map(real).collect())
    }

    /// The files and symlinks to be purged, by their real paths.
    pub(super) fn strays(
        &self,
        inode: &Inode<'_>,
        walker: &mut Walker,
        options: &Options,
    ) -> Result<Vec<(PathBuf, Sort)>, Failure> {
        let site = inode.locate(walker, options)?;
        let (Parent::Open(parent), Some(_)) = (&site.parent, site.stat) else {
            return Ok(Vec::new());
        };
        let failed = |error: std::io::Error| inode.failed("list", error);
        let folder = Found::open(parent, inode.name(), Sort::Folder).map_err(failed)?;
        let mut harm = options.protection.harm_of_purging(&site.real_path);
        let mut strays = Vec::new();
        for name in found::entries(&folder.file).map_err(|errno| failed(errno.into()))? {
            let path = site.real_path.join(&name);
            if self.0.contains(&path) {
                continue;
            }
            let stat = found::look_in(&folder.file, &name).map_err(|errno| failed(errno.into()))?;
            if let Some(sort @ (Sort::File | Sort::Symlink)) = stat.as_ref().map(Sort::of) {
                harm = harm.or_else(|| options.protection.harm_at(&path, true));
                strays.push((path, sort));
            }
        }
        harm.map_or(Ok(strays), |harm| {
            Err(Failure::new(format!("purging {} would {harm}", inode.path.display()))
                .help("a manifest may not disable the agent or change what it trusts")
                .because_of("trust-anchor"))
        })
    }
}
