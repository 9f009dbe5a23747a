//! Absolute paths in one normal form.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use super::{Invalid, as_text};

/// An absolute path with no `.`, `..`, doubled or trailing `/`, and no control character.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AbsolutePath(Box<str>);

impl AbsolutePath {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn as_path(&self) -> &Path {
        Path::new(&*self.0)
    }

    /// Returns the directories above this path, nearest first, except for `/`.
    pub(crate) fn ancestors(&self) -> impl Iterator<Item = &str> {
        let slashes = self.0.bytes().enumerate().rev().filter(|(_, byte)| *byte == b'/');
        slashes.map(|(end, _)| &self.0[..end]).filter(|path| !path.is_empty())
    }
}

impl FromStr for AbsolutePath {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid = |fault, help| Err(Invalid::new(text, fault, help));
        if !text.starts_with('/') {
            return invalid("is not an absolute path", "write the whole path, starting with `/`");
        }
        if text.contains(char::is_control) {
            return invalid("holds a control character", "remove it; `|` and `>` add a line break");
        }
        let mut normal = String::with_capacity(text.len());
        for part in text.split('/').filter(|part| !matches!(*part, "" | ".")) {
            if part == ".." {
                return invalid("holds `..`", "write the path without `..`");
            }
            if part.len() > 255 || text.len() >= 4096 {
                return invalid(
                    "is too long",
                    "Linux allows up to 255 bytes in a name, and 4095 bytes in a path",
                );
            }
            normal.extend(["/", part]);
        }
        Ok(Self(if normal.is_empty() { "/".into() } else { normal.into() }))
    }
}

impl fmt::Display for AbsolutePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

as_text!(AbsolutePath);
