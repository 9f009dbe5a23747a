//! The content of a File, and the files in the repository that it comes from.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use bytesize::ByteSize;
use nix::fcntl::OFlag;
use serde::{Serialize, Serializer};

use crate::values::{Digest, Invalid};

/// Bytes to be written. A `source` is known by its digest and not held in memory.
#[derive(Clone, Debug)]
pub struct Content(Arc<Stored>);

#[derive(Debug)]
struct Stored {
    digest: Digest,
    size: u64,
    origin: Origin,
}

#[derive(Debug)]
enum Origin {
    Text(String),
    File(PathBuf),
}

impl Content {
    pub(crate) fn inline(text: String) -> Self {
        let (digest, size) = (Digest::of(text.as_bytes()), text.len() as u64);
        Self(Arc::new(Stored { digest, size, origin: Origin::Text(text) }))
    }

    pub fn digest(&self) -> Digest {
        self.0.digest
    }

    pub fn size(&self) -> u64 {
        self.0.size
    }

    /// Writes the content out. It fails if a source has changed since it was loaded.
    pub fn write_to(&self, mut to: impl io::Write) -> io::Result<()> {
        let path = match &self.0.origin {
            Origin::Text(text) => return to.write_all(text.as_bytes()),
            Origin::File(path) => path,
        };
        let changed =
            |why: String| io::Error::other(format!("{} {why}; run again", path.display()));
        let file =
            open(path).map_err(|error| changed(format!("can't be read any more: {error}")))?;
        match Digest::copy(file.take(self.0.size + 1), to)? {
            (digest, _) if digest == self.0.digest => Ok(()),
            _ => Err(changed("was changed during the pass".into())),
        }
    }
}

impl Serialize for Content {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        self.0.digest.serialize(output)
    }
}

/// Opening a named pipe must not hang, and a link is checked before it is followed.
fn open(path: &Path) -> io::Result<fs::File> {
    let flags = OFlag::O_NONBLOCK | OFlag::O_NOFOLLOW;
    fs::OpenOptions::new().read(true).custom_flags(flags.bits()).open(path)
}

/// The content files below one root.
pub(crate) struct Library {
    /// With its symlinks resolved.
    root: PathBuf,
    /// As the user wrote it, for messages.
    shown: PathBuf,
    max_size: u64,
    /// Resolving a folder takes a system call a component, and most sources share a few folders.
    folders: Mutex<HashMap<PathBuf, PathBuf>>,
    sources: Mutex<HashMap<PathBuf, Content>>,
    /// Every content path that was used, as written.
    used: Mutex<BTreeSet<PathBuf>>,
}

impl Library {
    pub(crate) fn new(folder: &Path, max_size: u64) -> io::Result<Self> {
        let root = Path::new(".").join(folder).canonicalize()?;
        let (folders, sources, used) = Default::default();
        Ok(Self { root, shown: folder.into(), max_size, folders, sources, used })
    }

    pub(crate) fn used(&self) -> BTreeSet<PathBuf> {
        self.used.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn shown(&self, written: &str) -> String {
        crate::discover::shown(&self.shown.join(written))
    }

    /// Where `written` leads, with every symlink resolved.
    pub(crate) fn locate(&self, written: &str) -> io::Result<PathBuf> {
        let path = self.root.join(written);
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
            return path.canonicalize();
        };
        let path = remembered(&self.folders, folder, || folder.canonicalize())?.join(name);
        if path.symlink_metadata()?.is_symlink() { path.canonicalize() } else { Ok(path) }
    }

    pub(crate) fn source(&self, written: &str) -> Result<Content, Invalid> {
        let path = self.inside(written)?;
        remembered(&self.sources, &path, || {
            let file = self.open(written, &path)?;
            let (digest, size) =
                Digest::copy(file, io::sink()).map_err(|error| self.unreadable(written, &error))?;
            Ok(Content(Arc::new(Stored { digest, size, origin: Origin::File(path.clone()) })))
        })
    }

    pub(crate) fn text(&self, written: &str) -> Result<String, Invalid> {
        io::read_to_string(self.open(written, &self.inside(written)?)?).map_err(|error| {
            if error.kind() == io::ErrorKind::InvalidData {
                let help = "save it as UTF-8, or use `source`, which copies bytes as they are";
                return Invalid::new(written, "is not UTF-8 text", help);
            }
            self.unreadable(written, &error)
        })
    }

    fn inside(&self, written: &str) -> Result<PathBuf, Invalid> {
        let help = || format!("keep content below {}, and name it from there", self.root.display());
        if written.starts_with('/') {
            return Err(Invalid::new(written, "is not a relative path", help()));
        }
        let path = self.locate(written).map_err(|error| self.unreadable(written, &error))?;
        if !path.starts_with(&self.root) || climbs_out(Path::new(written)) {
            return Err(Invalid::new(written, "leads out of the manifests' folder", help()));
        }
        self.used.lock().unwrap_or_else(PoisonError::into_inner).insert(written.into());
        Ok(path)
    }

    fn open(&self, written: &str, path: &Path) -> Result<fs::File, Invalid> {
        let (metadata, file) = open(path)
            .and_then(|file| Ok((file.metadata()?, file)))
            .map_err(|error| self.unreadable(written, &error))?;
        if !metadata.is_file() {
            return Err(Invalid::new(
                written,
                "is not a regular file",
                "declare one File for each file",
            ));
        }
        if metadata.len() > self.max_size {
            let fault =
                format!("is over the limit of {} for a content file", ByteSize(self.max_size));
            return Err(Invalid::new(
                written,
                &fault,
                "raise `source.maxSourceSize` in agent.yaml",
            ));
        }
        Ok(file)
    }

    fn unreadable(&self, written: &str, error: &io::Error) -> Invalid {
        let help = format!("content paths are relative to {}", self.root.display());
        match error.kind() {
            io::ErrorKind::NotFound if written.contains('\\') => {
                Invalid::new(written, "does not exist", "separate folders with `/`, not `\\`")
            }
            io::ErrorKind::NotFound => Invalid::new(written, "does not exist", help),
            _ => Invalid::new(written, &format!("can't be read: {error}"), help),
        }
    }
}

/// Even a path that comes back in would lead elsewhere in a copy of the folder.
fn climbs_out(path: &Path) -> bool {
    let step = |depth: usize, part| match part {
        Component::ParentDir => depth.checked_sub(1),
        Component::CurDir => Some(depth),
        _ => Some(depth + 1),
    };
    path.components().try_fold(0, step).is_none()
}

fn remembered<T: Clone, E>(
    cache: &Mutex<HashMap<PathBuf, T>>,
    key: &Path,
    find: impl FnOnce() -> Result<T, E>,
) -> Result<T, E> {
    let lock = || cache.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = lock().get(key) {
        return Ok(known.clone());
    }
    let found = find()?;
    lock().insert(key.into(), found.clone());
    Ok(found)
}
