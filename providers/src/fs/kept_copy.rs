//! Reads the copy of a file that a checkpoint has kept.

use std::path::{Path, PathBuf};

use datum_manifests::Content;

use crate::failure::Failure;
use crate::options::Options;
use crate::secret::Identity;

#[derive(PartialEq, Eq, Hash)]
pub(crate) struct KeptCopy {
    pub(crate) path: PathBuf,
    pub(crate) is_encrypted: bool,
}

impl KeptCopy {
    /// `original` is the file that this is a copy of.
    pub(crate) fn bytes(&self, original: &Path, options: &Options) -> Result<Vec<u8>, Failure> {
        let stored = std::fs::read(&self.path).map_err(|error| unreadable(original, error))?;
        if !self.is_encrypted {
            return Ok(stored);
        }
        let name = format!("the kept copy of {}", original.display());
        let plain = Identity::read(&options.identity)?.decrypt(&name, &stored).map_err(|_| {
            Failure::new(format!("can't decrypt {name} with {}", options.identity.display())).help(
                "restore the identity (private key) that this host had when the file was changed",
            )
        })?;
        Ok(plain.bytes().into())
    }

    /// A plain copy may be huge, so it is not read into memory.
    pub(crate) fn content(&self, original: &Path, options: &Options) -> Result<Content, Failure> {
        match self.is_encrypted {
            true => self.bytes(original, options).map(Content::bytes),
            false => Content::of_file(self.path.clone()).map_err(|it| unreadable(original, it)),
        }
    }
}

fn unreadable(original: &Path, error: std::io::Error) -> Failure {
    Failure::io_at("read the kept copy of", original, error)
}
