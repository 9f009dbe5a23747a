//! Reads the files that `source` and `template` name, without leaving the manifests' root.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use bytesize::ByteSize;
use foldhash::HashMap;

use super::cache::Cache;
use super::{Content, SourceTree, TreeDetails, paths};
use crate::diagnostic::Source;
use crate::values::{Digest, Invalid};

/// Templates need their own limits because they are held in memory. Sources are not.
const MAX_TEMPLATE_BYTES: u64 = 64 << 20;
const MAX_BYTES_OF_ALL_TEMPLATES: u64 = 256 << 20;
/// Hashing a smaller source again costs about as much as opening it.
const LARGE_SOURCE_BYTES: u64 = 64 << 10;

/// The content files below one root. Each file is read once, however many resources name it.
pub(crate) struct ContentStore {
    /// The root directory, with its symlinks resolved.
    root: PathBuf,
    /// The root as the user wrote it, which messages show.
    shown: PathBuf,
    max_size: u64,
    /// Resolving a directory takes a system call a component, and most sources share a few
    /// directories.
    directories: Cache<PathBuf>,
    sources: Cache<Content>,
    /// The digests and sizes are kept by device and inode, since many paths can lead to one file.
    large_sources: Mutex<HashMap<(u64, u64), (Digest, u64)>>,
    templates: Cache<Arc<Source>>,
    template_bytes: AtomicU64,
    trees: Cache<SourceTree>,
}

/// A content path, and the directory below the root that it starts from.
#[derive(Clone, Copy)]
pub(crate) struct ContentPath<'a> {
    pub(crate) base: &'a Path,
    pub(crate) written: &'a str,
}

/// How much of a path the `*` of a pattern can match.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    OneDirectory,
    AnyDepth,
}

impl ContentPath<'_> {
    fn path(self) -> PathBuf {
        self.base.join(self.written)
    }
}

impl ContentStore {
    pub(crate) fn new(directory: &Path, shown: &Path, max_size: u64) -> io::Result<Self> {
        Ok(Self {
            root: Path::new(".").join(directory).canonicalize()?,
            shown: shown.into(),
            max_size,
            directories: Cache::new(),
            sources: Cache::new(),
            large_sources: Mutex::default(),
            templates: Cache::new(),
            template_bytes: AtomicU64::new(0),
            trees: Cache::new(),
        })
    }

    /// Returns every content path that was read, relative to the root.
    pub(crate) fn used(&self) -> BTreeSet<PathBuf> {
        let mut used = BTreeSet::from_iter(self.sources.keys());
        used.extend(self.templates.keys());
        for (root, tree) in self.trees.entries() {
            used.extend(tree.files().map(|file| root.join(file)));
        }
        used
    }

    /// Returns the details of every tree that was read, relative to the root.
    pub(crate) fn tree_details(&self) -> TreeDetails {
        let mut details = TreeDetails::new();
        for (root, tree) in self.trees.entries() {
            details.extend(tree.details().map(|(path, detail)| (root.join(path), detail)));
        }
        details
    }

    pub(crate) fn tree(&self, content_path: ContentPath<'_>) -> Result<SourceTree, Invalid> {
        let invalid = |fault, help: &str| Invalid::new(content_path.written, fault, help);
        let leaves = || {
            invalid("leads out of the manifests' directory", "keep content beside the manifests")
        };
        let path = paths::normalize(&content_path.path())
            .filter(|it| it.is_relative())
            .ok_or_else(leaves)?;
        self.trees.get(&path, || {
            let real = self.locate(&path).map_err(|error| self.unreadable(content_path, &error))?;
            if !real.starts_with(&self.root) {
                return Err(leaves());
            }
            if !real.is_dir() {
                return Err(invalid("is not a directory", "to copy a single file, use a File"));
            }
            if self.locate(content_path.base).is_ok_and(|base| base.starts_with(&real)) {
                return Err(invalid(
                    "holds the manifests themselves",
                    "move the files that you want to copy into a separate directory",
                ));
            }
            SourceTree::read(&real, self.max_size)
                .map_err(|error| self.unreadable(content_path, &error))
        })
    }

