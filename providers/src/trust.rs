//! Checks that no other user can change a path that datum relies on.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use nix::errno::Errno;
use nix::unistd::{Gid, Group, User, geteuid};

use crate::deadline;
use crate::failure::Failure;

/// The extended attribute that holds a file's access ACL.
pub(crate) const ACL: &str = "system.posix_acl_access";
/// The kernel follows this many symlinks in one path.
const MAX_LINKS: usize = 40;
const STICKY: u32 = 0o1000;

/// Fails if another user can write to `path`, or can replace it through a directory above it.
/// `role` says what the path is for, such as "state directory". A path that is missing passes.
pub fn check_trusted(path: &Path, role: &str) -> Result<(), Failure> {
    let found = find_exposure(path)
        .map_err(|error| Failure::io_at(&format!("check the {role}"), path, error))?;
    let Some((exposed, cause)) = found else { return Ok(()) };
    let is_above = exposed != path;
    let (verb, exposed) = (if is_above { "replace" } else { "write to" }, exposed.display());
    let (reason, fix) = match cause {
        Cause::Owner(uid) => {
            (format!("{exposed} belongs to uid {uid}"), format!("chown -h {} {exposed}", geteuid()))
        }
        Cause::Mode(mode) => {
            (format!("{exposed} has mode {mode:04o}"), format!("chmod go-w {exposed}"))
        }
        Cause::Acl => {
            (format!("an ACL lets others write to {exposed}"), format!("setfacl -b {exposed}"))
        }
    };
    let message = format!("another user can {verb} the {role} {}: {reason}", path.display());
    let repair = format!("check that nobody has tampered with it and run `{fix}`");
    // A directory above may be open for good reason, as a home directory is.
    let help = match is_above {
        true => format!(
            "use a path outside {exposed}; if that directory is writable by mistake, {repair}"
        ),
        false => format!("{repair}, or use another path"),
    };
    Err(Failure::new(message).help(help).because_of("untrusted-path"))
}

/// Whether the user is root or the user who runs datum.
pub(crate) fn is_trusted_user(uid: u32) -> bool {
    uid == 0 || uid == geteuid().as_raw()
}

/// Whether the group is root's, or the private group of the user who runs datum.
pub(crate) fn is_trusted_group(gid: u32) -> bool {
    let is_private = move || {
        let user = User::from_uid(geteuid()).ok()??;
        let group = Group::from_gid(Gid::from_raw(gid)).ok()??;
        Some(group.name == user.name && group.mem.iter().all(|member| *member == user.name))
    };
    let ask = || deadline::within("the name service", deadline::short_wait(), is_private);
    gid == 0 || (gid == nix::unistd::getegid().as_raw() && matches!(ask(), Ok(Some(true))))
}

enum Cause {
    Owner(u32),
    Mode(u32),
    Acl,
}

/// Resolves `path` as the kernel would, and returns the first entry that another user controls.
fn find_exposure(path: &Path) -> io::Result<Option<(PathBuf, Cause)>> {
    // In a user namespace, root's files appear under another id: the one that owns `/`.
    let system_owner = Path::new("/").metadata()?.uid();
    let (mut here, mut ahead, mut links) = (PathBuf::new(), std::path::absolute(path)?, 0);
    loop {
        let mut components = ahead.components();
        match components.next() {
            None => return Ok(None),
            Some(Component::ParentDir) => drop(here.pop()),
            Some(Component::CurDir) => {}
            Some(component) => here.push(component),
        }
        ahead = components.as_path().to_owned();
        let metadata = match here.symlink_metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other?,
        };
        if !is_trusted_user(metadata.uid()) && metadata.uid() != system_owner {
            return Ok(Some((here, Cause::Owner(metadata.uid()))));
        }
        if metadata.is_symlink() {
            links += 1;
            if links > MAX_LINKS {
                return Err(Errno::ELOOP.into());
            }
            ahead = here.read_link()?.join(ahead);
            here.pop();
            continue;
        }
        // In a sticky directory such as /tmp, only the owner of an entry can replace it. The next
        // round checks that owner.
        let shelters_next =
            metadata.is_dir() && metadata.mode() & STICKY != 0 && !ahead.as_os_str().is_empty();
        if !shelters_next && let Some(cause) = other_writers(&here, &metadata) {
            return Ok(Some((here, cause)));
        }
    }
}

fn other_writers(path: &Path, metadata: &Metadata) -> Option<Cause> {
    let mode = metadata.mode() & 0o7777;
    // Writing to a device such as /dev/null doesn't change what is read from it. An ACL grants no
    // more than the group bits show.
    if !(metadata.is_file() || metadata.is_dir()) || mode & 0o022 == 0 {
        return None;
    }
    if xattr::get(path, ACL).ok().flatten().is_some_and(|acl| acl_lets_others_write(&acl)) {
        return Some(Cause::Acl);
    }
    (mode & 0o002 != 0 || !is_trusted_group(metadata.gid())).then_some(Cause::Mode(mode))
}

pub(crate) fn acl_lets_others_write(acl: &[u8]) -> bool {
    acl_grants_others(acl, 0o2)
}

/// Whether the ACL names another user or group with any of these `permissions`, as in a mode's
/// last digit. It ignores the ACL's mask, which the mode shows as the group bits.
///
/// The format is that of linux/posix_acl_xattr.h: a version, then a tag, permissions and an id for
/// each entry, all little-endian.
pub(crate) fn acl_grants_others(acl: &[u8], permissions: u8) -> bool {
    const NAMED_USER: u8 = 0x02;
    const NAMED_GROUP: u8 = 0x08;
    acl.get(4..).unwrap_or_default().chunks_exact(8).any(|entry| {
        let id = u32::from_le_bytes([entry[4], entry[5], entry[6], entry[7]]);
        entry[2] & permissions != 0
            && match entry[0] {
                NAMED_USER => !is_trusted_user(id),
                NAMED_GROUP => !is_trusted_group(id),
                _ => false,
            }
    })
}
