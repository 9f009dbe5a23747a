//! Files, directories, symlinks and blocks.

mod access;
mod adopt;
mod apply;
mod block;
mod checkpoint;
mod download;
mod found;
mod guarded;
mod inode;
mod job;
mod metadata;
mod own;
mod purge;
mod relay;
mod sensitive;
mod splice;
mod staging;
mod walk;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use datum_manifests::{Account, Kind, Manifest, Resource, Target, Value};
use rayon::prelude::*;

use self::block::Part;
pub use self::checkpoint::Checkpoint;
use self::found::{Found, Sort};
pub(crate) use self::guarded::Guarded;
use self::inode::Inode;
use self::job::{Planner, Task};
pub(crate) use self::own::OwnFile;
use self::purge::Owned;
use self::sensitive::Sensitive;
use self::staging::Staging;
use self::walk::{Parent, Walker};
use crate::account::Names;
use crate::failure::{Failure, Obstacle};
use crate::import::{self, Draft};
use crate::mounts::Mounts;
use crate::provider::{Change, Cue, Forecast, Observation, Outcome, Pass, Provider, Reach};
use crate::registry::Options;
use crate::secret;

/// Other providers hold a clone, to write their own files with.
#[derive(Clone)]
pub(crate) struct Filesystem<'a> {
    manifest: &'a Manifest,
    options: &'a Options,
    sensitive: Arc<Sensitive>,
}

impl<'a> Filesystem<'a> {
    pub(crate) fn new(manifest: &'a Manifest, options: &'a Options) -> Self {
        Self { manifest, options, sensitive: Arc::new(Sensitive::read(&options.state)) }
    }

    /// The removals that a change to a purged directory comes to.
    fn strays(
        &self,
        change: &Change<'_>,
        owned: &OnceLock<Owned>,
    ) -> Result<Vec<(PathBuf, Sort)>, Failure> {
        if !change.sets("purge") {
            return Ok(Vec::new());
        }
        let owned = owned.get_or_init(|| Owned::by(self.manifest));
        owned.strays(&Inode::of(change.resource)?, &mut self.walker(), self.options)
    }

    fn purge(&self, strays: &[(PathBuf, Sort)], pass: &dyn Pass) -> Outcome {
        if strays.is_empty() {
            return Ok(Vec::new());
        }
        let tasks = Vec::from_iter(strays.iter().map(|(path, sort)| Task::removal(path, *sort)));
        let notes = apply::apply(&tasks, self.planner(), pass).into_iter().zip(strays);
        let notes = notes.map(|(notes, (path, _))| Ok(about(path, notes?)));
        notes.collect::<Result<Vec<_>, _>>().map(|notes| notes.concat())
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
            sensitive: &self.sensitive,
        }
    }
}

