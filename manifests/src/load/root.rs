//! Finds the Fleet document, whose directory is the root of a fleet.

use std::path::{Path, PathBuf};

use crate::diagnostic::Diagnostic;
use crate::documents::files::ParsedFile;
use crate::fleet::{Fleet, FleetDocument};

pub(super) fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Returns the root directory and its Fleet, if there is one. Drops the files that are outside the
/// root or excluded.
pub(super) fn find_fleet(
    parsed: &mut Vec<ParsedFile>,
    errors: &mut Vec<Diagnostic>,
) -> (PathBuf, Option<Fleet>) {
    let fleets = |parsed: &[ParsedFile]| -> Vec<(PathBuf, FleetDocument)> {
        let fleet_documents =
            parsed.iter().flat_map(|file| file.fleet_documents.iter().map(move |it| (file, it)));
        fleet_documents
            .filter(|(_, it)| it.kind == "Fleet")
            .map(|(file, it)| (file.path.clone(), it.clone()))
            .collect()
    };
    let all = fleets(parsed);
    let Some((path, first)) = all.iter().min_by_key(|(path, _)| path.components().count()) else {
        return (PathBuf::new(), None);
    };
    let (root, fleet) = (parent(path), Fleet::read(first, errors));
    // The outermost Fleet may exclude another Fleet, such as an example.
    let is_excluded =
        |other: &Path| other != path && other.strip_prefix(root).is_ok_and(|it| fleet.excludes(it));
    for (_, other) in
        all.iter().filter(|(at, other)| !std::ptr::eq(other, first) && !is_excluded(at))
    {
        errors.push(
            (other
                .span
                .error("there is more than one Fleet")
                .mark(&first.span, "the other is here"))
            .with_help("give the path of just one of them"),
        );
    }
    parsed.retain(|file| file.path.starts_with(root) && !is_excluded(&file.path));
    for file in parsed {
        file.path = file.path.strip_prefix(root).unwrap_or(&file.path).into();
    }
    (root.into(), Some(fleet))
}
