//! Checks a request against the host, and turns it into an action. Plans and passes both use this.

use std::path::{Path, PathBuf};

use datum_manifests::{Account, Kind, Manifest};

use super::access;
use super::action::{Action, Purpose, Request, Step, target};
use super::staging::StagingLog;
use crate::failure::{Failure, Obstacle, Until};
use crate::fs::path::entry::{FileType, OpenEntry};
use crate::fs::path::metadata::{Inherit, Metadata};
use crate::fs::path::walk::{Parent, Walker};
use crate::fs::sensitive::SensitivePaths;
use crate::fs::spec::PathSpec;
use crate::names::{Names, Table};
use crate::options::Options;
use crate::validator;

pub(crate) struct Planner<'a> {
    pub(crate) manifest: &'a Manifest,
    pub(crate) options: &'a Options,
    pub(crate) walker: Walker,
    pub(crate) names: Names,
    pub(crate) staging: &'a StagingLog,
    pub(crate) sensitive: &'a SensitivePaths,
}

impl Planner<'_> {
    /// Returns every obstacle, because an earlier change in the pass may lift some of them. There is
    /// neither an action nor an obstacle while the directories that `parents` asks for are missing.
    pub(crate) fn plan<'c>(
        &mut self,
        Request { spec, rewrite, based_on, inherit, purpose }: Request<'c>,
    ) -> Result<Action<'c>, Vec<Obstacle>> {
        let only = |failure: Failure| vec![failure.always()];

        let location = spec.locate(&mut self.walker, self.options).map_err(only)?;
        let mut obstacles = Vec::new();
        let mut metadata = Metadata::default();
        let old_mode =
            location.stat.filter(|it| FileType::of(it) == spec.file_type).map(|it| it.st_mode);
        if spec.if_exists && location.stat.is_none() {
            return Err(only(spec.changed_meanwhile()));
        }
        if !spec.absent {
            let mut id = |table, account| {
                self.id(table, account).unwrap_or_else(|it| {
                    obstacles.push(it);
                    None
                })
            };
            metadata = Metadata {
                uid: id(Table::Users, spec.owner),
                gid: id(Table::Groups, spec.group),
                mode: spec.mode_for(old_mode).map(|mode| mode.bits()),
                inherit,
            };
        }
        let directory = match location.parent {
            Parent::Open(directory) => directory,
            Parent::Missing { in_the_way: None, .. } if spec.parents => return Err(obstacles),
            Parent::Missing { path, in_the_way } => {
                obstacles.insert(0, self.missing_directory(&spec, path, in_the_way));
                return Err(obstacles);
            }
        };
        let old = (location
            .stat
            .map(|stat| OpenEntry::open(&directory, spec.name(), FileType::of(&stat))))
        .transpose()
        .map_err(|error| only(spec.failed("open", error)))?;
        if based_on.is_some_and(|then| !old.as_ref().is_some_and(|old| old.is_unchanged(&then))) {
            return Err(only(spec.changed_meanwhile()));
        }
        let step = match &old {
            _ if spec.absent => Step::Remove,
            Some(old) if old.file_type() == spec.file_type && !rewrite => Step::Adjust,
            _ => Step::Write,
        };
        let (secret, real_path) = (spec.secret(self.options).map_err(only)?, location.real_path);
        let is_sensitive = spec.sensitive || self.sensitive.holds(&real_path);
        let mut action = Action {
            spec,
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
        obstacles.extend(action.check_old().err());
        // Both checks need the ids of the owner and the group, which are unknown if a lookup
        // failed.
        if obstacles.is_empty() && purpose == Purpose::Converge {
            obstacles.extend(access::protect_agent(&action, &self.options.protection).err());
        }
        if obstacles.is_empty() && step == Step::Write && inherit != Inherit::Everything {
            obstacles.extend(access::restrict(&mut action, self.manifest, &self.names).err());
        }
        obstacles.extend(action.check_writable().err());
        obstacles.extend(action.validator().and_then(|it| validator::require(it).err()));
        action.decide_keeping(self.options.largest_kept, is_sensitive);
        if obstacles.is_empty() { Ok(action) } else { Err(obstacles) }
    }

    fn id(&self, table: Table, account: Option<&Account>) -> Result<Option<u32>, Obstacle> {
        let Some(account) = account else { return Ok(None) };
        let (kind, field): (_, &[&str]) = match table {
            Table::Users => (Kind::User, &["owner"]),
            Table::Groups => (Kind::Group, &["group"]),
        };
        self.names.id(table, account)?.map(Some).ok_or_else(|| {
            Failure::new(format!("there is no {} {account}", table.noun()))
                .help(format!(
                    "check the name, and add the {kind} or Package that creates it to `requires`"
                ))
                .until(Until::AnyChanges(vec![table.target(&account.to_string())]), field)
        })
    }

    fn missing_directory(
        &self,
        spec: &PathSpec<'_>,
        real: PathBuf,
        in_the_way: Option<(PathBuf, FileType)>,
    ) -> Obstacle {
        let directory = spec.directory();
        let failure = match in_the_way {
            Some((path, file_type)) => {
                Failure::new(format!("{} is a {file_type}, not a directory", path.display()))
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

fn directory_help(directory: &Path) -> String {
    let last = directory.file_name().unwrap_or_default().to_string_lossy();
    let name: String = last.chars().map(|c| if c.is_alphanumeric() { c } else { '-' }).collect();
    let name = Some(name.trim_matches('-')).filter(|name| !name.is_empty()).unwrap_or("directory");
    format!(
        "datum doesn't create parent directories by default; set `parents: true`, or declare the \
         directory, and add `Directory[{name}]` to `requires`:\n  datum: v1alpha1\n  type: \
         Directory\n  name: {name}\n  desired:\n    path: {}",
        serde_json::Value::from(directory.to_string_lossy())
    )
}
