//! Package repositories: one definition file and one key each, in the package manager's own form.

mod apt;
mod dnf;
mod overrides;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use datum_manifests::{
    Content, Desired, Kind, Repository, RepositoryFiles, Resource, SigningKey, Value, Want,
};

use crate::failure::{Failure, Obstacle, clear};
use crate::fs::{Filesystem, OwnFile};
use crate::import::{Attachment, Draft};
use crate::options::Options;
use crate::os_release::Family;
use crate::provider::{
    ApplyContext, Change, Forecast, Importing, Observation, Outcome, Provider, Reach,
};

/// A definition that starts with this is ours to the last byte. Any other is compared by meaning.
const HEADER: &str = "# Managed by datum; an edit here is undone.\n";

/// How one package manager writes a repository down.
trait Dialect: Sync {
    fn name(&self) -> &'static str;

    fn files(&self, id: &str) -> RepositoryFiles;

    /// Without the header. It fails for what this package manager can't express.
    fn write(&self, id: &str, desired: &Repository, key: Option<&str>) -> Result<String, Failure>;

    /// Each repository that a file defines.
    fn read(&self, text: &str) -> Vec<Definition>;

    /// Another file that defines a repository of this name.
    fn namesake(&self, id: &str) -> Option<PathBuf>;

    /// The ids of those that the host has.
    fn ids(&self) -> Vec<String>;

    /// Fails if the package manager would stop working with `text` in place.
    fn check(&self, id: &str, text: &str) -> Result<(), Failure>;

    /// Returns the edit to another file without which `text` would not take effect.
    fn undo_overrides(&self, _id: &str, _text: &str) -> Result<Option<OwnFile>, Failure> {
        Ok(None)
    }

    /// Forgets what was fetched under the definition that is about to go.
    fn forget(&self, id: &str, context: &dyn ApplyContext) -> Result<(), Failure>;
}

/// One repository, as a file has it.
#[derive(Default)]
struct Definition {
    /// Where the dialect names it inside the file.
    id: Option<String>,
    fields: Vec<(&'static str, Value)>,
    key_file: Option<PathBuf>,
}

pub(crate) fn provider<'a>(
    files: Filesystem<'a>,
    options: &'a Options,
) -> Result<Box<dyn Provider + 'a>, String> {
    let dialect: Box<dyn Dialect> = match Family::of_this_host()? {
        Family::Debian => Box::new(apt::Deb822 { timeout: options.action_timeout }),
        Family::RedHat => Box::new(dnf::Ini),
    };
    Ok(Box::new(Repositories { dialect, files }))
}

fn present(resource: &Resource) -> Option<&Repository> {
    match &*resource.desired {
        Desired::Repository(it) if !resource.desired.is_absent() => Some(it),
        _ => None,
    }
}

fn inexpressible(field: &str, manager: &str) -> Failure {
    Failure::new(format!("{manager} has no `{field}` for a repository")).help(
        "remove the field; in a fleet, set it in a layer for the hosts whose package manager \
         supports it",
    )
}

/// The names of the files in a directory that have one of these endings, without it.
fn stems(directory: &str, endings: &[&str]) -> Vec<String> {
    let paths =
        std::fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    let paths = paths.filter(|path| {
        endings.iter().any(|ending| path.extension().is_some_and(|it| it == *ending))
    });
    Vec::from_iter(BTreeSet::from_iter(
        paths.filter_map(|path| Some(path.file_stem()?.to_str()?.into())),
    ))
}

fn read_key(path: &Path) -> Option<SigningKey> {
    let mut bytes = crate::mounts::read(path).ok()?;
    bytes.truncate(usize::try_from(SigningKey::LARGEST).ok()?);
    SigningKey::new(bytes).ok()
}

struct Repositories<'a> {
    dialect: Box<dyn Dialect>,
    files: Filesystem<'a>,
}