    /// Reads every tree that matches the pattern, so that its files count as used.
    pub(crate) fn read_trees(&self, pattern: &glob::Pattern) {
        let root = glob::Pattern::escape(&self.root.to_string_lossy());
        for path in glob::glob(&format!("{root}/{pattern}")).into_iter().flatten().flatten() {
            if let Some(written) = path.strip_prefix(&self.root).ok().and_then(Path::to_str) {
                // A host that needs a tree which can't be read says so itself.
                let _ = self.tree(ContentPath { base: Path::new(""), written });
            }
        }
    }

    /// Returns the content files that match any of the patterns, relative to the root.
    pub(crate) fn matching(&self, patterns: &[glob::Pattern], reach: Reach) -> Vec<PathBuf> {
        let is_content = |path: &PathBuf| {
            self.locate(path).is_ok_and(|real| real.starts_with(&self.root) && real.is_file())
        };
        // A path without placeholders needs no search.
        if let [only] = patterns
            && !only.as_str().contains(['*', '['])
        {
            return Vec::from_iter(Some(only.as_str().into()).filter(is_content));
        }
        let options = glob::MatchOptions {
            case_sensitive: true,
            require_literal_separator: reach == Reach::OneDirectory,
            require_literal_leading_dot: reach == Reach::OneDirectory,
        };
        let walk = walkdir::WalkDir::new(&self.root).follow_links(true).into_iter();
        let walk = walk.filter_entry(|entry| entry.file_name() != ".git");
        let entries = walk
            .take_while(|_| !patterns.is_empty())
            .flatten()
            .filter(|it| it.file_type().is_file());
        entries
            .filter_map(|entry| Some(entry.path().strip_prefix(&self.root).ok()?.to_owned()))
            .filter(|path| patterns.iter().any(|it| it.matches_path_with(path, options)))
            .filter(is_content)
            .collect()
    }

    /// Lists the files and symlinks below a directory, relative to that directory.
    pub(crate) fn files_below(&self, directory: &Path) -> Vec<PathBuf> {
        let real = self.locate(directory).ok().filter(|real| real.starts_with(&self.root));
        let Some(real) = real else { return Vec::new() };
        let entries = walkdir::WalkDir::new(&real).into_iter().flatten();
        let files = entries.filter(|entry| !entry.file_type().is_dir());
        files.filter_map(|file| Some(file.path().strip_prefix(&real).ok()?.to_owned())).collect()
    }

    /// Resolves every symlink in a path that is relative to the root.
    pub(crate) fn locate(&self, path: &Path) -> io::Result<PathBuf> {
        let path = self.in_real_directory(path)?;
        if path.symlink_metadata()?.is_symlink() { path.canonicalize() } else { Ok(path) }
    }

    /// Resolves the symlinks in the directories of a path, but not in its last component.
    fn in_real_directory(&self, path: &Path) -> io::Result<PathBuf> {
        let (Some(directory), Some(name)) = (path.parent(), path.file_name()) else {
            return self.root.join(path).canonicalize();
        };
        Ok(self.directories.get(directory, || self.root.join(directory).canonicalize())?.join(name))
    }

    pub(crate) fn source(&self, content_path: ContentPath<'_>) -> Result<Content, Invalid> {
        self.sources.get(&content_path.path(), || {
            let (path, file, metadata) = self.open(content_path)?;
            let (digest, size) = self
                .hash(&file, &metadata)
                .map_err(|error| self.unreadable(content_path, &error))?;
            Ok(Content::file(path, digest, size))
        })
    }

    fn hash(&self, file: &fs::File, metadata: &fs::Metadata) -> io::Result<(Digest, u64)> {
        if metadata.len() < LARGE_SOURCE_BYTES {
            return Digest::of_file(file, metadata.len());
        }
        let large_sources = || self.large_sources.lock().unwrap_or_else(PoisonError::into_inner);
        let inode = (metadata.dev(), metadata.ino());
        if let Some(known) = large_sources().get(&inode) {
            return Ok(*known);
        }
        let hashed = Digest::of_file(file, metadata.len())?;
        large_sources().insert(inode, hashed);
        Ok(hashed)
    }

