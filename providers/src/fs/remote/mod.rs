//! The filesystem provider as the engine sees it. Resources on local filesystems go straight to
//! [`Filesystem`]. Those on a remote mount go to a worker, which is abandoned if the mount is silent.

mod proxy;
mod route;

use std::path::Path;
use std::sync::mpsc::Sender;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use datum_manifests::{Kind, Manifest, Refresh, Resource, Target};

use self::proxy::{ContextProxy, Message};
use self::route::{Router, path_by_path, route};
use super::write::staging::StagingLog;
use crate::checkpoint::Checkpoint;
use crate::deadline::{self, Unanswered, Worker};
use crate::failure::Failure;
use crate::fs::Filesystem;
use crate::fs::sensitive::SensitivePaths;
use crate::fs::shared::TextCache;
use crate::import::{Draft, unlisted};
use crate::mounts::Mount;
use crate::options::Options;
use crate::provider::{
    ApplyContext, Change, Forecast, Importing, Observation, Operation, Outcome, Provider, Reach,
    Rollback, Watch, Watching,
};

/// Lists the files that are worth importing, within a timeout. Only the package manager knows them,
/// and it depends on this module, so the registry passes this function in.
pub(crate) type ListFiles = fn(Duration) -> Result<Vec<String>, Failure>;

pub(crate) struct GuardedFilesystem<'a> {
    list_files: ListFiles,
    local: Filesystem<'a>,
    /// This copy is made only when a resource is on a remote mount.
    detached: OnceLock<Arc<Detached>>,
}

/// All that a [`Filesystem`] borrows, for a worker that may outlive the pass.
struct Detached {
    manifest: Manifest,
    options: Options,
    sensitive: Arc<SensitivePaths>,
    staging: Arc<StagingLog>,
    texts: Arc<TextCache>,
}

impl Detached {
    fn files(&self) -> Filesystem<'_> {
        let (sensitive, texts) = (Arc::clone(&self.sensitive), Arc::clone(&self.texts));
        let staging = Arc::clone(&self.staging);
        Filesystem { manifest: &self.manifest, options: &self.options, sensitive, staging, texts }
    }
}

