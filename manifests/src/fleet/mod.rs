//! Fleet, Host and Layer: the documents that say which resources a host gets.

mod dialect;
mod document;
mod host;
mod host_list;
mod inputs;
mod layer;
pub(crate) mod vars;

use std::collections::BTreeMap;

use glob::{MatchOptions, Pattern};
use serde::Deserialize;

pub(crate) use self::dialect::Dialect;
pub(crate) use self::document::{FleetDocument, TYPES};
pub use self::host::Expectation;
pub(crate) use self::host::{Host, Labels};
pub(crate) use self::host_list::HostList;
use self::inputs::Input;
pub(crate) use self::layer::Layer;
use crate::diagnostic::{Diagnostic, quoted};
use crate::values::{Invalid, PublicKey, schema_of};

/// Returns the schemas of the three types, in the order of [`TYPES`].
pub(crate) fn schemas() -> [serde_json::Value; 3] {
    let mut all = [schema_of::<FleetFields>(), schema_of::<Host>(), schema_of::<layer::Fields>()];
    let description = "Any YAML, for placeholders and templates. Layers merge by precedence, and the Host's go last.";
    let computed = "Like `vars`, but their text is Jinja, which is evaluated after the merge.";
    let facts =
        "Facts to assume when the manifests are checked. A pass uses the host's real facts.";
    let facts = serde_json::json!({
        "type": "object",
        "description": facts,
        "propertyNames": {"enum": crate::facts::NAMES},
    });
    for schema in &mut all[1..] {
        schema["properties"]["facts"] = facts.clone();
        schema["properties"]["computed"] =
            serde_json::json!({"type": "object", "description": computed});
        schema["properties"]["vars"] =
            serde_json::json!({"type": "object", "description": description});
    }
    all
}

/// Marks the root of a fleet.
#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct FleetFields {
    /// Patterns of files that aren't manifests.
    exclude: Vec<String>,
    /// The labels that hosts have, and what each may be.
    inputs: BTreeMap<String, Input>,
    /// With `ansible`, a `*.j2` sees bare variable names and follows Ansible's rules.
    jinja: Dialect,
    /// The public keys of the maintainers. Every encrypted secret is encrypted to them too.
    #[schemars(with = "Vec<String>")]
    secret_keys: Vec<PublicKey>,
}

/// The document that marks the root.
#[derive(Debug, Default)]
pub(crate) struct Fleet {
    exclude: Vec<Pattern>,
    inputs: BTreeMap<String, Input>,
    pub(crate) dialect: Dialect,
    pub(crate) secret_keys: Vec<PublicKey>,
}

impl Fleet {
    pub(crate) fn read(document: &FleetDocument, errors: &mut Vec<Diagnostic>) -> Self {
        let FleetFields { exclude, inputs, jinja, secret_keys } =
            document.fields(errors).unwrap_or_default();
        let mut patterns = Vec::new();
        for written in exclude {
            let normal = written.trim_start_matches("./").trim_matches('/');
            // As in .gitignore, a pattern without a `/` matches at any depth.
            let anywhere = if written.trim_end_matches('/').contains('/') { "" } else { "**/" };
            match Pattern::new(&format!("{anywhere}{normal}")) {
                Ok(pattern) => patterns.push(pattern),
                Err(error) => errors.push(
                    (document.span_of(&["exclude"]).find(&written))
                        .error(format!(
                            "{} is not a valid pattern: {}",
                            quoted(&written),
                            error.msg
                        ))
                        .with_help("use `*`, `?`, `[a-z]`, and `**` for any number of directories"),
                ),
            }
        }
        for (name, input) in &inputs {
            let span = document.span_of(&["inputs", name]);
            errors.extend(host::check_label_name(name).err().map(|invalid| invalid.at(span)));
            errors.extend(input.check_default(name).err().map(|invalid| invalid.at(span)));
        }
        Self { exclude: patterns, inputs, dialect: jinja, secret_keys }
    }

    pub(crate) fn check_label(&self, label: &str, value: &str) -> Result<(), Invalid> {
        self.inputs.get(label).map_or(Ok(()), |input| input.check(label, value))
    }

    /// Whether `exclude` matches a path, which is relative to the root, or a directory above the
    /// path.
    pub(crate) fn excludes(&self, path: &std::path::Path) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        path.ancestors()
            .any(|part| self.exclude.iter().any(|it| it.matches_path_with(part, options)))
    }
}
