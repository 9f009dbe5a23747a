//! Makes the missing directories above a path that has `parents`.

use std::path::PathBuf;

use datum_manifests::{Account, Mode};

use super::path::entry::FileType;
use super::path::walk::{Parent, Walker};
use super::spec::PathSpec;
use super::write::action::Request;
use super::{Filesystem, write};
use crate::failure::Failure;
use crate::provider::ApplyContext;

/// Returns the real paths of the directories to make, from the top down.
pub(super) fn missing(spec: &PathSpec<'_>, walker: &mut Walker) -> Result<Vec<PathBuf>, Failure> {
    let (mut missing, mut next) = (Vec::new(), Some(spec.directory().to_owned()));
    while let Some(directory) = next.take().filter(|_| spec.parents && !spec.absent) {
        if let Parent::Missing { path, in_the_way: None } = walker.open(&directory)? {
            next = path.parent().map(Into::into);
            missing.insert(0, path);
        }
    }
    Ok(missing)
}

pub(super) fn create(
    files: &Filesystem<'_>,
    spec: &PathSpec<'_>,
    pass: &dyn ApplyContext,
) -> Result<(), Failure> {
    if !spec.parents {
        return Ok(());
    }
    // A setgid directory would otherwise pass its group on.
    let own_group = Account::Id(nix::unistd::getegid().as_raw());
    for path in missing(spec, &mut files.walker())? {
        super::tree::protect_agent(files, &path, false)?;
        let mut parent = PathSpec::plain(&path, FileType::Directory);
        (parent.group, parent.mode) = (Some(&own_group), Some(Mode::from_bits(0o755)));
        write::apply_one(Request::write(parent), files.planner(), pass)?;
    }
    Ok(())
}
