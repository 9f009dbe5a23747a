//! The checks and dependencies that the types with a `path` share.

use super::resolver::Resolver;
use crate::values::{AbsolutePath, Account, Mode, TargetRef};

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
