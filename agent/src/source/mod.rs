//! The configured source: the newest manifests if they load, and else the last that did.

mod snapshot;

use std::fmt;
use std::path::Path;

use datum_manifests::{Digest, Manifest, Options};
use datum_providers::Failure;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::snapshot::Snapshot;
use crate::error::Error;
use crate::report;
use crate::settings::Settings;
use crate::state::Locked;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Revision {
    pub(crate) id: String,
    /// When it was made, or for a folder, first seen.
    pub(crate) time: Timestamp,
}

impl Revision {
    /// A folder has no revisions of its own, so it goes by what it holds.
    fn of_folder(prefix: &str, digest: Digest) -> Self {
        Self { id: format!("{prefix}{:.12}", digest.hex()), time: report::now() }
    }
}

/// Why the newest revision isn't the one in force.
#[derive(Debug)]
pub(crate) struct Refusal {
    revision: Option<Revision>,
    pub(crate) error: Error,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.error {
            Error::Invalid(errors) => write!(f, "the newest manifests don't load: {errors}"),
            other => other.fmt(f),
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self { revision: None, error }
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Error::from(failure).into()
    }
}

#[derive(Default)]
pub(crate) struct Source {
    held: Option<(Snapshot, Manifest)>,
    refusal: Option<Refusal>,
}

impl Source {
    pub(crate) fn manifest(&self) -> Option<&Manifest> {
        self.held.as_ref().map(|(_, manifest)| manifest)
    }

    pub(crate) fn accepted(&self) -> Option<&Revision> {
        self.held.as_ref().map(|(snapshot, _)| &snapshot.revision)
    }

    pub(crate) fn attempted(&self) -> Option<&Revision> {
        self.refusal.as_ref().and_then(|refusal| refusal.revision.as_ref()).or(self.accepted())
    }

    pub(crate) fn refusal(&self) -> Option<&Refusal> {
        self.refusal.as_ref()
    }

    /// Why there is no manifest.
    pub(crate) fn into_error(self, settings: &Settings) -> Error {
        self.refusal.map(|refusal| refusal.error).unwrap_or_else(|| {
            Failure::new(format!("there are no manifests in {}", settings.source_path().display()))
                .help("put some there, or give the PATH of others")
                .into()
        })
    }

    /// Takes up the snapshot on disk, if it isn't the one we hold: a manual pass may switch it.
    pub(crate) fn resume(
        &mut self,
        settings: &Settings,
        state: &Locked,
        warnings: &mut Vec<String>,
    ) {
        let mut attempt = || -> Result<(), Error> {
            let on_disk = Snapshot::read(state.folder(), true, warnings)?;
            if let Some(snapshot) =
                on_disk.filter(|it| self.held.as_ref().is_none_or(|(held, _)| held != it))
            {
                (self.held, self.refusal) = (None, None);
                let manifest = snapshot.load(state.path(), &settings.loading()?)?;
                self.held = Some((snapshot, manifest));
            }
            Ok(())
        };
        if let Err(error) = attempt() {
            warnings.push(format!("the last good manifests can't be used: {error}"));
        }
    }

    /// Forgets what was loaded under other settings.
    pub(crate) fn reset(&mut self) {
        self.held = None;
    }

    /// Reads the source again, and switches to it if it loads.
    pub(crate) fn refresh(
        &mut self,
        settings: &Settings,
        state: &Locked,
        warnings: &mut Vec<String>,
    ) {
        self.resume(settings, state, warnings);
        let outcome = settings.loading().map_err(Refusal::from);
        let mut refusal =
            outcome.and_then(|options| self.offer(settings.source_path(), state, &options)).err();
        // The same fault again is the same revision, with the time at which it was first seen.
        if let (Some(new), Some(old)) = (&mut refusal, self.refusal.take())
            && new.to_string() == old.to_string()
        {
            new.revision = old.revision;
        }
        self.refusal = refusal;
    }

    fn offer(&mut self, path: &Path, state: &Locked, options: &Options) -> Result<(), Refusal> {
        let (manifest, inputs) =
            datum_manifests::load_with_inputs(path, options).map_err(|errors| {
                let revision =
                    Revision::of_folder("invalid-", Digest::of(errors.to_string().as_bytes()));
                Refusal { revision: Some(revision), error: errors.into() }
            })?;
        let (digest, is_empty) = (manifest.digest(), manifest.resources().is_empty());
        drop(manifest);
        if self.manifest().map_or(is_empty, |held| held.digest() == digest) {
            return Ok(());
        }
        let revision = Revision::of_folder("", digest);
        let taken = Snapshot::take((path, &inputs, digest), revision.clone(), state, options);
        self.held = Some(taken.map_err(|error| Refusal { revision: Some(revision), error })?);
        Ok(())
    }
}
