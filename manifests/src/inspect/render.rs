//! Shows resources as their host will get them, for people to read.

use serde::Serialize;
use serde_json::{Map, Value};

use crate::documents::{Reference, Refresh};
use crate::load::Manifest;
use crate::values::{Digest, SENSITIVE};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Rendered<'a> {
    #[serde(rename = "ref")]
    pub reference: &'a Reference,
    pub target: &'a str,
    pub requires: Vec<&'a Reference>,
    pub restart_on: Vec<&'a Reference>,
    pub reload_on: Vec<&'a Reference>,
    pub run_on: Vec<&'a Reference>,
    pub settle: Option<Value>,
    pub validate: Option<Value>,
    pub validate_command: Option<Value>,
    pub on_failure: Option<Value>,
    pub policy: Option<Value>,
    pub during: Option<Value>,
    pub reboot: Option<Value>,
    /// The fields. A `source` is shown as its digest, and a secret as its placeholder.
    pub desired: Map<String, Value>,
    /// This digest is never shown, because it would let a reader test guesses of sensitive content.
    #[serde(skip)]
    own_digest: Digest,
}

impl Rendered<'_> {
    /// Whether the two resources differ, even if only in content that is hidden.
    pub fn differs_from(&self, other: &Rendered<'_>) -> bool {
        fn edges<'a>(it: &Rendered<'a>) -> [Vec<&'a Reference>; 4] {
            [&it.requires, &it.restart_on, &it.reload_on, &it.run_on].map(Vec::clone)
        }
        self.own_digest != other.own_digest
            || self.policy != other.policy
            || self.during != other.during
            || self.reboot != other.reboot
            || edges(self) != edges(other)
    }
}

impl Manifest {
    /// Returns every resource in a readable form, in the order of a pass.
    pub fn render(&self) -> Vec<Rendered<'_>> {
        (0..self.resources().len()).map(|position| self.render_one(position)).collect()
    }

    pub(super) fn render_one(&self, position: usize) -> Rendered<'_> {
        let resources = self.resources();
        let resource = &resources[position];
        let edges = |refresh: Option<Refresh>| {
            let how = |at: usize| resources[at].refresh_of(position);
            let mut edges: Vec<_> = resource
                .requires
                .iter()
                .filter(|&&at| how(at) == refresh)
                .map(|&at| &resources[at].reference)
                .collect();
            edges.sort();
            edges
        };
        let mut desired = resource.desired.fields();
        let own_digest = Digest::of(&serde_json::to_vec(&desired).unwrap_or_default());
        let secrets = self.encrypted_secrets_of(resource).map(|(_, digest)| digest);
        let own_digest = Digest::of_all(secrets.chain([own_digest]));
        desired.remove("body");
        let envelope = resource.reference.kind.envelope();
        let mut beside = |key| envelope.contains(&key).then(|| desired.remove(key)).flatten();
        let [settle, validate, on_failure] = ["settle", "validate", "onFailure"].map(&mut beside);
        let validate_command = desired.remove("validateCommand");
        let validate_command = match validate_command {
            Some(command) if !envelope.contains(&"validate") => {
                desired.insert("validate".into(), command)
            }
            other => other,
        };
        let (run_on, restart_on) =
            match (resource.reference.kind.is_run_by_triggers(), edges(Some(Refresh::Restart))) {
                (true, triggers) => (triggers, Vec::new()),
                (false, triggers) => (Vec::new(), triggers),
            };
        resource.desired.make_readable(&mut desired);
        if let Some((field, value)) = resource.desired.content().map(|content| content.rendered()) {
            let is_hidden = desired.contains_key("sensitive") && field != "secretRef";
            desired.insert(field.into(), if is_hidden { SENSITIVE.into() } else { value });
        }
        Rendered {
            reference: &resources[position].reference,
            target: resources[position].target.name(),
            requires: edges(None),
            restart_on,
            run_on,
            reload_on: edges(Some(Refresh::Reload)),
            settle,
            validate,
            validate_command,
            on_failure,
            policy: resource.is_only_observed.then(|| "observe".into()),
            during: resource.waits_for_maintenance.then(|| "maintenance".into()),
            reboot: resource.needs_reboot.then(|| true.into()),
            desired,
            own_digest,
        }
    }
}
