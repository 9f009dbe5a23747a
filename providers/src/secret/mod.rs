//! Secrets: files that are read from the host at each use, or encrypted files of the manifests.

mod encrypted;
mod encryption;

use std::fs::OpenOptions;
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datum_manifests::{Content, Digest, Part, SecretName};
use nix::fcntl::OFlag;
use nix::unistd::Group;
use secrecy::{ExposeSecret, SecretSlice};
use xattr::FileExt;

pub(crate) use self::encrypted::EncryptedSecrets;
pub use self::encryption::{Identity, encrypt};
use crate::failure::Failure;
use crate::mounts::Mounts;
use crate::provider::Watch;
use crate::trust;

const LARGEST: u64 = 16 << 20;

/// Whether the group `ssh_keys` may read a file. Red Hat's systems give it the ssh host keys, for
/// the sake of one setgid program.
#[derive(Clone, Copy, PartialEq, Eq)]
enum KeyGroup {
    Trusted,
    Untrusted,
}

impl KeyGroup {
    fn covers(self, gid: u32) -> bool {
        self == Self::Trusted
            && Group::from_gid(gid.into()).ok().flatten().is_some_and(|it| it.name == "ssh_keys")
    }
}

/// Where the secrets of a pass come from.
#[derive(Clone)]
pub(crate) struct SecretStore {
    pub(crate) directory: PathBuf,
    pub(crate) encrypted: Arc<EncryptedSecrets>,
}

impl SecretStore {
    pub(crate) fn get(&self, name: &SecretName) -> Result<Arc<Secret>, Failure> {
        match self.encrypted.get(&self.directory, name)? {
            Some(decrypted) => Ok(decrypted),
            None => Secret::read(&self.directory.join(name.to_string())).map(Arc::new),
        }
    }
}

/// Bytes that have no `Display`, `Debug` or `Serialize`, and are wiped when dropped.
pub struct Secret(SecretSlice<u8>);

impl Secret {
    /// Reads a secret from a file, and fails if another user could read or replace that file.
    pub fn read(path: &Path) -> Result<Self, Failure> {
        Self::read_as(path, "secret", KeyGroup::Untrusted)
    }

    /// Reads a new value, which must be one that a host would accept.
    pub fn from_input(input: impl Read) -> Result<Self, Failure> {
        let mut bytes = Vec::new();
        let size = input.take(LARGEST + 1).read_to_end(&mut bytes);
        let size = size.map_err(|error| Failure::io("read the value", error))?;
        let secret = Self(bytes.into());
        if secret.line().is_empty() || size as u64 > LARGEST {
            return Err(Failure::new("the value is empty, or over 16 MiB")
                .help("give the value on standard input"));
        }
        Ok(secret)
    }

    /// `noun` is what errors call the file.
    fn read_as(path: &Path, noun: &'static str, group: KeyGroup) -> Result<Self, Failure> {
        Mounts::current()
            .ask(path, move |path| Ok(Self::read_directly(path, noun, group)))
            .map_err(|error| Failure::io_at(&format!("read the {noun}"), path, error))?
    }

    fn read_directly(path: &Path, noun: &'static str, group: KeyGroup) -> Result<Self, Failure> {
        let shown = path.display();
        let failed = |error: std::io::Error| match error.kind() {
            std::io::ErrorKind::NotFound => {
                let or_encrypt = if noun == "secret" {
                    ", or add it to a fleet with `datum secret set`"
                } else {
                    ""
                };
                Failure::new(format!("the {noun} {shown} does not exist"))
                    .help(format!("put it there, with mode 0600{or_encrypt}"))
            }
            _ => Failure::io_at(&format!("read the {noun}"), path, error),
        };
        let file = OpenOptions::new()
            .read(true)
            .custom_flags(OFlag::O_NONBLOCK.bits())
            .open(path)
            .map_err(failed)?;
        let metadata = file.metadata().map_err(failed)?;
        let is_trusted_group = metadata.gid() == 0 || group.covers(metadata.gid());
        let (us, outsiders) =
            (nix::unistd::geteuid().as_raw(), if is_trusted_group { 0o006 } else { 0o066 });
        if !metadata.is_file() || metadata.len() > LARGEST {
            return Err(Failure::new(format!(
                "the {noun} {shown} is not a regular file of at most 16 MiB"
            )));
        }
        if metadata.mode() & outsiders != 0 || ![0, us].contains(&metadata.uid()) {
            return Err(Failure::new(format!("other users can read or write the {noun} {shown}"))
                .help(
                    "make root the owner and set the mode to 0600; assume that the content has \
                     been exposed",
                ));
        }
        // Root's group may have access, but with an ACL the group bits stand for others too.
        let acl = file.get_xattr(trust::ACL).ok().flatten();
        if metadata.mode() & 0o040 != 0 && acl.is_some_and(|it| trust::acl_grants_others(&it, 0o4))
        {
            return Err(Failure::new(format!("an ACL lets other users read the {noun} {shown}"))
                .help(format!(
                    "run `setfacl -b {shown}`; assume that the content has been exposed"
                )));
        }
        // Whoever can write to its directory can put a link to any other private file in its place.
        trust::check_trusted(path, noun)?;
        let mut bytes = Vec::with_capacity(usize::try_from(metadata.len()).unwrap_or(0));
        file.take(LARGEST).read_to_end(&mut bytes).map_err(failed)?;
        let secret = Self(bytes.into());
        if secret.line().is_empty() {
            return Err(
                Failure::new(format!("the {noun} {shown} is empty")).help("write its value to it")
            );
        }
        Ok(secret)
    }

