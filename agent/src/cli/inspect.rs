//! The commands that only read: they write nothing to the host and take no lock.

use datum_providers::{Providers, check_expectation};
use serde_json::json;

use super::Context;
use super::args;
use super::options::{Inspection, Manifests};
use super::origin::Origin;
use crate::engine::{self, Observations, Selection};
use crate::error::{Error, Exit};
use crate::state::StateDirectory;
use crate::view::{self, Purpose};

/// Runs `plan`. Without `planning`, it runs `diff`, which shows only the differences.
pub(super) fn plan(
    context: &Context,
    inspection: &Inspection,
    planning: Option<&args::Plan>,
) -> Result<Exit, Error> {
    let origin = Origin::of(context, &inspection.manifests)?;
    let manifest = origin.manifest(context)?;
    check_expectation(manifest.expectation())?;
    let mut options = context.settings.provider_options_for(&manifest)?;
    options.runs_checks = inspection.runs_checks();
    let providers = Providers::of_this_host(&manifest, &options);
    let mut warnings = Vec::new();
    let ledger = StateDirectory::at(options.state.clone()).ledger(&mut warnings)?;
    let (mut plan, purpose) = match planning {
        Some(args) => (
            engine::plan(
                &manifest,
                &providers,
                ledger,
                Selection::of(&manifest, &args.only.references)?,
            ),
            Purpose::Plan,
        ),
        None => (engine::differences(&manifest, &providers, ledger), Purpose::Diff),
    };
    plan.warnings.extend(warnings);
    plan.revision.clone_from(&origin.revision);
    if let Some(path) = planning.and_then(|args| args.out.as_ref()) {
        crate::saved_plan::save(&plan, path)?;
    }
    context.show(&plan, &plan.warnings, || view::plan(&plan, purpose, &manifest, &providers))?;
    Ok(match (&plan.error, plan.differs()) {
        (Some(_), _) => Exit::Failed,
        (None, true) => Exit::Differs,
        (None, false) => Exit::Done,
    })
}

pub(super) fn observe(context: &Context, inspection: &Inspection) -> Result<Exit, Error> {
    let origin = Origin::of(context, &inspection.manifests)?;
    let manifest = origin.manifest(context)?;
    let mut options = context.settings.provider_options_for(&manifest)?;
    options.runs_checks = inspection.runs_checks();
    let providers = Providers::of_this_host(&manifest, &options);
    let mut observations = Observations::new(manifest.resources(), &providers);
    observations.update(0..manifest.resources().len());
    let observed = view::ObservedHost::new(&manifest, &observations);
    context.show(&observed, &observed.warnings, || observed.text())?;
    Ok(if observed.error.is_some() { Exit::Failed } else { Exit::Done })
}

pub(super) fn validate(
    context: &Context,
    manifests: &Manifests,
    strict: bool,
    every_host: bool,
) -> Result<Exit, Error> {
    let origin = Origin::of_or_here(context, manifests)?;
    let catalog = origin.catalog()?;
    let found = catalog.validate(every_host);
    let sampled = context.note_samples(&[&catalog]);
    let found = found?;
    let warnings = found.warnings.total() - found.warnings.notes();
    let error = (strict && warnings > 0)
        .then(|| format!("{}, and --strict allows none", view::count(warnings, "warning")));
    let result = json!({
        "format": 1,
        "error": error,
        "hosts": found.hosts,
        "resources": found.resources,
        "sampledFacts": sampled,
        "diagnostics": view::diagnostics_json(&found.warnings),
    });
    context.show(&result, &[], || {
        view::err(&view::diagnostics(&found.warnings));
        match &error {
            Some(error) => {
                view::err(&view::error_line(error));
                String::new()
            }
            None => view::valid(found.hosts, found.resources, &found.warnings),
        }
    })?;
    Ok(if error.is_some() { Exit::Failed } else { Exit::Done })
}
