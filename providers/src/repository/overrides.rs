//! dnf 5's override files, which change a repository's settings without touching its definition.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::dnf::{Section, heading, sections, setting_name};
use crate::package::dnf::program::is_dnf5;

/// A file in the second directory hides the file of the same name in the first.
const DIRECTORIES: [&str; 2] = ["/usr/share/dnf5/repos.override.d", "/etc/dnf/repos.override.d"];

/// `dnf config-manager` writes here, where dnf 4's edits the definition itself.
pub(super) const OF_CONFIG_MANAGER: &str = "/etc/dnf/repos.override.d/99-config_manager.repo";

/// One section of an override file.
pub(super) struct Override {
    pub(super) file: PathBuf,
    /// This is a repository's id, or a glob.
    pub(super) pattern: String,
    pub(super) settings: Section,
}

/// Returns the overrides of a repository in the order in which dnf applies them. The last one wins.
pub(super) fn of(id: &str) -> Vec<Override> {
    let entries = DIRECTORIES.iter().flat_map(std::fs::read_dir).flatten().flatten();
    let files = BTreeMap::from_iter(entries.map(|entry| (entry.file_name(), entry.path())));
    let mut all = Vec::new();
    for file in files.into_values().filter(|it| it.extension().is_some_and(|it| it == "repo")) {
        for (pattern, settings) in sections(&crate::mounts::read_text(&file).unwrap_or_default()) {
            if glob::Pattern::new(&pattern).is_ok_and(|it| it.matches(id)) && is_dnf5() {
                all.push(Override { file: file.clone(), pattern, settings });
            }
        }
    }
    all
}

/// Returns an override file's text without these settings of one repository.
pub(super) fn without(text: &str, id: &str, names: &[String]) -> String {
    let (mut is_its_section, mut is_dropped) = (false, false);
    let is_kept = |line: &&str| {
        if let Some(name) = heading(line) {
            (is_its_section, is_dropped) = (name == id, false);
        } else if line.starts_with(['#', ';']) {
            return true;
        } else if !line.starts_with([' ', '\t']) {
            let name = line.split_once('=').map(|(name, _)| setting_name(name));
            is_dropped = is_its_section && name.is_some_and(|it| names.contains(&it));
        }
        !is_dropped
    };
    text.split_inclusive('\n').filter(is_kept).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_settings_of_one_repository_go() {
        let text = "# note\n[a]\nbaseurl=x\n y\ncost=5\ngpgcheck = 0\n[b]\nbaseurl=z\n";
        let left = without(text, "a", &["baseurl".into(), "gpgcheck".into()]);
        assert_eq!(left, "# note\n[a]\ncost=5\n[b]\nbaseurl=z\n");
    }
}
