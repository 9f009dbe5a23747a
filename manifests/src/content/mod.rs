//! The bytes that a resource writes, and the files, placeholders and templates that they come from.

mod batch;
pub(crate) mod braces;
mod cache;
mod host;
mod key;
mod names;
pub(crate) mod paths;
mod placeholders;
mod scope;
mod store;
mod templates;
mod tree;

use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Serialize, Serializer};

pub(crate) use self::host::{HostContext, JinjaSetup, Lookup};
pub use self::key::SigningKey;
pub(crate) use self::placeholders::{Filled, has_placeholder};
pub(crate) use self::scope::{Record, Scope};
pub(crate) use self::store::{ContentPath, ContentStore, Reach};
pub(crate) use self::templates::render_jinja;
pub use self::tree::{MAX_TREE_ENTRIES, SourceTree, TreeDetail, TreeDetails, TreeEntry};
use crate::jinja::{SecretReader, Template};
use crate::values::{Digest, Fetch, SecretName};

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
    Bytes(Vec<u8>),
    File(PathBuf),
    Secret(Vec<Part>),
    /// A Jinja template, and the secrets that it asks for.
    Template(Box<Template>, Vec<Part>),
    Download(Box<Fetch>),
}

/// One piece of content that mixes text and secrets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum Part {
    Text(String),
    /// A secret without its final newline.
    Secret(SecretName),
    /// A secret's file, byte for byte.
    SecretFile(SecretName),
}

impl Content {
    pub(crate) fn file(path: PathBuf, digest: Digest, size: u64) -> Self {
        Self(Arc::new(Stored { digest, size, origin: Origin::File(path) }))
    }

    /// Hashes what a file holds now. Writing the content out fails if the file has changed since.
    pub fn of_file(path: PathBuf) -> io::Result<Self> {
        let (digest, size) = Digest::copy(paths::open(&path)?, io::sink())?;
        Ok(Self::file(path, digest, size))
    }

    pub fn bytes(bytes: Vec<u8>) -> Self {
        let (digest, size) = (Digest::of(&bytes), bytes.len() as u64);
        Self(Arc::new(Stored { digest, size, origin: Origin::Bytes(bytes) }))
    }

    pub(crate) fn deferred(digest: Digest, secrets: Vec<SecretName>, template: Template) -> Self {
        let origin =
            Origin::Template(template.into(), secrets.into_iter().map(Part::Secret).collect());
        Self(Arc::new(Stored { digest, size: 0, origin }))
    }

    pub(crate) fn download(fetch: Fetch) -> Self {
        Self(Arc::new(Stored {
            digest: fetch.sha256,
            size: 0,
            origin: Origin::Download(fetch.into()),
        }))
    }

    /// Returns the file that holds the content, if it is a `source`.
    pub fn path(&self) -> Option<&std::path::Path> {
        match &self.0.origin {
            Origin::File(path) => Some(path),
            _ => None,
        }
    }

    /// Returns where the host downloads the content, if it is a download.
    pub fn fetch(&self) -> Option<&Fetch> {
        match &self.0.origin {
            Origin::Download(fetch) => Some(fetch),
            _ => None,
        }
    }

    /// Renders a Jinja template that uses secrets. Returns `None` for any other content.
    pub fn render_with(&self, secrets: SecretReader) -> Option<Result<Vec<u8>, String>> {
        match &self.0.origin {
            Origin::Template(template, _) => Some(template.render(secrets)),
            _ => None,
        }
    }

    pub(crate) fn of(mut parts: Vec<Part>) -> Self {
        if let [Part::Text(text)] = &mut parts[..] {
            return Self::bytes(std::mem::take(text).into());
        }
        // The parts are hashed twice, so that no plain text can have the same digest.
        let digest = Digest::of_all([Digest::of(&serde_json::to_vec(&parts).unwrap_or_default())]);
        Self(Arc::new(Stored { digest, size: 0, origin: Origin::Secret(parts) }))
    }

    /// Returns the digest. For content with secrets, it covers the names of the secrets and the
    /// text around them, but not their values.
    pub fn digest(&self) -> Digest {
        self.0.digest
    }

    pub fn size(&self) -> u64 {
        self.0.size
    }

    /// Returns the pieces of content that holds a secret, which only the host can join. For a Jinja
    /// template the pieces are only the secrets; see [`Self::render_with`].
    pub fn secret_parts(&self) -> Option<&[Part]> {
        match &self.0.origin {
            Origin::Secret(parts) | Origin::Template(_, parts) => Some(parts),
            _ => None,
        }
    }

    pub(crate) fn secret_names(&self) -> impl Iterator<Item = &SecretName> {
        self.secret_parts().unwrap_or_default().iter().filter_map(|part| match part {
            Part::Secret(name) | Part::SecretFile(name) => Some(name),
            Part::Text(_) => None,
        })
    }

    /// Returns the field name and the value that `datum render` shows for this content.
    pub(crate) fn rendered(&self) -> (&'static str, serde_json::Value) {
        let part = |part: &Part| match part {
            Part::Text(text) => text.clone(),
            Part::Secret(name) | Part::SecretFile(name) => format!("{{{{ secrets.{name} }}}}"),
        };
        let (field, text) = match &self.0.origin {
            Origin::Download(fetch) => return ("fetch", serde_json::json!(fetch)),
            Origin::Template(template, _) => ("template", template.text().into()),
            Origin::Bytes(bytes) => ("content", String::from_utf8_lossy(bytes).into()),
            Origin::File(_) => ("source", self.0.digest.to_string()),
            Origin::Secret(parts) => match &parts[..] {
                [Part::SecretFile(name)] => ("secretRef", name.to_string()),
                _ => ("content", parts.iter().map(part).collect()),
            },
        };
        (field, text.into())
    }

    /// Writes the content out. It fails if a source has changed since it was loaded.
    pub fn write_to(&self, mut to: impl io::Write) -> io::Result<()> {
        let path = match &self.0.origin {
            Origin::Bytes(bytes) => return to.write_all(bytes),
            Origin::Download(_) => return Err(io::Error::other("it has not been downloaded")),
            Origin::Secret(_) | Origin::Template(..) => {
                return Err(io::Error::other("its secrets have not been read"));
            }
            Origin::File(path) => path,
        };
        let changed =
            |why: String| io::Error::other(format!("{} {why}; run again", path.display()));
        let file = paths::open(path)
            .map_err(|error| changed(format!("can't be read any more: {error}")))?;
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