/// The notes on one of several paths.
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
        let (names, owned) = (Names::default(), OnceLock::new());
        let observe = |walker: &mut Walker, resource: &&Resource| {
            if let Some(block) = Part::of(self, resource) {
                return block.observe();
            }
            let inode = Inode::of(resource)?;
            let mut observation = inode.observe(walker, &names, self.options, &self.sensitive)?;
            if inode.purge && observation.exists {
                let strays = owned.get_or_init(|| Owned::by(self.manifest)).strays(
                    &inode,
                    walker,
                    self.options,
                )?;
                let names = strays.iter().filter_map(|(path, _)| path.file_name());
                observation.fields.push((
                    "purge",
                    Value::Set(names.map(|it| it.to_string_lossy().into()).collect()),
                ));
            }
            Ok(observation)
        };
        // In runs that are long enough to share their directory, and short enough to share the
        // work.
        resources
            .par_iter()
            .with_min_len(32)
            .with_max_len(256)
            .map_init(|| self.walker(), observe)
            .collect()
    }

    fn forecast(&self, changes: &[Change<'_>]) -> Vec<Forecast> {
        let (mut planner, owned) = (self.planner(), OnceLock::new());
        let mut notes = |change| -> Result<_, Vec<Obstacle>> {
            let mut notes =
                planner.job(Task::of(change).map_err(|it| vec![it.always()])?)?.foreseen();
            for (path, sort) in self.strays(change, &owned).map_err(|it| vec![it.always()])? {
                notes.extend(about(&path, planner.job(Task::removal(&path, sort))?.notes));
            }
            Ok(notes)
        };
        let mut forecast = |change| match notes(change) {
            Ok(notes) => Forecast { notes, ..Forecast::default() },
            Err(obstacles) => Forecast { obstacles, ..Forecast::default() },
        };
        changes
            .iter()
            .map(|it| {
                Part::of(self, it.resource).map_or_else(|| forecast(it), |block| block.forecast())
            })
            .collect()
    }

    fn apply(&self, changes: &[Change<'_>], pass: &dyn Pass) -> Vec<Outcome> {
        // Several may share a file, so each is made on what the last has left.
        if let Some(blocks) =
            changes.iter().map(|it| Part::of(self, it.resource)).collect::<Option<Vec<_>>>()
        {
            return blocks.iter().map(|block| block.apply(pass)).collect();
        }
        let tasks = match changes.iter().map(Task::of).collect::<Result<Vec<_>, _>>() {
            Ok(tasks) => tasks,
            Err(failure) => return vec![Err(failure); changes.len()],
        };
        let (outcomes, owned) = (apply::apply(&tasks, self.planner(), pass), OnceLock::new());
        let and_purge = |(outcome, change): (Outcome, _)| {
            Ok([outcome?, self.purge(&self.strays(change, &owned)?, pass)?].concat())
        };
        outcomes.into_iter().zip(changes).map(and_purge).collect()
    }

    fn recover(&self, _: &dyn Pass) -> Result<Option<String>, Failure> {
        let removed = Staging::recover(&self.options.state)?;
        Ok((removed > 0)
            .then(|| format!("removed what an interrupted pass had staged ({removed} in all)")))
    }

    fn cues(&self, resource: &Resource, real: &Target) -> Vec<Cue> {
        let Ok(inode) = Inode::of(resource) else { return Vec::new() };
        // A name may come to stand for another id; root's doesn't.
        let may_move = |account| matches!(account, Some(Account::Name(name)) if name != "root");
        let paths = [
            inode.path.to_str(),
            (*real != resource.target).then(|| match real {
                Target::Block(name) => name.rsplit_once('#').map_or(&**name, |(path, _)| path),
                other => other.name(),
            }),
            may_move(inode.owner.cloned()).then_some("/etc/passwd"),
            may_move(inode.group.cloned()).then_some("/etc/group"),
        ];
        let secrets = inode.secret_names().map(|name| secret::cues(&self.options.secrets, name));
        paths
            .into_iter()
            .flatten()
            .map(|path| Cue::Path(path.into()))
            .chain(secrets.flatten())
            .chain(inode.purge.then(|| Cue::Entries(real.name().into())))
            .collect()
    }

    fn checkpoint(&self, change: &Change<'_>, copies: &Path) -> Result<Vec<Checkpoint>, Failure> {
        self.checkpoints(change, copies)
    }

    fn restore(
        &self,
        checkpoint: &Checkpoint,
        copies: &Path,
        pass: &dyn Pass,
    ) -> Result<(), Failure> {
        self.put_back(checkpoint, copies, pass)
    }

    fn list(&self, kind: Kind) -> Result<Vec<String>, Failure> {
        match kind {
            Kind::File => crate::package::edited_config_files(self.options.action_timeout),
            Kind::Block => Err(Failure::new("a Block is written by hand")),
            _ => Err(import::unlisted()),
        }
    }

    fn adopt(&self, probe: &Resource, draft: &mut Draft, is_named: bool) -> Result<(), Failure> {
        self.adopt_inode(probe, draft, is_named)
    }

    fn stamp(&self, resource: &Resource) -> String {
        let names = Inode::of(resource).into_iter().flat_map(|inode| inode.secret_names());
        names.map(|name| secret::stamp(&self.options.secrets, name)).collect()
    }

    /// A file may hold its sensitive content already, and then no write would record it.
    fn remember(&self) -> Result<Option<String>, Failure> {
        let said = self.sensitive.mend()?;
        let files = self
            .manifest
            .resources()
            .iter()
            .filter_map(|it| Inode::of(it).ok().filter(|inode| inode.sensitive));
        let mut walker = self.walker();
        let mounts = Mounts::current();
        let real_path = |inode: Inode<'_>| {
            let path = || mounts.resolve_locally(inode.directory()).join(inode.name());
            if mounts.is_empty() || mounts.covering(&path()).is_none() {
                let site = inode.locate(&mut walker, self.options).ok()?;
                return site.stat.map(|_| site.real_path);
            }
            // A path that is remembered needlessly is merely shown less.
            let directory = mounts.ask(inode.directory(), Path::canonicalize);
            Some(directory.map_or_else(|_| path(), |directory| directory.join(inode.name())))
        };
        let real_paths = Vec::from_iter(files.filter_map(real_path));
        self.sensitive.update(|paths| paths.extend(real_paths))?;
        Ok(said)
    }

    fn content(&self, resource: &Resource, limit: u64) -> Option<Vec<u8>> {
        if let Some(block) = Part::of(self, resource) {
            return block.content();
        }
        let inode = Inode::of(resource).ok()?;
        let site = inode.locate(&mut self.walker(), self.options).ok()?;
        if inode.sensitive || self.sensitive.holds(&site.real_path) {
            return None;
        }
        let Parent::Open(directory) = site.parent else { return None };
        let sort = site.stat.as_ref().map(Sort::of).filter(|&sort| sort == Sort::File)?;
        let found =
            Found::open(&directory, inode.name(), sort).ok().filter(|it| it.size() <= limit)?;
        let mut bytes = Vec::new();
        crate::deadline::Reporting(found.file.take(limit))
            .read_to_end(&mut bytes)
            .ok()
            .map(|_| bytes)
    }
}
