//! The file `accepted-revision`, which gives a new host its first revision to descend from.

use std::io::ErrorKind;
use std::path::PathBuf;

use datum_providers::Failure;

use crate::state::{Locked, StateDirectory};

fn path(state: &StateDirectory) -> PathBuf {
    state.path().join("accepted-revision")
}

/// A file that can't be understood is an error, because ignoring it would let any old commit in.
pub(crate) fn read(state: &StateDirectory) -> Result<Option<String>, Failure> {
    let path = path(state);
    let bytes = match crate::paths::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        other => other.map_err(|error| Failure::io_at("read", &path, error))?,
    };
    let id = String::from_utf8_lossy(&bytes).trim().to_ascii_lowercase();
    if [40, 64].contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(Some(id));
    }
    Err(Failure::new(format!("{} does not hold a commit's id", path.display()))
        .help("write the whole id, as `git rev-parse HEAD` prints it"))
}

pub(crate) fn remove(state: &Locked) -> Result<(), Failure> {
    let path = path(state.directory());
    match std::fs::remove_file(&path) {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(Failure::io_at("remove", &path, error))
        }
        _ => Ok(()),
    }
}
