//! Lets the agent look for a target after its resource has left the manifests.

use serde_json::{Map, Value as Json};

use crate::documents::Reference;
use crate::load::Catalog;
use crate::resolve::Resource;
use crate::types::{Desired, Kind};
use crate::values::{Digest, Target};

/// The fields that name a target, apart from a type's `key_fields`.
const NAMING_FIELDS: [&str; 5] = ["path", "package", "id", "name", "device"];

impl Resource {
    /// Whether the resource puts something on a host that stays when the resource is deleted.
    pub fn leaves_something_behind(&self) -> bool {
        !self.is_only_observed && !self.desired.is_absent() && self.reference.kind != Kind::Command
    }

    /// Returns the fields that [`Self::left_behind`] needs. They hold no content and no secret.
    pub fn identifying_fields(&self) -> Map<String, Json> {
        let keys = self.reference.kind.key_fields();
        match (&*self.desired, &self.target) {
            // Only the extension knows which of its fields identify the target.
            (Desired::Custom(custom), _) => custom.fields().clone(),
            (_, Target::Path(path)) if self.reference.kind.target_field() == Some("path") => {
                Map::from_iter([("path".into(), path.as_str().into())])
            }
            (desired, _) => {
                let mut fields = desired.fields();
                fields.retain(|name, _| {
                    name != "validate"
                        && (NAMING_FIELDS.contains(&&**name) || keys.contains(&&**name))
                });
                fields
            }
        }
    }

    /// Returns a digest of the reference and the declared fields, without the dependencies.
    pub fn declaration_digest(&self) -> Digest {
        Digest::of(
            &serde_json::to_vec(&(&self.reference, self.desired.fields())).unwrap_or_default(),
        )
    }

    /// Returns a resource with which a provider can tell whether a target still exists. A type that
    /// an Extension declares needs the `catalog` that has that Extension.
    pub fn left_behind(
        reference: &Reference,
        mut fields: Map<String, Json>,
        catalog: Option<&Catalog>,
    ) -> Result<Self, String> {
        let kind = reference.kind;
        // An absent resource needs no content, and no field beyond those that identify it.
        if kind.field_names().contains(&"state") && kind != Kind::Service || kind.is_custom() {
            fields.insert("state".into(), "absent".into());
        }
        if kind.is_custom() {
            let found = catalog.and_then(|catalog| catalog.extensions.desired(kind, fields));
            let gone = || format!("the manifests no longer have the Extension {kind}");
            let (kind, desired) = found.ok_or_else(gone)?;
            let desired = desired.map_err(|error| error.to_string())?;
            return Ok(Self::new(Reference { kind, name: reference.name.clone() }, desired));
        }
        let mut all: Map<_, _> = serde_json::from_str(kind.probe()).unwrap_or_default();
        all.extend(fields);
        let desired = kind.read_json(all.into()).map_err(|error| error.to_string())?;
        Ok(Self::new(reference.clone(), desired))
    }
}

impl Kind {
    fn is_custom(self) -> bool {
        matches!(self, Self::Custom(_))
    }
}
