//! The sources that are already on this host: a directory, or an installed bundle.

use std::path::{Path, PathBuf};

use datum_manifests::{Catalog, Digest, Options};
use datum_providers::Failure;

use super::{Refusal, Revision, Snapshot, Source, Writing, probe, snapshot};
use crate::bundle::Installed;
use crate::settings::Settings;
use crate::state::Locked;
use crate::{report, tree_details};

pub(crate) enum Local {
    Directory(PathBuf),
    Bundle(Installed),
}

impl Local {
    pub(crate) fn of(settings: &Settings) -> Result<Self, Failure> {
        let directory = settings.source_path();
        if !settings.may_use_a_bundle() {
            return Ok(Self::Directory(directory.into()));
        }
        let is_named = settings.package.is_some() && !settings.bundled.names_the_package;
        let named = settings.package.as_deref().filter(|_| is_named);
        match (Installed::find(named)?, named) {
            (None, None) => Ok(Self::Directory(directory.into())),
            (None, Some(name)) => Err(Failure::new(format!("no bundle named {name} is installed"))
                .help(
                    "check `source.package`; the agent installs the bundle as soon as a repository \
                     has it",
                )),
            (Some(bundle), None) if datum_manifests::holds_manifests(directory) => {
                let (name, directory) = (bundle.name, directory.display());
                Err(Failure::new(format!(
                    "there is both the bundle {name} and manifests in {directory}"
                ))
                .help("remove one, or choose with `source.package` or `source.path` in agent.yaml"))
            }
            (Some(bundle), _) => Ok(Self::Bundle(bundle)),
        }
    }

    pub(crate) fn path(&self) -> PathBuf {
        match self {
            Self::Directory(path) => path.clone(),
            Self::Bundle(bundle) => bundle.path(),
        }
    }
}

impl Revision {
    /// A directory has no revisions of its own, so the digest of its manifest serves as one.
    fn of_directory(prefix: &str, digest: Digest) -> Self {
        Self::seen_now(format!("{prefix}{:.12}", digest.hex()))
    }

    fn seen_now(id: String) -> Self {
        Self { id, time: report::now(), signer: None }
    }
}

impl Source {
    pub(super) fn take_local(
        &mut self,
        settings: &Settings,
        state: &Locked,
        options: &Options,
        writing: Writing,
    ) -> Result<(), Refusal> {
        probe::check_that_it_answers(settings.source_path())
            .map_err(|failure| Refusal::invalid(None, failure))?;
        match Local::of(settings).map_err(|failure| Refusal::invalid(None, failure))? {
            Local::Directory(path)
                if self.snapshot.as_ref().is_some_and(|it| it.bundle.is_some())
                    && !datum_manifests::holds_manifests(&path) =>
            {
                let help = format!(
                    "install the bundle again; or, to manage nothing, put an empty .yaml file in \
                     {}",
                    path.display()
                );
                Err(Refusal::invalid(
                    None,
                    Failure::new("the bundle that is in force is no longer installed").help(help),
                ))
            }
            Local::Directory(path) => self.take_directory(&path, state, options, writing),
            Local::Bundle(bundle) => self.take_bundle(&bundle, state, options),
        }
    }

    fn take_bundle(
        &mut self,
        bundle: &Installed,
        state: &Locked,
        options: &Options,
    ) -> Result<(), Refusal> {
        let digest = Some(bundle.digest());
        if self.manifest.is_some()
            && self.snapshot.as_ref().is_some_and(|held| held.bundle == digest)
        {
            return Ok(());
        }
        let revision = Revision::seen_now(bundle.index.version.clone());
        let mut snapshot = Snapshot::new(revision, false, bundle.index.file.clone());
        snapshot.bundle = digest;
        let taken = snapshot.take(state, options, |to| bundle.copy_to(to), |loaded| loaded);
        self.switch(snapshot, taken)
    }

    fn take_directory(
        &mut self,
        path: &Path,
        state: &Locked,
        options: &Options,
        writing: Writing,
    ) -> Result<(), Refusal> {
        let last_reading = self.last_reading.take();
        let read = Catalog::read(path, options).and_then(|catalog| {
            let manifest = catalog.manifest()?;
            let inputs = catalog.inputs_of_any_facts();
            Ok((manifest.digest(), manifest.resources().is_empty(), inputs, catalog.tree_details()))
        });
        let (digest, is_empty, inputs, details) = read.map_err(|errors| {
            Refusal::invalid(
                Some(Revision::of_directory("invalid-", Digest::of(errors.to_string().as_bytes()))),
                errors,
            )
        })?;
        if inputs.is_empty() && self.snapshot.is_some() {
            // An empty directory usually means that someone is between `rm` and `cp`.
            let failure =
                Failure::new(format!("there are no manifests in {} any more", path.display()));
            return Err(Refusal::invalid(
                None,
                failure.help("to manage nothing, leave an empty .yaml file there"),
            ));
        }
        self.links = inputs
            .iter()
            .map(|input| path.join(input))
            .filter(|input| input.is_symlink())
            .collect();
        self.last_reading = Some(digest);
        let revision = Revision::of_directory("", digest);
        let is_held = self.accepted().is_some_and(|held| held.id == revision.id);
        if self.manifest().map_or(is_empty, |held| is_held && held.digest() == digest) {
            return Ok(());
        }
        if writing == Writing::Continuing && last_reading != Some(digest) {
            let message = format!("the manifests in {} are still being written", path.display());
            let help =
                "datum reads the manifests after they have stayed unchanged for a few seconds";
            return Err(Refusal::invalid(None, Failure::new(message).help(help)));
        }
        let (root, file) = datum_manifests::directory_and_file(path);
        // The new manifests load, so the old ones can leave memory. Their copy is still on disk.
        self.reset();
        let snapshot = Snapshot::new(revision, false, file.map(Into::into));
        let taken = snapshot.take(
            state,
            options,
            |to| {
                snapshot::copy(root, &inputs, to).and_then(|()| tree_details::restore(&details, to))
            },
            |copy| {
                let same = copy.ok().filter(|manifest| manifest.digest() == digest);
                Ok(same.ok_or_else(|| {
                    Failure::new("the manifests changed while they were being read")
                })?)
            },
        );
        self.switch(snapshot, taken)
    }
}
