//! Reads facts from files: the output of `datum facts --json`, and a host's own data.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::NAMES;
use crate::diagnostic::{Diagnostic, Diagnostics, Span, quoted, suggest};
use crate::yaml::{self, Data};

/// Facts that stand in for those of every host. The file may leave any of them out.
#[derive(Clone, Debug)]
pub struct FactFile(pub(super) Arc<Data>);

impl FactFile {
    /// Reads a file that has the facts under the key `facts`.
    pub fn open(path: &Path) -> Result<Self, Diagnostics> {
        let error = |message: String, help: &str| {
            Diagnostic::in_file(&path.display().to_string(), message).with_help(help)
        };
        let whole = read_data_file(path)?;
        let facts = whole["facts"].as_object().ok_or_else(|| {
            error("this file has no `facts`".into(), "make it with `datum facts --json` on a host")
        })?;
        if let Some(name) = facts.keys().find(|name| !NAMES.contains(&name.as_str())) {
            return Err(
                error(format!("{} is not a fact", quoted(name)), &suggest(name, NAMES)).into()
            );
        }
        Ok(Self(Arc::new(Data::from(&whole["facts"]))))
    }
}

/// Reads a file as YAML if its name ends in `.yaml` or `.yml`, and otherwise as JSON.
pub fn read_data_file(path: &Path) -> Result<Value, Diagnostics> {
    let source = yaml::read_source(path, path.display().to_string())?;
    if !path.extension().is_some_and(|it| it == "yaml" || it == "yml") {
        return serde_json::from_str(&source.text).map_err(|error| {
            let lines = source.text.split_inclusive('\n').take(error.line().saturating_sub(1));
            let span = Span::new(&source, lines.map(str::len).sum(), 0);
            span.error(format!("this is not JSON: {error}")).with_help("correct the file").into()
        });
    }
    let mut errors = Vec::new();
    let documents = yaml::parse(&source, &mut errors).0;
    errors.extend(documents.get(1).map(|second| {
        second
            .span
            .error("this file must contain only one YAML document")
            .with_help("remove the `---` above")
    }));
    match errors.is_empty() {
        true => Ok(documents.first().map_or(Value::Null, |node| Data::from(node).to_json())),
        false => Err(Diagnostics::new(errors)),
    }
}
