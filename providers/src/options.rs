//! The settings that the agent gives to providers.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use datum_manifests::{Manifest, Protection};

use crate::secret::{EncryptedSecrets, SecretStore};

/// The settings that providers follow.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Where a provider keeps what it needs to recover from a kill.
    pub state: PathBuf,
    /// How long one program, or one wait for a lock, may take.
    pub action_timeout: Duration,
    /// Whether to refuse every path through a directory that others can write.
    pub strict_paths: bool,
    /// The largest content that is kept before it is overwritten or removed.
    pub largest_kept: u64,
    /// The largest file that a `fetch` may bring.
    pub largest_download: u64,
    pub protection: Protection,
    /// The directory of secrets.
    pub secrets: PathBuf,
    /// The file with the key that decrypts secrets.
    pub identity: PathBuf,
    pub(crate) encrypted: Arc<EncryptedSecrets>,
    /// Whether this is the agent, which has to end a pass before it can be restarted.
    pub is_agent: bool,
    /// Whether the checks of Commands are run. If not, they are reported as unknown.
    pub runs_checks: bool,
    /// Whether datum takes its `host` from the machine's name, because nothing else names it.
    pub host_is_machine_name: bool,
}

impl Options {
    /// The most that the files of one archive may hold together.
    pub(crate) fn largest_unpacked(&self) -> u64 {
        self.largest_download.saturating_mul(4)
    }

    pub(crate) fn secret_store(&self) -> SecretStore {
        SecretStore { directory: self.secrets.clone(), encrypted: Arc::clone(&self.encrypted) }
    }

    /// Lets providers use the manifest's encrypted secrets. Set `identity` first. A decrypted value
    /// stays in memory until these options are dropped, so make new options for each pass.
    pub fn use_secrets_of(&mut self, manifest: &Manifest) {
        self.encrypted = EncryptedSecrets::of(manifest, &self.identity).into();
    }

    pub fn new(state: PathBuf) -> Self {
        Self {
            state,
            action_timeout: Duration::from_secs(5 * 60),
            strict_paths: false,
            largest_kept: 256 << 20,
            largest_download: 1 << 30,
            protection: Protection::default(),
            secrets: "/etc/datum/secrets".into(),
            identity: "/etc/datum/identity".into(),
            encrypted: Arc::default(),
            is_agent: false,
            runs_checks: true,
            host_is_machine_name: false,
        }
    }
}