impl Repositories<'_> {
    /// The key's place, if there is a key.
    fn key_file(&self, id: &str, desired: &Repository) -> Result<Option<String>, Failure> {
        let files = self.dialect.files(id);
        match &desired.key {
            None => Ok(None),
            Some(key) if key.is_armoured() => Ok(Some(files.armoured_key)),
            Some(_) => files.binary_key.map(Some).ok_or_else(|| {
                Failure::new("this host's package manager can't read a binary key")
                    .help("write the `signingKey` file with `gpg --armor --export KEY`")
            }),
        }
    }

    fn text(&self, id: &str, desired: &Repository) -> Result<String, Failure> {
        let key = self.key_file(id, desired)?;
        Ok(HEADER.to_owned() + &self.dialect.write(id, desired, key.as_deref())?)
    }

    /// The file that defines it, and what that holds.
    fn definition(&self, files: &RepositoryFiles) -> Result<Option<(String, Vec<u8>)>, Failure> {
        let read =
            |path: &String| self.files.read_own(path).transpose().map(|it| Ok((path.clone(), it?)));
        [&files.definition].into_iter().chain(&files.legacy).find_map(read).transpose()
    }

    fn describe(&self, resource: &Resource) -> Result<Observation, Failure> {
        let (id, files) = (resource.target.name(), self.dialect.files(resource.target.name()));
        let wanted = present(resource).map(|desired| self.text(id, desired)).transpose()?;
        if let Some(other) = wanted.is_none().then(|| self.dialect.namesake(id)).flatten() {
            return Err(Failure::new(format!(
                "{id} is defined in {}, which is not the file that a Repository manages",
                other.display()
            ))
            .help("manage that file as a File"));
        }
        let Some((_, bytes)) = self.definition(&files)? else {
            // A key that a kill left behind is still part of the repository.
            let is_left = wanted.is_none() && files.keys().any(|key| Path::new(key).exists());
            return Ok(if is_left { Observation::present() } else { Observation::absent() });
        };
        let text = String::from_utf8_lossy(&bytes);
        let definition = self.dialect.read(&text).into_iter().find(|it| it.is_of(id));
        let Definition { fields, key_file, .. } = definition.unwrap_or_default();
        let mut observation = Observation::present();
        observation.fields.extend(fields);
        let key = key_file.as_deref().and_then(read_key);
        observation
            .fields
            .extend(key.map(|it| ("signingKey", Value::Content(it.content().digest()))));
        let mut wants = resource.desired.wants().into_iter();
        let fields_hold =
            wants.all(|it| observation.get(it.field).is_some_and(|held| it.is_met_by(held)));
        if fields_hold && text.starts_with(HEADER) && wanted.is_some_and(|wanted| wanted != text) {
            observation.fields.push(("definition", Value::text("edited")));
            observation.implied.push(Want::new("definition", Value::text("as declared")));
        }
        Ok(observation)
    }

    /// The files in the order in which they change, and what the user should know.
    fn job(&self, resource: &Resource) -> Result<(Vec<OwnFile>, Vec<String>), Failure> {
        let (id, places) = (resource.target.name(), self.dialect.files(resource.target.name()));
        let (old_path, old) = self.definition(&places)?.unzip();
        let old_path = old_path.unwrap_or_default();
        let old = old.as_deref().map(String::from_utf8_lossy).filter(|it| !it.starts_with(HEADER));
        let defined = old.as_ref().map(|text| self.dialect.read(text)).unwrap_or_default();
        if defined.len() > 1 || defined.iter().any(|it| !it.is_of(id)) {
            let message = format!("{old_path} defines other repositories too");
            return Err(Failure::new(message).help(
                "the other repositories would be lost; choose another `id`, or manage that file as \
                 a File",
            ));
        }
        let (mut files, mut notes, mut key_file) = (Vec::new(), Vec::new(), None);
        // First, since apt won't have one source twice with different keys.
        files.extend(places.legacy.as_ref().filter(|it| **it == old_path).map(OwnFile::gone));
        if let Some(desired) = present(resource) {
            let text = self.text(id, desired)?;
            self.dialect.check(id, &text)?;
            key_file = self.key_file(id, desired)?;
            let key = key_file.as_ref().zip(desired.key.as_ref());
            files.extend(key.map(|(path, key)| OwnFile::holding(path, key.content().clone())));
            let undone = self.dialect.undo_overrides(id, &text)?;
            files.push(OwnFile::holding(&places.definition, Content::bytes(text.into())));
            files.extend(undone);
            let note = format!("{old_path} was not written by datum, and is replaced completely");
            notes.extend(old.map(|_| note));
        } else {
            files.push(OwnFile::gone(&places.definition));
        }
        files
            .extend(places.keys().filter(|key| Some(*key) != key_file.as_ref()).map(OwnFile::gone));
        Ok((files, notes))
    }

    fn carry_out(&self, resource: &Resource, context: &dyn ApplyContext) -> Outcome {
        context.may_begin()?;
        let (files, notes) = self.job(resource)?;
        clear(self.files.check_own(&files))?;
        crate::require_root("change repositories")?;
        self.dialect.forget(resource.target.name(), context)?;
        self.files.write_own(&files, context).map(|()| notes)
    }
}

