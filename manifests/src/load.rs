//! The steps from a path to a manifest.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use crate::content::Library;
use crate::diagnostic::{Diagnostic, Diagnostics};
use crate::document::Document;
use crate::graph::Graph;
use crate::manifest::{Manifest, Resource};
use crate::protection::Protection;
use crate::substitute::Scope;
use crate::{advice, conflicts, discover, resolve, yaml};

const MAX_RESOURCES: usize = 200_000;

/// What loading depends on, beside the files.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// What `{{ host }}` stands for.
    pub host: String,
    /// The largest content file, in bytes.
    pub max_source_size: u64,
    pub protection: Protection,
}

impl Options {
    pub fn new(host: impl Into<String>) -> Self {
        Self { host: host.into(), max_source_size: 1 << 30, protection: Protection::default() }
    }
}

/// Manifests that load, and what is doubtful about them.
#[derive(Debug)]
#[non_exhaustive]
pub struct Validation {
    pub resources: usize,
    pub warnings: Diagnostics,
}

/// Loads the manifests in a file, or below a folder.
pub fn load(path: &Path, options: &Options) -> Result<Manifest, Diagnostics> {
    load_with(path, options, |manifest, _, _| manifest)
}

/// Also gives the files that were read, relative to the folder. A copy of those loads the same.
pub fn load_with_inputs(
    path: &Path,
    options: &Options,
) -> Result<(Manifest, BTreeSet<PathBuf>), Diagnostics> {
    load_with(path, options, |manifest, _, inputs| (manifest, inputs()))
}

/// Checks all that [`load`] does, and looks for what is probably a mistake.
pub fn validate(path: &Path, options: &Options) -> Result<Validation, Diagnostics> {
    load_with(path, options, |manifest, documents, _| Validation {
        resources: manifest.resources().len(),
        warnings: Diagnostics::new(advice::warnings(manifest.resources(), documents)),
    })
}

/// One YAML file, read as if it were a manifest.
struct Parsed {
    path: PathBuf,
    documents: Vec<(Document, bool)>,
    errors: Vec<Diagnostic>,
    /// Whether every document in it could at least be named.
    complete: bool,
}

fn load_with<T>(
    path: &Path,
    options: &Options,
    finish: impl FnOnce(Manifest, &[&Document], &dyn Fn() -> BTreeSet<PathBuf>) -> T,
) -> Result<T, Diagnostics> {
    let unreadable = |error: std::io::Error| {
        Diagnostic::in_file(
            &path.display().to_string(),
            format!("can't read the manifests: {error}"),
        )
        .with_help("give the path of a manifest file, or of a folder of them")
    };
    let mut errors = Vec::new();
    let (root, files) = match path.metadata().map_err(unreadable)?.is_dir() {
        true => (path, discover::yaml_files(path, &mut errors)),
        false => (path.parent().unwrap_or(path), vec![path.to_owned()]),
    };
    let library = Library::new(root, options.max_source_size).map_err(unreadable)?;
    let scope = Scope { host: &options.host };

    let count = AtomicUsize::new(0);
    let mut parsed: Vec<_> = files.into_par_iter().map(|file| parse(file, scope, &count)).collect();
    if count.into_inner() > MAX_RESOURCES {
        let message = "these manifests are over the limit of 200,000 resources a host";
        return Err(Diagnostic::in_file(&path.display().to_string(), message)
            .with_help("ship large trees of files as a package")
            .into());
    }
    drop_content_files(&mut parsed, &library);
    let complete = errors.is_empty() && parsed.iter().all(|file| file.complete);
    errors.extend(parsed.iter_mut().flat_map(|file| file.errors.drain(..)));

    let filled: Vec<_> = parsed.iter().flat_map(|file| &file.documents).collect();
    let (resources, faults): (Vec<_>, Vec<_>) = (filled.par_iter())
        .map(|(document, filled)| {
            let mut errors = Vec::new();
            // A field with a bad placeholder in it would only fail again, less clearly.
            let desired = filled.then(|| resolve::resolve(document, scope, &library, &mut errors));
            let resource =
                desired.flatten().map(|it| Resource::new(document.reference.clone(), it));
            errors.extend(
                resource.iter().flat_map(|it| conflicts::harm(document, it, &options.protection)),
            );
            (resource, errors)
        })
        .unzip();
    errors.extend(faults.into_iter().flatten());

    let documents: Vec<_> = filled.iter().map(|(document, _)| document).collect();
    let typed = documents
        .iter()
        .zip(&resources)
        .filter_map(|(it, resource)| Some((*it, resource.as_ref()?)));
    conflicts::shared_targets(typed, &mut errors);
    let graph = Graph::link(&documents, complete, &mut errors);
    let last =
        resources.iter().position(|it| it.as_ref().is_some_and(Resource::replaces_the_agent));
    let batches = graph.batches(last, &mut errors);
    match resources.into_iter().collect::<Option<Vec<_>>>() {
        Some(resources) if errors.is_empty() => {
            let (manifest, order) =
                Manifest::arrange(&options.host, resources, &graph.links, batches);
            let files = || {
                parsed.iter().filter_map(|file| Some(file.path.strip_prefix(root).ok()?.to_owned()))
            };
            let documents: Vec<_> = order.into_iter().map(|index| documents[index]).collect();
            Ok(finish(manifest, &documents, &|| files().chain(library.used()).collect()))
        }
        _ => Err(Diagnostics::new(errors)),
    }
}

fn parse(path: PathBuf, scope: Scope<'_>, count: &AtomicUsize) -> Parsed {
    let mut errors = Vec::new();
    let nodes = match count.load(Ordering::Relaxed) > MAX_RESOURCES {
        true => Vec::new(),
        false => match yaml::read_source(&path, discover::shown(&path)) {
            Ok(source) => yaml::parse(&source, &mut errors),
            Err(error) => {
                errors.push(error);
                Vec::new()
            }
        },
    };
    let (found, clean) = (nodes.len(), errors.is_empty());
    let mut documents = Vec::with_capacity(found);
    for node in nodes {
        let Some(mut document) = Document::read(node, &mut errors) else { continue };
        let mut faults = Vec::new();
        document.desired.iter_mut().for_each(|desired| scope.fill_tree(desired, &mut faults));
        documents.push((document, faults.is_empty()));
        errors.append(&mut faults);
    }
    count.fetch_add(documents.len(), Ordering::Relaxed);
    Parsed { path, complete: clean && documents.len() == found, documents, errors }
}

/// A YAML file that another file names as content is not a manifest, whatever it holds.
fn drop_content_files(parsed: &mut Vec<Parsed>, library: &Library) {
    let mut content = HashSet::new();
    for file in parsed.iter() {
        let named = file.documents.iter().flat_map(|(document, _)| {
            let fields = document.reference.kind.content_paths().iter();
            fields.filter_map(|field| document.desired.as_ref()?.get(field)?.text())
        });
        for path in named.filter(|path| discover::is_yaml(Path::new(path))) {
            let own = file.path.canonicalize().ok();
            content.extend(library.locate(path).ok().filter(|path| Some(path) != own.as_ref()));
        }
    }
    if !content.is_empty() {
        parsed.retain(|file| !file.path.canonicalize().is_ok_and(|path| content.contains(&path)));
    }
}
