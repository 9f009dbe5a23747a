//! What dpkg has installed, from one query.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use crate::command;
use crate::failure::Failure;

const FORMAT: &str =
    "--showformat=${Package}\\t${Architecture}\\t${Version}\\t${Status}\\t${Provides}\\n";
/// `apt-mark showauto` says the same, but only after loading every index.
pub(super) const AUTO_MARKS: &str = "/var/lib/apt/extended_states";

const HALF_INSTALLED: &str = "half-installed";

/// A package of which dpkg has more than leftover config files.
#[derive(Debug)]
pub(super) struct Entry {
    pub(super) version: String,
    /// What it is stuck at, if it isn't fully installed.
    pub(super) unfinished: Option<String>,
    provides: String,
}

impl Entry {
    /// Cut off while it was being unpacked. apt takes it for installed, unless told to reinstall.
    pub(super) fn is_half_installed(&self) -> bool {
        self.unfinished.as_deref() == Some(HALF_INSTALLED)
    }
}

/// Packages by the name that apt prints: with an architecture only if it is a foreign one.
#[derive(Debug, Default)]
pub(super) struct Database {
    native: String,
    installed: HashMap<String, Entry>,
    held: HashSet<String>,
    /// The packages that have been removed, and whose configuration files are still there.
    unpurged: HashSet<String>,
    automatic: HashSet<String>,
}

impl Database {
    pub(super) fn read(timeout: Duration) -> Result<Self, Failure> {
        let listing =
            command::run(command::program("dpkg-query").args(["--show", FORMAT]), timeout)?
                .success()?;
        let marks = match std::fs::read_to_string(AUTO_MARKS) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => String::new(),
            other => other.map_err(|error| Failure::io(format!("read {AUTO_MARKS}"), error))?,
        };
        Self::parse(&listing, &marks)
    }

    fn parse(listing: &str, marks: &str) -> Result<Self, Failure> {
        let native =
            listing.lines().find_map(|line| line.strip_prefix("dpkg\t")?.split('\t').next());
        let mut database = Self { native: native.unwrap_or_default().into(), ..Self::default() };
        for line in listing.lines() {
            let garbled = || {
                Failure::new("can't understand the output of dpkg-query")
                    .quote(&command::last_lines(line))
            };
            let [name, architecture, version, status, provides] =
                line.split('\t').collect::<Vec<_>>()[..]
            else {
                return Err(garbled());
            };
            let [selection, flag, state] = status.split(' ').collect::<Vec<_>>()[..] else {
                return Err(garbled());
            };
            let name = database.canonical(&format!("{name}:{architecture}")).to_owned();
            if selection == "hold" {
                database.held.insert(name.clone());
            }
            database.unpurged.extend((state == "config-files").then(|| name.clone()));
            let unfinished = match (flag, state) {
                (_, "not-installed" | "config-files") => continue,
                ("ok", "installed" | "triggers-pending" | "triggers-awaited") => None,
                ("ok", state) => Some(state.into()),
                _ => Some(HALF_INSTALLED.into()),
            };
            database.installed.insert(
                name,
                Entry { version: version.into(), unfinished, provides: provides.into() },
            );
        }
        for stanza in marks.split("\n\n") {
            let field = |key| stanza.lines().find_map(|line| line.strip_prefix(key)).map(str::trim);
            if let (Some(name), Some("1")) = (field("Package:"), field("Auto-Installed:")) {
                let name = format!("{name}:{}", field("Architecture:").unwrap_or_default());
                database.automatic.insert(database.canonical(&name).into());
            }
        }
        Ok(database)
    }

    pub(super) fn canonical<'a>(&self, name: &'a str) -> &'a str {
        match name.split_once(':') {
            Some((bare, architecture)) if [&self.native, "all", ""].contains(&architecture) => bare,
            _ => name,
        }
    }

    pub(super) fn get(&self, name: &str) -> Option<&Entry> {
        self.installed.get(self.canonical(name))
    }

    pub(super) fn has_left_files(&self, name: &str) -> bool {
        self.unpurged.contains(self.canonical(name))
    }

    pub(super) fn is_held(&self, name: &str) -> bool {
        self.held.contains(self.canonical(name))
    }

    pub(super) fn is_automatic(&self, name: &str) -> bool {
        self.automatic.contains(self.canonical(name))
    }

    /// Those that someone asked for, as `apt-mark showmanual` has them.
    pub(super) fn manual(&self) -> Vec<String> {
        let mut names: Vec<_> =
            self.installed.keys().filter(|name| !self.is_automatic(name)).cloned().collect();
        names.sort();
        names
    }

    pub(super) fn into_versions(self) -> BTreeMap<String, String> {
        let finished = self.installed.into_iter().filter(|(_, it)| it.unfinished.is_none());
        finished.map(|(name, it)| (name, it.version)).collect()
    }

    /// Each as `name=version`.
    pub(super) fn half_installed(&self) -> Vec<String> {
        let halves = self.installed.iter().filter(|(_, package)| package.is_half_installed());
        halves.map(|(name, package)| format!("{name}={}", package.version)).collect()
    }

    pub(super) fn has_unfinished(&self) -> bool {
        self.installed.values().any(|package| package.unfinished.is_some())
    }

    /// The installed packages that stand in for `name`.
    pub(super) fn providers(&self, name: &str) -> Vec<&str> {
        let provides = |it: &Entry| {
            it.provides.split(',').any(|item| item.split_whitespace().next() == Some(name))
        };
        let mut names: Vec<_> =
            self.installed.iter().filter(|(_, it)| provides(it)).map(|(name, _)| &**name).collect();
        names.sort_unstable();
        names
    }
}

