//! Makes a wrong SELinux label on a managed path count as drift, and repairs it. The paths follow
//! from a resource's claims, so no provider has to know about labels.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use datum_manifests::{Claim, Desired, Extent, Resource, Value, Want};
use nix::errno::Errno;
use nix::sys::stat::{Mode, fstat};

use super::path::entry::{FileType, HANDLE};
use super::path::walk::{Parent, Walker};
use super::purge::ClaimedPaths;
use super::{Filesystem, tree};
use crate::failure::Failure;
use crate::mounts::Mounts;
use crate::names;
use crate::provider::{
    ApplyContext, Change, FollowUps, Forecast, Importing, Observation, Operation, Outcome,
    Provider, Reach, Rollback, Watching,
};
use crate::selinux::{self, Correction, Labeller};

const FIELD: &str = "labels";

/// Adds labels to a provider. On a host without SELinux, the provider is returned as it is.
pub(crate) fn with_labels<'a>(
    inner: Box<dyn Provider + 'a>,
    files: &Filesystem<'a>,
) -> Box<dyn Provider + 'a> {
    if selinux::is_enabled() { Box::new(Labelled { inner, files: files.clone() }) } else { inner }
}

struct Labelled<'a> {
    inner: Box<dyn Provider + 'a>,
    files: Filesystem<'a>,
}

/// Looks at the labels of one batch.
struct Survey<'a> {
    files: &'a Filesystem<'a>,
    labeller: io::Result<Option<Labeller>>,
    walker: Walker,
    remote: Mounts,
    claimed: OnceLock<ClaimedPaths>,
}

impl<'a> Survey<'a> {
    fn new(files: &'a Filesystem<'a>) -> Self {
        let (labeller, remote) = (Labeller::current(), Mounts::current());
        Self { files, labeller, walker: files.walker(), remote, claimed: OnceLock::new() }
    }

    fn paths_of(&self, resource: &Resource) -> Result<Vec<PathBuf>, Failure> {
        let mut paths = Vec::new();
        if resource.desired.is_absent() {
            return Ok(paths);
        }
        for claim in resource.claims() {
            let Claim::Path(path, extent) = claim else { continue };
            if extent != Extent::Entries && self.remote.holding(Path::new(&*path)).is_none() {
                paths.push(PathBuf::from(&*path));
            }
        }
        if let Some(tree) = tree::of(self.files, resource, &self.claimed)
            && !paths.is_empty()
        {
            paths.extend(tree.member_paths()?);
        }
        if let Desired::User(desired) = &*resource.desired
            && (desired.create_home || desired.authorized_keys.is_some())
            && let Some(user) = names::user(resource.target.name())?
        {
            let keys = [".ssh", ".ssh/authorized_keys"].map(|name| user.dir.join(name));
            paths = Vec::from_iter(keys.into_iter().filter(|_| desired.authorized_keys.is_some()));
            paths.extend(desired.create_home.then_some(user.dir));
        }
        Ok(paths)
    }

    /// Calls `found` for each path of the resource that has a wrong label.
    fn visit(
        &mut self,
        resource: &Resource,
        mut found: impl FnMut(&Path, OwnedFd, Correction) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        for path in self.paths_of(resource)? {
            let failed = |error| Failure::io_at("check the SELinux label of", &path, error);
            if let Some((entry, correction)) = self.check(&path).map_err(failed)? {
                found(&path, entry, correction)?;
            }
        }
        Ok(())
    }

    fn check(&mut self, path: &Path) -> io::Result<Option<(OwnedFd, Correction)>> {
        let labeller = self.labeller.as_ref().map_err(|it| io::Error::other(it.to_string()))?;
        let (Some(labeller), Some(above), Some(name), None) =
            (labeller, path.parent(), path.file_name(), self.remote.holding(path))
        else {
            return Ok(None);
        };
        // The resource's own provider reports a path that is missing or can't be trusted.
        let Ok(Parent::Open(directory)) = self.walker.open(above) else { return Ok(None) };
        let entry = match nix::fcntl::openat(&directory.fd, name, HANDLE, Mode::empty()) {
            Err(Errno::ENOENT) => return Ok(None),
            other => other?,
        };
        let stat = fstat(&entry)?;
        // A file's other names may need another label, and a user could have linked any file here.
        let is_linked = FileType::of(&stat) != FileType::Directory && stat.st_nlink > 1;
        let Some(kind) = FileType::of(&stat).labelled_as().filter(|_| !is_linked) else {
            return Ok(None);
        };
        let correction = labeller.correction(&entry, &directory.path.join(name), kind)?;
        Ok(correction.map(|correction| (entry, correction)))
    }

