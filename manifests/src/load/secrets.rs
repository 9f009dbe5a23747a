//! The encrypted secrets beside the manifests. This crate never decrypts them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::catalog::Catalog;
use crate::check::{Checked, conflicts};
use crate::content::{Content, ContentPath};
use crate::diagnostic::Diagnostic;
use crate::facts::Facts;
use crate::fleet::Host;
use crate::protection::SSH_HOST_KEY;
use crate::values::{Invalid, PublicKey, SecretName};

const DIRECTORY: &str = "secrets";

/// Each `secrets/NAME.age`, or the reason why it can't be read.
pub(crate) type EncryptedFiles = BTreeMap<SecretName, Result<Content, Invalid>>;

impl SecretName {
    /// Returns the path of the secret's encrypted file, from the root of the manifests.
    pub fn encrypted_file(&self) -> String {
        format!("{DIRECTORY}/{self}.age")
    }

    /// Returns the path of the record of that file's recipients, from the same root.
    pub fn recipients_file(&self) -> String {
        format!("{DIRECTORY}/{self}.recipients")
    }
}

impl Catalog {
    /// Returns the directory that holds `secrets/`, relative to the directory that was read.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Returns the names of the secrets that have an encrypted file.
    pub fn encrypted_secrets(&self) -> impl Iterator<Item = &SecretName> {
        self.encrypted_files().keys()
    }

    /// Every file is read, and so becomes an input, because other facts may lead to other secrets.
    pub(crate) fn encrypted_files(&self) -> &EncryptedFiles {
        let read = |path: PathBuf| {
            let name: SecretName = path.to_str()?.strip_suffix(".age")?.parse().ok()?;
            let written = &name.encrypted_file();
            Some((name, self.store.source(ContentPath { base: Path::new(""), written })))
        };
        self.encrypted.get_or_init(|| {
            // A directory that has lost its manifests must count as empty.
            if self.files.is_empty() {
                return EncryptedFiles::new();
            }
            self.store.files_below(Path::new(DIRECTORY)).into_iter().filter_map(read).collect()
        })
    }

    /// Returns the encrypted secrets that a host's resources use.
    pub(crate) fn encrypted_for(&self, checked: &Checked<'_>) -> BTreeMap<SecretName, Content> {
        let files = self.encrypted_files();
        if files.is_empty() {
            return BTreeMap::new();
        }
        let names = checked.resources.iter().flat_map(|it| it.desired.secret_names());
        let with_file = |name| Some((SecretName::clone(name), files.get(name)?.as_ref().ok()?));
        names.filter_map(with_file).map(|(name, file)| (name, file.clone())).collect()
    }

    /// Refuses the resources that would change the ssh host key that this host decrypts with. A
    /// host that decrypts nothing with that key may have its manifests manage the key.
    pub(crate) fn harms_to_host_key(&self, host: &Host, checked: &Checked<'_>) -> Vec<Diagnostic> {
        let names = match self.options.facts {
            Facts::Real(_) => self.options.host_key_identity.clone(),
            Facts::Assumed(_) => {
                let is_used = host.public_key.as_ref().is_some_and(PublicKey::is_ssh);
                Vec::from_iter(is_used.then(|| SSH_HOST_KEY.into()))
            }
        };
        if names.is_empty() || self.encrypted_for(checked).is_empty() {
            return Vec::new();
        }
        let mut protection = self.options.protection.clone();
        names.into_iter().for_each(|name| protection.add(name, "identity"));
        let all = checked.documents.iter().zip(&checked.resources);
        all.filter_map(|(document, it)| conflicts::harm(document, it, &protection)).collect()
    }
}
