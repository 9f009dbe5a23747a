//! Where a command takes its manifests from: a PATH, a revision of one, or the configured source.

use std::path::{Path, PathBuf};

use datum_manifests::{Catalog, Manifest, Options};
use datum_providers::Failure;
use tempfile::TempDir;

use super::Context;
use super::options::{Manifests, Vars};
use crate::error::Error;
use crate::source::git::Repository;
use crate::source::{Local, Snapshot};
use crate::state::StateDirectory;
use crate::view;

/// The location of some manifests. An exported revision is deleted when this value is dropped.
pub(super) struct Origin {
    pub(super) path: PathBuf,
    pub(super) options: Options,
    pub(super) revision: Option<String>,
    _export: Option<TempDir>,
}

impl Origin {
    pub(super) fn of(context: &Context, manifests: &Manifests) -> Result<Self, Error> {
        if manifests.path().is_none() && !manifests.vars.overrides.is_empty() {
            let help = "`--var` can't change the configured source; specify the PATH of a copy of \
                the manifests";
            return Err(Failure::new("`--var` needs a PATH").help(help).into());
        }
        let (settings, options) = (&context.settings, load_options(context, &manifests.vars)?);
        let here = |path: &Path, options| Self {
            path: path.into(),
            options,
            revision: None,
            _export: None,
        };
        match (manifests.path(), &manifests.revision) {
            (path, Some(revision)) => Self::at_revision(context, path, revision, &manifests.vars),
            (Some(path), None) => Ok(here(path, options)),
            (None, None) if settings.git.url.is_none() => {
                let local = Local::of(settings)?;
                let revision = match &local {
                    Local::Bundle(bundle) => Some(bundle.index.version.clone()),
                    Local::Directory(_) => None,
                };
                Ok(Self { revision, ..here(&local.path(), options) })
            }
            // Only a pass fetches, so other commands use the revision that was accepted last.
            (None, None) => {
                let state = StateDirectory::at(settings.state()?);
                let snapshot =
                    Snapshot::read(&state, false, &mut Vec::new())?.ok_or_else(|| {
                        Failure::new(format!(
                            "no revision of {} has been accepted yet",
                            settings.source_name()
                        ))
                        .help(
                            "see `datum status`; `datum converge --mode observe` fetches a \
                             revision and changes nothing",
                        )
                    })?;
                view::warn(&[format!(
                    "this result is for the accepted revision {:.12}; the next pass may fetch a \
                     later revision",
                    snapshot.revision.id
                )]);
                let (path, options) = snapshot.location(state.path(), &options);
                Ok(Self { revision: Some(snapshot.revision.id), ..here(&path, options) })
            }
        }
    }

    pub(super) fn at_path(context: &Context, path: &Path, vars: &Vars) -> Result<Self, Error> {
        path.metadata().map_err(|error| Failure::io_at("read", path, error))?;
        let options = load_options(context, vars)?;
        Ok(Self { path: path.into(), options, revision: None, _export: None })
    }

    /// Like [`Self::of`], but a machine that has no source falls back to the current directory.
    pub(super) fn of_or_here(context: &Context, manifests: &Manifests) -> Result<Self, Error> {
        let settings = &context.settings;
        let has_no_source = || {
            settings.may_use_a_bundle()
                && !datum_manifests::holds_manifests(settings.source_path())
                && matches!(Local::of(settings), Ok(Local::Directory(_)))
        };
        if manifests.path().is_none() && manifests.revision.is_none() && has_no_source() {
            return Self::at_path(context, Path::new("."), &manifests.vars);
        }
        Self::of(context, manifests)
    }

    /// Exports the path as it was at a revision of its Git repository.
    pub(super) fn at_revision(
        context: &Context,
        path: Option<&PathBuf>,
        revision: &str,
        vars: &Vars,
    ) -> Result<Self, Error> {
        let git = &context.settings.git;
        let path = path.map_or(Path::new("."), PathBuf::as_path);
        path.metadata().map_err(|error| Failure::io_at("read", path, error))?;
        let (directory, file) = datum_manifests::directory_and_file(path);
        let repository = Repository::around(directory, git.fetch_timeout);
        let (commit, mut below) = (repository.commit(revision)?, repository.prefix()?);
        below.extend(file);
        let export = tempfile::tempdir()
            .map_err(|error| Failure::io("make a temporary directory", error))?;
        let tree = export.path().join("tree");
        crate::paths::create_private(&tree)?;
        repository.export(&commit, &tree, git.max_size)?;
        let mut options = load_options(context, vars)?;
        options.shown_as = Some(Path::new(revision).join(&below));
        Ok(Self { path: tree.join(below), options, revision: Some(commit), _export: Some(export) })
    }

    pub(super) fn catalog(&self) -> Result<Catalog, Error> {
        Ok(Catalog::read(&self.path, &self.options)?)
    }

    pub(super) fn manifest(&self, context: &Context) -> Result<Manifest, Error> {
        self.manifest_and_samples(context).map(|(manifest, _)| manifest)
    }

    /// Returns the manifest, and the names of the facts for which it rests on samples.
    pub(super) fn manifest_and_samples(
        &self,
        context: &Context,
    ) -> Result<(Manifest, Vec<&'static str>), Error> {
        let catalog = self.catalog()?;
        let manifest = catalog.manifest();
        let sampled = context.note_samples(&[&catalog]);
        // Freeing the catalog takes a tenth of an idle pass, and another core is free at this
        // point.
        rayon::spawn(move || drop(catalog));
        let manifest = manifest?;
        if manifest.resources().is_empty() {
            let shown = self.options.shown_as.as_ref().unwrap_or(&self.path);
            view::warn(&[format!(
                "{} declares no resources for {}",
                shown.display(),
                manifest.host()
            )]);
        }
        Ok((manifest, sampled))
    }
}

pub(super) fn load_options(context: &Context, vars: &Vars) -> Result<Options, Failure> {
    let mut options = context.settings.load_options()?;
    options.facts = context.assumed_facts.clone().unwrap_or(options.facts);
    options.vars.clone_from(&vars.overrides);
    Ok(options)
}