/// apt's own test: dpkg has left entries in its journal.
pub(super) fn was_interrupted() -> bool {
    let entries = std::fs::read_dir("/var/lib/dpkg/updates").into_iter().flatten().flatten();
    entries
        .into_iter()
        .any(|entry| entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LISTING: &str = "dpkg\tamd64\t1.21\tinstall ok installed\t\n\
        zlib1g\tamd64\t1:1.2\thold ok installed\tlibz1\n\
        zlib1g\ti386\t1:1.1\tinstall ok unpacked\tlibz1\n\
        tzdata\tall\t2024a\tinstall ok installed\ttzdata-bookworm (= 1), zones\n\
        gone\tamd64\t1\tdeinstall ok config-files\t\n";

    #[test]
    fn packages_are_matched_by_name_and_architecture() {
        let marks = "Package: tzdata\nArchitecture: amd64\nAuto-Installed: 1\n\nPackage: dpkg\nAuto-Installed: 0\n";
        let database = Database::parse(LISTING, marks).unwrap();
        let version = |name| database.get(name).map(|it| &*it.version);
        assert_eq!([version("zlib1g"), version("zlib1g:amd64")], [Some("1:1.2"); 2]);
        assert_eq!(version("zlib1g:i386"), Some("1:1.1"));
        assert_eq!([version("zlib1g:arm64"), version("gone")], [None; 2]);
        assert_eq!(database.get("zlib1g:i386").unwrap().unfinished.as_deref(), Some("unpacked"));
        assert!(database.is_held("zlib1g") && !database.is_held("zlib1g:i386"));
        assert!(database.is_automatic("tzdata:all") && !database.is_automatic("dpkg"));
        assert_eq!(database.providers("zones"), ["tzdata"]);
    }

    #[test]
    fn output_that_is_not_understood_is_an_error() {
        assert!(Database::parse("dpkg amd64 1.21\n", "").is_err());
    }

    #[test]
    fn damaged_output_is_survived() {
        let sample = "dpkg\tamd64\t1.21\tinstall ok installed\t\nmawk\ti386\t1:1\thold reinstreq half-installed\tawk (= 1)\n\nPackage: mawk\nAuto-Installed: 1\n";
        crate::fuzz::survives(sample, |text| {
            let (listing, marks) = text.split_once("\n\n").unwrap_or((text, text));
            let _ = Database::parse(listing, marks)
                .map(|it| (it.providers("awk").len(), it.half_installed()));
        });
    }
}
