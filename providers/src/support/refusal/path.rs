//! The causes of a refusal that a path or its mount shows.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};

use crate::mount_table::{self, Entry};
use crate::mounts::Mounts;

const SANDBOX: &str = "`systemctl cat datum` shows the setting to remove";

/// A path without symlinks, and its mount.
struct Place {
    path: PathBuf,
    mount: Option<Entry>,
    /// A remote path is never looked at, because its server may not answer.
    is_remote: bool,
}

impl Place {
    /// The last component is followed only for a program.
    fn of(path: &Path) -> Self {
        let directory = path.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
        match path.file_name() {
            Some(name) => Self::at(Mounts::current().resolve_locally(directory).join(name)),
            None => Self::following(path),
        }
    }

    fn following(path: &Path) -> Self {
        Self::at(Mounts::current().resolve_locally(path))
    }

    fn at(path: PathBuf) -> Self {
        let mount = mount_table::holding(&mount_table::read(), &path).cloned();
        Self { is_remote: Mounts::current().covering(&path).is_some(), path, mount }
    }

    /// The path and its directory, or else the nearest directory above them that exists.
    fn existing(&self) -> impl Iterator<Item = &Path> {
        let exists = |path: &Path| !self.is_remote && path.symlink_metadata().is_ok();
        let count = if exists(&self.path) { 2 } else { 1 };
        self.path.ancestors().filter(move |it| exists(it)).take(count)
    }
}

pub(super) fn why_refused(errno: Errno, path: &Path) -> Option<String> {
    let place = Place::of(path);
    let of_the_entry = match errno {
        Errno::EPERM => place.existing().find_map(locking_attribute),
        _ => protection_of_sticky_directory(&place),
    };
    of_the_entry.or_else(|| rule_of_filesystem(errno, &place))
}

fn locking_attribute(path: &Path) -> Option<String> {
    let status = statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty()).ok()?;
    let known = [
        (StatxAttributes::IMMUTABLE, "immutable", 'i'),
        (StatxAttributes::APPEND, "append-only", 'a'),
    ];
    let (_, word, letter) = known.into_iter().find(|it| status.stx_attributes.contains(it.0))?;
    let path = path.display();
    Some(format!("{path} is {word}; if it may change, run `chattr -{letter} {path}`"))
}

/// In a directory such as /tmp, the kernel keeps even root from using what another user has left.
fn protection_of_sticky_directory(place: &Place) -> Option<String> {
    let mut existing = place.existing().filter_map(|it| it.symlink_metadata().ok());
    let (entry, directory) = (existing.next()?, existing.next()?);
    let setting = match entry.file_type() {
        it if it.is_symlink() => "protected_symlinks",
        it if it.is_file() => "protected_regular",
        it if it.is_dir() => return None,
        _ => "protected_fifos",
    };
    let is_on = fs::read_to_string(format!("/proc/sys/fs/{setting}")).ok()?.trim() != "0";
    let is_shared = directory.mode() & 0o1000 != 0 && directory.mode() & 0o022 != 0;
    (is_on && is_shared && entry.uid() != 0 && entry.uid() != directory.uid()).then(|| {
        format!(
            "{} belongs to uid {} in a shared directory, so fs.{setting} keeps root from using it; \
             remove it, or choose another path",
            place.path.display(),
            entry.uid()
        )
    })
}

fn rule_of_filesystem(errno: Errno, place: &Place) -> Option<String> {
    let mount = place.mount.as_ref()?;
    let (point, kind) = (mount.mount_point.display(), &mount.filesystem_type);
    Some(match kind.split('.').next()? {
        _ if mount.is_made_inaccessible() => {
            format!("systemd hides {point} from datum; {SANDBOX}, such as InaccessiblePaths")
        }
        "nfs" | "nfs4" => format!(
            "{point} is on NFS, whose server usually treats root as nobody (root_squash); \
             manage the path on the server, or export it with no_root_squash"
        ),
        "fuse" | "fuseblk"
            if !mount.filesystem_has("allow_other") && !mount.filesystem_has("user_id=0") =>
        {
            format!(
                "{point} is a FUSE mount that only its own user may enter, and not root; \
                 mount it with allow_other"
            )
        }
        "vfat" | "msdos" | "exfat" if errno == Errno::EPERM => format!(
            "{point} is {kind}, which has no owners, modes or symlinks; \
             leave them out, and use the mount options uid, gid and umask"
        ),
        _ if place.is_remote => format!(
            "the server of the {kind} filesystem at {point} decides what root may do; \
             allow it there"
        ),
        "proc" | "sysfs" if place.path.metadata().is_ok_and(|it| it.mode() & 0o222 == 0) => {
            format!("the kernel lets nobody change {}", place.path.display())
        }
        "proc" | "sysfs" | "selinuxfs" | "securityfs" | "cgroup2" if !place.path.exists() => {
            format!("only the kernel can create files in {point}; for a parameter, use a Sysctl")
        }
        _ => return None,
    })
}

pub(super) fn why_read_only(path: &Path) -> Option<String> {
    let place = Place::of(path);
    let mount = place.mount.as_ref()?;
    if mount.is_made_inaccessible() {
        return rule_of_filesystem(Errno::EROFS, &place);
    }
    let point = mount.mount_point.display();
    let of_the_host = fs::read("/proc/1/mountinfo").unwrap_or_default();
    let of_the_host = Vec::from_iter(mount_table::parse(&of_the_host));
    let is_writable = |it: &Entry| it.has("rw") && it.filesystem_has("rw");
    Some(
        if mount_table::holding(&of_the_host, &place.path).is_some_and(is_writable)
            && mount.has("ro")
        {
            format!(
                "{point} is read-only for datum but not for the host, as in a systemd sandbox; \
             {SANDBOX}, such as ProtectSystem or ReadOnlyPaths"
            )
        } else if mount.has("rw") && mount.filesystem_has("ro") {
            format!(
                "the filesystem at {point} has become read-only; look for disk errors in \
             `journalctl -k`, and then mount the filesystem read-write"
            )
        } else if mount.has("ro") {
            format!("{point} is read-only; mount the filesystem read-write")
        } else {
            return None;
        },
    )
}

pub(super) fn why_not_executable(program: &Path) -> Option<String> {
    let (place, shown) = (Place::following(program), program.display());
    if let Some(mount) = place.mount.as_ref().filter(|mount| mount.has("noexec")) {
        let point = mount.mount_point.display();
        return Some(format!(
            "{point} is mounted with noexec; move {shown} elsewhere, or remove that option"
        ));
    }
    let metadata = (!place.is_remote).then(|| place.path.metadata().ok())??;
    if !metadata.is_file() {
        return Some(format!("{shown} is not a regular file"));
    }
    (metadata.mode() & 0o111 == 0)
        .then(|| format!("{shown} has no execute bit; give it a mode such as 0755"))
}

/// Names the path, or the nearest directory that exists, with its SELinux label.
pub(super) fn label(path: &Path) -> Option<String> {
    let place = Place::of(path);
    let path = place.existing().next()?;
    let label = xattr::get(path, "security.selinux").ok()??;
    let label = String::from_utf8_lossy(&label);
    Some(format!("{} has the label {}", path.display(), label.trim_end_matches('\0')))
}
