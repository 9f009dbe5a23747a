//! The commands that help to write manifests: `import`, `types`, `schema` and `graph`.

use std::path::{Path, PathBuf};

use clap::Args;
use datum_manifests::{Catalog, Kind, Manifest};
use datum_providers::import::can_list;
use datum_providers::{Failure, Providers};
use serde_json::json;

use super::Context;
use super::options::{AssumedFacts, Manifests};
use super::origin::Origin;
use crate::error::{Error, Exit};
use crate::import::{self, ImportRequest};
use crate::view::{self, GraphFormat};

#[derive(Debug, Args)]
pub(crate) struct Import {
    /// The resource type, such as Package or File (`datum types` lists the types)
    #[arg(value_name = "TYPE", value_parser = kind)]
    kind: Kind,
    /// The names or absolute paths to import [default: datum chooses, if it can list the type]
    #[arg(value_name = "TARGET")]
    targets: Vec<String>,
    /// Write the manifests into this directory [default: only list the resources, and write nothing]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// If a TARGET doesn't exist, declare it with `state: absent`
    #[arg(long, requires = "targets")]
    absent: bool,
}

#[derive(Debug, Args)]
pub(crate) struct Graph {
    #[command(flatten)]
    manifests: Manifests,
    /// The format of the graph (dot is for Graphviz)
    #[arg(long, default_value = "dot")]
    format: GraphFormat,
    #[command(flatten)]
    pub(crate) facts: AssumedFacts,
}

#[derive(Debug, Args)]
pub(crate) struct Types {
    /// Explain the fields of this type (you can leave TYPE out and specify only PATH)
    #[arg(value_name = "TYPE")]
    kind: Option<String>,
    /// Also include the types that the Extensions in these manifests declare
    path: Option<PathBuf>,
}

fn kind(text: &str) -> Result<Kind, String> {
    kind_among(Kind::ALL, text)
}

/// On a command line, case doesn't matter.
fn kind_among(kinds: &[Kind], text: &str) -> Result<Kind, String> {
    let exact = kinds.iter().rfind(|kind| kind.to_string() == text);
    let found = exact.or_else(|| kinds.iter().find(|it| it.to_string().eq_ignore_ascii_case(text)));
    found.copied().ok_or_else(|| {
        format!("the types are {}", Vec::from_iter(kinds.iter().map(Kind::to_string)).join(", "))
    })
}

pub(super) fn import(context: &Context, args: &Import) -> Result<Exit, Error> {
    let request = ImportRequest { kind: args.kind, targets: &args.targets, absent: args.absent };
    let done = import::import(&request, args.out.as_deref(), &context.settings)?;
    let mut result = serde_json::to_value(&done).map_err(Failure::new)?;
    (result["format"], result["error"]) = (json!(1), json!(null));
    context.show(&result, &done.warnings, || view::imported(&done, args.out.is_some()))?;
    Ok(Exit::Done)
}

pub(super) fn types(context: &Context, args: &Types) -> Result<Exit, Error> {
    let (name, path) = match (args.kind.as_deref(), args.path.as_deref()) {
        (Some(word), None) if kind(word).is_err() && Path::new(word).exists() => {
            (None, Some(Path::new(word)))
        }
        both => both,
    };
    let mut kinds = Kind::ALL.to_vec();
    if let Some(path) = path {
        kinds.extend(Catalog::read(path, &context.settings.load_options()?)?.extension_types()?);
    }
    if let Some(name) = name {
        kinds = vec![kind_among(&kinds, name).map_err(|known| {
            Failure::new(format!("`{name}` is not a type: {known}"))
                .help("for an extension's type, add the PATH of the manifests that declare it")
        })?];
    }
    let (manifest, options) = (Manifest::default(), context.settings.provider_options()?);
    let providers = Providers::of_this_host(&manifest, &options);
    let provider = |kind| match kind {
        Kind::Custom(_) => Ok("extension"),
        built_in => providers.get(built_in).map(|it| it.name()),
    };
    let all = Vec::from_iter(kinds.into_iter().map(|kind| (kind, provider(kind))));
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

pub(super) fn schema(schema: &serde_json::Value) -> Result<Exit, Error> {
    view::json(schema)?;
    Ok(Exit::Done)
}

pub(super) fn graph(context: &Context, args: &Graph) -> Result<Exit, Error> {
    let (manifest, sampled) =
        Origin::of_or_here(context, &args.manifests)?.manifest_and_samples(context)?;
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
