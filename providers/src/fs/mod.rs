//! The provider of files, directories, trees, symlinks, and parts of shared files such as blocks.

mod archive;
mod home;
mod import;
mod kept_copy;
mod labels;
mod own;
mod parents;
mod parts;
mod path;
mod purge;
mod remote;
mod rollback;
mod sensitive;
mod shared;
mod spec;
mod tree;
mod whole;
mod write;

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use datum_manifests::{Account, Manifest, Resource, Target};

pub(crate) use self::home::{FoundKeys, Home};
pub(crate) use self::labels::with_labels;
pub(crate) use self::own::{LinkState, OwnFile};
use self::path::entry::{FileType, OpenEntry};
use self::path::walk::{Parent, Walker};
use self::remote::{GuardedFilesystem, ListFiles};
use self::sensitive::SensitivePaths;
use self::shared::{Member, TextCache};
use self::spec::PathSpec;
use self::write::plan::Planner;
use self::write::staging::{StagingLog, StagingRecord};
use crate::failure::Failure;
use crate::import::Draft;
use crate::mounts::Mounts;
use crate::names::Names;
use crate::options::Options;
use crate::provider::{
    ApplyContext, Change, Forecast, Importing, Observation, Outcome, Provider, Reach, Watch,
    Watching,
};
use crate::secret;

pub(crate) fn provider<'a>(
    files: Filesystem<'a>,
    list_files: ListFiles,
) -> Result<Box<dyn Provider + 'a>, String> {
    Ok(Box::new(GuardedFilesystem::new(files, list_files)))
}

/// Other providers hold a clone, to write their own files with.
#[derive(Clone)]
pub(crate) struct Filesystem<'a> {
    manifest: &'a Manifest,
    options: &'a Options,
    sensitive: Arc<SensitivePaths>,
    staging: Arc<StagingLog>,
    texts: Arc<TextCache>,
}

impl<'a> Filesystem<'a> {
    pub(crate) fn new(manifest: &'a Manifest, options: &'a Options) -> Self {
        let sensitive = Arc::new(SensitivePaths::read(&options.state));
        let staging = Arc::new(StagingLog::new(&options.state));
        Self { manifest, options, sensitive, staging, texts: Arc::default() }
    }

    fn walker(&self) -> Walker {
        Walker::new(self.options.strict_paths)
    }

    fn planner(&self) -> Planner<'_> {
        Planner {
            manifest: self.manifest,
            options: self.options,
            walker: self.walker(),
            names: Names::default(),
            staging: &self.staging,
            sensitive: &self.sensitive,
        }
    }
}

