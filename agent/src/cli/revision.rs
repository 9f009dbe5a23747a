//! `revision` and `revision reset`.

use datum_manifests::printable;
use serde_json::json;

use super::Context;
use crate::error::{Error, Exit};
use crate::source::{Snapshot, provisioned};
use crate::state::StateDirectory;
use crate::view::ProgressPrinter;

pub(super) fn show(context: &Context) -> Result<Exit, Error> {
    let mut warnings = Vec::new();
    let state = StateDirectory::at(context.settings.state()?);
    let snapshot = Snapshot::read(&state, false, &mut warnings)?;
    let revision = snapshot.as_ref().map(|snapshot| &snapshot.revision);
    let baseline = snapshot.as_ref().is_some_and(|snapshot| snapshot.baseline);
    let provisioned = if baseline { None } else { provisioned::read(&state)? };
    let result = json!({
        "format": 1,
        "error": null,
        "warnings": warnings,
        "revision": revision.map(|it| &it.id),
        "time": revision.map(|it| it.time),
        "signer": revision.and_then(|it| it.signer.as_ref()),
        "baseline": baseline || provisioned.is_some(),
        "provisioned": provisioned,
    });
    context.show(&result, &warnings, || {
        if let Some(id) = provisioned.as_ref().filter(|_| context.settings.git.require_descendant) {
            return format!(
                "no commit has been accepted yet\n  the first has to descend from {id}\n"
            );
        }
        let Some(revision) = revision else { return "no revision has been accepted yet\n".into() };
        let signer = revision
            .signer
            .as_ref()
            .map(|key| format!(", signed by {}", printable(key)))
            .unwrap_or_default();
        let next = match baseline && context.settings.git.require_descendant {
            true => "the next revision has to descend from it",
            false => "the next revision doesn't have to descend from this revision",
        };
        format!("{}\n  of {:.0}{signer}\n  {next}\n", printable(&revision.id), revision.time)
    })?;
    Ok(Exit::Done)
}

/// The manifests stay in force until another revision has been verified.
pub(super) fn reset(context: &Context) -> Result<Exit, Error> {
    let state = super::pass::lock(
        &StateDirectory::at(context.settings.state()?),
        &ProgressPrinter::new(),
        false,
    )?;
    provisioned::remove(&state)?;
    if let Some(mut snapshot) = Snapshot::read(state.directory(), false, &mut Vec::new())? {
        snapshot.baseline = false;
        snapshot.save(&state)?;
    }
    // The lock is still held, or the agent's next revision might be shown instead.
    show(context)
}
