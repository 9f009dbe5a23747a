//! The facts that an administrator or another program has put in files on the host.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::{Map, Value};

use crate::failure::Failure;
use crate::{deadline, mounts, trust};

const DIRECTORY: &str = "/etc/datum/facts.d";
const ENDINGS: [&str; 3] = [".json", ".yaml", ".yml"];

/// Returns the content of each file, under its name without the ending.
pub(super) fn read_all() -> Result<Value, Failure> {
    // Facts steer what root writes, so whoever can change them must be trusted as root is.
    trust::check_trusted(Path::new(DIRECTORY), "directory of local facts")?;
    let mut facts = Map::new();
    for path in list().map_err(|error| Failure::io_at("list", DIRECTORY, error))? {
        let file = path.file_name().and_then(|it| it.to_str()).filter(|it| !it.starts_with('.'));
        let name = ENDINGS.iter().find_map(|ending| file?.strip_suffix(ending));
        let Some(name) = name else { continue };
        if facts.insert(name.into(), read(&path)?).is_some() {
            let message = format!("{DIRECTORY} has two files for `{name}`");
            return Err(Failure::new(message).help("remove one of them"));
        }
    }
    Ok(facts.into())
}

fn list() -> io::Result<Vec<PathBuf>> {
    match fs::read_dir(DIRECTORY) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?.map(|entry| Ok(entry?.path())).collect(),
    }
}

fn read(path: &Path) -> Result<Value, Failure> {
    trust::check_trusted(path, "file of local facts")?;
    let owned = path.to_owned();
    let read = move || datum_manifests::read_data_file(&owned).map_err(|errors| errors.to_string());
    let answer =
        mounts::with_deadline(path, &path.display().to_string(), deadline::short_wait(), read);
    answer.map_err(|why| why.to_string()).and_then(|parsed| parsed).map_err(Failure::new)
}
