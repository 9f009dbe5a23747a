//! `import` writes manifests for what the host has now. Nothing here depends on a particular type.

mod document;

use std::collections::BTreeSet;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use datum_manifests::{Catalog, Kind, Manifest, Resource};
use datum_providers::import::Draft;
use datum_providers::{Failure, Providers};
use serde::Serialize;

use self::document::Document;
use crate::engine;
use crate::error::Error;
use crate::settings::Settings;
use crate::state::ledger::Ledger;

pub(crate) struct ImportRequest<'a> {
    pub(crate) kind: Kind,
    /// If this is empty, the provider lists the targets.
    pub(crate) targets: &'a [String],
    /// Whether a named target that doesn't exist is to be declared absent.
    pub(crate) absent: bool,
}

#[derive(Debug, Serialize)]
pub(crate) struct Item {
    /// A target that was skipped has no reference.
    #[serde(rename = "ref")]
    pub(crate) reference: Option<String>,
    pub(crate) target: String,
    /// For a target that was skipped, the note gives the reason.
    pub(crate) notes: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Imported {
    pub(crate) resources: Vec<Item>,
    pub(crate) skipped: Vec<Item>,
    pub(crate) files: Vec<PathBuf>,
    pub(crate) warnings: Vec<String>,
}

/// A file to write. Its path is relative to the output directory.
struct Output<'a> {
    path: PathBuf,
    bytes: &'a [u8],
    is_private: bool,
}

/// Drafts a document for each target. It skips the targets in `declared`, which the output
/// directory declares already.
fn draft(
    request: &ImportRequest<'_>,
    declared: &Manifest,
    settings: &Settings,
    done: &mut Imported,
) -> Result<Vec<Document>, Failure> {
    let (options, is_named) = (settings.provider_options()?, !request.targets.is_empty());
    let providers = Providers::of_this_host(declared, &options);
    let provider = providers
        .get(request.kind)
        .map_err(|why| Failure::new(format!("this host has no {}: {why}", request.kind)))?;
    let listed = |failure| {
        Failure::new(format!("can't list this host's {} resources: {failure}", request.kind))
    };
    let targets = if is_named {
        request.targets.to_vec()
    } else {
        provider.list_targets(request.kind).map_err(listed)?
    };
    let mut refuse = |target: &str, why: String, is_fault: bool| {
        if is_named && is_fault {
            return Err(Failure::new(format!(
                "nothing was imported, because {target} can't be imported: {why}"
            )));
        }
        done.skipped.push(Item { reference: None, target: target.into(), notes: vec![why] });
        Ok(())
    };
    let (mut probes, mut seen) = (Vec::new(), BTreeSet::new());
    for target in &targets {
        match Resource::probe(request.kind, target) {
            Err(why) => refuse(target, why.replacen('\n', "\nhelp: ", 1), true)?,
            Ok(probe) => match declared.find(&probe.target) {
                Some(other) => {
                    refuse(target, format!("{} declares it already", other.reference), false)?
                }
                None => probes.extend(seen.insert(probe.target.clone()).then_some(probe)),
            },
        }
    }
    let mut names = BTreeSet::from_iter(
        declared
            .resources()
            .iter()
            .flat_map(|it| it.listed_in.as_deref().into_iter().chain([&it.reference]))
            .map(ToString::to_string),
    );
    let mut documents = Vec::new();
    for (probe, observed) in probes.iter().zip(provider.observe(&Vec::from_iter(&probes))) {
        match observed.and_then(|observed| Draft::of(provider, probe, &observed, is_named)) {
            Ok(None) if !request.absent => refuse(
                probe.target.name(),
                "it does not exist\nhelp: check the name; `--absent` declares it absent".into(),
                true,
            )?,
            Ok(draft) => documents.push(Document::new(probe, draft, &mut names)),
            Err(failure) => refuse(probe.target.name(), failure.to_string(), true)?,
        }
    }
    Ok(documents)
}

