//! Encrypts each secret again for the fleet as it is now.

use datum_manifests::{Catalog, Digest, KeyHolder, Recipients, SecretName};
use datum_providers::{Failure, Identity};
use serde::Serialize;

use super::files::{self, SecretFiles};

/// A secret whose recipients have changed.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Rekeyed {
    pub(crate) name: SecretName,
    /// The hosts and maintainers that could read the value, and are no longer meant to.
    pub(crate) former_readers: Vec<String>,
    /// Whether a record said who could read the old file. If not, anyone may be a former reader.
    pub(crate) was_recorded: bool,
}

/// Nothing is written until every secret has been encrypted, so a wrong identity changes nothing.
pub(crate) fn rekey(
    catalog: &Catalog,
    files: &SecretFiles,
    identity: &Identity,
) -> Result<Vec<Rekeyed>, Failure> {
    let mut changes = Vec::new();
    for name in catalog.encrypted_secrets() {
        let record = catalog.recipients_record(name);
        // Such a file may belong to another tool, whose readers would lose their access.
        if record.is_none() && !files.readers.is_used(name) {
            continue;
        }
        let (path, recipients) = (files.path(name), files.recipients(name)?);
        let old = std::fs::read(&path).map_err(|error| Failure::io_at("read", &path, error))?;
        let current = record.as_ref().filter(|record| record.file == Digest::of(&old));
        let encrypted = match current {
            Some(record) if record.recipients == recipients => continue,
            // Only the holders differ. A new file would be a new revision for every host.
            Some(record) if record.recipients.keys().eq(recipients.keys()) => old,
            _ => {
                let value = identity.decrypt(&path.display().to_string(), &old)?;
                files::encrypted(name, &recipients, &value)?
            }
        };
        let rekeyed = Rekeyed {
            name: name.clone(),
            was_recorded: current.is_some(),
            former_readers: record.map(|it| lost(&it.recipients, &recipients)).unwrap_or_default(),
        };
        changes.push((rekeyed, encrypted, recipients));
    }
    let write = |(rekeyed, encrypted, recipients): (Rekeyed, Vec<u8>, _)| {
        files.write(&rekeyed.name, &encrypted, recipients).map(|()| rekeyed)
    };
    changes.into_iter().map(write).collect()
}

/// A host counts even if others share its key, because the machine that left still has that key.
fn lost(old: &Recipients, new: &Recipients) -> Vec<String> {
    let mut names = Vec::new();
    for (key, holders) in old {
        let is_gone = |holder: &&KeyHolder| new.get(key).is_none_or(|it| !it.contains(holder));
        names.extend(holders.iter().filter(is_gone).map(|holder| match holder {
            KeyHolder::Host(name) => name.clone(),
            _ => format!("the maintainer {key}"),
        }));
    }
    names.sort();
    names
}
