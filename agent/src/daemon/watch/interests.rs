//! Maps each event to the resources, the source or the settings that it concerns.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};
use std::time::Instant;

use datum_providers::Watch;

use crate::daemon::inbox::{Inbox, Mail};
use crate::daemon::problems::Subject;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::daemon) enum Concern {
    Resource(usize),
    Source,
    /// The event only wakes the worker, which then checks what has changed.
    Wake,
}

impl Concern {
    pub(super) fn add_to(self, mail: &mut Mail) {
        match self {
            Self::Resource(index) => _ = mail.touched.insert(index),
            Self::Source => mail.source_changed = Some(Instant::now()),
            Self::Wake => {}
        }
    }
}

#[derive(Default)]
pub(in crate::daemon) struct Interests {
    paths: BTreeMap<PathBuf, Vec<Concern>>,
    /// The directories of which every entry is of interest.
    entries: HashMap<PathBuf, Vec<Concern>>,
    units: HashMap<String, Vec<Concern>>,
}

/// What a change at one path means.
pub(super) struct Affected {
    /// The concerns of the path, and of every path below it.
    pub(super) concerns: Vec<Concern>,
    /// Whether the path is one of the directories to watch.
    is_watched: bool,
}

impl Interests {
    pub(in crate::daemon) fn add(&mut self, watch: Watch, concern: Concern) {
        let concerns = match watch {
            Watch::Path(path) => self.paths.entry(path).or_default(),
            Watch::Entries(directory) => self.entries.entry(directory).or_default(),
            Watch::Unit(unit) => self.units.entry(unit).or_default(),
            _ => return,
        };
        concerns.push(concern);
    }

    pub(super) fn has_units(&self) -> bool {
        !self.units.is_empty()
    }

    /// Returns every directory on the way to a path, since any may be removed, renamed or made.
    pub(super) fn directories(&self) -> BTreeSet<PathBuf> {
        let parents: BTreeSet<_> = self.paths.keys().filter_map(|path| path.parent()).collect();
        let innermost = parents.into_iter().chain(self.entries.keys().map(PathBuf::as_path));
        innermost.flat_map(Path::ancestors).map(Path::to_owned).collect()
    }

    pub(super) fn at_path(&self, path: &Path) -> Affected {
        let as_entry = path.parent().and_then(|directory| self.entries.get(directory));
        let mut affected = Affected {
            concerns: as_entry.cloned().unwrap_or_default(),
            is_watched: self.entries.contains_key(path),
        };
        let from_here = self.paths.range::<Path, _>((Bound::Included(path), Bound::Unbounded));
        for (known, concerns) in from_here.take_while(|(known, _)| known.starts_with(path)) {
            affected.is_watched |= known != path;
            affected.concerns.extend(concerns);
        }
        affected
    }

    fn at_unit(&self, unit: Option<&str>) -> Vec<Concern> {
        match unit {
            Some(unit) => self.units.get(unit).cloned().unwrap_or_default(),
            None => self.units.values().flatten().copied().collect(),
        }
    }
}

/// Posts the mail for an event. Each listening thread has a clone.
///
/// The interests stay locked until the worker has been told. Otherwise a new manifest could arrive in
/// between, and the position of a resource would mean another resource.
#[derive(Clone)]
pub(super) struct Dispatcher {
    pub(super) inbox: Arc<Inbox>,
    pub(super) interests: Arc<RwLock<Interests>>,
}

impl Dispatcher {
    pub(super) fn interests(&self) -> RwLockReadGuard<'_, Interests> {
        self.interests.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn path_changed(&self, path: &Path) {
        let interests = self.interests();
        let Affected { concerns, is_watched } = interests.at_path(path);
        if !concerns.is_empty() {
            self.inbox.post(|mail| {
                concerns.iter().for_each(|concern| concern.add_to(mail));
                mail.rewatch |= is_watched;
            });
        }
    }

    /// A program that had the file open for writing has closed it, perhaps without a change.
    pub(super) fn writer_closed(&self, path: &Path) {
        let interests = self.interests();
        for concern in interests.paths.get(path).into_iter().flatten() {
            if let Concern::Resource(index) = concern {
                self.inbox.post(|mail| _ = mail.closed.insert(*index));
            }
        }
    }

    /// Without a name, any unit may have changed.
    pub(super) fn unit_changed(&self, unit: Option<&str>) {
        let interests = self.interests();
        let concerns = interests.at_unit(unit);
        if !concerns.is_empty() {
            self.inbox.post(|mail| concerns.iter().for_each(|concern| concern.add_to(mail)));
        }
    }

    pub(super) fn set_problem(&self, subject: Subject, warning: Option<String>) {
        self.inbox.post(|mail| _ = mail.problems.insert(subject, warning));
    }
}

/// Returns the path, and each form that it takes while its symlinks are resolved one by one.
pub(in crate::daemon) fn through_links(path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    const MAX_LINKS: usize = 40;
    let step = |path: &PathBuf| {
        let link = path.ancestors().filter(|part| part.is_symlink()).last()?;
        let mut next = link.parent()?.to_owned();
        for part in link.read_link().ok()?.components() {
            if part == Component::ParentDir { _ = next.pop() } else { next.push(part) }
        }
        next.extend(path.strip_prefix(link).ok()?);
        Some(next)
    };
    std::iter::successors(Some(path.to_owned()), step).take(MAX_LINKS)
}
