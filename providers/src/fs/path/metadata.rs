//! Owner, mode and extended attributes, always set through a descriptor.

use std::ffi::OsString;
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;

use datum_manifests::{Account, Mode, Value, Want};
use nix::fcntl::AtFlags;
use nix::sys::stat::FileStat;
use nix::unistd::{self, Gid, Uid};
use xattr::FileExt;

use super::entry::{FileType, OpenEntry};
use crate::provider::Observation;
use crate::trust::ACL;

const SECURITY_LABELS: [&str; 2] = ["security.selinux", "security.SMACK64"];
/// These attributes vouch for one particular content, so they must not pass to new content.
const BOUND_TO_CONTENT: [&str; 2] = ["security.ima", "security.evm"];

/// Which extended attributes new content takes from the file that it replaces.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Inherit {
    #[default]
    Everything,
    /// Sensitive content gets no ACL, but a confined service can't read it without its label.
    SecurityLabel,
    /// Sensitive content takes nothing from a file that another user may have prepared.
    Nothing,
}

/// The declared owner, group and mode. A field that is `None` is left as it is.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Metadata {
    pub(crate) uid: Option<u32>,
    pub(crate) gid: Option<u32>,
    pub(crate) mode: Option<u32>,
    pub(crate) inherit: Inherit,
}

/// Everything that decided who could use a file, as a rollback restores it.
pub(crate) struct Access {
    pub(crate) owner: Account,
    pub(crate) group: Account,
    pub(crate) mode: Mode,
    pub(crate) acl: Option<Vec<u8>>,
}

impl Metadata {
    pub(crate) fn changes_owner_of(&self, stat: &FileStat) -> bool {
        self.uid.is_some_and(|uid| uid != stat.st_uid)
            || self.gid.is_some_and(|gid| gid != stat.st_gid)
    }

    /// Fills in the undeclared fields from the inode that is being replaced.
    pub(crate) fn or_as(self, old: &FileStat) -> Self {
        Self {
            uid: self.uid.or(Some(old.st_uid)),
            gid: self.gid.or(Some(old.st_gid)),
            mode: self.mode.or(Some(old.st_mode & 0o7777)),
            ..self
        }
    }

    pub(crate) fn set_on(&self, entry: &OpenEntry, attributes_of: Option<&File>) -> io::Result<()> {
        let mode = self.mode.filter(|_| entry.file_type() != FileType::Symlink);
        let chmod = |bits| entry.file.set_permissions(Permissions::from_mode(bits));
        if self.changes_owner_of(&entry.stat) {
            // At no moment may the new owner have the old mode's rights, or the reverse.
            mode.map_or(Ok(()), |mode| chmod(mode & entry.stat.st_mode & 0o777))?;
            let (uid, gid) = (self.uid.map(Uid::from_raw), self.gid.map(Gid::from_raw));
            unistd::fchownat(&entry.file, "", uid, gid, AtFlags::AT_EMPTY_PATH)?;
        }
        if self.inherit != Inherit::Everything {
            // The ACL of a new file comes from the default ACL of its directory.
            remove_acl(&entry.file)?;
        }
        if let Some(old) = attributes_of {
            copy_attributes(old, &entry.file, self.inherit)?;
        }
        // The mode is set last, because a change of owner clears setuid and an ACL sets the group
        // bits.
        mode.map_or(Ok(()), chmod)
    }
}

pub(crate) fn has_capabilities(file: &File) -> bool {
    matches!(file.get_xattr("security.capability"), Ok(Some(_)))
}

/// The file's access ACL, as the kernel stores it.
pub(crate) fn acl(file: &File) -> Option<Vec<u8>> {
    file.get_xattr(ACL).ok().flatten()
}

/// Makes an ACL on a file with sensitive content count as drift. Fixing it restarts nothing.
pub(crate) fn observe_acl(file: &File, observation: &mut Observation) {
    if acl(file).is_some() {
        observation.fields.push(("acl", Value::text("present")));
        observation.implied.push(Want::new("acl", Value::text("none")));
    }
}

pub(crate) fn set_acl(file: &File, acl: &[u8]) -> io::Result<()> {
    file.set_xattr(ACL, acl)
}

fn remove_acl(file: &File) -> io::Result<()> {
    if attribute_names(file)?.iter().any(|name| name == ACL) {
        file.remove_xattr(ACL)?;
    }
    Ok(())
}

fn attribute_names(file: &File) -> io::Result<Vec<OsString>> {
    match file.list_xattr() {
        Err(error) if error.kind() == io::ErrorKind::Unsupported => Ok(Vec::new()),
        other => other.map(Iterator::collect),
    }
}

/// ACLs and SELinux labels are extended attributes too.
fn copy_attributes(from: &File, to: &File, inherit: Inherit) -> io::Result<()> {
    let mut names = attribute_names(from)?;
    names.retain(|name| match inherit {
        Inherit::Everything => !BOUND_TO_CONTENT.iter().any(|bound| name == bound),
        Inherit::SecurityLabel => SECURITY_LABELS.iter().any(|label| name == label),
        Inherit::Nothing => false,
    });
    // A new file takes its directory's default ACL, which the old one may not have had.
    if !names.iter().any(|name| name == ACL) {
        remove_acl(to)?;
    }
    for name in &names {
        let Some(value) = from.get_xattr(name)? else { continue };
        if to.get_xattr(name)?.as_ref() != Some(&value) {
            to.set_xattr(name, &value).map_err(|error| {
                let cause = crate::refusal::describe(&error, None);
                io::Error::other(format!("its attribute {} can't be kept: {cause}", name.display()))
            })?;
        }
    }
    Ok(())
}
