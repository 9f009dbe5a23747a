//! The JSON records of the state directory: each is replaced whole, and says which format it has.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::failure::Failure;

const FORMAT: u64 = 1;

/// The `format` key of a record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "u64", try_from = "u64")]
pub struct Format;

impl From<Format> for u64 {
    fn from(_: Format) -> Self {
        FORMAT
    }
}

impl TryFrom<u64> for Format {
    type Error = String;

    fn try_from(number: u64) -> Result<Self, String> {
        if number == FORMAT { Ok(Self) } else { Err(format!("unknown format {number}")) }
    }
}

/// What was found at a record's path.
#[derive(Debug)]
pub enum Found<T> {
    Record(T),
    Nothing,
    /// Something that no version of ours wrote, and what is wrong with it.
    Corrupt(String),
}

/// A record of a later format is an error, not corruption: it must be left as it is.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<Found<T>, Failure> {
    #[derive(Deserialize)]
    struct Header {
        format: u64,
    }
    let bytes = match crate::mounts::read(path) {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Found::Nothing),
        Err(error) => return Err(Failure::io_at("read", path, error)),
    };
    serde_json::from_slice(&bytes).map(Found::Record).or_else(|error| match serde_json::from_slice(
        &bytes,
    ) {
        Ok(Header { format }) if format > FORMAT => Err(Failure::new(format!(
            "{} has format {format}, from a later datum version",
            path.display()
        ))
        .help("upgrade datum, or give it another directory with `--state`")),
        _ => Ok(Found::Corrupt(error.to_string())),
    })
}

/// Returns once the record would survive a power cut. The caller holds the pass's lock.
pub fn write(path: &Path, record: &impl Serialize) -> Result<(), Failure> {
    replace(path, |file| Ok(serde_json::to_writer(file, record)?))
}

/// Replaces a file of the state directory whole, with what `fill` writes.
pub fn replace(
    path: &Path,
    fill: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
) -> Result<(), Failure> {
    let staged = path.with_extension("new");
    let attempt = || -> io::Result<()> {
        // Opening a named pipe that was left under this name would wait for a reader.
        let file = (OpenOptions::new().write(true).create(true).truncate(true).mode(0o600))
            .custom_flags(nix::fcntl::OFlag::O_NONBLOCK.bits())
            .open(&staged)?;
        let mut buffered = BufWriter::with_capacity(64 * 1024, file);
        fill(&mut buffered)?;
        buffered.into_inner()?.sync_all()?;
        fs::rename(&staged, path)?;
        File::open(path.parent().unwrap_or(path))?.sync_all()
    };
    attempt().map_err(|error| {
        // The first error is the one to tell.
        let _ = fs::remove_file(&staged);
        Failure::io_at("write", path, error)
    })
}

/// Moves a corrupt record out of the way, and says where to.
pub fn set_aside(path: &Path) -> Result<PathBuf, Failure> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let aside = path.with_extension(format!("corrupt-{}", now.as_millis()));
    fs::rename(path, &aside).map_err(|error| Failure::io_at("move", path, error))?;
    Ok(aside)
}

pub(crate) fn remove(path: &Path) -> Result<(), Failure> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(Failure::io_at("remove", path, error))
        }
        _ => Ok(()),
    }
}
