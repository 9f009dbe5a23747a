//! Gives paths the labels that the SELinux policy has for them, by the rules of restorecon(8).
//! On a host without SELinux, nothing here makes a system call after the first question.

mod contexts;
mod policy;

use std::fs::{self, DirBuilder};
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use nix::errno::Errno;
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::geteuid;

pub(crate) use self::contexts::EntryKind;
use self::policy::Policy;
use super::mount_table::{self, Entry};
use super::mounts::Mounts;
use super::refusal;

const ATTRIBUTE: &str = "security.selinux";
/// The label in this file goes to everything that this thread creates.
const LABEL_OF_NEW_FILES: &str = "/proc/thread-self/attr/fscreate";

/// Whether the kernel runs SELinux, be it permissive. A container is told to leave labels alone by
/// a missing or read-only /sys/fs/selinux.
pub(crate) fn is_enabled() -> bool {
    static IS_ENABLED: LazyLock<bool> = LazyLock::new(|| {
        statvfs("/sys/fs/selinux/enforce").is_ok_and(|it| !it.flags().contains(FsFlags::ST_RDONLY))
            && Path::new(policy::CONFIG).exists()
            // Until a policy is loaded, every process has this label.
            && fs::read("/proc/self/attr/current").is_ok_and(|it| !it.starts_with(b"kernel"))
    });
    *IS_ENABLED
}

/// The policy and the mounts of one moment. Every path that it is given is without symlinks.
pub(crate) struct Labeller {
    policy: Arc<Policy>,
    mounts: Vec<Entry>,
    remote: Mounts,
}

/// A label whose type isn't the policy's.
pub(crate) struct Correction {
    pub(crate) old_type: String,
    pub(crate) new_type: String,
    label: String,
}

impl Correction {
    pub(crate) fn apply(&self, entry: impl AsFd) -> io::Result<()> {
        set_label(entry, &self.label)
    }
}

impl Labeller {
    /// Returns `None` on a host without SELinux.
    pub(crate) fn current() -> io::Result<Option<Self>> {
        if !is_enabled() {
            return Ok(None);
        }
        let (mounts, remote) = (mount_table::read(), Mounts::current());
        Ok(Some(Self { policy: Policy::current()?, mounts, remote }))
    }

    /// A filesystem such as vfat, or one that is mounted with `context=`, has one label for all its
    /// files. The labels on a remote filesystem are for its server to choose.
    fn label_for(&self, path: &Path, kind: EntryKind) -> io::Result<Option<&str>> {
        let has_labels =
            |mount: &Entry| mount.filesystem_has("seclabel") && !mount.filesystem_has("context");
        if self.remote.covering(path).is_some()
            || !mount_table::holding(&self.mounts, path).is_some_and(has_labels)
        {
            return Ok(None);
        }
        self.policy.contexts.label(path.as_os_str().as_bytes(), kind).map_err(|pattern| {
            io::Error::other(format!(
                "datum can't read the pattern {pattern} of the SELinux policy\n\
                 help: replace it, with `semanage fcontext`, by one without PCRE's extensions"
            ))
        })
    }

    fn is_customizable(&self, label: &str) -> bool {
        self.policy.customizable.iter().any(|it| it == type_of(label))
    }

    /// Says how the label of an existing entry has to change. Its user, role and level stay.
    pub(crate) fn correction(
        &self,
        entry: impl AsFd,
        path: &Path,
        kind: EntryKind,
    ) -> io::Result<Option<Correction>> {
        let Some(wanted) = self.label_for(path, kind)? else { return Ok(None) };
        let held = label_at(&path_of(&entry))?.unwrap_or_default();
        let (old_type, new_type) = (type_of(&held), type_of(wanted));
        if old_type == new_type || self.is_customizable(&held) {
            return Ok(None);
        }
        let mut parts = Vec::from_iter(held.splitn(4, ':'));
        let label = match parts.get_mut(2) {
            Some(part) => {
                *part = new_type;
                parts.join(":")
            }
            None => wanted.into(),
        };
        Ok(Some(Correction { old_type: old_type.into(), new_type: new_type.into(), label }))
    }

