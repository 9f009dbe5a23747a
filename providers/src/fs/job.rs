//! One change to a path, checked and ready to be made. Planning and applying both start here.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytesize::ByteSize;
use datum_manifests::{Account, Kind, Manifest, Target, Validator};
use nix::errno::Errno;
use nix::sys::stat::FileStat;
use nix::sys::statvfs::{FsFlags, fstatvfs};

use super::found::{self, Found, Sort};
use super::inode::Inode;
use super::metadata::{self, Inherit, Metadata};
use super::sensitive::Sensitive;
use super::walk::{OpenDirectory, Parent, Walker};
use crate::account::{Names, Table};
use crate::failure::{Failure, Obstacle, Until, listed};
use crate::provider::Change;
use crate::registry::Options;
use crate::secret::Secret;
use crate::validator;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// Stage a new inode and rename it into place.
    Write,
    /// Change the owner or mode of the one that is there.
    Adjust,
    Remove,
}

/// Why a path is changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose<'a> {
    Converge,
    /// Puts back an earlier state, with the ACL that the file had then.
    Rollback {
        acl: Option<&'a [u8]>,
    },
}

/// What is asked for one path.
#[derive(Clone, Copy)]
pub(super) struct Task<'a> {
    pub(super) inode: Inode<'a>,
    /// Whether its content or target changes, and not just its owner or mode.
    pub(super) rewrite: bool,
    /// The file from which the new content was made, which has to be there still.
    pub(super) based_on: Option<FileStat>,
    pub(super) inherit: Inherit,
    pub(super) purpose: Purpose<'a>,
}

impl<'a> Task<'a> {
    pub(super) fn of(change: &Change<'a>) -> Result<Self, Failure> {
        let task = Self::write(Inode::of(change.resource)?);
        // Sensitive content moves to a new inode even for a change of owner or mode, because a
        // descriptor that is open on the old inode keeps the access that it was opened with.
        let rewrite =
            change.sets("content") || change.sets("target") || task.inherit != Inherit::Everything;
        Ok(Self { rewrite, ..task })
    }

    pub(super) fn write(inode: Inode<'a>) -> Self {
        let is_sensitive = inode.sensitive && inode.content.is_some();
        let inherit = if is_sensitive { Inherit::SecurityLabel } else { Inherit::Everything };
        Self { inode, rewrite: true, based_on: None, inherit, purpose: Purpose::Converge }
    }

    pub(super) fn removal(path: &'a Path, sort: Sort) -> Self {
        let mut inode = Inode::bare(path, sort);
        inode.absent = true;
        Self { rewrite: false, ..Self::write(inode) }
    }
}

pub(super) struct Job<'a> {
    pub(super) inode: Inode<'a>,
    pub(super) step: Step,
    pub(super) purpose: Purpose<'a>,
    pub(super) directory: Arc<OpenDirectory>,
    pub(super) old: Option<Found>,
    pub(super) metadata: Metadata,
    pub(super) secret: Option<Secret>,
    pub(super) real_path: PathBuf,
    /// Whether the old content has to be kept first.
    pub(super) keep: bool,
    pub(super) notes: Vec<String>,
}

pub(super) struct Planner<'a> {
    pub(super) manifest: &'a Manifest,
    pub(super) options: &'a Options,
    pub(super) walker: Walker,
    pub(super) names: Names,
    pub(super) sensitive: &'a Sensitive,
}

