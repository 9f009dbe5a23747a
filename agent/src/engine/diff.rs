//! Compares the declared fields with the observed fields. Everything in this file is pure.

use datum_manifests::{Refresh, Resource, Rule, Value};
use datum_providers::{Change, Observation, Operation};
use serde::Serialize;

use crate::report::Control;

/// These start the two errors that go on with [`Diff::describe`], and so with values from the host.
pub(crate) const NOT_AS_APPLIED: &str = "the change was made without an error, but";
pub(crate) const UNDONE: &str = "it was undone later in the pass";

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FieldChange {
    pub(crate) field_path: &'static str,
    pub(crate) prev_value: Option<Value>,
    pub(crate) new_value: Value,
    /// It can't be changed in place, so it is reported and left.
    pub(crate) must_recreate: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Diff {
    pub(super) operation: Option<Operation>,
    pub(super) changes: Vec<FieldChange>,
    pub(super) unchanged: Vec<&'static str>,
    pub(super) unknown: Vec<(&'static str, String)>,
    pub(super) refresh: Option<Refresh>,
    /// Whether carrying it out is a change that `restartOn` and `reloadOn` answer to.
    pub(super) triggers: bool,
}

impl Diff {
    pub(super) fn new(resource: &Resource, observed: &Observation) -> Self {
        let mut diff = Self::default();
        if observed.is_exempt {
            diff.unchanged.extend(resource.desired.wants().iter().map(|want| want.field));
            return diff;
        }
        let declared = resource.desired.wants().into_iter().map(|want| (want, true));
        for (want, is_declared) in
            declared.chain(observed.implied.iter().map(|want| (want.clone(), false)))
        {
            if let Some(unknown) = observed.unknown.iter().find(|(field, _)| *field == want.field) {
                diff.unknown.push(unknown.clone());
                continue;
            }
            let held = observed.get(want.field);
            if held.is_some_and(|held| want.is_met_by(held)) {
                diff.unchanged.extend(is_declared.then_some(want.field));
                continue;
            }
            let must_recreate = want.rule == Rule::Fixed && observed.exists;
            diff.triggers |= is_declared && !must_recreate;
            let new_value = match (want.rule, want.value, held) {
                (Rule::AtLeast, Value::Set(wanted), Some(Value::Set(held))) => {
                    Value::Set(&wanted | held)
                }
                (_, value, _) => value,
            };
            let prev_value = held.filter(|_| observed.exists).cloned();
            diff.changes.push(FieldChange {
                field_path: want.field,
                prev_value,
                new_value,
                must_recreate,
            });
        }
        diff.operation = diff.changes.iter().any(|change| !change.must_recreate).then(|| {
            match (resource.desired.is_absent(), observed.exists) {
                (true, _) => Operation::Remove,
                (false, false) => Operation::Create,
                (false, true) => Operation::Update,
            }
        });
        diff
    }

    /// A restart alone is an update.
    pub(super) fn with_refresh(mut self, refresh: Option<Refresh>) -> Self {
        if refresh.is_some() {
            (self.refresh, self.triggers) = (refresh, true);
            self.operation = self.operation.or(Some(Operation::Update));
        }
        self
    }

    pub(super) fn differs(&self) -> bool {
        self.operation.is_some() || !self.changes.is_empty()
    }

    pub(super) fn fields(&self) -> impl Iterator<Item = &'static str> {
        self.changes.iter().map(|change| change.field_path)
    }

    pub(super) fn changes_state(&self) -> bool {
        self.fields().any(|field| field == "state")
    }

    pub(super) fn change<'a>(&self, resource: &'a Resource) -> Option<Change<'a>> {
        let fields = self.changes.iter().filter(|change| !change.must_recreate);
        Some(Change::new(
            resource,
            self.operation?,
            fields.map(|it| it.field_path).collect(),
            self.refresh,
        ))
    }

    pub(super) fn control(&self, resource: &Resource) -> Option<Control> {
        let moved = resource.desired.runs().filter(|_| self.changes_state());
        let kind = resource.reference.kind();
        (self.refresh.map(|refresh| Control::of_refresh(refresh, kind)))
            .or(moved.map(|runs| if runs { Control::Start } else { Control::Stop }))
            .or(self.operation.filter(|_| kind.is_run_by_triggers()).map(|_| Control::Run))
    }

    /// The provider's warnings, and the declared fields that can't be checked.
    pub(super) fn warnings(&self, resource: &Resource, observed: &Observation) -> Vec<String> {
        let unknown =
            self.unknown.iter().map(|(field, why)| format!("`{field}` is unknown: {why}"));
        let all = observed.warnings.iter().cloned().chain(unknown);
        all.map(|warning| format!("{}: {warning}", resource.reference)).collect()
    }

    /// Says in a few words what is wrong.
    pub(super) fn describe(&self) -> Option<String> {
        let field = |change: &FieldChange| {
            let name = change.field_path;
            match (&change.prev_value, &change.new_value) {
                (Some(held @ Value::Differences(_)), _) => format!("{name} differ: {held}"),
                (None, _) | (_, Value::Content(_) | Value::Sensitive { .. }) => {
                    format!("{name} differs")
                }
                (Some(held), Value::Set(none)) if none.is_empty() => {
                    format!("{name} has {held} to remove")
                }
                (Some(held), wanted) if change.must_recreate => {
                    format!("{name} is {held}, not {wanted}, and is never changed")
                }
                (Some(held), wanted) => format!("{name} is {held}, not {wanted}"),
            }
        };
        match self.operation {
            Some(Operation::Create) => Some("it is missing".into()),
            Some(Operation::Remove) => Some("it is declared absent".into()),
            _ if self.changes.is_empty() => None,
            _ => Some(self.changes.iter().map(field).collect::<Vec<_>>().join("; ")),
        }
    }

    /// Says in a few words what an update did.
    pub(super) fn summarise(&self) -> Option<String> {
        let field = |change: &FieldChange| match (&change.prev_value, &change.new_value) {
            (None, _) | (_, Value::Content(_) | Value::Sensitive { .. }) => {
                change.field_path.to_owned()
            }
            (Some(held @ Value::Differences(_)), _) => format!("{} {held}", change.field_path),
            (Some(held), Value::Set(none)) if none.is_empty() => {
                format!("{} removed {held}", change.field_path)
            }
            (Some(held), wanted) => format!("{} {held} -> {wanted}", change.field_path),
        };
        let done: Vec<_> =
            self.changes.iter().filter(|change| !change.must_recreate).map(field).collect();
        (self.operation == Some(Operation::Update) && !done.is_empty()).then(|| done.join(", "))
    }
}

/// Joins the reasons that are present.
pub(super) fn reasons(all: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    all.into_iter().flatten().reduce(|first, second| {
        if first.contains(&second) { first } else { format!("{first}; {second}") }
    })
}
