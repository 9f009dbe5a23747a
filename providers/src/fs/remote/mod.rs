//! The filesystem provider as the engine sees it. Resources on local filesystems go straight to
//! [`Filesystem`]. Those on a remote mount go to a worker, which is abandoned if the mount is silent.

mod proxy;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use datum_manifests::{Kind, Manifest, Resource, Target};

use self::proxy::{ContextProxy, Message};
use crate::deadline::{self, Unanswered, Worker};
use crate::failure::Failure;
use crate::fs::sensitive::SensitivePaths;
use crate::fs::spec::PathSpec;
use crate::fs::{Checkpoint, Filesystem};
use crate::import::Draft;
use crate::mounts::{Mount, Mounts};
use crate::provider::{Change, Cue, Forecast, Observation, Outcome, Pass, Provider, Reach};
use crate::registry::Options;

pub(crate) struct GuardedFilesystem<'a> {
    local: Filesystem<'a>,
    /// Made only when a resource is on a remote mount.
    detached: OnceLock<Arc<Detached>>,
}

/// All that a [`Filesystem`] borrows, for a worker that may outlive the pass.
struct Detached {
    manifest: Manifest,
    options: Options,
    sensitive: Arc<SensitivePaths>,
}

impl Detached {
    fn files(&self) -> Filesystem<'_> {
        let sensitive = Arc::clone(&self.sensitive);
        Filesystem { manifest: &self.manifest, options: &self.options, sensitive }
    }
}

