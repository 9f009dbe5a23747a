//! `orphans`: what the configured source has left on this host.

use clap::Args;
use datum_manifests::{Catalog, Kind, Reference};
use datum_providers::Failure;
use serde_json::json;

use super::Context;
use crate::error::{Error, Exit};
use crate::orphans::{Existence, Record, look_for};
use crate::source::Snapshot;
use crate::state::StateDirectory;
use crate::view::{self, ProgressPrinter};

#[derive(Debug, Args)]
pub(crate) struct Orphans {
    /// Remove this resource from the list, but leave it on the host (can be repeated)
    #[arg(long, value_name = "REF", value_parser = Reference::of_any_type)]
    forget: Vec<Reference>,
}

pub(super) fn orphans(context: &Context, args: &Orphans) -> Result<Exit, Error> {
    let (state, mut warnings) = (StateDirectory::at(context.settings.state()?), Vec::new());
    if !args.forget.is_empty() {
        forget(&state, &args.forget, &mut warnings)?;
    }
    let mut orphans = Record::read(&state, false, &mut warnings)?.orphans;
    orphans.sort_by_cached_key(|it| (it.reference.to_string(), it.target.clone()));
    let needs_extensions = orphans.iter().any(|it| matches!(it.reference.kind(), Kind::Custom(_)));
    let catalog = if needs_extensions { accepted_catalog(context, &state)? } else { None };
    let found = look_for(&orphans, catalog.as_ref(), &context.settings.provider_options()?);
    let listed =
        Vec::from_iter(orphans.iter().zip(&found).filter_map(|(orphan, found)| match found {
            Existence::Exists => Some((orphan, None)),
            Existence::Unknown(reason) => Some((orphan, Some(reason.as_str()))),
            Existence::Gone => None,
        }));
    let entries = listed.iter().map(|(orphan, doubt)| {
        json!({"ref": orphan.reference, "target": orphan.target, "reason": doubt})
    });
    let result = json!({"format": 1, "error": null, "warnings": warnings, "orphans": Vec::from_iter(entries)});
    let forgotten = args
        .forget
        .iter()
        .map(|it| format!("forgot {}\n", datum_manifests::printable(&it.to_string())));
    context.show(&result, &warnings, || String::from_iter(forgotten) + &view::orphans(&listed))?;
    Ok(Exit::Done)
}

/// Only the accepted manifests may name a program to run.
fn accepted_catalog(context: &Context, state: &StateDirectory) -> Result<Option<Catalog>, Error> {
    let Some(snapshot) = Snapshot::read(state, false, &mut Vec::new())? else { return Ok(None) };
    let (path, options) = snapshot.location(state.path(), &context.settings.load_options()?);
    Ok(Some(Catalog::read(&path, &options)?))
}

fn forget(
    state: &StateDirectory,
    references: &[Reference],
    warnings: &mut Vec<String>,
) -> Result<(), Error> {
    let locked = super::pass::lock(state, &ProgressPrinter::new(), false)?;
    let mut record = Record::read(state, true, warnings)?;
    let is_listed = |wanted: &Reference| record.orphans.iter().any(|it| it.reference == *wanted);
    if let Some(unknown) = references.iter().find(|it| !is_listed(it)) {
        let failure = Failure::new(format!("{unknown} is not an orphan"));
        return Err(failure.help("`datum orphans` lists them").into());
    }
    record.orphans.retain(|it| !references.contains(&it.reference));
    Ok(record.save(&locked)?)
}
