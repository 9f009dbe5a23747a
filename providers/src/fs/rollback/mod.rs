//! The checkpoints of paths: what they record, how they are taken, and how they are restored.

mod restore;
mod save;

use datum_manifests::{Account, Mode};
use serde::{Deserialize, Serialize};

use super::parts::SavedPart;
use super::path::metadata::Access;
use crate::checkpoint::Checkpoint;
use crate::failure::Failure;

/// The payload of a checkpoint whose subject is a real path.
#[derive(Serialize, Deserialize)]
struct Payload {
    /// This is `None` if the change creates the path.
    #[serde(rename = "held")]
    old: Option<OldEntry>,
    #[serde(default, skip_serializing_if = "Scope::is_whole")]
    scope: Scope,
}

/// How much of a path a resource manages. A rollback puts back that much and no more.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Scope {
    #[default]
    Whole,
    /// The resource is a File that declares no content.
    OwnerAndMode { had_secret: bool },
    /// The path is in a tree, and is a directory before or after the change. A path that becomes a
    /// directory has the `depth` of its name, because it can go only after the paths below it.
    Directory { depth: Option<usize> },
    /// The copy is of the whole file, because that tells where a removed part belongs.
    #[serde(untagged)]
    Part(SavedPart),
}

/// What was at the path before the change. A directory has neither a copy nor a target.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct OldEntry {
    uid: u32,
    gid: u32,
    mode: Mode,
    sensitive: bool,
    link_to: Option<String>,
    /// The name of the file's copy. It is random, so that it reveals nothing of the content.
    copy: Option<String>,
    /// Whether the copy is encrypted to this host's identity.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_encrypted: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    acl: Option<Vec<u8>>,
}

impl Payload {
    fn into_checkpoint(self, path: &str) -> Result<Checkpoint, Failure> {
        let key = match &self.scope {
            Scope::Part(part) => format!("#{} {path}", part.key()),
            Scope::Whole | Scope::Directory { depth: None } => path.into(),
            // Subjects are restored in the order of their keys, so these come last, the deepest first.
            Scope::Directory { depth: Some(depth) } => {
                format!("~~{:05} {path}", 99_999 - depth.min(&99_999))
            }
            Scope::OwnerAndMode { .. } => format!("~{path}"),
        };
        let checkpoint = Checkpoint::new(path, &self)?.with_key(key);
        Ok(checkpoint.with_copies(self.old.and_then(|old| old.copy)))
    }
}

impl Scope {
    fn is_whole(&self) -> bool {
        matches!(self, Self::Whole)
    }
}

impl OldEntry {
    fn access(&self) -> Access {
        let (owner, group) = (Account::Id(self.uid), Account::Id(self.gid));
        Access { owner, group, mode: self.mode, acl: self.acl.clone() }
    }
}
