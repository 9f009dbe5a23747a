//! The commands that help to write manifests: `import`, `types`, `schema` and `graph`.

use std::path::PathBuf;

use clap::Args;
use datum_manifests::{Kind, Manifest};
use datum_providers::Providers;
use datum_providers::import::can_list;
use serde_json::json;

use super::Context;
use super::options::{AssumedFacts, Manifests};
use super::origin::Origin;
use crate::error::{Error, Exit};
use crate::import::{self, ImportRequest};
use crate::view::{self, GraphFormat};

#[derive(Debug, Args)]
pub(crate) struct Import {
    /// Such as Package or File; `datum types` lists them
    #[arg(value_name = "TYPE", value_parser = kind)]
    kind: Kind,
    /// Names, or absolute paths [default: those worth having, where the type can be listed]
    #[arg(value_name = "TARGET")]
    targets: Vec<String>,
    /// The directory to add the manifests to [default: only list what would be imported]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Declare a TARGET that doesn't exist absent
    #[arg(long, requires = "targets")]
    absent: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Graph {
    #[command(flatten)]
    manifests: Manifests,
    #[arg(long, default_value = "dot")]
    format: GraphFormat,
    #[command(flatten)]
    pub(crate) facts: AssumedFacts,
}

/// On a command line, case doesn't matter.
pub(super) fn kind(text: &str) -> Result<Kind, String> {
    let found = Kind::ALL.iter().find(|kind| kind.to_string().eq_ignore_ascii_case(text));
    found.copied().ok_or_else(|| {
        format!(
            "the types are {}",
            Vec::from_iter(Kind::ALL.iter().map(Kind::to_string)).join(", ")
        )
    })
}

pub(super) fn import(context: &Context, args: &Import) -> Result<Exit, Error> {
    let request = ImportRequest { kind: args.kind, targets: &args.targets, absent: args.absent };
    let done = import::import(&request, args.out.as_deref(), &context.settings)?;
    let mut result = serde_json::to_value(&done).map_err(datum_providers::Failure::new)?;
    (result["format"], result["error"]) = (json!(1), json!(null));
    context.show(&result, &done.warnings, || view::imported(&done, args.out.is_some()))?;
    Ok(Exit::Done)
}

pub(super) fn types(context: &Context, only: Option<Kind>) -> Result<Exit, Error> {
    let (manifest, options) = (Manifest::default(), context.settings.provider_options()?);
    let providers = Providers::of_this_host(&manifest, &options);
    let kinds = Kind::ALL.iter().filter(|kind| only.is_none_or(|only| only == **kind));
    let all = Vec::from_iter(kinds.map(|&kind| (kind, providers.get(kind).map(|it| it.name()))));
    let describe = |(kind, provider): &view::Served<'_>| {
        json!({
            "type": kind.to_string(),
            "description": kind.description(),
            "target": kind.target(),
            "listable": can_list(*kind),
            "provider": provider.ok(),
            "reason": provider.err(),
            "fields": kind.fields(),
            "keys": kind.keys(),
        })
    };
    let result =
        json!({"format": 1, "error": null, "types": Vec::from_iter(all.iter().map(describe))});
    context.show(&result, &[], || match &all[..] {
        [one] => view::one_type(one),
        _ => view::types(&all),
    })?;
    Ok(Exit::Done)
}

pub(super) fn schema() -> Result<Exit, Error> {
    view::json(&datum_manifests::json_schema())?;
    Ok(Exit::Done)
}

pub(super) fn graph(context: &Context, args: &Graph) -> Result<Exit, Error> {
    let (manifest, sampled) =
        Origin::of(context, &args.manifests)?.manifest_and_samples(context)?;
    let reference = |at: usize| &manifest.resources()[at].reference;
    let edge = |(first, later, refresh)| json!({"from": reference(first), "to": reference(later), "operation": refresh});
    let result = json!({
        "format": 1,
        "error": null,
        "sampledFacts": sampled,
        "nodes": Vec::from_iter(manifest.resources().iter().map(|it| &it.reference)),
        "edges": Vec::from_iter(view::edges(&manifest).map(edge)),
    });
    context.show(&result, &[], || view::graph(&manifest, args.format))?;
    Ok(Exit::Done)
}
