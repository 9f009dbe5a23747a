//! The content files below one root.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};

use bytesize::ByteSize;
use foldhash::HashMap;
use nix::fcntl::OFlag;

use crate::content::Content;
use crate::diagnostic::Source;
use crate::discover;
use crate::values::{Digest, Invalid};

/// Opening a named pipe must not hang, and a link is checked before it is followed.
pub(crate) fn open(path: &Path) -> io::Result<fs::File> {
    let flags = OFlag::O_NONBLOCK | OFlag::O_NOFOLLOW;
    fs::OpenOptions::new().read(true).custom_flags(flags.bits()).open(path)
}

/// Each file is read once, however many resources and hosts name it.
pub(crate) struct Library {
    /// With its symlinks resolved.
    root: PathBuf,
    /// As the user wrote it, for messages.
    shown: PathBuf,
    max_size: u64,
    /// Resolving a folder takes a system call a component, and most sources share a few folders.
    folders: Cache<PathBuf>,
    sources: Cache<Content>,
    templates: Cache<Arc<Source>>,
}

/// A content path, and the folder below the root that it starts from.
#[derive(Clone, Copy)]
pub(crate) struct Named<'a> {
    pub(crate) base: &'a Path,
    pub(crate) written: &'a str,
}

impl Named<'_> {
    fn path(self) -> PathBuf {
        self.base.join(self.written)
    }
}

impl Library {
    pub(crate) fn new(folder: &Path, shown: &Path, max_size: u64) -> io::Result<Self> {
        let root = Path::new(".").join(folder).canonicalize()?;
        let (folders, sources, templates) = (Cache::new(), Cache::new(), Cache::new());
        Ok(Self { root, shown: shown.into(), max_size, folders, sources, templates })
    }

    /// Every content path that was read, from the root.
    pub(crate) fn used(&self) -> BTreeSet<PathBuf> {
        self.sources.keys().into_iter().chain(self.templates.keys()).collect()
    }

    /// The content files that match any of the patterns, from the root.
    pub(crate) fn matching(&self, patterns: &[glob::Pattern]) -> Vec<PathBuf> {
        let options = glob::MatchOptions {
            case_sensitive: true,
            require_literal_separator: true,
            require_literal_leading_dot: true,
        };
        let walk = walkdir::WalkDir::new(&self.root).follow_links(true).into_iter();
        let entries = walk
            .take_while(|_| !patterns.is_empty())
            .flatten()
            .filter(|it| it.file_type().is_file());
        entries
            .filter_map(|entry| Some(entry.path().strip_prefix(&self.root).ok()?.to_owned()))
            .filter(|path| patterns.iter().any(|it| it.matches_path_with(path, options)))
            .filter(|path| self.locate(path).is_ok_and(|real| real.starts_with(&self.root)))
            .collect()
    }

    /// Where a path from the root leads, with every symlink resolved.
    pub(crate) fn locate(&self, path: &Path) -> io::Result<PathBuf> {
        let path = self.in_real_folder(path)?;
        if path.symlink_metadata()?.is_symlink() { path.canonicalize() } else { Ok(path) }
    }

    /// The same but for its last part.
    fn in_real_folder(&self, path: &Path) -> io::Result<PathBuf> {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
            return self.root.join(path).canonicalize();
        };
        Ok(self.folders.get(folder, || self.root.join(folder).canonicalize())?.join(name))
    }

    pub(crate) fn source(&self, named: Named<'_>) -> Result<Content, Invalid> {
        self.sources.get(&named.path(), || {
            let (path, file, size) = self.open(named)?;
            let (digest, size) =
                Digest::of_file(&file, size).map_err(|error| self.unreadable(named, &error))?;
            Ok(Content::file(path, digest, size))
        })
    }

    pub(crate) fn template(&self, named: Named<'_>) -> Result<Arc<Source>, Invalid> {
        self.templates.get(&named.path(), || {
            let text = io::read_to_string(self.open(named)?.1).map_err(|error| {
                if error.kind() == io::ErrorKind::InvalidData {
                    let help = "save it as UTF-8, or use `source`, which copies bytes as they are";
                    return Invalid::new(named.written, "is not UTF-8 text", help);
                }
                self.unreadable(named, &error)
            })?;
            Ok(Arc::new(Source { name: discover::shown(&self.shown.join(named.path())), text }))
        })
    }

    fn open(&self, named: Named<'_>) -> Result<(PathBuf, fs::File, u64), Invalid> {
        let invalid = |fault: &str, help: &str| Err(Invalid::new(named.written, fault, help));
        if named.written.starts_with('/') {
            return invalid("is not a relative path", &self.help(named));
        }
        let written = named.path();
        let mut path =
            self.in_real_folder(&written).map_err(|error| self.unreadable(named, &error))?;
        let try_open = |path: &Path| path.starts_with(&self.root).then(|| open(path));
        let mut opened = try_open(&path);
        // Most are no symlink, which opening tells without a system call of its own.
        if !matches!(opened, Some(Ok(_))) {
            path = self.locate(&written).map_err(|error| self.unreadable(named, &error))?;
            opened = try_open(&path);
        }
        // Even a path that comes back in would lead elsewhere in a copy of the folder.
        let Some(opened) =
            opened.filter(|_| !named.written.contains("..") || discover::tidy(&written).is_some())
        else {
            return invalid(
                "leads out of the manifests' folder",
                "keep content beside the manifests",
            );
        };
        let opened = opened.and_then(|file| Ok((file.metadata()?, file)));
        let (metadata, file) = opened.map_err(|error| self.unreadable(named, &error))?;
        if !metadata.is_file() {
            return invalid("is not a regular file", "declare one File for each file");
        }
        if metadata.len() > self.max_size {
            let fault =
                format!("is over the limit of {} for a content file", ByteSize(self.max_size));
            return invalid(&fault, "raise `source.maxSourceSize` in agent.yaml");
        }
        Ok((path, file, metadata.len()))
    }

    fn help(&self, named: Named<'_>) -> String {
        let base: PathBuf =
            Path::new(".").join(&self.shown).join(named.base).components().collect();
        format!("content paths here are relative to {}", base.display())
    }

    fn unreadable(&self, named: Named<'_>, error: &io::Error) -> Invalid {
        match error.kind() {
            io::ErrorKind::NotFound if named.written.contains('\\') => {
                Invalid::new(named.written, "does not exist", "separate folders with `/`, not `\\`")
            }
            io::ErrorKind::NotFound => {
                Invalid::new(named.written, "does not exist", self.help(named))
            }
            _ => Invalid::new(named.written, &format!("can't be read: {error}"), self.help(named)),
        }
    }
}

/// Keyed by the bytes of a path, which hash much faster than its components.
struct Cache<T>(RwLock<HashMap<OsString, T>>);

impl<T: Clone> Cache<T> {
    fn new() -> Self {
        Self(RwLock::default())
    }

    fn get<E>(&self, key: &Path, find: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        if let Some(known) =
            self.0.read().unwrap_or_else(PoisonError::into_inner).get(key.as_os_str())
        {
            return Ok(known.clone());
        }
        let found = find()?;
        Ok(self
            .0
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(key.into())
            .or_insert(found)
            .clone())
    }

    fn keys(&self) -> Vec<PathBuf> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).keys().map(PathBuf::from).collect()
    }
}
