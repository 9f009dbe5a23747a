//! What is mounted now, compared with a line of fstab.

use std::collections::{BTreeSet, HashMap};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::fcntl::OFlag;
use nix::sys::stat::Mode;

use super::fstab::Line;
use crate::mount_table::{self, Entry};
use crate::mounts::{self, Mounts};
use crate::{command, deadline};

/// The flags that every filesystem has, each with the option that turns it off.
const FLAGS: [(&str, &str); 6] = [
    ("ro", "rw"),
    ("nosuid", "suid"),
    ("nodev", "dev"),
    ("noexec", "exec"),
    ("noatime", "atime"),
    ("nodiratime", "diratime"),
];
const READ_ONLY_TYPES: [&str; 4] = ["iso9660", "squashfs", "erofs", "udf"];
/// These have no device, so the first field of their line is only a label.
const WITHOUT_DEVICE: [&str; 10] = [
    "tmpfs",
    "ramfs",
    "devtmpfs",
    "proc",
    "sysfs",
    "devpts",
    "hugetlbfs",
    "mqueue",
    "cgroup2",
    "overlay",
];

/// The kernel's table of mounts at one moment, by mount point.
pub(super) struct Table(HashMap<PathBuf, Vec<Entry>>);

impl Table {
    pub(super) fn read() -> Self {
        let mut table = HashMap::<_, Vec<_>>::new();
        for entry in mount_table::read() {
            table.entry(entry.mount_point.clone()).or_default().push(entry);
        }
        Self(table)
    }

    /// Returns the mounts at a path, from the lowest up. Some may be hidden by a mount further up.
    pub(super) fn all_at(&self, path: &Path) -> Vec<Entry> {
        self.0.get(&Mounts::current().resolve_locally(path)).cloned().unwrap_or_default()
    }

