//! The kinds of part that a shared file can have. Everything here works on bytes, and knows nothing
//! of files. A new kind implements [`Part`], and is listed in [`declared_by`] and in [`SavedPart`].

mod block;
mod json;
mod part;
mod setting;
mod text;

use datum_manifests::{Desired, Resource, SettingKey};
use serde::{Deserialize, Serialize};

use self::block::BlockPart;
pub(super) use self::part::{Damage, Part};
pub(super) use self::text::{Edit, Overlap, Text, Versions};
use crate::failure::Failure;

/// The part that a resource manages, unless the resource has its path to itself.
pub(super) fn declared_by(resource: &Resource) -> Option<Box<dyn Part + '_>> {
    match &*resource.desired {
        Desired::Block(block) => Some(Box::new(BlockPart::new(block, resource.reference.name()))),
        Desired::Setting(declared) => Some(setting::part(declared.key(), declared.value())),
        _ => None,
    }
}

/// A part as a checkpoint names it. The manifest may no longer declare the part by the time of the
/// rollback, so this holds all that is needed to find it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum SavedPart {
    Block { name: String, comment: String },
    Setting(SettingKey),
}

impl SavedPart {
    pub(super) fn of(resource: &Resource) -> Option<Self> {
        let name = resource.reference.name();
        match &*resource.desired {
            Desired::Block(block) => {
                Some(Self::Block { name: name.into(), comment: block.comment().into() })
            }
            Desired::Setting(setting) => Some(Self::Setting(setting.key())),
            _ => None,
        }
    }

    /// Tells the part from every other part of its file.
    pub(super) fn key(&self) -> String {
        match self {
            Self::Block { name, .. } => name.clone(),
            Self::Setting(key) => key.target_in("").name().into(),
        }
    }

    pub(super) fn to_part(&self) -> Result<Box<dyn Part + '_>, Failure> {
        match self {
            Self::Block { name, comment } => Ok(Box::new(BlockPart::undeclared(name, comment)?)),
            Self::Setting(key) => Ok(setting::part(key.clone(), None)),
        }
    }
}
