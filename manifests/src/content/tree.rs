//! A directory of content, as a Directory's `source` names it.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use bytesize::ByteSize;
use rayon::prelude::*;
use serde::{Deserialize, Serialize, Serializer};

use super::{Content, paths};
use crate::values::Digest;

/// A tree may have this many files, directories and symlinks.
pub const MAX_TREE_ENTRIES: usize = 200_000;

/// The entries below a directory. A directory comes before the entries in it.
#[derive(Clone, Debug)]
pub struct SourceTree {
    entries: Arc<[(PathBuf, TreeEntry)]>,
    digest: Digest,
}

#[derive(Clone, Debug)]
pub enum TreeEntry {
    Directory,
    File { content: Content, is_executable: bool },
    Symlink(PathBuf),
}

/// What a copy of the manifests has to keep of a tree, beyond the bytes of its files.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TreeDetail {
    Directory,
    Executable,
    Symlink(PathBuf),
}

/// The details of all trees, by their paths.
pub type TreeDetails = BTreeMap<PathBuf, TreeDetail>;

impl SourceTree {
    /// Reads and hashes a directory. No symlink in it is followed.
    pub(super) fn read(root: &Path, largest_file: u64) -> io::Result<Self> {
        let walk = walkdir::WalkDir::new(root).min_depth(1).into_iter();
        let found = walk.take(MAX_TREE_ENTRIES + 1).collect::<Result<Vec<_>, _>>()?;
        if found.len() > MAX_TREE_ENTRIES {
            return Err(io::Error::other("it is over the limit of 200,000 files and directories"));
        }
        let read = |found: &walkdir::DirEntry| {
            let path = found.path().strip_prefix(root).unwrap_or(found.path());
            let entry = TreeEntry::read(found, largest_file);
            let named = |error| io::Error::other(format!("{}: {error}", path.display()));
            Ok((path.to_owned(), entry.map_err(named)?))
        };
        let mut entries =
            found.par_iter().with_min_len(32).map(read).collect::<io::Result<Vec<_>>>()?;
        entries.par_sort_unstable_by(|one, other| one.0.as_os_str().cmp(other.0.as_os_str()));
        let digest = Digest::of_all(entries.iter().flat_map(|(path, entry)| entry.digests(path)));
        Ok(Self { entries: entries.into(), digest })
    }

    pub fn entries(&self) -> &[(PathBuf, TreeEntry)] {
        &self.entries
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &Path> {
        let files = self.entries.iter().filter(|(_, it)| matches!(it, TreeEntry::File { .. }));
        files.map(|(path, _)| path.as_path())
    }

    pub(crate) fn details(&self) -> impl Iterator<Item = (&Path, TreeDetail)> {
        let inside = self.entries.iter().filter_map(|(path, entry)| {
            let detail = match entry {
                TreeEntry::Directory => TreeDetail::Directory,
                TreeEntry::File { is_executable: true, .. } => TreeDetail::Executable,
                TreeEntry::File { .. } => return None,
                TreeEntry::Symlink(target) => TreeDetail::Symlink(target.clone()),
            };
            Some((path.as_path(), detail))
        });
        inside.chain([(Path::new(""), TreeDetail::Directory)])
    }
}

impl TreeEntry {
    fn read(found: &walkdir::DirEntry, largest_file: u64) -> io::Result<Self> {
        match found.file_type() {
            kind if kind.is_dir() => return Ok(Self::Directory),
            kind if kind.is_symlink() => return fs::read_link(found.path()).map(Self::Symlink),
            kind if kind.is_file() => {}
            _ => return Err(io::Error::other("it is not a file, a directory or a symlink")),
        }
        let file = paths::open(found.path())?;
        let metadata = file.metadata()?;
        if metadata.len() > largest_file {
            let limit = ByteSize(largest_file);
            return Err(io::Error::other(format!("it is over `source.maxSourceSize`, {limit}")));
        }
        let (digest, size) = Digest::of_file(&file, metadata.len())?;
        let is_executable = metadata.permissions().mode() & 0o100 != 0;
        Ok(Self::File { content: Content::file(found.path().into(), digest, size), is_executable })
    }

    fn digests(&self, path: &Path) -> [Digest; 2] {
        let bytes = |path: &Path| path.as_os_str().as_encoded_bytes().to_vec();
        let (mark, body) = match self {
            Self::Directory => (b'd', Digest::of(b"")),
            Self::File { content, is_executable: true } => (b'x', content.digest()),
            Self::File { content, .. } => (b'f', content.digest()),
            Self::Symlink(target) => (b'l', Digest::of(&bytes(target))),
        };
        [Digest::of(&[vec![mark], bytes(path)].concat()), body]
    }
}

impl Serialize for SourceTree {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        self.digest.serialize(output)
    }
}