impl Planner<'_> {
    /// Every obstacle is given, since some may be lifted by the time the change has its turn.
    pub(super) fn job<'c>(
        &mut self,
        Task { inode, rewrite, based_on, inherit, purpose }: Task<'c>,
    ) -> Result<Job<'c>, Vec<Obstacle>> {
        let only = |failure: Failure| vec![failure.always()];

        let site = inode.locate(&mut self.walker, self.options).map_err(only)?;
        let mut obstacles = Vec::new();
        let mut metadata = Metadata::default();
        if !inode.absent {
            let mut id = |table, account| {
                self.id(table, account).unwrap_or_else(|it| {
                    obstacles.push(it);
                    None
                })
            };
            metadata = Metadata {
                uid: id(Table::Users, inode.owner),
                gid: id(Table::Groups, inode.group),
                mode: inode.mode.map(|mode| mode.bits()),
                inherit,
            };
        }
        let directory = match site.parent {
            Parent::Open(directory) => directory,
            Parent::Missing { path, in_the_way } => {
                obstacles.insert(0, self.missing_directory(&inode, path, in_the_way));
                return Err(obstacles);
            }
        };
        let old = (site.stat.map(|stat| Found::open(&directory, inode.name(), Sort::of(&stat))))
            .transpose()
            .map_err(|error| only(inode.failed("open", error)))?;
        if based_on.is_some_and(|then| !old.as_ref().is_some_and(|old| old.is_still(&then))) {
            return Err(only(inode.busy()));
        }
        let step = match &old {
            _ if inode.absent => Step::Remove,
            Some(old) if old.sort() == inode.sort && !rewrite => Step::Adjust,
            _ => Step::Write,
        };
        let (secret, real_path) = (inode.secret(self.options).map_err(only)?, site.real_path);
        let is_sensitive = inode.sensitive || self.sensitive.holds(&real_path);
        let mut job = Job {
            inode,
            step,
            purpose,
            directory,
            old,
            metadata,
            secret,
            real_path,
            keep: false,
            notes: Vec::new(),
        };
        obstacles.extend(job.check_old().err());
        // Both checks need the ids of the owner and the group, which an obstacle may stand for.
        if obstacles.is_empty() && purpose == Purpose::Converge {
            obstacles.extend(self.protect_agent(&job).err());
        }
        if obstacles.is_empty() && step == Step::Write && inherit != Inherit::Everything {
            obstacles.extend(self.restrict_access(&mut job).err());
        }
        obstacles.extend(job.check_writable().err());
        obstacles.extend(job.validator().and_then(|it| validator::require(it).err()));
        job.decide_keeping(self.options.largest_kept, is_sensitive);
        if obstacles.is_empty() { Ok(job) } else { Err(obstacles) }
    }

    fn id(&self, table: Table, account: Option<&Account>) -> Result<Option<u32>, Obstacle> {
        let Some(account) = account else { return Ok(None) };
        let (kind, field): (_, &[&str]) = match table {
            Table::Users => (Kind::User, &["owner"]),
            Table::Groups => (Kind::Group, &["group"]),
        };
        self.names.id(table, account)?.map(Some).ok_or_else(|| {
            Failure::new(format!("there is no {} {account}", table.noun()))
                .help(format!("check the name, and require the {kind} or Package that makes it"))
                .until(Until::AnyChanges(vec![table.target(&account.to_string())]), field)
        })
    }

    fn missing_directory(
        &self,
        inode: &Inode<'_>,
        real: PathBuf,
        in_the_way: Option<(PathBuf, Sort)>,
    ) -> Obstacle {
        let directory = inode.directory();
        let failure = match in_the_way {
            Some((path, sort)) => {
                Failure::new(format!("{} is a {sort}, not a directory", path.display()))
                    .help("move it away, or correct the path")
            }
            None => Failure::new(format!("the directory {} does not exist", directory.display()))
                .help(directory_help(directory)),
        };
        // A link that is yet to be made may lead to a directory that is already there.
        let above = directory.ancestors().filter_map(|path| self.manifest.find(&target(path)));
        let links =
            above.filter(|it| it.reference.kind() == Kind::Symlink).map(|link| link.target.clone());
        failure.until(
            Until::AnyChanges([directory, &real].into_iter().map(target).chain(links).collect()),
            &[],
        )
    }
}

fn target(path: &Path) -> Target {
    Target::Path(path.to_string_lossy().into())
}

fn directory_help(directory: &Path) -> String {
    let last = directory.file_name().unwrap_or_default().to_string_lossy();
    let name: String = last.chars().map(|c| if c.is_alphanumeric() { c } else { '-' }).collect();
    let name = Some(name.trim_matches('-')).filter(|name| !name.is_empty()).unwrap_or("directory");
    format!(
        "nothing is made unasked; declare the directory, and add `Directory[{name}]` to `requires`:\n  \
         datum: v1alpha1\n  type: Directory\n  name: {name}\n  desired:\n    path: {}",
        serde_json::Value::from(directory.to_string_lossy())
    )
}

