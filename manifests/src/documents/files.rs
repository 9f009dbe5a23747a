//! Reads the YAML files at a path, and keeps those that are manifests.

use std::cell::Cell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use glob::Pattern;
use rayon::prelude::*;

use super::discover;
use super::document::Document;
use crate::content::{ContentStore, braces, paths};
use crate::diagnostic::{Diagnostic, MAX_KEPT_ERRORS};
use crate::fleet::FleetDocument;
use crate::types::{ExtensionDocument, Extensions};
use crate::yaml;

/// All the YAML files together may take this much memory, with their aliases expanded.
const MAX_PARSED_BYTES: usize = 1 << 30;
/// Larger files are parsed one at a time, because the YAML library can take sixty times a
/// document's size while it reads.
const LARGE_FILE_BYTES: usize = 4 << 20;

/// The memory that all the parsing threads have used.
#[derive(Default)]
struct Memory {
    parsed_bytes: AtomicUsize,
    /// This lock is held while a large file is parsed.
    large_file: Mutex<()>,
}

/// One YAML file, read as if it were a manifest.
pub(crate) struct ParsedFile {
    /// The path is relative to the given directory at first, and to the Fleet's root once that is
    /// known.
    pub(crate) path: PathBuf,
    pub(crate) documents: Vec<Document>,
    pub(crate) fleet_documents: Vec<FleetDocument>,
    pub(crate) extension_documents: Vec<ExtensionDocument>,
    pub(crate) errors: Vec<Diagnostic>,
    /// Whether the type and name of every document in the file could be read.
    pub(crate) complete: bool,
    /// The path that was opened, and the file's name in messages.
    origin: (PathBuf, String),
}

impl ParsedFile {
    pub(crate) fn directory(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }
}

/// Parses the YAML files below a directory. A symlink in a tree of content may lead anywhere, so
/// symlinks are followed only once the other files have said where those trees are.
pub(crate) fn parse_directory(
    directory: &Path,
    shown: &Path,
    errors: &mut Vec<Diagnostic>,
) -> Result<Vec<ParsedFile>, Diagnostic> {
    let (has_links, mut first_errors) = (Cell::new(false), Vec::new());
    let note_link = |_: &Path| {
        has_links.set(true);
        false
    };
    let direct = discover::yaml_files(directory, &note_link, &mut first_errors);
    if !has_links.get() {
        errors.append(&mut first_errors);
        return parse_all(directory, shown, direct);
    }
    let mut parsed = parse_all(directory, shown, direct.clone())?;
    let trees = possible_trees(&parsed);
    let is_outside = |link: &Path| !trees.iter().any(|tree| tree.matches_path(link));
    let mut linked = discover::yaml_files(directory, &is_outside, errors);
    linked.retain(|path| direct.binary_search(path).is_err());
    parsed.extend(parse_all(directory, shown, linked)?);
    parsed.sort_by(|one, other| one.path.cmp(&other.path));
    Ok(parsed)
}

/// Parses the files in parallel. `shown` is the name of the directory in messages.
pub(crate) fn parse_all(
    directory: &Path,
    shown: &Path,
    files: Vec<PathBuf>,
) -> Result<Vec<ParsedFile>, Diagnostic> {
    let memory = Memory::default();
    let parse_within_limit = |path: PathBuf| {
        let name = paths::shown(&shown.join(&path));
        let parsed = parse((directory.join(&path), name), path, &Extensions::default(), &memory);
        (memory.parsed_bytes.load(Ordering::Relaxed) <= MAX_PARSED_BYTES).then_some(parsed)
    };
    let parsed: Option<_> = files.into_par_iter().with_max_len(1).map(parse_within_limit).collect();
    parsed.ok_or_else(|| {
        let message = "these YAML files together are over the limit of 1 GiB once they are parsed";
        Diagnostic::in_file(&shown.display().to_string(), message).with_help(
            "look for aliases that repeat large values, and move large YAML files that are not \
             manifests out of this directory",
        )
    })
}

/// Declares the types of the Extensions in these files. `base_of` is as for [`drop_content`].
///
/// Files are parsed in parallel, and nobody knows before that which types exist. So the files that
/// had errors, perhaps from naming such a type, are parsed again afterwards.
pub(crate) fn declare_extensions(
    parsed: &mut [ParsedFile],
    store: &ContentStore,
    base_of: impl Fn(&ParsedFile) -> PathBuf,
    errors: &mut Vec<Diagnostic>,
) -> Extensions {
    let mut extensions = Extensions::default();
    for file in parsed.iter_mut() {
        for document in std::mem::take(&mut file.extension_documents) {
            extensions.add(document, &base_of(file), store, errors);
        }
    }
    if extensions.kinds().next().is_some() {
        let (memory, may_mean_more) = (Memory::default(), extensions.hide_a_built_in_type());
        let affected = parsed.par_iter_mut().filter(|it| may_mean_more || !it.errors.is_empty());
        affected.for_each(|file| {
            *file = parse(file.origin.clone(), file.path.clone(), &extensions, &memory);
        });
    }
    extensions
}

