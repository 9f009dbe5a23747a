//! Stages manifests for packaging.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use datum_manifests::{Catalog, Digest, Options};
use datum_providers::Failure;
use datum_providers::record::Format;

use super::package::{self, PackageFormat};
use super::{DIRECTORY, INDEX, Index, Name, SETTINGS, Version, copy};
use crate::error::Error;

pub(crate) struct BundleRequest<'a> {
    pub(crate) name: &'a Name,
    pub(crate) version: &'a Version,
    pub(crate) format: PackageFormat,
    /// A settings file that the caller has checked.
    pub(crate) settings: Option<&'a Path>,
    /// Whether that file names the bundle as `source.package`.
    pub(crate) is_followed: bool,
    pub(crate) out: &'a Path,
}

/// Packages the valid manifests that `catalog` has read at `path`, and returns the package's path.
pub(crate) fn make(
    path: &Path,
    catalog: &Catalog,
    options: &Options,
    request: &BundleRequest<'_>,
) -> Result<PathBuf, Error> {
    let work = package::work_directory()?;
    let tree = work.path().join("tree");
    let home = tree.join(DIRECTORY.trim_start_matches('/')).join(&request.name.0);
    let (directory, file) = datum_manifests::directory_and_file(path);
    let root = home.join(&request.version.0);
    let stage = |from: &Path, to: &Path| -> Result<Digest, Failure> {
        let copied = File::open(from).and_then(|from| copy(from, to));
        copied.map_err(|error| Failure::io_at("copy", from, error))
    };
    let mut files = BTreeMap::new();
    for input in catalog.inputs_of_any_host() {
        if input.to_str().is_none_or(|name| name.contains(char::is_control)) {
            let message = format!("a package can't hold a file named {input:?}");
            return Err(Failure::new(message)
                .help("rename it, in UTF-8 and without control characters")
                .into());
        }
        files.insert(input.clone(), stage(&directory.join(&input), &root.join(&input))?);
    }
    let trees = catalog.tree_details();
    crate::tree_details::restore(&trees, &root)?;
    // The copy is validated too, because the originals may have been edited since the first check.
    Catalog::read(&root.join(file.unwrap_or(Path::new(""))), options)?.validate(true)?;

    let index = Index {
        format: Format,
        version: request.version.0.clone(),
        file: file.map(Into::into),
        followed: request.is_followed,
        settings: request.settings.map(|from| stage(from, &home.join(SETTINGS))).transpose()?,
        files,
        trees,
    };
    let text = serde_json::to_vec_pretty(&index).map_err(std::io::Error::from);
    text.and_then(|text| fs::write(home.join(INDEX), text))
        .map_err(|error| Failure::io_at("write to", work.path(), error))?;

    let built = package::build(request, work.path(), &tree, &home)?;
    Ok(deliver(&built, request.out)?)
}

/// Moves the package into place atomically, because a repository may be indexed from that
/// directory.
fn deliver(built: &Path, out: &Path) -> Result<PathBuf, Failure> {
    let path = out.join(built.file_name().unwrap_or_default());
    let digest =
        |path: &Path| File::open(path).and_then(|it| Digest::copy(it, std::io::sink())).ok();
    // A host that already has this version would never get the new content, but would still report
    // the version.
    if digest(&path).is_some_and(|old| Some(old) != digest(built)) {
        return Err(Failure::new(format!("{} exists, with other content", path.display())).help(
            "use a different version; if the existing package was never published, you can remove \
             it instead",
        ));
    }
    let attempt = || -> std::io::Result<()> {
        fs::create_dir_all(out)?;
        let staged = tempfile::NamedTempFile::new_in(out)?;
        fs::copy(built, &staged)?;
        Ok(staged.persist(&path).map(drop)?)
    };
    attempt().map_err(|error| Failure::io_at("write", &path, error))?;
    Ok(path)
}
