//! SHA-256 digests of content and manifests.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Write};
use std::str::FromStr;

use sha2::{Digest as _, Sha256};

use super::{Invalid, as_text};

/// A SHA-256 digest, written `sha256:` and 64 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest([u8; 32]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// Copies in constant memory, and returns the digest and length of the bytes copied.
    pub fn copy(mut from: impl Read, mut to: impl Write) -> io::Result<(Self, u64)> {
        let (mut hasher, mut len, mut buffer) = (Sha256::new(), 0, [0; 32 * 1024]);
        loop {
            let chunk = match from.read(&mut buffer) {
                Ok(0) => return Ok((Self(hasher.finalize().into()), len)),
                Ok(read) => &buffer[..read],
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(error),
            };
            hasher.update(chunk);
            to.write_all(chunk)?;
            len += chunk.len() as u64;
        }
    }

    /// Hashes a file that had `size` bytes a moment ago. Most files are small. A short read of
    /// exactly `size` bytes has reached the end, which saves a second system call.
    pub fn of_file(mut file: &File, size: u64) -> io::Result<(Self, u64)> {
        let mut start = [0; 4096];
        let read = file.read(&mut start)?;
        match read < start.len() && read as u64 == size {
            true => Ok((Self::of(&start[..read]), size)),
            false => Self::copy(start[..read].chain(file), io::sink()),
        }
    }

    /// Combines a sequence of digests into one.
    pub(crate) fn of_all(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut hasher = Sha256::new();
        parts.into_iter().for_each(|part| hasher.update(part.0));
        Self(hasher.finalize().into())
    }

    pub fn hex(&self) -> String {
        hex::encode(self.0)
    }
}

impl FromStr for Digest {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let mut bytes = [0; 32];
        let digits = text.strip_prefix("sha256:").unwrap_or(text);
        hex::decode_to_slice(digits, &mut bytes)
            .map_err(|_| Invalid::new(text, "is not a SHA-256 digest", "write 64 hex digits"))?;
        Ok(Self(bytes))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", self.hex())
    }
}

as_text!(Digest);
