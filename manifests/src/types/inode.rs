//! What File, Directory and Symlink have in common.

use crate::resolve::Resolver;
use crate::values::{AbsolutePath, Account, Mode, Target};

pub(super) fn check_path(path: &AbsolutePath, resolver: &mut Resolver<'_>) {
    if path.as_str() == "/" {
        resolver.refuse("path", "`/` itself can't be managed", "name something inside it");
    }
}

pub(super) fn check_mode(
    mode: Option<Mode>,
    path: &AbsolutePath,
    allowed: bool,
    resolver: &mut Resolver<'_>,
) {
    if let Some(mode) = mode
        && let Some(why) = mode.privilege(path.as_path())
        && !allowed
    {
        let help = "if that is intended, add `allowPrivileged: true`";
        resolver.refuse("mode", format!("the mode {mode} {why}"), help);
    }
}

/// The folders above the path, nearest first, then the owner and the group.
pub(super) fn uses(
    path: &AbsolutePath,
    owner: Option<&Account>,
    group: Option<&Account>,
) -> Vec<Target> {
    (path.ancestors().map(|folder| Target::Path(folder.into())))
        .chain(owner.and_then(Account::name).map(|name| Target::User(name.into())))
        .chain(group.and_then(Account::name).map(|name| Target::Group(name.into())))
        .collect()
}
