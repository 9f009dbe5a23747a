//! The record of who can read an encrypted secret. An age file doesn't name its recipients.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::values::{Digest, PublicKey};

const HEADING: &str = "# `datum secret` wrote this list of the keys that can read the secret.";

/// Whom a key belongs to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum KeyHolder {
    Maintainer,
    Host(String),
}

/// The keys that a secret is encrypted to. Several hosts may hold one key.
pub type Recipients = BTreeMap<PublicKey, BTreeSet<KeyHolder>>;

/// The content of `NAME.recipients`. Everything but the keys is in comments, so that
/// `age --recipients-file` can read the file too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecipientsRecord {
    /// The digest of the encrypted file that this record describes.
    pub file: Digest,
    pub recipients: Recipients,
}

impl RecipientsRecord {
    /// Returns `None` for text that is no such record, as after a conflict in a merge.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (mut file, mut recipients, mut holders) = (None, Recipients::new(), BTreeSet::new());
        for line in text.lines() {
            match Vec::from_iter(line.split_whitespace())[..] {
                ["#", "file", digest] => file = Some(digest.parse().ok()?),
                ["#", "maintainer"] => _ = holders.insert(KeyHolder::Maintainer),
                ["#", "host", name] => _ = holders.insert(KeyHolder::Host(name.into())),
                [] | ["#", ..] => {}
                _ => recipients.entry(line.parse().ok()?).or_default().append(&mut holders),
            }
        }
        Some(Self { file: file?, recipients })
    }
}

impl fmt::Display for RecipientsRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{HEADING}\n# file {}", self.file)?;
        for (key, holders) in &self.recipients {
            for holder in holders {
                match holder {
                    KeyHolder::Maintainer => writeln!(f, "# maintainer")?,
                    KeyHolder::Host(name) => writeln!(f, "# host {name}")?,
                }
            }
            writeln!(f, "{key}")?;
        }
        Ok(())
    }
}
