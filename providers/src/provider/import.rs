//! Turns what a provider observes into what a manifest would declare.

use datum_manifests::{Resource, Value};

use super::{Observation, Provider};
use crate::failure::Failure;

/// A document that is being imported. It starts with every observed field that the type has.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Draft {
    pub fields: Vec<(&'static str, Value)>,
    pub content: Option<Attachment>,
    /// Notes that tell the user what the document leaves out.
    pub notes: Vec<String>,
}

/// A content file to be written beside the manifest.
#[derive(Debug)]
#[non_exhaustive]
pub struct Attachment {
    /// The field that refers to the file.
    pub field: &'static str,
    /// The path is relative, and contains no `..`.
    pub path: String,
    pub bytes: Vec<u8>,
    pub is_private: bool,
}

impl Draft {
    /// Returns `None` if the target doesn't exist. `is_named` says whether the user named it.
    pub fn of(
        provider: &dyn Provider,
        probe: &Resource,
        observed: &Observation,
        is_named: bool,
    ) -> Result<Option<Self>, Failure> {
        if !observed.exists {
            return Ok(None);
        }
        let held = |name: &&'static str| {
            Some((*name, observed.get(name).filter(|it| !it.is_opaque())?.clone()))
        };
        let fields = probe.reference.kind().field_names().iter().filter_map(held).collect();
        let mut draft = Self { fields, ..Self::default() };
        draft.leave_out_if("state", Value::text("present"));
        provider.import(probe, &mut draft, is_named).map(|()| Some(draft))
    }

    pub(crate) fn get(&self, field: &str) -> Option<&Value> {
        self.fields.iter().find(|(name, _)| *name == field).map(|(_, value)| value)
    }

    pub(crate) fn leave_out(&mut self, field: &str) {
        self.fields.retain(|(name, _)| *name != field);
    }

    /// Leaves out a field if it has its default value.
    pub(crate) fn leave_out_if(&mut self, field: &str, usual: Value) {
        self.fields.retain(|(name, value)| *name != field || *value != usual);
    }
}

/// Whether a type's targets can be found without their names. The answer is the same on every host.
pub fn can_list(kind: datum_manifests::Kind) -> bool {
    kind.can_be_listed()
}

pub(crate) fn unlisted() -> Failure {
    Failure::new("this type does not support listing").help("name each one to import")
}