/// Gives the items that have a path to themselves to `whole`, and those that manage a part of a
/// shared file to `parts`. Returns the answers in the order of `items`.
fn split<'r, I: Clone, T>(
    items: &[I],
    resource_of: impl Fn(&I) -> &'r Resource,
    whole: impl FnOnce(&[I]) -> Vec<T>,
    parts: impl FnOnce(&[Member<'r>]) -> Vec<T>,
) -> Vec<T> {
    let members = items.iter().enumerate();
    let members = members.filter_map(|(at, item)| Some((at, Member::of(resource_of(item))?)));
    let (positions, members): (Vec<_>, Vec<_>) = members.unzip();
    if members.is_empty() {
        return whole(items);
    }
    let is_part = |at: usize| positions.binary_search(&at).is_ok();
    let others = (0..items.len()).filter(|&at| !is_part(at)).map(|at| items[at].clone());
    let others = Vec::from_iter(others);
    let mut of_others = if others.is_empty() { Vec::new() } else { whole(&others) }.into_iter();
    let mut of_parts = parts(&members).into_iter();
    let answer = |at| if is_part(at) { of_parts.next() } else { of_others.next() };
    (0..items.len()).map_while(answer).collect()
}

/// Puts the path in front of each note, for a change that touches several paths.
fn about(path: &Path, notes: Vec<String>) -> Vec<String> {
    notes.iter().map(|note| format!("{}: {note}", path.display())).collect()
}

impl Provider for Filesystem<'_> {
    fn name(&self) -> &'static str {
        "fs"
    }

    fn reach(&self) -> Reach {
        Reach::Target
    }

    fn observe(&self, resources: &[&Resource]) -> Vec<Result<Observation, Failure>> {
        let parts = |members: &[Member<'_>]| shared::observe(self, members);
        split(resources, |resource| *resource, |whole| self.observe_whole(whole), parts)
    }

    fn forecast(&self, changes: &[Change<'_>]) -> Vec<Forecast> {
        let parts = |members: &[Member<'_>]| shared::forecast(self, members);
        split(changes, |change| change.resource, |whole| self.forecast_whole(whole), parts)
    }

    fn apply(&self, changes: &[Change<'_>], pass: &dyn ApplyContext) -> Vec<Outcome> {
        let parts = |members: &[Member<'_>]| shared::apply(self, members, pass);
        split(changes, |change| change.resource, |whole| self.apply_whole(whole, pass), parts)
    }

    fn recover(&self, _: &dyn ApplyContext) -> Result<Option<String>, Failure> {
        let removed = StagingRecord::recover(&self.options.state)?;
        Ok((removed > 0)
            .then(|| format!("removed what an interrupted pass had staged ({removed} in all)")))
    }

    /// Records the sensitive paths. A file may already hold its content, and then no write would
    /// record it.
    fn remember(&self) -> Result<Option<String>, Failure> {
        let said = self.sensitive.replace_if_corrupt()?;
        let specs = self.manifest.sensitive().filter_map(|it| PathSpec::of(it).ok());
        let files = specs.filter(|spec| spec.sensitive);
        let mut walker = self.walker();
        let mounts = Mounts::current();
        let mut real_path = |spec: &PathSpec<'_>| {
            let path = || mounts.resolve_locally(spec.directory()).join(spec.name());
            if mounts.is_empty() || mounts.covering(&path()).is_none() {
                let location = spec.locate(&mut walker, self.options).ok()?;
                return location.stat.map(|_| location.real_path);
            }
            // Marking a path needlessly is harmless, because it only hides the content from diffs.
            let directory = mounts.ask(spec.directory(), Path::canonicalize);
            Some(directory.map_or_else(|_| path(), |directory| directory.join(spec.name())))
        };
        let marks = files.filter_map(|spec| Some((real_path(&spec)?, spec.secrecy(self.options))));
        self.sensitive.add(Vec::from_iter(marks))?;
        Ok(said)
    }

    fn content(&self, resource: &Resource, limit: u64) -> Option<Vec<u8>> {
        if let Some(member) = Member::of(resource) {
            return shared::content(self, &member);
        }
        let spec = PathSpec::of(resource).ok()?;
        let location = spec.locate(&mut self.walker(), self.options).ok()?;
        if spec.sensitive || self.sensitive.holds(&location.real_path) {
            return None;
        }
        let Parent::Open(directory) = location.parent else { return None };
        let file_type = location
            .stat
            .as_ref()
            .map(FileType::of)
            .filter(|&file_type| file_type == FileType::File)?;
        let found = OpenEntry::open(&directory, spec.name(), file_type)
            .ok()
            .filter(|it| it.size() <= limit)?;
        let mut bytes = Vec::new();
        crate::deadline::Reporting(found.file.take(limit))
            .read_to_end(&mut bytes)
            .ok()
            .map(|_| bytes)
    }

    fn as_watching(&self) -> Option<&dyn Watching> {
        Some(self)
    }

    fn as_importing(&self) -> Option<&dyn Importing> {
        Some(self)
    }
}

impl Watching for Filesystem<'_> {
    fn watches(&self, resource: &Resource, _: &Target) -> Vec<Watch> {
        let Ok(spec) = PathSpec::of(resource) else { return Vec::new() };
        // An account's name may be given another id later, but root's never is.
        let may_move = |account| matches!(account, Some(Account::Name(name)) if name != "root");
        let paths = [
            may_move(spec.owner.cloned()).then_some("/etc/passwd"),
            may_move(spec.group.cloned()).then_some("/etc/group"),
        ];
        let secrets = spec.secret_names().map(|name| secret::watches(&self.options.secrets, name));
        paths
            .into_iter()
            .flatten()
            .map(|path| Watch::Path(path.into()))
            .chain(secrets.flatten())
            .collect()
    }
}

impl Importing for Filesystem<'_> {
    fn import(&self, probe: &Resource, draft: &mut Draft, is_named: bool) -> Result<(), Failure> {
        self.import_path(probe, draft, is_named)
    }
}

impl Filesystem<'_> {
    fn input_fingerprint(&self, resource: &Resource) -> String {
        let names = PathSpec::of(resource).into_iter().flat_map(|spec| spec.secret_names());
        names.map(|name| secret::stamp(&self.options.secrets, name)).collect()
    }
}