/// A change that owns its resource.
fn detach(change: &Change<'_>) -> impl for<'r> Fn(&'r Resource) -> Change<'r> + Send + use<> {
    let (operation, fields, refresh) = (change.operation, change.fields.clone(), change.refresh);
    move |resource| Change::new(resource, operation, fields.clone(), refresh)
}

fn silent(error: Unanswered) -> Failure {
    Failure::new(error).help("check the server of that filesystem, or unmount it")
}

/// Finds the remote mount of each path. It remembers the last directory, since paths come sorted.
struct Router<'p> {
    mounts: Mounts,
    last: Option<(&'p Path, PathBuf)>,
}

impl<'p> Router<'p> {
    fn new() -> Self {
        Self { mounts: Mounts::current(), last: None }
    }

    /// The last component of a managed path is never followed.
    fn mount_at(&mut self, path: &'p Path) -> Option<Arc<Mount>> {
        let directory = path.parent().filter(|_| !self.mounts.is_empty())?;
        self.last.take_if(|(last, _)| last.as_os_str() != directory.as_os_str());
        let (_, real) =
            self.last.get_or_insert_with(|| (directory, self.mounts.resolve_locally(directory)));
        self.mounts.covering(&real.join(path.file_name()?)).cloned()
    }

    fn mount_of(&mut self, resource: &'p Resource) -> Option<Arc<Mount>> {
        self.mount_at(PathSpec::of(resource).ok()?.path)
    }
}

/// Gives the local items to `local` and those of each mount to `remote`, and returns the answers in
/// the order of `items`.
fn route<'r, I: Clone, T>(
    items: &[I],
    resource_of: impl Fn(&I) -> &'r Resource,
    local: impl FnOnce(&[I]) -> Vec<T>,
    remote: impl Fn(&Mount, &[I]) -> Vec<T>,
) -> Vec<T> {
    let mut router = Router::new();
    if router.mounts.is_empty() || items.iter().all(|it| router.mount_of(resource_of(it)).is_none())
    {
        return local(items);
    }
    let (mut local_positions, mut by_mount) = (Vec::new(), BTreeMap::new());
    for (position, item) in items.iter().enumerate() {
        match router.mount_of(resource_of(item)) {
            None => local_positions.push(position),
            Some(mount) => {
                by_mount.entry(mount.point.clone()).or_insert((mount, Vec::new())).1.push(position);
            }
        }
    }
    let pick = |positions: &[usize]| Vec::from_iter(positions.iter().map(|&at| items[at].clone()));
    let mut answers = Vec::with_capacity(items.len());
    if !local_positions.is_empty() {
        answers.extend(local_positions.iter().zip(local(&pick(&local_positions))));
    }
    for (mount, positions) in by_mount.values() {
        answers.extend(positions.iter().zip(remote(mount, &pick(positions))));
    }
    answers.sort_by_key(|(position, _)| **position);
    answers.into_iter().map(|(_, answer)| answer).collect()
}

impl<'a> GuardedFilesystem<'a> {
    pub(crate) fn new(local: Filesystem<'a>) -> Self {
        Self { local, detached: OnceLock::new() }
    }

    fn start<M: Send + 'static>(
        &self,
        mount: &Mount,
        work: impl FnOnce(&Filesystem<'_>, Sender<M>) + Send + 'static,
    ) -> Result<Worker<M>, Failure> {
        mount.probe().map_err(silent)?;
        let detached = Arc::clone(self.detached.get_or_init(|| {
            Arc::new(Detached {
                manifest: self.local.manifest.clone(),
                options: self.local.options.clone(),
                sensitive: Arc::clone(&self.local.sensitive),
            })
        }));
        Worker::start(&mount.subject, move |sender| work(&detached.files(), sender)).map_err(silent)
    }

    /// Makes one call that only reads from the mount.
    fn read<T: Send + 'static>(
        &self,
        mount: &Mount,
        call: impl FnOnce(&Filesystem<'_>) -> T + Send + 'static,
    ) -> Result<T, Failure> {
        let worker = self.start(mount, move |files, result| _ = result.send(call(files)))?;
        worker.receive(deadline::short_wait()).map_err(silent)
    }

    /// Makes changes on the mount, and serves the worker's calls to `pass` meanwhile. A sync or a
    /// download may be quiet for long, so the worker is waited for as long as the mount answers.
    fn write<T: Send + 'static>(
        &self,
        mount: &Mount,
        pass: &dyn Pass,
        call: impl FnOnce(&Filesystem<'_>, &dyn Pass) -> T + Send + 'static,
    ) -> Result<T, Failure> {
        pass.may_begin()?;
        let worker = self.start(mount, move |files, sender| {
            // The threads of the shared pool must never wait for a remote mount.
            let pool = rayon::ThreadPoolBuilder::new().num_threads(1).stack_size(8 << 20).build();
            if let Ok(pool) = pool {
                let result = pool.install(|| call(files, &ContextProxy(sender.clone())));
                let _ = sender.send(Message::Done(result));
            }
        })?;
        let (wait, mut quiet) = (deadline::short_wait(), Duration::ZERO);
        loop {
            match worker.poll(wait).map_err(silent)? {
                Some(Message::Done(result)) => return Ok(result),
                Some(Message::Call(call)) => {
                    call(pass);
                    quiet = Duration::ZERO;
                }
                None => {
                    quiet += wait;
                    let is_late = quiet >= self.local.options.action_timeout;
                    if is_late || pass.is_stopping() || mount.probe().is_err() {
                        return Err(silent(worker.give_up(quiet)).still_running());
                    }
                }
            }
        }
    }
}

impl Provider for GuardedFilesystem<'_> {
    fn name(&self) -> &'static str {
        self.local.name()
    }

    fn reach(&self) -> Reach {
        self.local.reach()
    }

    fn observe(&self, resources: &[&Resource]) -> Vec<Result<Observation, Failure>> {
        let remote = |mount: &Mount, resources: &[&Resource]| {
            // One at a time, which keeps the work off the shared pool.
            let observe = |resource: &&Resource| {
                let resource = Resource::clone(resource);
                let observed = self.read(mount, move |files| files.observe(&[&resource]).pop())?;
                observed.unwrap_or_else(|| Err(Failure::new("it was not observed")))
            };
            resources.iter().map(observe).collect()
        };
        route(resources, |resource| *resource, |local| self.local.observe(local), remote)
    }

    fn forecast(&self, changes: &[Change<'_>]) -> Vec<Forecast> {
        let remote = |mount: &Mount, changes: &[Change<'_>]| {
            let forecast = |change: &Change<'_>| {
                let (resource, change) = (change.resource.clone(), detach(change));
                self.read(mount, move |files| files.forecast(&[change(&resource)]).pop())
                    .map_or_else(Forecast::refused, Option::unwrap_or_default)
            };
            changes.iter().map(forecast).collect()
        };
        route(changes, |change| change.resource, |local| self.local.forecast(local), remote)
    }

    fn apply(&self, changes: &[Change<'_>], pass: &dyn Pass) -> Vec<Outcome> {
        let remote = |mount: &Mount, changes: &[Change<'_>]| {
            let owned = Vec::from_iter(changes.iter().map(|it| (it.resource.clone(), detach(it))));
            let outcomes = self.write(mount, pass, move |files, pass| {
                let changes = owned.iter().map(|(resource, change)| change(resource));
                files.apply(&Vec::from_iter(changes), pass)
            });
            outcomes.unwrap_or_else(|failure| vec![Err(failure); changes.len()])
        };
        route(changes, |change| change.resource, |local| self.local.apply(local, pass), remote)
    }

    fn recover(&self, pass: &dyn Pass) -> Result<Option<String>, Failure> {
        self.local.recover(pass)
    }

    fn cues(&self, resource: &Resource, real: &Target) -> Vec<Cue> {
        self.local.cues(resource, real)
    }

    fn remember(&self) -> Result<Option<String>, Failure> {
        self.local.remember()
    }

    fn content(&self, resource: &Resource, limit: u64) -> Option<Vec<u8>> {
        let Some(mount) = Router::new().mount_of(resource) else {
            return self.local.content(resource, limit);
        };
        let resource = resource.clone();
        self.read(&mount, move |files| files.content(&resource, limit)).ok()?
    }

    fn checkpoint(&self, change: &Change<'_>, copies: &Path) -> Result<Vec<Checkpoint>, Failure> {
        let Some(mount) = Router::new().mount_of(change.resource) else {
            return self.local.checkpoint(change, copies);
        };
        let (resource, copies) = (change.resource.clone(), copies.to_owned());
        let change = detach(change);
        self.read(&mount, move |files| files.checkpoint(&change(&resource), &copies))?
    }

    fn restore(
        &self,
        checkpoint: &Checkpoint,
        copies: &Path,
        pass: &dyn Pass,
    ) -> Result<(), Failure> {
        let Some(mount) = Router::new().mount_at(Path::new(checkpoint.path())) else {
            return self.local.restore(checkpoint, copies, pass);
        };
        let (checkpoint, copies) = (checkpoint.clone(), copies.to_owned());
        self.write(&mount, pass, move |files, pass| files.restore(&checkpoint, &copies, pass))?
    }

    fn stamp(&self, resource: &Resource) -> String {
        self.local.stamp(resource)
    }

    fn list(&self, kind: Kind) -> Result<Vec<String>, Failure> {
        self.local.list(kind)
    }

    fn adopt(&self, probe: &Resource, draft: &mut Draft, is_named: bool) -> Result<(), Failure> {
        Router::new().mount_of(probe).map_or(Ok(()), |mount| mount.probe()).map_err(silent)?;
        self.local.adopt(probe, draft, is_named)
    }
}
