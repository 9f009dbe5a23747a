//! The encrypted secrets of one pass. Each is decrypted at its first use, and only in memory.

use std::collections::BTreeMap;
use std::fmt;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use datum_manifests::{Content, Manifest, SecretName};

use super::{Identity, LARGEST, Secret};
use crate::failure::Failure;
use crate::mounts::Mounts;

/// The value is `None` if the host has a file of that name, which goes first.
type Decrypted = Result<Option<Arc<Secret>>, Failure>;

#[derive(Default)]
pub(crate) struct EncryptedSecrets {
    identity: PathBuf,
    files: BTreeMap<SecretName, (Content, OnceLock<Decrypted>)>,
}

impl fmt::Debug for EncryptedSecrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.files.keys()).finish()
    }
}

impl EncryptedSecrets {
    pub(crate) fn of(manifest: &Manifest, identity: &Path) -> Self {
        let files = manifest.encrypted_secrets().iter();
        let files = files.map(|(name, file)| (name.clone(), (file.clone(), OnceLock::new())));
        Self { identity: identity.into(), files: files.collect() }
    }

    pub(crate) fn has(&self, name: &SecretName) -> bool {
        self.files.contains_key(name)
    }

    /// Returns the value of a secret, unless it has to be read from its file in `directory`.
    pub(super) fn get(&self, directory: &Path, name: &SecretName) -> Decrypted {
        let Some((file, decrypted)) = self.files.get(name) else { return Ok(None) };
        let first_use = || {
            let on_host = directory.join(name.to_string());
            match Mounts::current().ask(&on_host, Path::symlink_metadata) {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    self.decrypt(&name.encrypted_file(), file).map(|it| Some(it.into()))
                }
                _ => Ok(None),
            }
        };
        decrypted.get_or_init(first_use).clone()
    }

    fn decrypt(&self, name: &str, file: &Content) -> Result<Secret, Failure> {
        let too_large = || Failure::new(format!("the secret {name} is over 16 MiB"));
        // Armor and the list of recipients make a file larger than its secret.
        if file.size() > 2 * LARGEST {
            return Err(too_large());
        }
        let identity = Identity::read(&self.identity)
            .map_err(|failure| Failure::new(format!("can't decrypt {name}: {failure}")))?;
        let mut encrypted = Vec::new();
        file.write_to(&mut encrypted)
            .map_err(|error| Failure::io(format!("read {name}"), error))?;
        let secret = identity.decrypt(name, &encrypted)?;
        if secret.bytes().len() as u64 > LARGEST {
            return Err(too_large());
        }
        if secret.line().is_empty() {
            return Err(Failure::new(format!("the secret {name} is empty"))
                .help("give it a value with `datum secret set`"));
        }
        Ok(secret)
    }
}
