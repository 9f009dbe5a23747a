//! Reads the YAML files at a path, and keeps those that are manifests.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use glob::Pattern;
use rayon::prelude::*;

use crate::diagnostic::Diagnostic;
use crate::document::Document;
use crate::fleet::Outline;
use crate::library::Library;
use crate::{discover, yaml};

/// One YAML file, read as if it were a manifest.
pub(crate) struct Parsed {
    /// Relative to PATH at first, and to the Fleet's root once that is known.
    pub(crate) path: PathBuf,
    pub(crate) documents: Vec<Document>,
    pub(crate) outlines: Vec<Outline>,
    pub(crate) errors: Vec<Diagnostic>,
    /// Whether every document in it could at least be named.
    pub(crate) complete: bool,
}

impl Parsed {
    pub(crate) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }
}

/// `shown` is what messages call the folder.
pub(crate) fn parse_all(folder: &Path, shown: &Path, files: Vec<PathBuf>) -> Vec<Parsed> {
    files
        .into_par_iter()
        .with_max_len(1)
        .map(|path| parse(&folder.join(&path), discover::shown(&shown.join(&path)), path))
        .collect()
}

fn parse(file: &Path, name: String, path: PathBuf) -> Parsed {
    let mut errors = Vec::new();
    let source = yaml::read_source(file, name).map_err(|error| errors.push(error));
    let nodes = source.map(|source| yaml::parse(&source, &mut errors)).unwrap_or_default();
    let (found, clean) = (nodes.len(), errors.is_empty());
    let (mut documents, mut outlines) = (Vec::new(), Vec::new());
    for node in nodes {
        match Outline::kind_of(&node) {
            Some(kind) => outlines.extend(Outline::read(kind, node, &mut errors)),
            None => documents.extend(Document::read(node, &mut errors)),
        }
    }
    Parsed {
        path,
        complete: clean && documents.len() + outlines.len() == found,
        documents,
        outlines,
        errors,
    }
}

/// A YAML file that another file names as content is not a manifest, whatever it holds.
/// `base_of` gives the folder that a file's content paths start from.
pub(crate) fn drop_content(
    parsed: &mut Vec<Parsed>,
    library: &Library,
    base_of: impl Fn(&Parsed) -> PathBuf,
) {
    let (mut named, mut patterns) = (HashSet::new(), Vec::new());
    for file in parsed.iter() {
        let written = file.documents.iter().flat_map(Document::content_paths);
        for written in
            written.filter(|path| discover::is_yaml(Path::new(path)) || path.ends_with("}}"))
        {
            let path = base_of(file).join(written);
            if written.contains("{{") {
                patterns.extend(pattern(&path));
            } else {
                let own = library.locate(&file.path).ok();
                named.extend(library.locate(&path).ok().filter(|path| Some(path) != own.as_ref()));
            }
        }
    }
    parsed.retain(|file| {
        let is_named =
            !named.is_empty() && library.locate(&file.path).is_ok_and(|path| named.contains(&path));
        // A pattern may be as wide as `*.yaml`, so it never takes a file that declares anything.
        let may_be_named = file.documents.is_empty()
            && file.outlines.is_empty()
            && patterns.iter().any(|pattern| pattern.matches_path(&file.path));
        !is_named && (!may_be_named || file.errors.iter().any(Diagnostic::is_in_a_manifest))
    });
}

/// All that a path with placeholders could stand for, on one host or another.
pub(crate) fn pattern(path: &Path) -> Option<Pattern> {
    let tidy = discover::tidy(path)?;
    let mut parts = tidy.to_str()?.split("{{");
    let first = Pattern::escape(parts.next()?);
    let rest = parts
        .map(|part| format!("*{}", Pattern::escape(part.split_once("}}").map_or("", |it| it.1))));
    Pattern::new(&rest.fold(first, |all, part| all.trim_end_matches('*').to_owned() + &part)).ok()
}
