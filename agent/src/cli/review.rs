//! The commands that show one host's manifests: `render` and `explain`.

use datum_manifests::Reference;
use serde_json::json;

use super::Context;
use super::options::Manifests;
use super::origin::Origin;
use crate::error::{Error, Exit};
use crate::view;

pub(super) fn render(context: &Context, manifests: &Manifests) -> Result<Exit, Error> {
    let origin = Origin::of_or_here(context, manifests)?;
    let (manifest, sampled) = origin.manifest_and_samples(context)?;
    let resources = manifest.render();
    let result = json!({
        "format": 1,
        "error": null,
        "host": manifest.host(),
        "revision": origin.revision,
        "manifest": manifest.digest(),
        "labels": manifest.labels(),
        "expect": manifest.expectation(),
        "resources": resources,
        "sampledFacts": sampled,
    });
    context.show(&result, &[], || view::rendering(&manifest, &resources))?;
    Ok(Exit::Done)
}

pub(super) fn explain(
    context: &Context,
    reference: &Reference,
    manifests: &Manifests,
) -> Result<Exit, Error> {
    let origin = Origin::of_or_here(context, manifests)?;
    let catalog = origin.catalog()?;
    let explanation = catalog.explain(reference);
    let sampled = context.note_samples(&[&catalog]);
    let explanation = explanation?;
    let mut result = json!(explanation);
    result["sampledFacts"] = json!(sampled);
    (result["format"], result["error"]) = (json!(1), json!(null));
    context.show(&result, &[], || view::explanation(&explanation))?;
    Ok(Exit::Done)
}
