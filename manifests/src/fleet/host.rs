//! Reads Host documents.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Fleet, FleetDocument};
use crate::diagnostic::Diagnostic;
use crate::values::{Invalid, PublicKey, check_name};
use crate::yaml::Node;

pub(crate) type Labels = BTreeMap<String, String>;

/// The system that a host must run before a pass may change it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Expectation {
    /// `ID` in os-release.
    pub os: Option<String>,
    /// `VERSION_ID` in os-release.
    pub version: Option<String>,
    /// `VERSION_CODENAME` in os-release.
    pub codename: Option<String>,
    /// The architecture, as `uname -m` prints it.
    pub arch: Option<String>,
}

/// One machine of a fleet, or a pool of machines.
#[derive(Clone, Debug, Default, Deserialize, schemars::JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Host {
    #[serde(skip)]
    pub(crate) name: String,
    /// The labels by which layers select this host.
    pub(crate) labels: Labels,
    #[serde(skip)]
    pub(crate) vars: Option<Node>,
    #[serde(skip)]
    pub(crate) facts: Option<Node>,
    pub(crate) expect: Expectation,
    /// A glob, such as `web-*`. The Host stands for each matching name that has no Host of its own.
    pub(crate) pattern: Option<String>,
    /// The age or ed25519 ssh key that this host's secrets are encrypted to.
    #[schemars(with = "Option<String>")]
    pub(crate) public_key: Option<PublicKey>,
}

pub(super) fn check_label_name(name: &str) -> Result<(), Invalid> {
    if name.starts_with("datum/") {
        return Err(Invalid::new(
            name,
            "is reserved",
            "labels that start with `datum/` are set by datum",
        ));
    }
    check_name(name, "/")
}

impl Host {
    /// Reads a Host's fields. This waits until the host is resolved, so that an error in one Host
    /// doesn't stop the others.
    pub(crate) fn read(document: &FleetDocument, fleet: &Fleet) -> Result<Self, Vec<Diagnostic>> {
        let mut errors = Vec::new();
        let Some(mut host) = document.fields::<Self>(&mut errors) else { return Err(errors) };
        for (name, value) in &host.labels {
            let checked = check_label_name(name).and(fleet.check_label(name, value));
            errors.extend(
                checked.err().map(|invalid| invalid.at(document.span_of(&["labels", name]))),
            );
        }
        for (name, input) in &fleet.inputs {
            match &input.default {
                _ if host.labels.contains_key(name) => {}
                Some(default) => drop(host.labels.insert(name.clone(), default.clone())),
                None if input.required => {
                    let meaning =
                        input.description.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
                    errors.push(
                        (document.span.error(format!("this Host lacks the label `{name}`")))
                            .with_help(format!("the Fleet's `inputs` require it{meaning}")),
                    );
                }
                None => {}
            }
        }
        if let Some(pattern) = &host.pattern
            && let Err(error) = glob::Pattern::new(pattern)
        {
            let fault = format!("is not a valid pattern: {}", error.msg);
            let invalid = Invalid::new(pattern, &fault, "use `*`, `?` and `[a-z]`");
            errors.push(invalid.at(document.span_of(&["pattern"])));
        }
        host.vars = document.read_vars(&mut errors);
        host.facts = document.read_facts(&mut errors);
        host.name.clone_from(&document.name);
        // The members of a pool share this label, so they get the layers that `validate` checked.
        host.labels.insert("datum/host".into(), document.name.clone());
        if errors.is_empty() { Ok(host) } else { Err(errors) }
    }
}
