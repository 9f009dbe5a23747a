//! Who gets access to a path: to sensitive content, and to the paths that datum itself relies on.

use datum_manifests::{Desired, Edit, Manifest, Protection, Target};
use nix::unistd::getegid;

use super::action::{Action, Step};
use crate::failure::{Failure, Obstacle, Until};
use crate::fs::path::entry::FileType;
use crate::fs::path::metadata::{self, Inherit};
use crate::names::{Names, Table};
use crate::trust::{acl_lets_others_write, check_trusted, is_trusted_group, is_trusted_user};

/// Settles the owner, group and mode of new sensitive content. What the manifest leaves open is
/// taken from the old file only if no other user could have chosen it.
pub(super) fn restrict(
    action: &mut Action<'_>,
    manifest: &Manifest,
    names: &Names,
) -> Result<(), Obstacle> {
    let old = action.old.as_ref().filter(|old| old.file_type() == FileType::File);
    if old.is_some_and(|old| metadata::acl(&old.file).is_some()) {
        action.notes.push("its ACL is removed, because the content is sensitive".into());
    }
    let is_shared = check_trusted(&action.directory.path, "directory").is_err();
    let Some(old) = old.map(|old| old.stat) else {
        return if is_shared { avoid_group_of_directory(action) } else { Ok(()) };
    };
    let (owner, group) = declared_by_file(action, manifest, names);
    let owner = action.metadata.uid.or(owner.filter(|&uid| uid == old.st_uid));
    action.metadata.gid = action.metadata.gid.or(group.filter(|&gid| gid == old.st_gid));
    let was_foreign = !is_trusted_user(old.st_uid);
    match owner {
        // The declared owner may read the content, and so may choose who else does.
        Some(owner) if was_foreign && owner == old.st_uid => {}
        None if was_foreign && is_shared => {
            return Err(undeclared(action, "owner", &format!("belongs to uid {}", old.st_uid)));
        }
        Some(_) if was_foreign => {
            action.metadata.inherit = Inherit::Nothing;
            action.metadata.gid.get_or_insert(getegid().as_raw());
            action.metadata.mode.get_or_insert(0o600);
        }
        // Another user can't make a file of ours, but can move or link one to this name.
        _ if is_shared => {
            action.metadata.inherit = Inherit::Nothing;
            let mode = *action.metadata.mode.get_or_insert(old.st_mode & 0o770);
            return avoid_group(action, old.st_gid, mode);
        }
        _ => {}
    }
    Ok(())
}

/// The owner and group that a File declares for this path. A Block has none of its own.
fn declared_by_file(
    action: &Action<'_>,
    manifest: &Manifest,
    names: &Names,
) -> (Option<u32>, Option<u32>) {
    let resource = manifest.find(&target_of(action));
    let Some(Desired::File(file)) = resource.map(|resource| &*resource.desired) else {
        return (None, None);
    };
    let id = |table, account: &Option<_>| names.id(table, account.as_ref()?).ok()?;
    (id(Table::Users, &file.owner), id(Table::Groups, &file.group))
}

/// Repeats the loader's protection of the agent, now that symlinks, accounts and the undeclared
/// part of the path's access are known.
pub(super) fn protect_agent(action: &Action<'_>, protection: &Protection) -> Result<(), Obstacle> {
    let given_away = || {
        opens_to_others(action).then(|| protection.harm_of_giving_away(&action.real_path)).flatten()
    };
    let disabled = || {
        let read = || unit_text(action);
        let edit = match (action.step, action.spec.file_type) {
            (Step::Adjust, _) => return None,
            (Step::Remove, _) => Edit::Remove,
            (Step::Write, FileType::Symlink) => Edit::Link(action.spec.link_to?),
            (Step::Write, _) => Edit::Write(&read),
        };
        protection.harm_to_unit(&action.real_path, edit)
    };
    let Some(harm) = given_away().or_else(disabled) else { return Ok(()) };
    Err(Failure::new(format!("this change to {} would {harm}", action.real_path.display()))
        .help("a manifest may not disable the agent or change what it trusts")
        .because_of("trust-anchor")
        .always())
}