    /// Returns the mount that a path leads to, if the path is a mount point.
    pub(super) fn at(&self, path: &Path) -> Option<Entry> {
        let mut all = Some(self.all_at(path)).filter(|all| !all.is_empty())?;
        let id_of = |path: &Path| {
            let fd = nix::fcntl::open(path, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?;
            let about = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", fd.as_raw_fd()))?;
            Ok(about
                .lines()
                .find_map(|line| line.strip_prefix("mnt_id:"))
                .map(|it| it.trim().to_owned()))
        };
        match Mounts::current().ask(path, id_of) {
            Ok(Some(id)) => {
                let find = |all: Vec<Entry>| all.into_iter().find(|entry| entry.id == id);
                // Someone may have mounted it again since the table was read.
                find(all).or_else(|| find(Self::read().all_at(path)))
            }
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => None,
            // A server that doesn't answer is still mounted.
            _ => all.pop(),
        }
    }
}

/// Like [`Table::at`], for this moment.
pub(super) fn at(path: &Path) -> Option<Entry> {
    Table::read().at(path)
}

/// Returns the file behind a device's name, which may be a tag such as `UUID=`.
pub(super) fn resolve(device: &str) -> Option<PathBuf> {
    let path = match device.split_once('=') {
        Some(("UUID" | "LABEL" | "PARTUUID" | "PARTLABEL", _)) => {
            let found =
                command::run(command::program("findfs").arg(device), deadline::short_wait());
            found.ok()?.success().ok()?.trim().into()
        }
        _ => PathBuf::from(is_local(device).then_some(device)?),
    };
    Mounts::current().ask(&path, Path::canonicalize).ok()
}

/// Whether the name is that of something on this host, and not of a share.
pub(super) fn is_local(device: &str) -> bool {
    let is_tag =
        ["UUID=", "LABEL=", "PARTUUID=", "PARTLABEL="].iter().any(|it| device.starts_with(it));
    is_tag || device.starts_with('/') && !device.starts_with("//")
}

pub(super) fn is_same_device(one: &str, other: &str) -> bool {
    one.trim_end_matches('/') == other.trim_end_matches('/')
        || resolve(one).is_some_and(|it| Some(it) == resolve(other))
}

pub(super) fn is_swapping(device: &str) -> bool {
    let table = std::fs::read_to_string("/proc/swaps").unwrap_or_default();
    let active = table.lines().skip(1).filter_map(|line| line.split_whitespace().next());
    let (real, mut active) =
        (resolve(device), active.map(|it| mount_table::unescape(it.as_bytes())));
    active.any(|it| Some(it) == real)
}

pub(super) fn is_in_memory(entry: &Entry) -> bool {
    matches!(&*entry.filesystem_type, "tmpfs" | "ramfs")
}

/// Whether the mount is of the line's device.
pub(super) fn has_device(entry: &Entry, line: &Line) -> bool {
    let metadata = |path: &Path| Mounts::current().ask(path, Path::metadata).ok();
    let inode = |path: &Path| metadata(path).map(|it| (it.dev(), it.ino()));
    if line.is_bind() {
        return inode(Path::new(&line.device))
            .is_some_and(|it| Some(it) == inode(&entry.mount_point));
    }
    if WITHOUT_DEVICE.contains(&&*line.fstype) {
        return entry.filesystem_type == line.fstype && !entry.is_partial();
    }
    let backing = || {
        mounts::read_text(format!(
            "/sys/block/{}/loop/backing_file",
            entry.device.strip_prefix("/dev/")?
        ))
        .ok()
    };
    // The table may call the root filesystem's device /dev/root, which doesn't exist.
    let has_its_number = || {
        let number = resolve(&line.device).and_then(|it| metadata(&it)).map(|it| it.rdev());
        number.is_some_and(|it| Some(it) == metadata(&entry.mount_point).map(|it| it.dev()))
    };
    is_same_device(&line.device, &entry.device)
        || backing().is_some_and(|file| is_same_device(&line.device, file.trim_end()))
        || has_its_number()
}

/// Whether a line with this type would mount what is mounted. A remount doesn't look at the type.
pub(super) fn has_type(entry: &Entry, line: &Line) -> bool {
    let family = |name: &str| match name {
        "ext2" | "ext3" => "ext4".to_owned(),
        "nfs4" => "nfs".into(),
        "smb3" => "cifs".into(),
        other => other.into(),
    };
    line.is_bind()
        || entry.filesystem_type.starts_with("fuse")
        || line
            .fstype
            .split(',')
            .any(|it| it == "auto" || family(it) == family(&entry.filesystem_type))
}

fn flags_of(options: &str) -> BTreeSet<&'static str> {
    let mut flags = BTreeSet::new();
    for option in options.split(',') {
        match option {
            "user" | "users" => flags.extend(["nosuid", "nodev", "noexec"]),
            "owner" | "group" => flags.extend(["nosuid", "nodev"]),
            _ => {}
        }
        for (flag, opposite) in FLAGS {
            if option == flag {
                flags.insert(flag);
            } else if option == opposite {
                flags.remove(flag);
            }
        }
    }
    flags
}

/// Returns the flags that the mount has, and those that it should have.
pub(super) fn flags(entry: &Entry, line: &Line) -> [String; 2] {
    let (mut held, mut wanted) = (flags_of(&entry.options), flags_of(&line.options));
    if READ_ONLY_TYPES.contains(&&*entry.filesystem_type) {
        wanted.insert("ro");
    }
    // These mounts get further flags from their source, or from their helper program.
    if line.is_bind() || entry.filesystem_type.starts_with("fuse") {
        held.retain(|flag| wanted.contains(flag) || *flag == "ro" && line.has_option("rw"));
    }
    [held, wanted].map(|flags| {
        if flags.is_empty() { "defaults".into() } else { Vec::from_iter(flags).join(",") }
    })
}

/// A remount keeps some flags unless it is told otherwise, so each one is named.
pub(super) fn remount_options(entry: &Entry, line: &Line) -> String {
    let wanted = flags_of(&line.options);
    let may_lift = !line.is_bind() && !READ_ONLY_TYPES.contains(&&*entry.filesystem_type);
    let lifted =
        FLAGS.iter().filter(|(flag, _)| may_lift && !wanted.contains(flag)).map(|(_, it)| *it);
    let relatime = (may_lift && !wanted.contains("noatime") && !line.has_option("strictatime"))
        .then_some("relatime");
    Vec::from_iter(["remount"].into_iter().chain(lifted).chain(relatime).chain([&*line.options]))
        .join(",")
}
