//! The output of `observe`, which shows what the host holds and compares nothing.

use std::collections::BTreeMap;

use datum_manifests::{Manifest, Value};
use datum_providers::record::Format;
use serde::Serialize;

use super::table::{self, Row};
use super::{DIM, PLAIN, RED, count};
use crate::engine::{ObservationResult, Observations};
use crate::report;

#[derive(Serialize)]
pub(crate) struct ObservedHost<'a> {
    format: Format,
    host: &'a str,
    pub(crate) error: Option<String>,
    pub(crate) warnings: Vec<String>,
    resources: Vec<ObservedResource<'a>>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct ObservedResource<'a> {
    #[serde(rename = "ref")]
    reference: String,
    target: &'a str,
    provider: Option<&'static str>,
    /// This is null if the resource couldn't be observed.
    exists: Option<bool>,
    fields: BTreeMap<&'static str, &'a Value>,
    unknown_fields: Vec<&'static str>,
    reason: Option<&'a str>,
    error: Option<String>,
}

impl<'a> ObservedHost<'a> {
    pub(crate) fn new(manifest: &'a Manifest, observations: &'a Observations<'_>) -> Self {
        let (mut resources, mut warnings) = (Vec::new(), Vec::new());
        for (index, resource) in manifest.resources().iter().enumerate() {
            let mut entry = ObservedResource {
                reference: resource.reference.to_string(),
                target: resource.target.name(),
                provider: observations.provider(index).map(|provider| provider.name()),
                ..ObservedResource::default()
            };
            match observations.result(index) {
                ObservationResult::Unserved(reason) => entry.reason = Some(reason),
                ObservationResult::Failed(failure) => entry.error = Some(failure.to_string()),
                ObservationResult::Seen(observed) => {
                    entry.exists = Some(observed.exists);
                    entry.fields =
                        observed.fields.iter().map(|(name, value)| (*name, value)).collect();
                    entry.unknown_fields = observed.unknown.iter().map(|(name, _)| *name).collect();
                    warnings.extend(
                        observed.warnings.iter().map(|it| format!("{}: {it}", resource.reference)),
                    );
                }
            }
            resources.push(entry);
        }
        let failed: Vec<_> =
            resources.iter().filter(|it| it.error.is_some()).map(|it| &*it.reference).collect();
        let error = (!failed.is_empty())
            .then(|| format!("{} could not be observed", report::first_few(&failed)));
        Self { format: Format, host: manifest.host(), error, warnings, resources }
    }

    pub(crate) fn text(&self) -> String {
        let rows: Vec<_> = self.resources.iter().map(ObservedResource::row).collect();
        let host = datum_manifests::printable(self.host);
        format!("{}{} on {host}\n", table::render(&rows), count(rows.len(), "resource"))
    }
}

impl ObservedResource<'_> {
    fn row(&self) -> Row {
        let (style, state) = match self.fields.get("state") {
            Some(state) => (if self.exists == Some(true) { PLAIN } else { DIM }, state.to_string()),
            None if self.error.is_some() => (RED, "error".into()),
            None => (DIM, "skipped".into()),
        };
        let mut row = Row::new(style, &state, &self.reference, self.target);
        let held = self
            .fields
            .iter()
            .filter(|(name, _)| **name != "state")
            .map(|(name, value)| format!("{name} {value}"));
        let fields: Vec<_> =
            held.chain(self.unknown_fields.iter().map(|name| format!("{name} unknown"))).collect();
        row.remark(self.reason.unwrap_or(&fields.join(", ")));
        row.detail(RED, self.error.as_deref().unwrap_or_default());
        row
    }
}
