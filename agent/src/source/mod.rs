//! The configured source. It gives the newest manifests if they are trusted and load. Otherwise it
//! gives the last manifests that did.

pub(crate) mod git;
mod local;
mod probe;
pub(crate) mod provisioned;
mod refusal;
mod remote;
mod snapshot;

use std::path::{Path, PathBuf};

use datum_manifests::{Digest, Manifest, Options};
use datum_providers::Failure;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub(crate) use self::local::Local;
pub(crate) use self::refusal::{Reason, Refusal};
pub(crate) use self::remote::{Fetch, Fetched};
pub(crate) use self::snapshot::{Snapshot, copy};
use crate::error::Error;
use crate::settings::{Git, Settings};
use crate::state::Locked;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Revision {
    pub(crate) id: String,
    /// The time of the commit. For a directory or a bundle, the time when it was first seen.
    pub(crate) time: Timestamp,
    /// The fingerprint of the key that signed the revision.
    pub(crate) signer: Option<String>,
}

impl Revision {
    fn is_commit(id: &str) -> bool {
        id.len() >= 40 && id.bytes().all(|byte| byte.is_ascii_hexdigit())
    }

    /// Shortens a commit's id for a message.
    pub(crate) fn short(id: &str) -> &str {
        if Self::is_commit(id) { &id[..12] } else { id }
    }

    /// Whether `name` means this revision. A commit may be abbreviated, but version 1 is not
    /// version 12.
    pub(crate) fn is_named(id: &str, name: &str) -> bool {
        id == name || (Self::is_commit(id) && name.len() >= 7 && id.starts_with(name))
    }
}

/// Whether something is still writing to a source on this host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Writing {
    Finished,
    /// New manifests may be half written, so they count only once two readings agree.
    Continuing,
}

#[derive(Default)]
pub(crate) struct Source {
    /// This is kept even if its copy no longer loads, because later revisions must descend from it.
    snapshot: Option<Snapshot>,
    manifest: Option<Manifest>,
    refusal: Option<Refusal>,
    /// Why the manifests in force can't be resolved with the facts that the host has now.
    outdated: Option<Refusal>,
    /// The digest of the manifests at the last reading of a directory.
    last_reading: Option<Digest>,
    /// The source files that are symlinks. They can be edited outside the source's directory.
    pub(crate) links: Vec<PathBuf>,
    /// The fingerprints of the keys that could sign a revision at the last fetch.
    pub(crate) trusted_keys: Vec<String>,
    /// Whether the first commit has a provisioned revision to descend from.
    is_provisioned: bool,
}

impl Source {
    pub(crate) fn manifest(&self) -> Option<&Manifest> {
        self.manifest.as_ref()
    }

    pub(crate) fn accepted(&self) -> Option<&Revision> {
        self.snapshot.as_ref().map(|snapshot| &snapshot.revision)
    }

    pub(crate) fn has_baseline(&self) -> bool {
        self.is_provisioned || self.snapshot.as_ref().is_some_and(|snapshot| snapshot.baseline)
    }

    pub(crate) fn attempted(&self) -> Option<&Revision> {
        self.refusal.as_ref().and_then(|refusal| refusal.revision.as_ref()).or(self.accepted())
    }

    pub(crate) fn refusal(&self) -> Option<&Refusal> {
        self.refusal.as_ref().or(self.outdated.as_ref())
    }

    /// Returns the reason why there is no manifest.
    pub(crate) fn into_error(self, settings: &Settings) -> Error {
        self.refusal.map(|refusal| *refusal.error).unwrap_or_else(|| {
            Failure::new(format!("there are no manifests in {}", settings.source_name()))
                .help("put manifests there, or specify the PATH of other manifests")
                .into()
        })
    }

    /// Loads the snapshot that is on disk, because another command may have switched to a new one.
    pub(crate) fn resume(
        &mut self,
        settings: &Settings,
        state: &Locked,
        warnings: &mut Vec<String>,
    ) {
        let mut attempt = || -> Result<(), Error> {
            let Some(on_disk) = Snapshot::read(state.directory(), true, warnings)? else {
                // If the state directory was deleted, the manifests have lost their content files.
                if self.snapshot.as_ref().is_some_and(|held| !held.has_its_copy(state.path())) {
                    self.manifest = None;
                }
                return Ok(());
            };
            if self.snapshot.as_ref() != Some(&on_disk) {
                self.refusal.take_if(|refusal| {
                    refusal.revision.as_ref().is_some_and(|it| it.id == on_disk.revision.id)
                });
                self.manifest = None;
                self.manifest = Some(
                    self.snapshot.insert(on_disk).load(state.path(), &settings.load_options()?)?,
                );
            }
            Ok(())
        };
        if let Err(error) = attempt() {
            warnings.push(format!("the last good manifests can't be used: {error}"));
        }
        self.is_provisioned = settings.git.url.is_some()
            && !self.snapshot.as_ref().is_some_and(|held| held.baseline)
            && matches!(provisioned::read(state.directory()), Ok(Some(_)));
    }

