//! Chooses the key that this host decrypts secrets with.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use datum_manifests::{Manifest, SSH_HOST_KEY};
use datum_providers::Failure;

use super::Settings;
use crate::paths::names_of;

const OWN_IDENTITY: &str = "/etc/datum/identity";

impl Settings {
    /// Returns the configured identity, or the default one, which need not exist.
    pub(crate) fn own_identity(&self) -> &Path {
        self.identity.as_deref().unwrap_or(Path::new(OWN_IDENTITY))
    }

    pub(crate) fn decrypts_with_host_key(&self) -> bool {
        let is_missing = |path: &str| {
            Path::new(path).symlink_metadata().is_err_and(|it| it.kind() == ErrorKind::NotFound)
        };
        self.identity.is_none() && is_missing(OWN_IDENTITY) && !is_missing(SSH_HOST_KEY)
    }

    pub(super) fn identity(&self) -> &Path {
        if self.decrypts_with_host_key() { Path::new(SSH_HOST_KEY) } else { self.own_identity() }
    }

    /// Returns the names of the ssh host key, if that is the identity.
    pub(super) fn host_key_identity(&self) -> Vec<PathBuf> {
        if self.decrypts_with_host_key() { names_of(Path::new(SSH_HOST_KEY)) } else { Vec::new() }
    }

    /// Returns the options for providers that observe or change the manifest's resources.
    pub(crate) fn provider_options_for(
        &self,
        manifest: &Manifest,
    ) -> Result<datum_providers::Options, Failure> {
        let mut options = self.provider_options()?;
        if !manifest.encrypted_secrets().is_empty() {
            for name in self.host_key_identity() {
                options.protection.add(name, "identity");
            }
            options.use_secrets_of(manifest);
        }
        Ok(options)
    }
}
