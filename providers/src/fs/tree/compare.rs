//! Finds how the entries below a directory differ from a listing. No symlink is followed.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use datum_manifests::{Extent, Value};
use nix::sys::stat::FileStat;
use rayon::prelude::*;

use super::listing::{Body, Member, Name};
use super::{Tree, strays};
use crate::failure::Failure;
use crate::fs::Filesystem;
use crate::fs::path::entry::{self, FileType, OpenDirectory, OpenEntry};
use crate::fs::path::walk::{Parent, Walker};
use crate::fs::spec::digest;
use crate::mounts::Mounts;
use crate::names::{Names, Table};

/// One entry that is not as the tree wants it.
pub(in crate::fs) struct Difference {
    /// The real, absolute path.
    pub(in crate::fs) path: PathBuf,
    pub(in crate::fs) found: Option<FileStat>,
    pub(in crate::fs) need: Need,
}

pub(in crate::fs) enum Need {
    Write(Member),
    /// Only the owner, the group or the mode differs.
    Adjust(Member),
    Remove,
}

impl Difference {
    pub(in crate::fs) fn member(&self) -> Option<&Member> {
        match &self.need {
            Need::Write(member) | Need::Adjust(member) => Some(member),
            Need::Remove => None,
        }
    }

    pub(in crate::fs) fn found_type(&self) -> Option<FileType> {
        self.found.as_ref().map(FileType::of)
    }

    /// Whether a directory has to give way to something else, or the other way round.
    pub(super) fn is_in_the_way(&self) -> bool {
        let was_directory = self.found_type().map(|it| it == FileType::Directory);
        was_directory.zip(self.member()).is_some_and(|(was, new)| was != new.is_directory())
    }
}

/// Returns the observed value of `files`.
pub(super) fn describe(differences: &[Difference], root: &Path) -> Value {
    let line = |difference: &Difference| {
        let name = difference.path.strip_prefix(root).unwrap_or(&difference.path).display();
        match (&difference.need, difference.found) {
            (Need::Remove, _) => format!("- {name}"),
            (Need::Adjust(_), _) => format!("~ {name} (owner or mode)"),
            (Need::Write(_), Some(_)) => format!("~ {name}"),
            (Need::Write(_), None) => format!("+ {name}"),
        }
    };
    Value::Differences(BTreeSet::from_iter(differences.iter().map(line)))
}

/// What the tree does with a member, given the resources that are declared inside it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Share {
    Whole,
    /// Another resource has the owner and mode. The tree only brings the entry if it is missing.
    Seed,
    Nothing,
}

impl Tree<'_> {
    pub(super) fn share_of(&self, name: &Name, member: &Member) -> Share {
        if self.taken_over.is_empty() {
            return Share::Whole;
        }
        let extent = |path: &Path| self.taken_over.get(path.as_os_str());
        let is_closed = |it| extent(it).is_some_and(|it| *it != Extent::Directory);
        match (extent(name.as_path()), member.file_type()) {
            _ if name.as_path().ancestors().skip(1).any(is_closed) => Share::Nothing,
            (None, _) => Share::Whole,
            (Some(Extent::Directory), FileType::Directory)
            | (Some(Extent::Metadata), FileType::File) => Share::Seed,
            (Some(_), _) => Share::Nothing,
        }
    }

    /// Returns the members that differ in the order of the listing, and then the entries to remove.
    pub(super) fn compare(&self, files: &Filesystem<'_>) -> Result<Vec<Difference>, Failure> {
        let names = Names::default();
        let id = |table, account: Option<_>| account.map(|it| names.id(table, it)).transpose();
        let owner = id(Table::Users, self.spec.owner)?;
        let comparison =
            Comparison { tree: self, owner, group: id(Table::Groups, self.spec.group)? };

        // A member is looked for only in a directory that is known to be one, and not a symlink.
        let (mut walker, mut present) = (files.walker(), HashSet::from([OsStr::new("")]));
        let mut differences = Vec::new();
        for (name, member) in self.members.iter().filter(|(_, it)| it.is_directory()) {
            let difference = comparison.of(name, member, &present, &mut walker)?;
            let is_missing =
                difference.as_ref().is_some_and(|it| matches!(it.need, Need::Write(_)));
            present.extend((!is_missing).then_some(&*name.0));
            differences.extend(difference);
        }
        let others = Vec::from_iter(self.members.iter().filter(|(_, it)| !it.is_directory()));
        // The threads of the shared pool must never wait for a remote mount.
        let run = if Mounts::current().covering(&self.root).is_some() { usize::MAX } else { 64 };
        let compare = |walker: &mut Walker, (name, member): (&Name, &Member)| {
            comparison.of(name, member, &present, walker).transpose()
        };
        let others = others.into_par_iter().with_min_len(run).map_init(|| files.walker(), compare);
        differences.extend(others.flatten_iter().collect::<Result<Vec<_>, _>>()?);
        let removals = strays::find(self, files, &differences)?;
        differences.extend(removals);
        Ok(differences)
    }
}

