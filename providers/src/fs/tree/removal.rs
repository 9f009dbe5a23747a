//! Removes a directory with all that is in it. Everything is backed up before anything is removed.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use datum_manifests::{Directory, MAX_TREE_ENTRIES};
use nix::unistd::{self, UnlinkatFlags};

use super::compare::Difference;
use super::strays::{MAX_DEPTH, removal};
use super::{Place, TreeResource, change};
use crate::failure::{Failure, Obstacle, listed};
use crate::fs::Filesystem;
use crate::fs::path::entry::{self, FileType, OpenDirectory, OpenEntry};
use crate::fs::path::walk::{Parent, Walker};
use crate::fs::spec::PathSpec;
use crate::fs::write;
use crate::mount_table;
use crate::provider::{ApplyContext, Change, Observation, Outcome};

pub(super) struct Removal<'a> {
    pub(super) place: Place<'a>,
}

impl TreeResource for Removal<'_> {
    fn observe(&self, root: Observation) -> Result<Observation, Failure> {
        Ok(root)
    }

    fn forecast(&self) -> Result<Vec<String>, Obstacle> {
        Ok(notes(self.place.files, &self.differences()?))
    }

    fn differences(&self) -> Result<Vec<Difference>, Failure> {
        survey(self.place.files, self.place.spec.path)
    }

    fn apply(&self, _: &Change<'_>, pass: &dyn ApplyContext) -> Outcome {
        remove(self.place.files, &self.differences()?, pass)
    }
}

/// Returns all that a removal of the directory takes, or says why it can't be removed.
pub(in crate::fs) fn survey(
    files: &Filesystem<'_>,
    path: &Path,
) -> Result<Vec<Difference>, Failure> {
    let root = PathSpec::plain(path, FileType::Directory)
        .locate(&mut files.walker(), files.options)?
        .real_path;
    let harm = files.options.protection.harm_of_replacing_tree(&root);
    harm.map_or(Ok(()), |harm| Err(change::refusal(&harm)))?;
    if Directory::is_of_the_system(&root) {
        return Err(Failure::new(format!("{} is a directory of the system", root.display())));
    }
    let is_inside = |it: &str| [path, &root].iter().any(|root| Path::new(it).starts_with(root));
    let mut wanted = files.manifest.resources().iter().filter(|it| !it.desired.is_absent());
    if let Some(resource) = wanted.find(|it| it.paths().any(|path| is_inside(&path))) {
        let message = format!("{} is declared inside {}", resource.reference, path.display());
        return Err(Failure::new(message)
            .help("each resource would undo the other's changes; keep only one of them"));
    }
    let entries = scan(files, &root)?;
    let kept = entries.iter().filter(|it| is_kept(files, it)).filter_map(|it| it.found);
    let size = kept.fold(0, |sum: u64, it| sum.saturating_add(it.st_size.unsigned_abs()));
    if size > files.options.largest_kept {
        let (size, limit) = (ByteSize(size), ByteSize(files.options.largest_kept));
        let message =
            format!("{} ({size}) is too large to back up: the limit is {limit}", root.display());
        return Err(
            Failure::new(message).help("nothing was removed; move it away or remove it by hand")
        );
    }
    Ok(entries)
}

/// Lists a directory and everything below it. The entries of a directory come before the directory.
pub(super) fn scan(files: &Filesystem<'_>, root: &Path) -> Result<Vec<Difference>, Failure> {
    let mut scan = Scan { mount_points: mount_table::mount_points(), found: Vec::new() };
    if let (Parent::Open(parent), Some(name)) =
        (files.walker().open(root.parent().unwrap_or(root))?, root.file_name())
    {
        scan.add(&parent, name, 0)?;
    }
    Ok(scan.found)
}

struct Scan {
    mount_points: HashSet<PathBuf>,
    found: Vec<Difference>,
}

