//! The commands that answer from the manifests alone: `render`, `explain` and `affected`.

use std::collections::{BTreeMap, BTreeSet};

use datum_manifests::{Catalog, Manifest, Reference};
use datum_providers::Failure;
use serde_json::json;

use super::Context;
use super::args::Affected;
use super::options::Manifests;
use super::origin::Origin;
use crate::error::{Error, Exit};
use crate::report;
use crate::view::{self, Difference};

pub(super) fn render(context: &Context, manifests: &Manifests) -> Result<Exit, Error> {
    let origin = Origin::of(context, manifests)?;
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
    let origin = Origin::of(context, manifests)?;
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

pub(super) fn affected(
    context: &Context,
    args: &Affected,
    only: Option<&str>,
) -> Result<Exit, Error> {
    if args.show_resources && only.is_none() {
        return Err(Failure::new("`--show-resources` is for one host")
            .help("name it with `--host`")
            .into());
    }
    let side = |revision: &str| Origin::at_revision(context, args.path(), revision, &args.vars);
    let (from, to) = (side(&args.from)?, side(&args.to)?);
    let (old, new) = (from.catalog()?, to.catalog()?);
    let (before, after) = (old.digests()?, new.digests()?);
    let sampled = context.note_samples(&[&old, &new]);
    let names: BTreeSet<_> = before
        .keys()
        .chain(after.keys())
        .filter(|name| only.is_none_or(|only| only == *name))
        .collect();
    if let Some(name) = only.filter(|_| names.is_empty()) {
        return Err(Failure::new(format!("neither revision has a Host named {name}")).into());
    }
    let difference = |name: &&String| {
        let change = match (before.get(*name), after.get(*name)) {
            (_, Some(None)) => "fails",
            (None, _) => "added",
            (_, None) => "removed",
            (then, now) if then != now => "changed",
            _ => return None,
        };
        let digests = [&before, &after].map(|side| side.get(*name).copied().flatten());
        Some(Difference { name: name.to_string(), change, digests: Some(digests) })
    };
    let hosts: Vec<_> = names.iter().filter_map(difference).collect();
    let resources = match only.filter(|_| args.show_resources) {
        // A host has no resources in a revision that lacks it, or in an older revision where it
        // fails.
        Some(name) => changed_resources(old.manifest().ok(), manifest_if_declared(&new, name)?),
        None => Vec::new(),
    };
    let failing: Vec<_> =
        hosts.iter().filter(|it| it.change == "fails").map(|it| it.name.as_str()).collect();
    let error = (!failing.is_empty())
        .then(|| format!("{} can't be resolved at {}", report::first_few(&failing), args.to));
    let result = json!({
        "format": 1,
        "error": error,
        "from": from.revision,
        "to": to.revision,
        "total": names.len(),
        "sampledFacts": sampled,
        "hosts": Vec::from_iter(hosts.iter().map(|it| it.json("host"))),
        "resources": Vec::from_iter(resources.iter().map(|it| it.json("ref"))),
    });
    context.show(&result, &[], || view::affected(&hosts, &resources, names.len()))?;
    Ok(if error.is_some() { Exit::Failed } else { Exit::Done })
}

fn manifest_if_declared(catalog: &Catalog, name: &str) -> Result<Option<Manifest>, Error> {
    Ok(catalog
        .hosts()
        .is_none_or(|hosts| hosts.contains(&name))
        .then(|| catalog.manifest())
        .transpose()?)
}

fn changed_resources(old: Option<Manifest>, new: Option<Manifest>) -> Vec<Difference> {
    let [before, after] = [&old, &new].map(|manifest| {
        BTreeMap::from_iter(manifest.iter().flat_map(Manifest::render).map(|it| (it.reference, it)))
    });
    let references: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let difference = |reference: &&Reference| {
        let change = match (before.get(reference), after.get(reference)) {
            (None, _) => "added",
            (_, None) => "removed",
            (Some(then), Some(now)) if then.differs_from(now) => "changed",
            _ => return None,
        };
        Some(Difference { name: reference.to_string(), change, digests: None })
    };
    references.into_iter().filter_map(difference).collect()
}
