//! Gives a copy of the manifests the symlinks, empty directories and executable bits of their trees.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path};

use datum_manifests::{TreeDetail, TreeDetails};
use datum_providers::Failure;

/// The files have to be in `root` already.
pub(crate) fn restore(details: &TreeDetails, root: &Path) -> Result<(), Failure> {
    let restore = |path: &Path, detail: &TreeDetail| {
        let is_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
        let is_link = |above| matches!(details.get(above), Some(TreeDetail::Symlink(_)));
        if !is_inside || path.ancestors().skip(1).any(is_link) {
            return Err(io::Error::other("it is not inside the manifests"));
        }
        let path = root.join(path);
        match detail {
            TreeDetail::Directory => fs::create_dir_all(path),
            TreeDetail::Executable => fs::set_permissions(path, Permissions::from_mode(0o755)),
            TreeDetail::Symlink(target) => {
                // The link has been copied as a file if another resource reads through it.
                let _ = fs::remove_file(&path);
                symlink(target, path)
            }
        }
    };
    details.iter().try_for_each(|(path, detail)| {
        restore(path, detail).map_err(|error| Failure::io_at("copy", path, error))
    })
}