/// Changes that own their resources, for a worker that may outlive the pass.
struct DetachedChanges(Vec<(Resource, Operation, Vec<&'static str>, Option<Refresh>)>);

impl DetachedChanges {
    fn of(changes: &[Change<'_>]) -> Self {
        let own =
            |it: &Change<'_>| (it.resource.clone(), it.operation, it.fields.clone(), it.refresh);
        Self(changes.iter().map(own).collect())
    }

    fn changes(&self) -> Vec<Change<'_>> {
        let borrowed = self.0.iter().map(|(resource, operation, fields, refresh)| {
            Change::new(resource, *operation, fields.clone(), *refresh)
        });
        borrowed.collect()
    }
}

fn silent(error: Unanswered) -> Failure {
    Failure::new(error).help("check the server of that filesystem, or unmount it")
}

impl<'a> GuardedFilesystem<'a> {
    pub(crate) fn new(local: Filesystem<'a>, list_files: ListFiles) -> Self {
        Self { list_files, local, detached: OnceLock::new() }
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
                staging: Arc::clone(&self.local.staging),
                texts: Arc::clone(&self.local.texts),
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
        pass: &dyn ApplyContext,
        call: impl FnOnce(&Filesystem<'_>, &dyn ApplyContext) -> T + Send + 'static,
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
            path_by_path(
                resources,
                |resource| *resource,
                |resources| {
                    let owned = Vec::from_iter(resources.iter().copied().cloned());
                    let observed =
                        self.read(mount, move |files| files.observe(&Vec::from_iter(&owned)));
                    observed.unwrap_or_else(|failure| vec![Err(failure); resources.len()])
                },
            )
        };
        route(resources, |resource| *resource, |local| self.local.observe(local), remote)
    }

    fn forecast(&self, changes: &[Change<'_>]) -> Vec<Forecast> {
        let remote = |mount: &Mount, changes: &[Change<'_>]| {
            path_by_path(
                changes,
                |change| change.resource,
                |changes| {
                    let owned = DetachedChanges::of(changes);
                    self.read(mount, move |files| files.forecast(&owned.changes()))
                        .unwrap_or_else(|failure| vec![Forecast::refused(failure); changes.len()])
                },
            )
        };
        route(changes, |change| change.resource, |local| self.local.forecast(local), remote)
    }

    fn apply(&self, changes: &[Change<'_>], pass: &dyn ApplyContext) -> Vec<Outcome> {
        let remote = |mount: &Mount, changes: &[Change<'_>]| {
            let owned = DetachedChanges::of(changes);
            let outcomes =
                self.write(mount, pass, move |files, pass| files.apply(&owned.changes(), pass));
            outcomes.unwrap_or_else(|failure| vec![Err(failure); changes.len()])
        };
        route(changes, |change| change.resource, |local| self.local.apply(local, pass), remote)
    }

    fn recover(&self, pass: &dyn ApplyContext) -> Result<Option<String>, Failure> {
        self.local.recover(pass)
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

    fn as_watching(&self) -> Option<&dyn Watching> {
        Some(self)
    }

    fn as_importing(&self) -> Option<&dyn Importing> {
        Some(self)
    }

    fn as_rollback(&self) -> Option<&dyn Rollback> {
        Some(self)
    }
}

impl Watching for GuardedFilesystem<'_> {
    fn watches(&self, resource: &Resource, real: &Target) -> Vec<Watch> {
        self.local.watches(resource, real)
    }
}

impl Importing for GuardedFilesystem<'_> {
    fn list_targets(&self, kind: Kind) -> Result<Vec<String>, Failure> {
        match kind {
            Kind::File => (self.list_files)(self.local.options.action_timeout),
            Kind::Block | Kind::Setting => {
                Err(Failure::new(format!("a {kind} is written by hand")))
            }
            _ => Err(unlisted()),
        }
    }

    fn import(&self, probe: &Resource, draft: &mut Draft, is_named: bool) -> Result<(), Failure> {
        Router::new().mount_of(probe).map_or(Ok(()), |mount| mount.probe()).map_err(silent)?;
        self.local.import(probe, draft, is_named)
    }
}

impl Rollback for GuardedFilesystem<'_> {
    fn take_checkpoints(
        &self,
        changes: &[Change<'_>],
        copies: &Path,
    ) -> Vec<Result<Vec<Checkpoint>, Failure>> {
        let remote = |mount: &Mount, changes: &[Change<'_>]| {
            path_by_path(
                changes,
                |change| change.resource,
                |changes| {
                    let (owned, copies) = (DetachedChanges::of(changes), copies.to_owned());
                    self.read(mount, move |files| files.save_checkpoints(&owned.changes(), &copies))
                        .unwrap_or_else(|failure| vec![Err(failure); changes.len()])
                },
            )
        };
        let local = |changes: &[Change<'_>]| self.local.save_checkpoints(changes, copies);
        route(changes, |change| change.resource, local, remote)
    }

    fn roll_back(
        &self,
        checkpoints: &[Checkpoint],
        copies: &Path,
        pass: &dyn ApplyContext,
    ) -> Result<(), Failure> {
        let mut paths = checkpoints.iter().map(|checkpoint| Path::new(checkpoint.subject()));
        let mut router = Router::new();
        let Some(mount) = paths.find_map(|path| router.mount_at(path)) else {
            return self.local.restore_checkpoints(checkpoints, copies, pass);
        };
        let (checkpoints, copies) = (checkpoints.to_vec(), copies.to_owned());
        self.write(&mount, pass, move |files, pass| {
            files.restore_checkpoints(&checkpoints, &copies, pass)
        })?
    }

    fn input_fingerprint(&self, resource: &Resource) -> String {
        self.local.input_fingerprint(resource)
    }
}
