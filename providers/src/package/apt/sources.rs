//! Asks apt which index files belong to which repository.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use datum_manifests::{Manifest, RepositoryFiles, Resource};

use super::index::NO_WRITES;
use crate::command;
use crate::failure::Failure;
use crate::package::repositories;

pub(crate) const SOURCES: &str = "/etc/apt/sources.list.d";

/// Lists the index files that apt would fetch for each definition file, whether it has them or not.
pub(crate) fn index_targets(sources: &Path, timeout: Duration) -> Result<command::Output, Failure> {
    let mut apt = command::program("apt-get");
    apt.args(["indextargets", "--no-release-info", "--format", "$(SOURCESENTRY) $(FILENAME)"]);
    apt.args(NO_WRITES).arg(format!("-oDir::Etc::sourceparts={}", sources.display()));
    command::run(&mut apt, timeout)
}

/// Returns the index files that apt has, by the definition file that they were fetched for.
pub(crate) fn index_files(timeout: Duration) -> Result<HashMap<String, Vec<PathBuf>>, Failure> {
    let mut files: HashMap<_, Vec<_>> = HashMap::new();
    for line in index_targets(Path::new(SOURCES), timeout)?.success()?.lines() {
        let Some((entry, file)) = line.split_once(' ') else { continue };
        let definition = entry.rsplit_once(':').map_or(entry, |(path, _)| path);
        let forms =
            ["", ".lz4", ".zst", ".gz", ".xz"].map(|it| PathBuf::from(format!("{file}{it}")));
        files
            .entry(definition.into())
            .or_default()
            .extend(forms.into_iter().filter(|it| it.exists()));
    }
    Ok(files)
}

/// Returns the declared repositories for which apt has no index. Changing a repository deletes its
/// index, so a changed repository is among them.
pub(super) fn unfetched(manifest: &Manifest, timeout: Duration) -> Vec<&Resource> {
    let mut enabled =
        Vec::from_iter(manifest.resources().iter().filter(|it| repositories::is_enabled(it)));
    if !enabled.is_empty() {
        // If apt can't read its sources, its next command fails with a better message.
        let fetched = index_files(timeout).unwrap_or_default();
        let has_index = |file: &String| fetched.get(file).is_some_and(|it| !it.is_empty());
        enabled.retain(|it| !RepositoryFiles::of_apt(it.target.name()).all().any(has_index));
    }
    enabled
}
