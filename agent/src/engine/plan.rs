//! What a pass would do, as `plan` and `diff` show it. The fields are public JSON keys.

use datum_providers::record::Format;
use serde::Serialize;

use super::diff::FieldChange;
use crate::report::{Action, Control, Owed};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Plan {
    pub(super) format: Format,
    pub(crate) host: String,
    pub(crate) revision: Option<String>,
    pub(super) manifest: String,
    pub(crate) error: Option<String>,
    pub(crate) warnings: Vec<String>,
    pub(crate) owed: Vec<Owed>,
    pub(crate) resources: Vec<Step>,
    /// Whether an earlier pass has left a rollback or a follow-up to finish.
    #[serde(skip)]
    pub(super) has_unfinished_work: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Step {
    /// The resource's position in the manifest.
    #[serde(skip)]
    pub(crate) index: usize,
    #[serde(rename = "ref")]
    pub(crate) reference: String,
    pub(crate) target: String,
    pub(super) provider: Option<&'static str>,
    pub(crate) action: Action,
    pub(crate) operation: Option<Control>,
    pub(crate) reason: Option<String>,
    /// The part of the reason that the fields don't show.
    #[serde(skip)]
    pub(crate) cause: Option<String>,
    /// Why the change would be refused, or why the resource couldn't be observed.
    pub(crate) error: Option<String>,
    pub(crate) notes: Vec<String>,
    /// Why it may well fail, where that can't be known yet.
    pub(crate) doubts: Vec<String>,
    pub(super) requires: Vec<String>,
    pub(crate) modified_fields: Vec<FieldChange>,
    pub(crate) new_fields: Vec<FieldChange>,
    pub(super) removed_fields: Vec<&'static str>,
    pub(super) unchanged_fields: Vec<&'static str>,
    pub(crate) computed_fields: Vec<&'static str>,
    pub(crate) known_on_apply_fields: Vec<&'static str>,
    pub(super) unknown_fields: Vec<&'static str>,
    /// Whether the pass would report the resource as drifted, which its fields may not show.
    #[serde(skip)]
    pub(super) is_left_different: bool,
}

impl Step {
    pub(crate) fn differs(&self) -> bool {
        self.action.is_change()
            || self.is_left_different
            || !self.modified_fields.is_empty()
            || !self.new_fields.is_empty()
    }

    /// Whether none of the declared fields could be observed.
    pub(crate) fn is_wholly_unknown(&self) -> bool {
        !self.unknown_fields.is_empty() && self.unchanged_fields.is_empty()
    }

    pub(super) fn skip(&mut self, reason: String) {
        (self.action, self.reason, self.cause) = (Action::Skip, Some(reason.clone()), Some(reason));
    }
}

impl Plan {
    pub(crate) fn differs(&self) -> bool {
        self.has_unfinished_work || self.resources.iter().any(Step::differs)
    }
}
