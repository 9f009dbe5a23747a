//! Finds the YAML files at a path.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::content::paths::shown;
use crate::diagnostic::Diagnostic;

/// Symlinks to directories can make a small tree list the same files an exponential number of
/// times.
const MAX_ENTRIES: usize = 500_000;
const TOO_LARGE: &str = "this directory is over the limit of 500,000 files and directories";

/// Whether a file of this name would be read as a manifest.
pub fn is_yaml(path: &Path) -> bool {
    let ending = path.extension().unwrap_or_default();
    ending.eq_ignore_ascii_case("yaml") || ending.eq_ignore_ascii_case("yml")
}

/// Splits the path of a file into its directory and its name. A directory is returned as it is.
pub fn directory_and_file(path: &Path) -> (&Path, Option<&Path>) {
    match (path.parent(), path.file_name()) {
        (Some(directory), Some(name)) if !path.is_dir() => (directory, Some(Path::new(name))),
        _ => (path, None),
    }
}

/// Whether loading this directory would read any file.
pub fn holds_manifests(directory: &Path) -> bool {
    let mut errors = Vec::new();
    !yaml_files(directory, &|_| true, &mut errors).is_empty()
        || errors.iter().any(|it| it.message() == TOO_LARGE)
}

/// Lists the `.yaml` and `.yml` files below `directory` that aren't hidden. The paths are relative
/// to `directory`, and sorted. `may_follow` is asked about each symlink, by its relative path.
pub(crate) fn yaml_files(
    directory: &Path,
    may_follow: &dyn Fn(&Path) -> bool,
    errors: &mut Vec<Diagnostic>,
) -> Vec<PathBuf> {
    let hidden = |path: &Path| {
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
            && path != directory
    };
    let follows =
        |path: &Path| path == directory || may_follow(path.strip_prefix(directory).unwrap_or(path));
    let is_wanted = |entry: &walkdir::DirEntry| {
        !hidden(entry.path()) && (!entry.path_is_symlink() || follows(entry.path()))
    };
    let mut files = Vec::new();
    let walk = WalkDir::new(directory).follow_links(true).into_iter();
    for (count, entry) in walk.filter_entry(is_wanted).enumerate() {
        if count > MAX_ENTRIES {
            *errors = vec![Diagnostic::in_file(&directory.display().to_string(), TOO_LARGE).with_help(
                "give the directory that holds only the manifests, and check its symlinks to directories",
            )];
            return Vec::new();
        }
        match entry {
            Ok(entry) if entry.file_type().is_dir() || !is_yaml(entry.path()) => {}
            Ok(entry) if entry.file_type().is_file() => {
                files.extend(entry.path().strip_prefix(directory).map(Path::to_owned))
            }
            Ok(entry) => errors.push(
                Diagnostic::in_file(&shown(entry.path()), "this is not a regular file")
                    .with_help("move it, or hide it with a leading `.`"),
            ),
            Err(error) => {
                let path = error.path().unwrap_or(directory);
                // A broken symlink, such as an editor's lock file, is ignored unless it is named
                // like a manifest.
                let dangling = path.is_symlink() && !path.exists() && !is_yaml(path);
                if !hidden(path) && !dangling && (!path.is_symlink() || follows(path)) {
                    let cause = error.io_error().map_or(error.to_string(), ToString::to_string);
                    errors.push(Diagnostic::in_file(
                        &shown(path),
                        format!("can't read this: {cause}"),
                    ));
                }
            }
        }
    }
    files.sort();
    files
}