    /// Forgets the loaded manifests, which may depend on settings that have changed.
    pub(crate) fn reset(&mut self) {
        (self.snapshot, self.manifest) = (None, None);
    }

    /// Switches to the source's current manifests if they are good. `fetched` is the result of a
    /// fetch.
    pub(crate) fn refresh(
        &mut self,
        settings: &Settings,
        state: &Locked,
        fetched: Option<Fetched>,
        writing: Writing,
        warnings: &mut Vec<String>,
    ) {
        self.take_newest(settings, state, fetched, writing, warnings);
        self.follow_facts(settings, state);
    }

    /// Resolves the manifests in force again if a fact that they use has changed.
    fn follow_facts(&mut self, settings: &Settings, state: &Locked) {
        self.outdated = None;
        let is_outdated = self.manifest.as_ref().is_some_and(|it| !it.changed_facts().is_empty());
        let Some(snapshot) = self.snapshot.as_ref().filter(|_| is_outdated) else { return };
        let options = settings.load_options().map_err(Error::from);
        match options.and_then(|options| snapshot.load(state.path(), &options)) {
            Ok(manifest) => self.manifest = Some(manifest),
            Err(error) => self.outdated = Some(Refusal::invalid(None, error)),
        }
    }

    fn take_newest(
        &mut self,
        settings: &Settings,
        state: &Locked,
        fetched: Option<Fetched>,
        writing: Writing,
        warnings: &mut Vec<String>,
    ) {
        self.resume(settings, state, warnings);
        let options = settings.load_options().map_err(|failure| Refusal::invalid(None, failure));
        let outcome = match (&settings.git.url, fetched) {
            (None, fetched) => {
                let taken =
                    options.and_then(|options| self.take_local(settings, state, &options, writing));
                // An unreachable repository stays an error until the next fetch.
                let standing = |it: &mut Refusal| {
                    it.reason == Reason::Unreachable && settings.package.is_some()
                };
                let answer = fetched.filter(|offer| !offer.was_interrupted);
                let remote = answer.map_or_else(|| self.refusal.take_if(standing), |it| it.refusal);
                match (taken, remote) {
                    (Err(refusal), _) if refusal.revision.is_some() => Err(refusal),
                    (taken, remote) => remote.map_or(taken, Err),
                }
            }
            (Some(_), None) => return,
            (Some(_), Some(Fetched { revision, refusal, trusted_keys, .. })) => {
                self.trusted_keys = trusted_keys;
                let take = |revision| self.take_commit(revision, &settings.git, state, &options?);
                revision.map_or(Ok(()), take).and(refusal.map_or(Ok(()), Err))
            }
        };
        self.resume(settings, state, warnings);
        let mut refusal = outcome.err();
        // If the error is the same, the revision keeps the time at which it was first seen.
        if let (Some(new), Some(old)) = (&mut refusal, self.refusal.take())
            && (new.revision.is_none() || new.to_string() == old.to_string())
        {
            new.revision = old.revision;
        }
        self.refusal = refusal;
    }

    fn take_commit(
        &mut self,
        revision: Revision,
        git: &Git,
        state: &Locked,
        options: &Options,
    ) -> Result<(), Refusal> {
        let repository = git::clone(git, state.directory());
        // Seeing the same revision again doesn't use up a reset.
        if self.accepted() == Some(&revision) && self.manifest.is_some() {
            return Ok(());
        }
        if git.require_descendant {
            let unverifiable = |it| Refusal::new(Reason::Unverifiable, Some(revision.clone()), it);
            let baseline = match self.snapshot.as_ref().filter(|held| held.baseline) {
                Some(held) => Some(held.revision.id.clone()),
                None => provisioned::read(state.directory()).map_err(unverifiable)?,
            };
            baseline.map_or(Ok(()), |accepted| repository.check_descent(&revision, &accepted))?;
        }
        let snapshot = Snapshot::new(revision, true, None);
        let export = |to: &Path| repository.export(&snapshot.revision.id, to, git.max_size);
        let taken = snapshot.take(state, options, export, |loaded| loaded);
        self.switch(snapshot, taken)
    }

    fn switch(
        &mut self,
        snapshot: Snapshot,
        taken: Result<Manifest, Error>,
    ) -> Result<(), Refusal> {
        self.manifest =
            Some(taken.map_err(|error| Refusal::invalid(Some(snapshot.revision.clone()), error))?);
        self.snapshot = Some(snapshot);
        Ok(())
    }
}
