//! The checks and dependencies that the types with a `path` share.

use super::resolver::Resolver;
use crate::values::{AbsolutePath, Account, AnyMode, TargetRef, WrittenCheck};

pub(super) fn check_path(path: &AbsolutePath, resolver: &mut Resolver<'_>) {
    if path.as_str() == "/" {
        resolver.refuse("path", "`/` itself can't be managed", "name something inside it");
    }
}

pub(super) fn check_mode(
    mode: Option<&AnyMode>,
    path: &AbsolutePath,
    allowed: bool,
    resolver: &mut Resolver<'_>,
) {
    if let Some(mode) = mode
        && let Some(why) = mode.added().privilege(path.as_path())
        && !allowed
    {
        let help = "if that is intended, add `allowPrivileged: true`";
        resolver.refuse("mode", format!("the mode {mode} {why}"), help);
    }
}

pub(super) fn check_purge_of_tree(path: &AbsolutePath, allowed: bool, resolver: &mut Resolver<'_>) {
    if !allowed && super::Directory::is_of_the_system(path.as_path()) {
        let message = format!("purging {path} would remove files that the host needs");
        resolver.refuse("purge", message, "if that is intended, add `allowPrivileged: true`");
    }
}

/// A validator that isn't given the staged file would check the old one, and pass any change.
pub(super) fn file_check(
    written: Option<Box<WrittenCheck>>,
    resolver: &mut Resolver<'_>,
) -> WrittenCheck {
    let written = *written.unwrap_or_default();
    if written.command.is_some() && !written.names_the_file() {
        let help = "add \"%s\" where the program takes the file, or put `validate` on the Service";
        resolver.refuse("validate", "this validator would not check the new content", help);
    }
    written
}

/// Names the directories above the path, nearest first, and then the owner and the group.
pub(super) fn uses(
    path: &AbsolutePath,
    owner: Option<&Account>,
    group: Option<&Account>,
    used: &mut dyn FnMut(TargetRef<'_>),
) {
    (path.ancestors().map(TargetRef::Path))
        .chain(owner.and_then(Account::name).map(TargetRef::User))
        .chain(group.and_then(Account::name).map(TargetRef::Group))
        .for_each(used);
}