impl Job<'_> {
    /// Its notes, as a plan gives them.
    pub(super) fn foreseen(self) -> Vec<String> {
        let fetch =
            self.inode.content.and_then(|it| it.fetch()).filter(|_| self.step == Step::Write);
        let fetched = fetch.map(|it| format!("downloaded from {}", it.url));
        let checked =
            self.validator().map(|it| format!("goes live only if the {it} validator accepts it"));
        self.notes.into_iter().chain(fetched).chain(checked).collect()
    }

    /// A change of owner or mode alone has no new content to check.
    pub(super) fn validator(&self) -> Option<Validator> {
        self.inode.validate.filter(|_| self.step == Step::Write)
    }

    fn check_old(&self) -> Result<(), Obstacle> {
        let (Some(old), path) = (&self.old, self.inode.path.display()) else { return Ok(()) };
        let refuse = |hazard, message: String, help: &str| {
            Err(Failure::new(message).help(help).because_of(hazard).always())
        };
        if old.sort() == Sort::Directory {
            return if self.step == Step::Remove { self.check_empty(old) } else { Ok(()) };
        }
        if self.step == Step::Adjust && old.stat.st_nlink > 1 {
            return refuse(
                "hard-link",
                format!("{path} has other hard links, whose owner and mode would change with it"),
                "find them with `find -samefile`, and replace this one with a copy",
            );
        }
        if self.step == Step::Remove || old.sort() != Sort::File || self.inode.sort != Sort::File {
            return Ok(());
        }
        if self.step == Step::Write
            && self.secret.is_some()
            && self.metadata.mode.is_none()
            && old.stat.st_mode & 0o004 != 0
        {
            return refuse(
                "unsafe-mode",
                format!("everyone can read {path}, and it is to hold a secret"),
                "declare the `mode` that it should have",
            );
        }
        // The kernel drops both of these on a change of owner, and for good reason.
        let chown = self.metadata.changes_owner_of(&old.stat);
        if (chown || self.step == Step::Write) && metadata::has_capabilities(&old.file) {
            return refuse(
                "unsafe-mode",
                format!(
                    "{path} has file capabilities, which this change would drop or pass to new content"
                ),
                "remove them with `setcap -r`, and set them again afterwards if they are still wanted",
            );
        }
        if chown && self.metadata.mode.is_none() && old.stat.st_mode & 0o6000 != 0 {
            return refuse(
                "unsafe-mode",
                format!(
                    "{path} is setuid or setgid, which would mean something else with a new owner"
                ),
                "declare the `mode` that it should have",
            );
        }
        Ok(())
    }

    fn check_writable(&self) -> Result<(), Obstacle> {
        let mount = match &self.old {
            Some(old) if self.step == Step::Adjust => fstatvfs(&old.file),
            _ => fstatvfs(&self.directory.fd),
        };
        match mount.is_ok_and(|mount| mount.flags().contains(FsFlags::ST_RDONLY)) {
            true => Err(self.inode.failed("change", Errno::EROFS).always()),
            false => Ok(()),
        }
    }

    fn check_empty(&self, old: &Found) -> Result<(), Obstacle> {
        let names = found::entries(&old.file).map_err(|errno| self.inode.failed("list", errno))?;
        if names.is_empty() {
            return Ok(());
        }
        let held = listed(names.iter().map(|name| name.display()));
        Err(Failure::new(format!("{} is not empty: it holds {held}", self.inode.path.display()))
            .help("only an empty directory is removed; declare those absent, and add them to its `requires`")
            .until(Until::AllGone(names.iter().map(|name| target(&self.inode.path.join(name))).collect()), &[]))
    }

    fn decide_keeping(&mut self, largest: u64, is_sensitive: bool) {
        let Some(old) = self
            .old
            .as_ref()
            .filter(|old| self.step != Step::Adjust && old.sort() != Sort::Directory)
        else {
            return;
        };
        let is_sensitive = is_sensitive && old.sort() == Sort::File;
        self.keep = old.size() <= largest && !is_sensitive;
        if is_sensitive {
            self.notes
                .push("the old content is sensitive, so it is not kept in the backups".into());
        } else if !self.keep {
            let (size, largest) = (ByteSize(old.size()), ByteSize(largest));
            self.notes.push(format!(
                "the old content ({size}) is too large to keep: the limit is {largest}"
            ));
        }
    }
}