    pub(crate) fn template(&self, content_path: ContentPath<'_>) -> Result<Arc<Source>, Invalid> {
        self.templates.get_exclusively(&content_path.path(), || {
            let (_, file, metadata) = self.open(content_path)?;
            let over = |fault| {
                let help = "use `source` for large content, since a source is not held in memory";
                Err(Invalid::new(content_path.written, fault, help))
            };
            if metadata.len() > MAX_TEMPLATE_BYTES {
                return over("is over the limit of 64 MiB for a template");
            }
            let held = self.template_bytes.load(Ordering::Relaxed) + metadata.len();
            if held > MAX_BYTES_OF_ALL_TEMPLATES {
                return over("takes the templates over the limit of 256 MiB in all");
            }
            self.template_bytes.store(held, Ordering::Relaxed);
            let text = io::read_to_string(file.take(MAX_TEMPLATE_BYTES)).map_err(|error| {
                if error.kind() == io::ErrorKind::InvalidData {
                    let help = "save it as UTF-8, or use `source`, which copies bytes as they are";
                    return Invalid::new(content_path.written, "is not UTF-8 text", help);
                }
                self.unreadable(content_path, &error)
            })?;
            Ok(Arc::new(Source { name: paths::shown(&self.shown.join(content_path.path())), text }))
        })
    }

    fn open(
        &self,
        content_path: ContentPath<'_>,
    ) -> Result<(PathBuf, fs::File, fs::Metadata), Invalid> {
        let invalid =
            |fault: &str, help: &str| Err(Invalid::new(content_path.written, fault, help));
        if content_path.written.starts_with('/') {
            return invalid("is not a relative path", &self.help(content_path));
        }
        let written = content_path.path();
        let mut path = self
            .in_real_directory(&written)
            .map_err(|error| self.unreadable(content_path, &error))?;
        let try_open = |path: &Path| path.starts_with(&self.root).then(|| paths::open(path));
        let mut opened = try_open(&path);
        // Opening fails on a symlink, so only symlinks pay for the extra calls that resolve them.
        if !matches!(opened, Some(Ok(_))) {
            path = self.locate(&written).map_err(|error| self.unreadable(content_path, &error))?;
            opened = try_open(&path);
        }
        // A path that leaves the root and comes back is refused too, because it would lead
        // somewhere else in a copy of the directory.
        let Some(opened) = opened.filter(|_| {
            !content_path.written.contains("..") || paths::normalize(&written).is_some()
        }) else {
            return invalid(
                "leads out of the manifests' directory",
                "keep content beside the manifests",
            );
        };
        let opened = opened.and_then(|file| Ok((file.metadata()?, file)));
        let (metadata, file) = opened.map_err(|error| self.unreadable(content_path, &error))?;
        if !metadata.is_file() {
            return invalid(
                "is not a regular file",
                "a Directory's `source` copies a whole directory",
            );
        }
        if metadata.len() > self.max_size {
            let fault =
                format!("is over the limit of {} for a content file", ByteSize(self.max_size));
            return invalid(&fault, "raise `source.maxSourceSize` in agent.yaml");
        }
        Ok((path, file, metadata))
    }

    fn help(&self, content_path: ContentPath<'_>) -> String {
        let base: PathBuf =
            Path::new(".").join(&self.shown).join(content_path.base).components().collect();
        format!("content paths here are relative to {}", base.display())
    }

    fn unreadable(&self, content_path: ContentPath<'_>, error: &io::Error) -> Invalid {
        match error.kind() {
            io::ErrorKind::NotFound if content_path.written.contains('\\') => Invalid::new(
                content_path.written,
                "does not exist",
                "separate directories with `/`, not `\\`",
            ),
            io::ErrorKind::NotFound => {
                Invalid::new(content_path.written, "does not exist", self.help(content_path))
            }
            _ => Invalid::new(
                content_path.written,
                &format!("can't be read: {error}"),
                self.help(content_path),
            ),
        }
    }
}