struct Comparison<'a> {
    tree: &'a Tree<'a>,
    /// The outer option says whether one is declared, and the inner one whether it exists yet.
    owner: Option<Option<u32>>,
    group: Option<Option<u32>>,
}

impl Comparison<'_> {
    fn of(
        &self,
        name: &Name,
        member: &Member,
        present: &HashSet<&OsStr>,
        walker: &mut Walker,
    ) -> Result<Option<Difference>, Failure> {
        let share = self.tree.share_of(name, member);
        if share == Share::Nothing {
            return Ok(None);
        }
        let path = self.tree.root.join(&name.0);
        let failed = |error| Failure::io_at("read", &path, error);
        let above = name.as_path().parent().filter(|it| present.contains(it.as_os_str()));
        let parent = above.and(path.parent()).map(|it| walker.open(it)).transpose()?;
        let (directory, file_name) = match (parent, path.file_name()) {
            (Some(Parent::Open(directory)), Some(file_name)) => (directory, file_name),
            _ => {
                return Ok(Some(Difference {
                    path,
                    found: None,
                    need: Need::Write(member.clone()),
                }));
            }
        };
        crate::deadline::report_progress().map_err(failed)?;
        let found = entry::stat(&directory, file_name).map_err(|it| failed(it.into()))?;
        let need = match &found {
            Some(_) if share == Share::Seed => return Ok(None),
            Some(stat) if holds(&directory, file_name, stat, &member.body).map_err(failed)? => {
                if self.has_its_access(member, stat) {
                    return Ok(None);
                }
                // The other names of a file may be outside the tree, and must keep their access.
                let is_linked = !member.is_directory() && stat.st_nlink > 1;
                if is_linked { Need::Write(member.clone()) } else { Need::Adjust(member.clone()) }
            }
            _ => Need::Write(member.clone()),
        };
        Ok(Some(Difference { path, found, need }))
    }

    fn has_its_access(&self, member: &Member, stat: &FileStat) -> bool {
        let mode = stat.st_mode & 0o7777;
        self.owner.is_none_or(|it| it == Some(stat.st_uid))
            && self.group.is_none_or(|it| it == Some(stat.st_gid))
            && self.tree.mode_of(member, Some(mode)) == mode
    }
}

/// Whether the entry has this type, and this content or target.
pub(super) fn holds(
    directory: &OpenDirectory,
    name: &OsStr,
    stat: &FileStat,
    body: &Body,
) -> std::io::Result<bool> {
    let open = || OpenEntry::open(directory, name, FileType::of(stat));
    Ok(match (body, FileType::of(stat)) {
        (Body::Directory, FileType::Directory) => true,
        (Body::Symlink(target), FileType::Symlink) => open()?.link_target()? == **target,
        (Body::File { digest: wanted, size, .. }, FileType::File) => {
            stat.st_size.unsigned_abs() == *size && digest(&open()?, *size)? == *wanted
        }
        _ => false,
    })
}