/// Imports into `out`. Without `out`, it only reports what it would import.
pub(crate) fn import(
    request: &ImportRequest<'_>,
    out: Option<&Path>,
    settings: &Settings,
) -> Result<Imported, Error> {
    let (loading, mut done) = (settings.load_options()?, Imported::default());
    let existing =
        out.filter(|out| out.exists()).map(|out| Catalog::read(out, &loading)).transpose()?;
    if let Some(out) =
        out.filter(|out| out.is_file() || existing.as_ref().is_some_and(|it| it.hosts().is_some()))
    {
        return Err(Failure::new(format!(
            "{} is not a directory of plain manifests",
            out.display()
        ))
        .help(
            "import into a new directory; to make that directory part of a fleet, add a Layer \
             document to it",
        )
        .into());
    }
    let declared = existing.as_ref().map(Catalog::manifest).transpose()?.unwrap_or_default();
    let mut documents = draft(request, &declared, settings, &mut done)?;
    done.resources = documents.iter().map(Document::item).collect();
    let Some(out) = out.filter(|_| !documents.is_empty()) else { return Ok(done) };

    // The new files are tried on a copy first, so that the directory gets all of them or none.
    let trial = crate::paths::private_temporary_directory()?;
    crate::source::copy(out, &existing.map(|it| it.inputs()).unwrap_or_default(), trial.path())?;
    let stem = request.kind.to_string().to_lowercase();
    let candidates = (1..).map(|n| {
        PathBuf::from(if n == 1 { format!("{stem}.yaml") } else { format!("{stem}-{n}.yaml") })
    });
    let name =
        { candidates }.find(|name| out.join(name).symlink_metadata().is_err()).unwrap_or_default();
    let text = document::text(&documents)?;
    write(trial.path(), &outputs(&documents, &name, &text))?;
    let mut loading = loading;
    loading.shown_as = Some(out.into());
    for edge in Catalog::read(trial.path(), &loading)?.missing_edges()? {
        let (from, to) = (edge.from.to_string(), edge.to.to_string());
        let is_to_new = documents.iter().any(|it| it.reference == to);
        let key = if edge.restarts { "restartOn" } else { "requires" };
        match documents.iter_mut().find(|it| it.reference == from) {
            Some(document) => document.edges.entry(key).or_default().push(to),
            None if is_to_new => done.warnings.push(format!(
                "add {} to the `{key}` of {}, which was already in the manifests",
                edge.to, edge.from
            )),
            None => {}
        }
    }
    let text = document::text(&documents)?;
    fs::write(trial.path().join(&name), &text)
        .map_err(|error| Failure::io("write to a temporary directory", error))?;
    let manifest = datum_manifests::load(trial.path(), &loading)?;
    let new = BTreeSet::from_iter(documents.iter().map(|it| &it.reference));
    let is_new = |it: &&Resource| new.contains(&it.reference.to_string());
    let directories = BTreeSet::from_iter(
        manifest.resources().iter().filter(is_new).filter_map(|it| manifest.lacks_directory_of(it)),
    );
    done.warnings.extend(
        directories.iter().map(|it| {
            format!("another host may lack the directory {it}; import that Directory too")
        }),
    );
    let options = settings.provider_options_for(&manifest)?;
    let plan = engine::differences(
        &manifest,
        &Providers::of_this_host(&manifest, &options),
        Ledger::default(),
    );
    for step in plan.resources.iter().filter(|step| new.contains(&step.reference)) {
        let why = step.error.as_ref().or(step.reason.as_ref()).map_or("", String::as_str);
        done.warnings.push(format!("a first pass will change {}: {why}", step.reference));
    }
    done.files = write(out, &outputs(&documents, &name, &text))?;
    Ok(done)
}

/// The manifest goes last, so that it never names content that isn't there.
fn outputs<'a>(documents: &'a [Document], name: &Path, text: &'a str) -> Vec<Output<'a>> {
    let attachments = documents.iter().filter_map(|it| it.draft.as_ref()?.content.as_ref());
    let content = attachments.map(|it| Output {
        path: (&it.path).into(),
        bytes: &it.bytes,
        is_private: it.is_private,
    });
    content
        .chain([Output { path: name.into(), bytes: text.as_bytes(), is_private: false }])
        .collect()
}

fn write(directory: &Path, outputs: &[Output<'_>]) -> Result<Vec<PathBuf>, Failure> {
    let mut all: Vec<_> =
        outputs.iter().map(|output| (directory.join(&output.path), output)).collect();
    // An interrupted import may have written some of the content already.
    all.retain(|(path, output)| !fs::read(path).is_ok_and(|held| held == output.bytes));
    if let Some((_, taken)) = all.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        return Err(Failure::new(format!(
            "{} already exists, so nothing was written",
            taken.path.display()
        ))
        .help("move it away, or import into another directory"));
    }
    for (path, output) in &all {
        let mode = if output.is_private { 0o600 } else { 0o644 };
        fs::create_dir_all(path.parent().unwrap_or(directory))
            .and_then(|()| OpenOptions::new().write(true).create_new(true).mode(mode).open(path))
            .and_then(|mut file| file.write_all(output.bytes))
            .map_err(|error| Failure::io_at("write", path, error))?;
    }
    Ok(all.into_iter().map(|(path, _)| path).collect())
}
