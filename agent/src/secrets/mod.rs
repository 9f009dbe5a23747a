//! `datum secret`: makes identities, and writes the encrypted secrets of a fleet.

mod files;
mod rekey;

use std::path::Path;

use datum_manifests::{PublicKey, SecretName};
use datum_providers::{Failure, Identity, Secret};

pub(crate) use self::files::{SecretFiles, holders};
pub(crate) use self::rekey::{Rekeyed, rekey};

/// Makes an identity at `path`, unless there is one. Returns its public key, and whether it is new.
pub(crate) fn keygen(path: &Path) -> Result<(PublicKey, bool), Failure> {
    let path = std::path::absolute(path).map_err(|error| Failure::io_at("find", path, error))?;
    let is_new = path.symlink_metadata().is_err();
    if is_new {
        let staged = files::stage(&path, Identity::generate().bytes(), 0o600);
        // Overwriting an identity would lose every secret that is encrypted only to it.
        staged
            .and_then(|staged| Ok(staged.persist_noclobber(&path)?))
            .and_then(|_| files::sync_directory_of(&path))
            .map_err(|error| Failure::io_at("write", &path, error))?;
    }
    Ok((Identity::read(&path)?.public_key().clone(), is_new))
}

/// Encrypts a value to the maintainers and to the hosts that use it.
pub(crate) fn set(files: &SecretFiles, name: &SecretName, value: &Secret) -> Result<(), Failure> {
    let recipients = files.recipients(name)?;
    let encrypted = files::encrypted(name, &recipients, value)?;
    files.write(name, &encrypted, recipients)
}
