//! Bundles: manifests and their content as a .deb or an .rpm.
//!
//! A bundle is installed as `/usr/share/datum/bundles/NAME/`. That directory holds `bundle.json`,
//! an optional `agent.yaml`, and the manifests in a directory named after the version. A package
//! manager replaces one file at a time. So `bundle.json` lists the digest of every file, and the
//! agent accepts only a complete set.

mod make;
mod names;
mod package;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Component, Path, PathBuf};

use datum_manifests::{Digest, TreeDetails};
use datum_providers::Failure;
use datum_providers::record::{self, Format, Found};
use serde::{Deserialize, Serialize};

pub(crate) use self::make::{BundleRequest, make};
pub(crate) use self::names::{Name, Version};
pub(crate) use self::package::PackageFormat;

pub(crate) const DIRECTORY: &str = "/usr/share/datum/bundles";
const INDEX: &str = "bundle.json";
const SETTINGS: &str = "agent.yaml";

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Index {
    format: Format,
    pub(crate) version: String,
    /// The file to load, if the bundle was made from a single file.
    pub(crate) file: Option<PathBuf>,
    /// Whether the bundle's settings name the bundle as `source.package`. The index repeats this,
    /// so that an agent that can't read those settings still installs the version that fixes them.
    pub(crate) followed: bool,
    pub(crate) settings: Option<Digest>,
    files: BTreeMap<PathBuf, Digest>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    trees: TreeDetails,
}

/// A bundle that is installed on this host. Its files may be incomplete.
pub(crate) struct Installed {
    pub(crate) name: String,
    pub(crate) index: Index,
}

pub(crate) fn index_path(name: &str) -> PathBuf {
    Path::new(DIRECTORY).join(name).join(INDEX)
}

/// Lists the directories that hold a bundle, or that an installation is about to fill.
pub(crate) fn directories() -> Vec<String> {
    let entries = fs::read_dir(DIRECTORY).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|it| it.file_name().into_string().ok()).collect();
    names.sort();
    names
}

impl Installed {
    /// Finds the named bundle. Without a name, it finds the only bundle that is installed.
    pub(crate) fn find(name: Option<&str>) -> Result<Option<Self>, Failure> {
        let mut names = name.map_or_else(directories, |name| vec![name.into()]);
        names.retain(|name| index_path(name).exists());
        let name = match &names[..] {
            [] => return Ok(None),
            [name] => name.clone(),
            _ => {
                return Err(Failure::new(format!(
                    "several bundles are installed: {}",
                    names.join(", ")
                ))
                .help(
                    "keep only one bundle installed, or choose one with `source.package` in \
                     agent.yaml",
                ));
            }
        };
        // The index holds the digest of every other file, so only the index has to be trusted.
        datum_providers::check_trusted(&index_path(&name), "bundle index")?;
        match record::read(&index_path(&name))? {
            Found::Record(index) => Ok(Some(Self { name, index })),
            Found::Nothing => Ok(None),
            Found::Corrupt(why) => Err(damaged(&name, &format!("its {INDEX} is corrupt ({why})"))),
        }
    }

    pub(crate) fn settings_path(&self) -> PathBuf {
        index_path(&self.name).with_file_name(SETTINGS)
    }

    fn root(&self) -> PathBuf {
        index_path(&self.name).with_file_name(&self.index.version)
    }

    /// Returns the path that the manifests are loaded from.
    pub(crate) fn path(&self) -> PathBuf {
        let mut path = self.root();
        path.extend(&self.index.file);
        path
    }

    /// Returns a digest that tells two builds of the same version apart.
    pub(crate) fn digest(&self) -> Digest {
        Digest::of(&serde_json::to_vec(&(&self.name, &self.index)).unwrap_or_default())
    }

    /// Copies the manifests, and fails if any file differs from its digest in the index.
    pub(crate) fn copy_to(&self, to: &Path) -> Result<(), Failure> {
        for (path, expected) in &self.index.files {
            let is_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
            let source = File::open(self.root().join(path)).ok().filter(|_| is_inside);
            let copied = source.map(|source| copy(source, &to.join(path))).transpose();
            let copied = copied.map_err(|it| Failure::io_at("copy the bundle to", to, it))?;
            if copied != Some(*expected) {
                let what = format!("its file {} is missing or altered", path.display());
                return Err(damaged(&self.name, &what));
            }
        }
        crate::tree_details::restore(&self.index.trees, to)
    }
}

fn copy(from: File, to: &Path) -> io::Result<Digest> {
    fs::create_dir_all(to.parent().unwrap_or(to))?;
    Ok(Digest::copy(from, File::create(to)?)?.0)
}

fn damaged(name: &str, what: &str) -> Failure {
    Failure::new(format!("the bundle {name} is incomplete or damaged: {what}"))
        .help("let the package manager finish, or reinstall the package")
}
