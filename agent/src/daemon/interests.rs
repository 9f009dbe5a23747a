//! Which event concerns what.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;
use std::path::{Component, Path, PathBuf};
use std::time::Instant;

use datum_providers::Cue;

use super::inbox::Mail;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Concern {
    Resource(usize),
    Source,
    /// The worker only has to wake, and will see for itself.
    Wake,
}

#[derive(Default)]
pub(super) struct Interests {
    paths: BTreeMap<PathBuf, Vec<Concern>>,
    /// Folders of which every entry is of interest.
    entries: HashMap<PathBuf, Vec<Concern>>,
    units: HashMap<String, Vec<Concern>>,
}

impl Interests {
    pub(super) fn add(&mut self, cue: Cue, concern: Concern) {
        let concerns = match cue {
            Cue::Path(path) => self.paths.entry(path).or_default(),
            Cue::Entries(folder) => self.entries.entry(folder).or_default(),
            Cue::Unit(unit) => self.units.entry(unit).or_default(),
            _ => return,
        };
        concerns.push(concern);
    }

    pub(super) fn has_units(&self) -> bool {
        !self.units.is_empty()
    }

    /// Every folder on the way to a path, since any of them may be removed, renamed or made.
    pub(super) fn folders(&self) -> BTreeSet<&Path> {
        let parents: BTreeSet<_> = self.paths.keys().filter_map(|path| path.parent()).collect();
        parents
            .into_iter()
            .chain(self.entries.keys().map(PathBuf::as_path))
            .flat_map(Path::ancestors)
            .collect()
    }

    /// What is at or below `path`, and whether anything is below it.
    pub(super) fn at_path(&self, path: &Path) -> (Vec<Concern>, bool) {
        let from_here = self.paths.range::<Path, _>((Bound::Included(path), Bound::Unbounded));
        let (mut concerns, mut is_folder) = (Vec::new(), self.entries.contains_key(path));
        concerns.extend(
            path.parent().and_then(|folder| self.entries.get(folder)).into_iter().flatten(),
        );
        for (known, these) in from_here.take_while(|(known, _)| known.starts_with(path)) {
            is_folder |= known != path;
            concerns.extend(these);
        }
        (concerns, is_folder)
    }

    pub(super) fn at_unit(&self, unit: Option<&str>) -> Vec<Concern> {
        match unit {
            Some(unit) => self.units.get(unit).cloned().unwrap_or_default(),
            None => self.units.values().flatten().copied().collect(),
        }
    }
}

/// The path, and each form that it takes while its symlinks are resolved one by one.
pub(super) fn through_links(path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    const MOST_LINKS: usize = 40;
    let step = |path: &PathBuf| {
        let link = path.ancestors().filter(|part| part.is_symlink()).last()?;
        let mut next = link.parent()?.to_owned();
        for part in link.read_link().ok()?.components() {
            if part == Component::ParentDir { _ = next.pop() } else { next.push(part) }
        }
        next.extend(path.strip_prefix(link).ok()?);
        Some(next)
    };
    std::iter::successors(Some(path.to_owned()), step).take(MOST_LINKS)
}

impl Mail {
    pub(super) fn add(&mut self, concerns: Vec<Concern>) {
        for concern in concerns {
            match concern {
                Concern::Resource(index) => drop(self.touched.insert(index)),
                Concern::Source => self.source_changed = Some(Instant::now()),
                Concern::Wake => {}
            }
        }
    }
}