impl Definition {
    fn is_of(&self, id: &str) -> bool {
        self.id.as_deref().is_none_or(|own| own == id)
    }
}

impl Provider for Repositories<'_> {
    fn name(&self) -> &'static str {
        self.dialect.name()
    }

    fn reach(&self) -> Reach {
        Reach::Target
    }

    fn observe(&self, resources: &[&Resource]) -> Vec<Result<Observation, Failure>> {
        resources.iter().map(|resource| self.describe(resource)).collect()
    }

    fn forecast(&self, changes: &[Change<'_>]) -> Vec<Forecast> {
        let forecast = |change: &Change<'_>| match self.job(change.resource) {
            Ok((files, notes)) => {
                Forecast { obstacles: self.files.check_own(&files), notes, ..Forecast::default() }
            }
            Err(failure) => Forecast::refused(Obstacle::from(failure)),
        };
        changes.iter().map(forecast).collect()
    }

    fn apply(&self, changes: &[Change<'_>], context: &dyn ApplyContext) -> Vec<Outcome> {
        changes.iter().map(|change| self.carry_out(change.resource, context)).collect()
    }

    fn as_importing(&self) -> Option<&dyn Importing> {
        Some(self)
    }
}

impl Importing for Repositories<'_> {
    fn list_targets(&self, _: Kind) -> Result<Vec<String>, Failure> {
        Ok(self.dialect.ids())
    }

    fn import(&self, probe: &Resource, draft: &mut Draft, _: bool) -> Result<(), Failure> {
        let id = probe.target.name();
        let (path, bytes) = self.definition(&self.dialect.files(id))?.unwrap_or_default();
        let cannot = |why: &str| {
            Err(Failure::new(format!("{path} {why}"))
                .help(format!("import it as a file: `datum import File {path}`")))
        };
        let [definition] = &self.dialect.read(&String::from_utf8_lossy(&bytes))[..] else {
            return cannot("doesn't define exactly one repository");
        };
        if ["url", "suite"]
            .iter()
            .any(|field| draft.get(field).is_some_and(|it| it.to_string().contains(' ')))
            || draft.get("url").is_none()
        {
            return cannot("doesn't have just one URL and suite");
        }
        draft.leave_out_if("enabled", Value::Flag(true));
        draft.leave_out_if("unsigned", Value::Flag(false));
        draft.leave_out_if("priority", Value::text(99));
        if draft.get("unsigned").is_none() {
            let Some(key) = definition.key_file.as_deref().and_then(read_key) else {
                return cannot("names no key file of its own");
            };
            let (mut bytes, ending) = (Vec::new(), if key.is_armoured() { "asc" } else { "gpg" });
            key.content().write_to(&mut bytes).map_err(Failure::new)?;
            let path = format!("keys/{id}.{ending}");
            draft.content =
                Some(Attachment { field: "signingKey", path, bytes, is_private: false });
        }
        Ok(())
    }
}