fn target_of(action: &Action<'_>) -> Target {
    Target::Path(action.spec.path.to_string_lossy().into())
}

/// A setgid directory gives its own group to a new file.
fn avoid_group_of_directory(action: &mut Action<'_>) -> Result<(), Obstacle> {
    let directory = nix::sys::stat::fstat(&action.directory.fd)
        .map_err(|errno| action.spec.failed("look at", errno))?;
    if directory.st_mode & 0o2000 == 0 {
        return Ok(());
    }
    avoid_group(action, directory.st_gid, action.metadata.mode.unwrap_or(0o600))
}

/// Keeps an undeclared group from passing to sensitive content. If the mode gives that group
/// access, a service may depend on it, so the manifest has to say which group is meant.
fn avoid_group(action: &mut Action<'_>, gid: u32, mode: u32) -> Result<(), Obstacle> {
    let own_gid = getegid().as_raw();
    if action.metadata.gid.is_some() || gid == own_gid {
        return Ok(());
    }
    if mode & 0o070 != 0 {
        return Err(undeclared(action, "group", &format!("would be open to gid {gid}")));
    }
    action.metadata.gid = Some(own_gid);
    Ok(())
}

fn undeclared(action: &Action<'_>, field: &str, fact: &str) -> Obstacle {
    let path = action.spec.path.display();
    Failure::new(format!(
        "{path} would contain sensitive content, but it {fact}, and another user could have \
         arranged that"
    ))
    .help(format!(
        "declare its `{field}`; for a Block, require a File that has `{field}` and no content"
    ))
    .because_of("unsafe-mode")
    .until(Until::AnyChanges(vec![target_of(action)]), &[])
}

/// Whether the action lets another user write to a path that this user couldn't write to before.
fn opens_to_others(action: &Action<'_>) -> bool {
    if action.step == Step::Remove || action.spec.file_type == FileType::Symlink {
        return false;
    }
    let old = action.old.as_ref().filter(|old| old.file_type() == action.spec.file_type);
    let (old_uid, old_gid, old_mode) = match old {
        Some(old) => (old.stat.st_uid, old.stat.st_gid, old.stat.st_mode),
        None => (0, group_of_new_entry(action), 0),
    };
    let (uid, gid) =
        (action.metadata.uid.unwrap_or(old_uid), action.metadata.gid.unwrap_or(old_gid));
    let mode = action.metadata.mode.unwrap_or(old_mode);
    let added = mode & !old_mode;
    let has_open_acl = || {
        old.and_then(|old| metadata::acl(&old.file)).is_some_and(|it| acl_lets_others_write(&it))
    };
    let loses_sticky_bit = old_mode & !mode & 0o1000 != 0;
    (uid != old_uid && !is_trusted_user(uid))
        || (added & 0o002 != 0 && !Protection::is_shared(&action.real_path, mode))
        || (mode & 0o002 != 0 && loses_sticky_bit)
        || (mode & 0o020 != 0 && gid != old_gid && !is_trusted_group(gid))
        || (added & 0o020 != 0 && (!is_trusted_group(gid) || has_open_acl()))
}

fn group_of_new_entry(action: &Action<'_>) -> u32 {
    let setgid =
        nix::sys::stat::fstat(&action.directory.fd).ok().filter(|it| it.st_mode & 0o2000 != 0);
    setgid.map_or(getegid().as_raw(), |directory| directory.st_gid)
}

/// The text that the action writes, unless it is yet to be downloaded or is too large.
fn unit_text(action: &Action<'_>) -> Option<Vec<u8>> {
    match (&action.secret, action.spec.content) {
        (Some(secret), _) => Some(secret.bytes().into()),
        (None, None) => Some(Vec::new()),
        (None, Some(content)) => Edit::text_of(content),
    }
}
