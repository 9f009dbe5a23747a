//! Saved plans: `plan --out` writes one, and `converge --expect` goes on only if it still holds.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::Path;

use datum_providers::Failure;
use datum_providers::record::{self, Format, Found};
use serde::Deserialize;
use serde_json::Value;

use crate::engine::Plan;

/// The parts of a plan that an approval covers. The rest of the plan's JSON may differ.
#[derive(Deserialize)]
pub(crate) struct SavedPlan {
    #[serde(rename = "format")]
    _format: Format,
    manifest: String,
    resources: Vec<Step>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Step {
    #[serde(rename = "ref")]
    reference: String,
    action: String,
    operation: Option<String>,
    modified_fields: Vec<Field>,
    new_fields: Vec<Field>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Field {
    field_path: String,
    prev_value: Value,
    new_value: Value,
}

/// Writes the plan atomically. Only its owner may read the file, because a plan describes the host.
pub(crate) fn save(plan: &Plan, path: &Path) -> Result<(), Failure> {
    let holds_something = path.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() > 0);
    if holds_something && SavedPlan::read(path).is_err() {
        return Err(Failure::new(format!("{} exists, and is not a saved plan", path.display()))
            .help("give `--out` another name"));
    }
    let attempt = || -> std::io::Result<()> {
        let text = serde_json::to_string_pretty(plan)? + "\n";
        // A rename would replace /dev/stdout with a regular file.
        if path.symlink_metadata().is_ok_and(|it| !it.is_file()) {
            return std::fs::write(path, text);
        }
        let mut staged =
            tempfile::NamedTempFile::new_in(Path::new(".").join(path).with_file_name(""))?;
        staged.write_all(text.as_bytes())?;
        Ok(staged.persist(path).map(drop)?)
    };
    attempt().map_err(|error| Failure::io_at("write the plan to", path, error))
}

impl Step {
    fn fields(&self) -> impl Iterator<Item = &Field> {
        self.modified_fields.iter().chain(&self.new_fields)
    }

    fn is_idle(&self) -> bool {
        self.action == "none" && self.fields().next().is_none()
    }

    fn describe(step: Option<&&Self>) -> String {
        let Some(step) = step else { return "nothing".into() };
        let text = |value: &Value| match value.as_str() {
            Some(digest) if digest.starts_with("sha256:") => format!("{digest:.19}"),
            Some(text) => text.into(),
            None => value.to_string(),
        };
        let field = |it: &Field| match &it.prev_value {
            Value::Null => format!(", {} {}", it.field_path, text(&it.new_value)),
            old => format!(", {} {} -> {}", it.field_path, text(old), text(&it.new_value)),
        };
        step.operation.as_ref().unwrap_or(&step.action).clone()
            + &step.fields().map(field).collect::<String>()
    }
}

impl SavedPlan {
    pub(crate) fn read(path: &Path) -> Result<Self, Failure> {
        let why = match record::read(path)? {
            Found::Record(approved) => return Ok(approved),
            Found::Nothing => "it does not exist".into(),
            Found::Corrupt(why) => why,
        };
        Err(Failure::new(format!("{} is not a saved plan: {why}", path.display()))
            .help("write one with `datum plan --out FILE`"))
    }

    fn changing_steps(&self) -> BTreeMap<&str, &Step> {
        self.resources
            .iter()
            .filter(|step| !step.is_idle())
            .map(|it| (&*it.reference, it))
            .collect()
    }

    /// Returns an error that lists every difference between this plan and a fresh one.
    pub(crate) fn check(&self, fresh: &Plan) -> Result<(), Failure> {
        let fresh: Self =
            serde_json::to_value(fresh).and_then(serde_json::from_value).map_err(Failure::new)?;
        let mut lines = String::new();
        if fresh.manifest != self.manifest {
            lines += &format!(
                "\nthe manifest was {:.19}, and is now {:.19}",
                self.manifest, fresh.manifest
            );
        }
        let (then, now) = (self.changing_steps(), fresh.changing_steps());
        for reference in BTreeSet::from_iter(then.keys().chain(now.keys())) {
            let [then, now] = [then.get(reference), now.get(reference)];
            if then != now {
                let [then, now] = [then, now].map(Step::describe);
                lines += &format!("\n{reference}\n  approved: {then}\n  now:      {now}");
            }
        }
        if lines.is_empty() {
            return Ok(());
        }
        Err(Failure::new(format!(
            "the plan is no longer the one that was approved, so nothing was changed{lines}"
        ))
        .help(
            "save and review a new plan with `datum plan --out FILE`, using the same PATH and \
             options",
        ))
    }
}