    fn observe(
        &mut self,
        resource: &Resource,
        observation: &mut Observation,
    ) -> Result<(), Failure> {
        let mut wrong = BTreeSet::new();
        self.visit(resource, |path, _, Correction { old_type, new_type, .. }| {
            wrong.insert(format!("{} ({old_type} -> {new_type})", path.display()));
            Ok(())
        })?;
        if !wrong.is_empty() {
            observation.fields.push((FIELD, Value::Differences(wrong)));
            observation.implied.push(Want::new(FIELD, Value::Differences(BTreeSet::new())));
        }
        Ok(())
    }
}

/// Gives `inner` the changes that are to more than labels, and returns an answer for every change.
fn without_labels<'c, T>(
    changes: &[Change<'c>],
    inner: impl FnOnce(&[Change<'c>]) -> Vec<T>,
    only_labels: impl Fn() -> T,
) -> Vec<T> {
    let has_more = |it: &Change<'_>| {
        it.fields != [FIELD] || it.operation != Operation::Update || it.refresh.is_some()
    };
    let mut others = Vec::from_iter(changes.iter().filter(|it| has_more(it)).cloned());
    others.iter_mut().for_each(|change| change.fields.retain(|field| *field != FIELD));
    let mut answers = if others.is_empty() { Vec::new() } else { inner(&others) }.into_iter();
    let answer = |change| if has_more(change) { answers.next() } else { Some(only_labels()) };
    changes.iter().map_while(answer).collect()
}

impl Labelled<'_> {
    fn add_labels(
        &self,
        resources: &[&Resource],
        observed: Vec<Result<Observation, Failure>>,
    ) -> Vec<Result<Observation, Failure>> {
        let mut survey = Survey::new(&self.files);
        let add = |(observation, resource): (Result<Observation, Failure>, &&Resource)| {
            let mut observation = observation?;
            if observation.exists {
                survey.observe(resource, &mut observation)?;
            }
            Ok(observation)
        };
        observed.into_iter().zip(resources).map(add).collect()
    }
}

impl Provider for Labelled<'_> {
    fn name(&self) -> &'static str {
        self.inner.name()
    }

    fn reach(&self) -> Reach {
        self.inner.reach()
    }

    fn observe(&self, resources: &[&Resource]) -> Vec<Result<Observation, Failure>> {
        self.add_labels(resources, self.inner.observe(resources))
    }

    fn observe_while(
        &self,
        resources: &[&Resource],
        may_wait: &dyn Fn() -> bool,
    ) -> Vec<Result<Observation, Failure>> {
        self.add_labels(resources, self.inner.observe_while(resources, may_wait))
    }

    fn forecast(&self, changes: &[Change<'_>]) -> Vec<Forecast> {
        without_labels(changes, |others| self.inner.forecast(others), Forecast::default)
    }

    fn forecast_with_blocked(
        &self,
        changes: &[Change<'_>],
        is_blocked: &dyn Fn(&Resource) -> bool,
    ) -> Vec<Forecast> {
        let forecast = |others: &[Change<'_>]| self.inner.forecast_with_blocked(others, is_blocked);
        without_labels(changes, forecast, Forecast::default)
    }

    /// Every change ends with a look at the labels, because a resource that was missing may have
    /// taken over paths that were there already.
    fn apply(&self, changes: &[Change<'_>], context: &dyn ApplyContext) -> Vec<Outcome> {
        let may_relabel = || Ok(context.may_begin().map(|()| Vec::new())?);
        let outcomes = without_labels(changes, |it| self.inner.apply(it, context), may_relabel);
        let mut survey = Survey::new(&self.files);
        let relabel = |(outcome, change): (Outcome, &Change<'_>)| {
            let notes = outcome?;
            survey.visit(change.resource, |path, entry, correction| {
                correction.apply(entry).map_err(|error| Failure::io_at("relabel", path, error))
            })?;
            Ok(notes)
        };
        outcomes.into_iter().zip(changes).map(relabel).collect()
    }

    fn as_watching(&self) -> Option<&dyn Watching> {
        self.inner.as_watching()
    }

    fn as_importing(&self) -> Option<&dyn Importing> {
        self.inner.as_importing()
    }

    fn as_rollback(&self) -> Option<&dyn Rollback> {
        self.inner.as_rollback()
    }

    fn as_follow_ups(&self) -> Option<&dyn FollowUps> {
        self.inner.as_follow_ups()
    }

    fn observes_through_requirements(&self) -> bool {
        self.inner.observes_through_requirements()
    }

    fn recover(&self, context: &dyn ApplyContext) -> Result<Option<String>, Failure> {
        self.inner.recover(context)
    }

    fn busy(&self) -> Option<String> {
        self.inner.busy()
    }

    fn remember(&self) -> Result<Option<String>, Failure> {
        self.inner.remember()
    }

    fn content(&self, resource: &Resource, limit: u64) -> Option<Vec<u8>> {
        self.inner.content(resource, limit)
    }
}