    /// Returns the content with the values of its secrets filled in.
    pub(crate) fn assemble(store: &SecretStore, content: &Content) -> Result<Self, Failure> {
        let own = store.clone();
        let read = move |name: &SecretName| {
            let secret = own.get(name).map_err(|failure| failure.to_string())?;
            String::from_utf8(secret.line().into())
                .map_err(|_| format!("the secret {name} is not text, which Jinja needs"))
        };
        if let Some(rendered) = content.render_with(Arc::new(read)) {
            return rendered.map(|bytes| Self(bytes.into())).map_err(Failure::new);
        }
        let mut bytes = Vec::new();
        for part in content.secret_parts().unwrap_or_default() {
            match part {
                Part::Text(text) => bytes.extend(text.as_bytes()),
                Part::Secret(name) => bytes.extend(store.get(name)?.line()),
                Part::SecretFile(name) => bytes.extend(store.get(name)?.bytes()),
            }
        }
        Ok(Self(bytes.into()))
    }

    /// Like [`Secret::assemble`], for content that may also be plain text.
    pub(crate) fn of_any(store: &SecretStore, content: &Content) -> Result<Self, Failure> {
        if content.secret_parts().is_some() {
            return Self::assemble(store, content);
        }
        let mut bytes = Vec::new();
        content.write_to(&mut bytes).map_err(|error| Failure::io("read a value", error))?;
        Ok(Self(bytes.into()))
    }

    pub fn bytes(&self) -> &[u8] {
        self.0.expose_secret()
    }

    /// Returns the secret without its final newline.
    pub fn line(&self) -> &[u8] {
        let bytes = self.bytes();
        bytes.strip_suffix(b"\r\n").or_else(|| bytes.strip_suffix(b"\n")).unwrap_or(bytes)
    }

    pub(crate) fn has_digest(&self, digest: Digest) -> bool {
        Digest::of(self.bytes()) == digest
    }
}

/// The paths to watch for a rotation: the secret's own, and its target if it is a symlink.
pub(crate) fn watches(directory: &Path, name: &SecretName) -> impl Iterator<Item = Watch> + use<> {
    let path = directory.join(name.to_string());
    let real = Mounts::current().ask(&path, Path::canonicalize).ok().filter(|real| *real != path);
    [path].into_iter().chain(real).map(Watch::Path)
}

/// The paths to watch for a rotation of any secret in these contents.
pub(crate) fn watches_of_all<'a>(
    directory: &Path,
    contents: impl Iterator<Item = &'a Content>,
) -> Vec<Watch> {
    let names =
        contents.filter_map(Content::secret_parts).flatten().filter_map(|part| match part {
            Part::Secret(name) | Part::SecretFile(name) => Some(name),
            Part::Text(_) => None,
        });
    names.flat_map(|name| watches(directory, name)).collect()
}

/// Returns a text that changes when the secret is rotated, and reveals nothing of its value.
pub(crate) fn stamp(directory: &Path, name: &SecretName) -> String {
    let metadata = Mounts::current().ask(&directory.join(name.to_string()), Path::metadata);
    metadata
        .map(|it| format!("{}@{}.{};", it.ino(), it.ctime(), it.ctime_nsec()))
        .unwrap_or_default()
}
