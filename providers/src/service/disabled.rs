//! Recognises plainly disabled units without asking systemd for the state of each unit file.
//!
//! systemd searches all its directories for each unit whose file state it is asked for. That takes
//! 5 ms a unit among 1,000 units. This module searches them once, and answers only where there is
//! no doubt. Any other unit is left to systemd.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use super::{links, sysv};
use crate::mounts;

/// Other types of unit ignore some keys of `[Install]`.
const TYPES: [&str; 4] = [".service", ".socket", ".timer", ".path"];

/// What systemd's search path holds.
#[derive(Default)]
pub(super) struct UnitDirectories {
    /// The entry that counts for each name, which is the first in the search path.
    entries: HashMap<OsString, PathBuf>,
    /// The names of all symlinks, and the names that they point to.
    linked: HashSet<OsString>,
}

impl UnitDirectories {
    pub(super) fn read(search_path: &[PathBuf]) -> io::Result<Self> {
        let mut found = Self::default();
        for directory in search_path {
            for entry in list(directory)? {
                let (name, path) = (entry.file_name(), entry.path());
                if links::holds_links(&path) {
                    found.linked.extend(list(&path)?.iter().map(|link| link.file_name()));
                } else if entry.file_type()?.is_symlink() {
                    found.linked.extend(path.read_link()?.file_name().map(OsStr::to_owned));
                    found.linked.insert(name.clone());
                }
                found.entries.entry(name).or_insert(path);
            }
        }
        Ok(found)
    }

    /// Whether the unit has a file that asks for links, and no link anywhere has to do with it.
    pub(super) fn is_plainly_disabled(&self, unit: &str) -> bool {
        let Some(file) = self.entries.get(OsStr::new(unit)) else { return false };
        // A drop-in may clear `[Install]`, and the units in /run may be generated or transient.
        let is_unusual = unit.contains('@')
            || !TYPES.iter().any(|ending| unit.ends_with(ending))
            || self.linked.contains(OsStr::new(unit))
            || self.entries.contains_key(OsStr::new(&format!("{unit}.d")))
            || file.starts_with("/run")
            || sysv::has_script(unit);
        !is_unusual
            && mounts::read_text(file).is_ok_and(|text| {
                has_plain_install_section(&text) && links::asks_for_a_link(unit, text)
            })
    }
}

/// Rules out continued lines, odd white space and `Also`, for which systemd has rules of its own.
fn has_plain_install_section(file: &str) -> bool {
    let is_plain = |byte| matches!(byte, b'\n' | b' '..=b'~') && byte != b'\\';
    file.split_once("[Install]").is_some_and(|(before, rest)| {
        before.ends_with('\n') && rest.bytes().all(is_plain) && !rest.contains("Also")
    })
}

fn list(directory: &Path) -> io::Result<Vec<std::fs::DirEntry>> {
    match directory.read_dir() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?.collect(),
    }
}
