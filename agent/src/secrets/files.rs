//! The files in a fleet's `secrets/`, and the keys that each has to be encrypted to.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use datum_manifests::{
    Catalog, Digest, KeyHolder, Recipients, RecipientsRecord, SecretName, SecretReaders,
};
use datum_providers::{Failure, Secret};
use tempfile::NamedTempFile;

use crate::error::Error;
use crate::report::first_few;

pub(crate) struct SecretFiles {
    /// The directory that holds the Fleet document.
    root: PathBuf,
    pub(crate) readers: SecretReaders,
}

impl SecretFiles {
    /// `catalog` has been read at `path`.
    pub(crate) fn of(path: &Path, catalog: &Catalog) -> Result<Self, Error> {
        let root = datum_manifests::directory_and_file(path).0.join(catalog.root());
        Ok(Self { root, readers: catalog.secret_readers()? })
    }

    pub(crate) fn path(&self, name: &SecretName) -> PathBuf {
        self.root.join(name.encrypted_file())
    }

    pub(crate) fn recipients(&self, name: &SecretName) -> Result<Recipients, Failure> {
        match self.readers.recipients(name) {
            Ok(recipients) if recipients.is_empty() => {
                Err(Failure::new(format!("there is no key to encrypt {name} to"))
                    .help("list your public key under `secretKeys` in the Fleet document"))
            }
            Ok(recipients) => Ok(recipients),
            Err(hosts) => Err(Failure::new(format!(
                "the secret {name} is used by a Host with no `publicKey`: {}",
                first_few(&hosts)
            ))
            .help("run `datum secret keygen` on that host, and add the key that it prints")),
        }
    }

    /// If this is stopped halfway, the record describes the old file, and `validate` says so.
    pub(super) fn write(
        &self,
        name: &SecretName,
        encrypted: &[u8],
        recipients: Recipients,
    ) -> Result<(), Failure> {
        let record = RecipientsRecord { file: Digest::of(encrypted), recipients };
        replace(&self.path(name), encrypted)?;
        replace(&self.root.join(name.recipients_file()), record.to_string().as_bytes())
    }
}

/// Returns the names of the hosts among the recipients, and the number of maintainers.
pub(crate) fn holders(recipients: &Recipients) -> (BTreeSet<&str>, usize) {
    let all = || recipients.values().flatten();
    let hosts = all().filter_map(|holder| match holder {
        KeyHolder::Host(name) => Some(name.as_str()),
        _ => None,
    });
    (hosts.collect(), all().filter(|holder| **holder == KeyHolder::Maintainer).count())
}

pub(super) fn encrypted(
    name: &SecretName,
    recipients: &Recipients,
    value: &Secret,
) -> Result<Vec<u8>, Failure> {
    let mut encrypted = Vec::new();
    datum_providers::encrypt(recipients.keys(), value.bytes(), &mut encrypted)
        .map_err(|error| Failure::io(format!("encrypt {name}"), error))?;
    Ok(encrypted)
}

fn replace(path: &Path, bytes: &[u8]) -> Result<(), Failure> {
    stage(path, bytes, 0o666)
        .and_then(|staged| Ok(staged.persist(path)?))
        .and_then(|_| sync_directory_of(path))
        .map_err(|error| Failure::io_at("write", path, error))
}

/// Writes a file beside `path`, ready to be renamed. The umask applies to `mode`.
pub(super) fn stage(path: &Path, bytes: &[u8], mode: u32) -> io::Result<NamedTempFile> {
    let directory = path.parent().unwrap_or(path);
    fs::create_dir_all(directory)?;
    let mut staged = tempfile::Builder::new()
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(directory)?;
    staged.write_all(bytes)?;
    staged.as_file().sync_all()?;
    Ok(staged)
}

pub(super) fn sync_directory_of(path: &Path) -> io::Result<()> {
    File::open(path.parent().unwrap_or(path))?.sync_all()
}
