//! What a tree should hold, whether it comes from a directory or from an archive.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use datum_manifests::{AnyMode, Digest, SourceTree, TreeEntry};
use percent_encoding::{CONTROLS, percent_decode_str, percent_encode};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::failure::Failure;
use crate::fs::path::entry::FileType;

/// The members by their paths below the root. A directory comes before the members in it.
pub(in crate::fs) type Listing = BTreeMap<Name, Member>;

/// A relative path. It is ordered by its bytes, which is much faster than by its components.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::fs) struct Name(pub(in crate::fs) OsString);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::fs) struct Member {
    pub(in crate::fs) body: Body,
    pub(in crate::fs) mode: ModeRule,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::fs) enum Body {
    Directory,
    /// `position` says where the source has the content. Hard links share one position.
    File {
        digest: Digest,
        size: u64,
        position: usize,
    },
    Symlink(String),
}

/// What the source says of a member's mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::fs) enum ModeRule {
    Exactly(u32),
    /// A new entry gets this mode, and an existing one keeps its own.
    AtFirst(u32),
    /// Only the executable bit counts, because Git keeps no other.
    Executable(bool),
}

impl Member {
    pub(in crate::fs) fn directory() -> Self {
        Self { body: Body::Directory, mode: ModeRule::AtFirst(0o755) }
    }

    pub(in crate::fs) fn symlink(target: &str) -> Self {
        Self { body: Body::Symlink(target.into()), mode: ModeRule::AtFirst(0) }
    }

    pub(in crate::fs) fn is_directory(&self) -> bool {
        self.body == Body::Directory
    }

    pub(in crate::fs) fn file_type(&self) -> FileType {
        match self.body {
            Body::Directory => FileType::Directory,
            Body::File { .. } => FileType::File,
            Body::Symlink(_) => FileType::Symlink,
        }
    }

    pub(in crate::fs) fn position(&self) -> Option<usize> {
        match self.body {
            Body::File { position, .. } => Some(position),
            _ => None,
        }
    }

    /// Returns the mode that the member should have, if its entry has the mode `old` now.
    pub(in crate::fs) fn mode_for(&self, old: Option<u32>, declared: Option<&AnyMode>) -> u32 {
        let own = match (self.mode, old) {
            (ModeRule::Exactly(mode), _) | (ModeRule::AtFirst(mode), None) => mode,
            (ModeRule::Executable(true), None) => 0o755,
            (ModeRule::Executable(false), None) => 0o644,
            (ModeRule::Executable(true), Some(old)) if old & 0o100 == 0 => {
                old | (old & 0o044) >> 2 | 0o100
            }
            (ModeRule::Executable(false), Some(old)) => old & !0o111,
            (_, Some(old)) => old,
        };
        match (&self.body, declared) {
            (Body::Symlink(_), _) | (_, None) => own,
            (_, Some(declared)) => declared.apply(own, self.is_directory()),
        }
    }
}

pub(super) fn of_source(source: &SourceTree) -> Result<Listing, Failure> {
    let member = |(position, (path, entry)): (usize, &(std::path::PathBuf, TreeEntry))| {
        let member = match entry {
            TreeEntry::Directory => Member::directory(),
            TreeEntry::File { content, is_executable } => Member {
                body: Body::File { digest: content.digest(), size: content.size(), position },
                mode: ModeRule::Executable(*is_executable),
            },
            TreeEntry::Symlink(target) => Member::symlink(target.to_str().ok_or_else(|| {
                Failure::new(format!("the target of the symlink {} is not UTF-8", path.display()))
            })?),
        };
        Ok((Name(path.into()), member))
    };
    source.entries().iter().enumerate().map(member).collect()
}

impl Name {
    pub(in crate::fs) fn as_path(&self) -> &Path {
        Path::new(&self.0)
    }
}

impl Borrow<OsStr> for Name {
    fn borrow(&self) -> &OsStr {
        &self.0
    }
}

/// A name need not be UTF-8, so it is stored as in a URL.
impl Serialize for Name {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        const ESCAPED: &percent_encoding::AsciiSet = &CONTROLS.add(b'%');
        output.collect_str(&percent_encode(self.0.as_encoded_bytes(), ESCAPED))
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let text = String::deserialize(input)?;
        Ok(Self(OsString::from_vec(percent_decode_str(&text).collect())))
    }
}

/// The globs of `exclude`. A `*` also matches `/`, as it does for tar.
#[derive(Default)]
pub(in crate::fs) struct Exclusions(Vec<glob::Pattern>);

impl Exclusions {
    pub(super) fn new(globs: &[String]) -> Self {
        Self(globs.iter().filter_map(|it| glob::Pattern::new(it).ok()).collect())
    }

    /// Whether a glob matches the path, or a directory above it.
    pub(in crate::fs) fn cover(&self, name: &Path) -> bool {
        let paths = || name.ancestors().filter(|it| !it.as_os_str().is_empty());
        self.0.iter().any(|glob| paths().any(|it| glob.matches(&it.to_string_lossy())))
    }
}