fn parse(
    origin: (PathBuf, String),
    path: PathBuf,
    extensions: &Extensions,
    memory: &Memory,
) -> ParsedFile {
    let mut errors = Vec::new();
    let source = yaml::read_source(&origin.0, origin.1.clone()).map_err(|error| errors.push(error));
    let nodes = source.map(|source| {
        let _turn = (source.text.len() > LARGE_FILE_BYTES)
            .then(|| memory.large_file.lock().unwrap_or_else(PoisonError::into_inner));
        let (nodes, bytes) = yaml::parse(&source, &mut errors);
        memory.parsed_bytes.fetch_add(bytes, Ordering::Relaxed);
        nodes
    });
    let mut nodes = nodes.unwrap_or_default();
    let (found, clean) = (nodes.len(), errors.is_empty());
    // These go first, because the errors of the documents that use their types may end the loop.
    let declarations = nodes.extract_if(.., |node| ExtensionDocument::is_one(node));
    let extension_documents =
        Vec::from_iter(declarations.filter_map(|node| ExtensionDocument::read(node, &mut errors)));
    let (mut documents, mut fleet_documents) = (Vec::new(), Vec::new());
    for node in nodes {
        if errors.len() >= MAX_KEPT_ERRORS {
            break;
        }
        match FleetDocument::kind_of(&node) {
            Some(kind) => fleet_documents.extend(FleetDocument::read(kind, node, &mut errors)),
            None => documents.extend(Document::read(node, extensions, &mut errors)),
        }
    }
    let error_bytes = errors.iter().map(Diagnostic::size_in_memory).sum();
    memory.parsed_bytes.fetch_add(error_bytes, Ordering::Relaxed);
    ParsedFile {
        path,
        complete: clean
            && documents.len() + fleet_documents.len() + extension_documents.len() == found,
        documents,
        fleet_documents,
        extension_documents,
        errors,
        origin,
    }
}

/// Drops each YAML file that another file names as content, because it is not a manifest whatever
/// it holds. `base_of` returns the directory that a file's content paths start from.
pub(crate) fn drop_content(
    parsed: &mut Vec<ParsedFile>,
    store: &ContentStore,
    base_of: impl Fn(&ParsedFile) -> PathBuf,
) {
    let (mut named, mut patterns) = (HashSet::new(), Vec::new());
    let mut trees = Vec::new();
    for file in parsed.iter() {
        for written in file.documents.iter().filter_map(Document::tree_path) {
            let path = base_of(file).join(written);
            if written.contains("{{") {
                patterns.extend(pattern(&path.join("{{ }}")));
            } else {
                trees.extend(paths::normalize(&path).filter(|tree| !file.path.starts_with(tree)));
            }
        }
        let written = file.documents.iter().flat_map(Document::content_paths);
        for written in
            written.filter(|path| discover::is_yaml(Path::new(path)) || path.ends_with("}}"))
        {
            let path = base_of(file).join(written);
            if written.contains("{{") {
                patterns.extend(pattern(&path));
            } else {
                let own = store.locate(&file.path).ok();
                named.extend(store.locate(&path).ok().filter(|path| Some(path) != own.as_ref()));
            }
        }
    }
    parsed.retain(|file| {
        let is_named =
            !named.is_empty() && store.locate(&file.path).is_ok_and(|path| named.contains(&path));
        let is_named = is_named || trees.iter().any(|tree| file.path.starts_with(tree));
        // A pattern may be as wide as `*.yaml`, so it never drops a file that declares anything.
        let may_be_named = file.documents.is_empty()
            && file.fleet_documents.is_empty()
            && file.extension_documents.is_empty()
            && patterns.iter().any(|pattern| pattern.matches_path(&file.path));
        !is_named && (!may_be_named || file.errors.iter().any(Diagnostic::is_in_a_manifest))
    });
}

/// Returns patterns for everything that could be inside a tree that these files name. Where their
/// content paths start is not known yet, so every directory above a file counts.
fn possible_trees(parsed: &[ParsedFile]) -> Vec<Pattern> {
    let mut patterns = Vec::new();
    for file in parsed {
        for written in file.documents.iter().filter_map(Document::tree_path) {
            let trees = file.directory().ancestors().map(|base| base.join(written));
            let inside = trees.filter_map(|tree| pattern(&tree.join("{{ }}")));
            // A pattern that is only a placeholder would cover the manifests too.
            patterns.extend(
                inside.filter(|it| !it.matches_path(&file.path) && !it.as_str().starts_with('*')),
            );
        }
    }
    patterns
}

/// Returns a pattern for all the files that a path with placeholders could name on any host.
pub(crate) fn pattern(path: &Path) -> Option<Pattern> {
    let normal = paths::normalize(path)?;
    let parts = braces::literal_parts(normal.to_str()?).into_iter().map(Pattern::escape);
    let joined = parts.reduce(|all, part| format!("{}*{part}", all.trim_end_matches('*')));
    Pattern::new(&joined?).ok()
}