    /// Corrects the type of an entry that is at `path`, or that is about to replace it.
    pub(crate) fn correct(&self, entry: impl AsFd, path: &Path, kind: EntryKind) -> io::Result<()> {
        self.correction(&entry, path, kind)?.map_or(Ok(()), |it| it.apply(entry))
    }

    /// Labels an entry that has just been made in `directory` or below it, and will be at `path`.
    pub(crate) fn label_new(
        &self,
        entry: impl AsFd,
        path: &Path,
        kind: EntryKind,
        directory: &Path,
    ) -> io::Result<()> {
        // The policy doesn't let most users give a file to another SELinux user.
        if !geteuid().is_root() {
            return self.correct(entry, path, kind);
        }
        self.label_for_new(path, kind, directory)?.map_or(Ok(()), |label| set_label(entry, label))
    }

    /// A type that an administrator has chosen for a directory passes on to its new entries.
    fn label_for_new(
        &self,
        path: &Path,
        kind: EntryKind,
        directory: &Path,
    ) -> io::Result<Option<&str>> {
        let Some(wanted) = self.label_for(path, kind)? else { return Ok(None) };
        if let Some(above) = label_at(directory)?.filter(|it| self.is_customizable(it)) {
            let usual = self.label_for(directory, EntryKind::Directory)?;
            return Ok((usual.map(type_of) == Some(type_of(&above))).then_some(wanted));
        }
        Ok(Some(wanted))
    }
}

/// Runs `create`, which makes one file for `path`, so that the file has its label from the start.
pub fn creating_file<T>(path: &Path, create: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    creating(path, EntryKind::File, create)
}

/// Makes a directory and its missing parents, each with `mode` and with its label.
pub fn create_directories(path: &Path, mode: u32) -> io::Result<()> {
    let create = |path| DirBuilder::new().recursive(true).mode(mode).create(path);
    if is_enabled() {
        let missing = path.ancestors().take_while(|it| *it != Path::new("") && !it.exists());
        for directory in Vec::from_iter(missing).into_iter().rev() {
            creating(directory, EntryKind::Directory, || create(directory))?;
        }
    }
    create(path)
}

fn creating<T>(
    path: &Path,
    kind: EntryKind,
    create: impl FnOnce() -> io::Result<T>,
) -> io::Result<T> {
    let Some(labeller) = Labeller::current()?.filter(|_| geteuid().is_root()) else {
        return create();
    };
    let path = std::path::absolute(path)?;
    let directory = labeller.remote.resolve_locally(path.parent().unwrap_or(&path));
    let path = directory.join(path.file_name().unwrap_or_default());
    let Some(label) = labeller.label_for_new(&path, kind, &directory)? else { return create() };
    fs::write(LABEL_OF_NEW_FILES, label).map_err(|error| not_labelled(label, None, error))?;
    let created = create();
    fs::write(LABEL_OF_NEW_FILES, "\n").and(created)
}

fn type_of(label: &str) -> &str {
    label.split(':').nth(2).unwrap_or("unlabeled")
}

/// The calls for attributes refuse an `O_PATH` descriptor, which is all that a symlink can have.
/// This path leads to the descriptor's own inode, and no further.
fn path_of(entry: &impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", entry.as_fd().as_raw_fd()).into()
}

fn label_at(path: &Path) -> io::Result<Option<String>> {
    let bytes = xattr::get_deref(path, ATTRIBUTE)?;
    Ok(bytes.map(|it| String::from_utf8_lossy(&it).trim_end_matches('\0').into()))
}

fn set_label(entry: impl AsFd, label: &str) -> io::Result<()> {
    let path = path_of(&entry);
    xattr::set_deref(&path, ATTRIBUTE, format!("{label}\0").as_bytes())
        .map_err(|error| not_labelled(label, path.read_link().ok().as_deref(), error))
}

fn not_labelled(label: &str, path: Option<&Path>, error: io::Error) -> io::Error {
    let cause = match error.raw_os_error().map(Errno::from_raw) {
        Some(Errno::EINVAL) => "the running policy doesn't know that label\n\
            help: load the installed policy with `semodule --reload`"
            .into(),
        _ => refusal::describe(&error, path),
    };
    io::Error::new(error.kind(), format!("it can't get the SELinux label {label}: {cause}"))
}
