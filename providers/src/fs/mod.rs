//! Files, folders and symlinks.

mod apply;
mod found;
mod inode;
mod job;
mod metadata;
mod sensitive;
mod staging;
mod walk;

use std::io::Read;

use datum_manifests::{Account, Content, Desired, Manifest, Part, Resource, Target};
use rayon::prelude::*;

use self::found::{Found, Sort};
use self::inode::Inode;
use self::job::Planner;
use self::sensitive::Sensitive;
use self::staging::Staging;
use self::walk::{Parent, Walker};
use crate::account::Names;
use crate::failure::Failure;
use crate::provider::{Change, Cue, Forecast, Observation, Outcome, Pass, Provider, Reach};
use crate::registry::Options;
use crate::secret;

pub(crate) fn provider<'a>(
    manifest: &'a Manifest,
    options: &'a Options,
) -> Result<Box<dyn Provider + 'a>, String> {
    Ok(Box::new(Filesystem { manifest, options, sensitive: Sensitive::read(&options.state) }))
}

struct Filesystem<'a> {
    manifest: &'a Manifest,
    options: &'a Options,
    sensitive: Sensitive,
}

impl Filesystem<'_> {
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

impl Provider for Filesystem<'_> {
    fn name(&self) -> &'static str {
        "fs"
    }

    fn reach(&self) -> Reach {
        Reach::Target
    }

    fn observe(&self, resources: &[&Resource]) -> Vec<Result<Observation, Failure>> {
        let names = Names::default();
        let observe = |walker: &mut Walker, resource: &&Resource| {
            Inode::of(resource)?.observe(walker, &names, self.options, &self.sensitive)
        };
        resources.par_iter().with_min_len(32).map_init(|| self.walker(), observe).collect()
    }

    fn forecast(&self, changes: &[Change<'_>]) -> Vec<Forecast> {
        let mut planner = self.planner();
        let forecast = |change| match planner.job(change) {
            Ok(job) => Forecast { notes: job.notes, ..Forecast::default() },
            Err(obstacles) => Forecast { obstacles, ..Forecast::default() },
        };
        changes.iter().map(forecast).collect()
    }

    fn apply(&self, changes: &[Change<'_>], pass: &dyn Pass) -> Vec<Outcome> {
        apply::apply(changes, self.planner(), pass)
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
            Some(resource.target.name()),
            (*real != resource.target).then(|| real.name()),
            may_move(inode.owner.cloned()).then_some("/etc/passwd"),
            may_move(inode.group.cloned()).then_some("/etc/group"),
        ];
        let secrets =
            inode.content.and_then(Content::secret_parts).unwrap_or_default().iter().filter_map(
                |part| match part {
                    Part::Secret(name) | Part::SecretFile(name) => {
                        Some(secret::cues(&self.options.secrets, name))
                    }
                    Part::Text(_) => None,
                },
            );
        paths
            .into_iter()
            .flatten()
            .map(|path| Cue::Path(path.into()))
            .chain(secrets.flatten())
            .collect()
    }

    /// A file may hold its sensitive content already, and then no write would record it.
    fn remember(&self) -> Result<Option<String>, Failure> {
        let said = self.sensitive.mend()?;
        let files = self
            .manifest
            .resources()
            .iter()
            .filter(|it| matches!(&*it.desired, Desired::File(file) if file.is_sensitive()));
        let mut walker = self.walker();
        let sites =
            files.filter_map(|it| Inode::of(it).ok()?.locate(&mut walker, self.options).ok());
        self.sensitive.update(|paths| {
            paths.extend(sites.filter(|site| site.stat.is_some()).map(|site| site.real_path))
        })?;
        Ok(said)
    }

    fn content(&self, resource: &Resource, limit: u64) -> Option<Vec<u8>> {
        let inode = Inode::of(resource).ok()?;
        let site = inode.locate(&mut self.walker(), self.options).ok()?;
        if inode.sensitive || self.sensitive.holds(&site.real_path) {
            return None;
        }
        let Parent::Open(folder) = site.parent else { return None };
        let sort = site.stat.as_ref().map(Sort::of).filter(|&sort| sort == Sort::File)?;
        let found =
            Found::open(&folder, inode.name(), sort).ok().filter(|it| it.size() <= limit)?;
        let mut bytes = Vec::new();
        found.file.take(limit).read_to_end(&mut bytes).ok().map(|_| bytes)
    }
}