impl Scan {
    fn add(
        &mut self,
        directory: &OpenDirectory,
        name: &std::ffi::OsStr,
        depth: usize,
    ) -> Result<(), Failure> {
        let path = directory.path.join(name);
        let failed = |errno| Failure::io_at("list", &path, errno);
        if self.mount_points.contains(&path) {
            return Err(Failure::new(format!("{} is a mount point", path.display()))
                .help("nothing was removed; unmount it first"));
        }
        if self.found.len() > MAX_TREE_ENTRIES || depth > MAX_DEPTH {
            return Err(Failure::new(format!(
                "at {}, the tree is over the limit of 200,000 entries, or of {MAX_DEPTH} levels",
                path.display()
            ))
            .help("nothing was removed; move it away or remove it by hand"));
        }
        let Some(stat) = entry::stat(directory, name).map_err(failed)? else { return Ok(()) };
        if FileType::of(&stat) == FileType::Directory {
            let inner = directory.enter(name).map_err(failed)?;
            for name in entry::names(&inner.reopen().map_err(failed)?).map_err(failed)? {
                self.add(&inner, &name.map_err(failed)?, depth + 1)?;
            }
        }
        self.found.push(removal(path, stat));
        Ok(())
    }
}

fn is_sensitive(files: &Filesystem<'_>, entry: &Difference) -> bool {
    entry.found_type() == Some(FileType::File) && files.sensitive.holds(&entry.path)
}

fn is_kept(files: &Filesystem<'_>, entry: &Difference) -> bool {
    matches!(entry.found_type(), Some(FileType::File | FileType::Symlink))
        && !is_sensitive(files, entry)
}

pub(in crate::fs) fn notes(files: &Filesystem<'_>, entries: &[Difference]) -> Vec<String> {
    let Some((root, inside)) = entries.split_last().filter(|(_, inside)| !inside.is_empty()) else {
        return Vec::new();
    };
    let name = |it: &Difference| {
        it.path.strip_prefix(&root.path).unwrap_or(&it.path).display().to_string()
    };
    let names = std::collections::BTreeSet::from_iter(inside.iter().map(name));
    let mut notes = vec![format!("{} goes with {}", root.path.display(), listed(names))];
    let sensitive = listed(inside.iter().filter(|it| is_sensitive(files, it)).map(name));
    notes.extend(
        (!sensitive.is_empty())
            .then(|| format!("sensitive content is not kept in the backups: {sensitive}")),
    );
    notes
}

/// Removes the entries that [`survey`] has found.
pub(in crate::fs) fn remove(
    files: &Filesystem<'_>,
    entries: &[Difference],
    pass: &dyn ApplyContext,
) -> Outcome {
    if !files.sensitive.is_known() {
        files.sensitive.update(|_| {})?;
    }
    let mut walker = files.walker();
    for entry in entries.iter().filter(|it| is_kept(files, it)) {
        pass.may_begin()?;
        keep(entry, &mut walker, pass)?;
    }
    pass.sync_kept()?;
    let notes = notes(files, entries);
    for entry in entries {
        pass.may_begin()?;
        let (directory, spec) = reach(entry, &mut walker)?;
        let flag = if spec.file_type == FileType::Directory {
            UnlinkatFlags::RemoveDir
        } else {
            UnlinkatFlags::NoRemoveDir
        };
        unistd::unlinkat(&directory.fd, spec.name(), flag)
            .map_err(|it| spec.failed("remove", it))?;
        if entries.last().is_some_and(|root| root.path == entry.path) {
            let sync = || directory.reopen()?.sync_all();
            sync().map_err(|it| spec.failed("remove", it))?;
        }
    }
    Ok(notes)
}

/// Opens the directory of an entry, and fails if the entry is no longer the one that was surveyed.
fn reach<'d>(
    entry: &'d Difference,
    walker: &mut Walker,
) -> Result<(std::sync::Arc<OpenDirectory>, PathSpec<'d>), Failure> {
    let spec = PathSpec::plain(&entry.path, entry.found_type().unwrap_or(FileType::File));
    let Parent::Open(directory) = walker.open(spec.directory())? else {
        return Err(spec.changed_meanwhile());
    };
    let now = entry::stat(&directory, spec.name()).map_err(|it| spec.failed("look at", it))?;
    let is_same = entry.found.zip(now).is_some_and(|(then, now)| match spec.file_type {
        FileType::Directory => (then.st_dev, then.st_ino) == (now.st_dev, now.st_ino),
        _ => entry::is_unchanged(&then, &now),
    });
    if is_same { Ok((directory, spec)) } else { Err(spec.changed_meanwhile()) }
}

fn keep(entry: &Difference, walker: &mut Walker, pass: &dyn ApplyContext) -> Result<(), Failure> {
    let (directory, spec) = reach(entry, walker)?;
    let old = OpenEntry::open(&directory, spec.name(), spec.file_type)
        .map_err(|it| spec.failed("read", it))?;
    write::back_up(&old, &spec, pass)
}
