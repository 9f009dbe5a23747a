//! What passes overwrote or removed: `objects/` by digest, and `index.jsonl`, oldest first.

use std::collections::HashSet;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use bytesize::ByteSize;
use datum_manifests::{Digest, Mode};
use datum_providers::record::{self, Format};
use datum_providers::{Displaced, Failure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::create_private;
use crate::report;
use crate::settings::real_path;

pub(crate) const BUDGET: u64 = 256 << 20;
/// What a version costs at the least, so that the budget bounds their number too.
const LEAST_COST: u64 = 16 << 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Version {
    format: Format,
    pub(crate) path: PathBuf,
    pub(crate) at: Timestamp,
    pub(crate) digest: Digest,
    pub(crate) size: u64,
    pub(crate) uid: u32,
    pub(crate) gid: u32,
    pub(crate) mode: Mode,
    pub(crate) symlink: bool,
}

impl Version {
    pub(crate) fn id(&self) -> String {
        format!("{:.12}", self.digest.hex())
    }

    fn cost(&self) -> u64 {
        self.size.max(LEAST_COST)
    }
}

/// The backups of one pass.
pub(crate) struct Backups {
    folder: PathBuf,
    budget: u64,
    /// Stored, but not in the index yet.
    unlisted: Mutex<Vec<Version>>,
    begun: AtomicUsize,
    listed: AtomicUsize,
}

impl Backups {
    /// Only for reading.
    pub(crate) fn at(state: &Path) -> Self {
        let (unlisted, begun, listed) = Default::default();
        Self { folder: state.join("backups"), budget: BUDGET, unlisted, begun, listed }
    }

    /// The versions of one path, under any of its names, or of what is below it, or of all. Newest first.
    pub(crate) fn of(&self, path: Option<&Path>) -> Result<Vec<Version>, Failure> {
        let mut versions: Vec<_> = match self.versions().and_then(Iterator::collect) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            other => other
                .map_err(|error| Failure::io(format!("read {}", self.index().display()), error))?,
        };
        // The last part may be a link itself, or gone.
        let real = |path: &Path| {
            Some(real_path(&Path::new(".").join(path.parent()?)).join(path.file_name()?))
        };
        let is_same = |one: &Path, other: &Path| {
            one.file_name() == other.file_name() && real(one) == real(other)
        };
        versions.retain(|it| {
            path.is_none_or(|path| it.path.starts_with(path) || is_same(&it.path, path))
        });
        versions.reverse();
        Ok(versions)
    }

    /// It is checked against its digest first, so that no damaged copy is passed off as whole.
    pub(crate) fn content(&self, version: &Version) -> Result<File, Failure> {
        let object = self.objects().join(version.digest.hex());
        let open = || -> io::Result<_> {
            let mut file = File::open(&object)?;
            let is_whole = Digest::copy(&file, io::sink())?.0 == version.digest;
            file.rewind()?;
            is_whole.then_some(file).ok_or_else(|| io::Error::other("it no longer has its digest"))
        };
        open().map_err(|error| Failure::io(format!("read the backup {}", object.display()), error))
    }

    /// The caller holds the pass's lock.
    pub(crate) fn open(state: &Path, budget: u64) -> Self {
        let backups = Self { budget, ..Self::at(state) };
        // Copies that a kill cut short, of content that was therefore never replaced.
        let _ = fs::remove_dir_all(backups.incoming());
        backups
    }

    fn incoming(&self) -> PathBuf {
        self.folder.join("incoming")
    }

    fn objects(&self) -> PathBuf {
        self.folder.join("objects")
    }

    fn index(&self) -> PathBuf {
        self.folder.join("index.jsonl")
    }

    pub(crate) fn keep(&self, old: Displaced<'_>) -> Result<(), Failure> {
        create_private(&self.incoming()).and_then(|()| create_private(&self.objects()))?;
        let copy = self.incoming().join(self.begun.fetch_add(1, Ordering::Relaxed).to_string());
        let store = || -> io::Result<_> {
            let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&copy)?;
            let (digest, size) = Digest::copy(old.content, &file)?;
            file.sync_all()?;
            fs::rename(&copy, self.objects().join(digest.hex()))?;
            Ok((digest, size))
        };
        let (digest, size) = store().map_err(|error| {
            let _ = fs::remove_file(&copy);
            Failure::io(
                format!("keep a copy of {} in {}", old.path.display(), self.folder.display()),
                error,
            )
        })?;
        self.unlisted.lock().unwrap_or_else(PoisonError::into_inner).push(Version {
            format: Format,
            // JSON can't hold a name that isn't UTF-8, and the content matters more.
            path: old.path.to_string_lossy().into_owned().into(),
            at: report::now(),
            digest,
            size,
            uid: old.uid,
            gid: old.gid,
            mode: Mode::from_bits(old.mode),
            symlink: old.is_symlink,
        });
        Ok(())
    }

    pub(crate) fn sync(&self) -> Result<(), Failure> {
        let versions =
            std::mem::take(&mut *self.unlisted.lock().unwrap_or_else(PoisonError::into_inner));
        if versions.is_empty() {
            return Ok(());
        }
        let append = || -> io::Result<()> {
            File::open(self.objects())?.sync_all()?;
            let mut index = OpenOptions::new()
                .read(true)
                .append(true)
                .create(true)
                .mode(0o600)
                .open(self.index())?;
            let (size, mut last) = (index.metadata()?.len(), [b'\n']);
            let is_new = size == 0;
            index.read_at(&mut last, size.saturating_sub(1))?;
            // A line that a crash tore must not take the next one with it.
            let mut lines = if last == [b'\n'] { Vec::new() } else { b"\n".to_vec() };
            write_lines(&mut lines, &versions)?;
            index.write_all(&lines)?;
            index.sync_all()?;
            let mut folders = self.folder.ancestors().take(if is_new { 2 } else { 0 });
            folders.try_for_each(|folder| File::open(folder)?.sync_all())
        };
        append()
            .map_err(|error| Failure::io(format!("write {}", self.index().display()), error))?;
        self.listed.fetch_add(versions.len(), Ordering::Relaxed);
        Ok(())
    }

    fn versions(&self) -> Result<impl Iterator<Item = io::Result<Version>> + use<>, io::Error> {
        let lines = BufReader::new(File::open(self.index())?).split(b'\n');
        Ok(lines.filter_map(|line| line.map(|line| serde_json::from_slice(&line).ok()).transpose()))
    }

    /// Drops the oldest versions once the budget is spent; never those of this pass. It says so
    /// when that leaves a path with none.
    pub(crate) fn prune(&self) -> Result<Option<String>, Failure> {
        let ours = self.listed.load(Ordering::Relaxed);
        if ours == 0 {
            return Ok(None);
        }
        let failed = |error| Failure::io(format!("tidy {}", self.folder.display()), error);
        let costs = self.versions().map_err(failed)?.map(|version| Ok(version?.cost()));
        if costs.sum::<io::Result<u64>>().map_err(failed)? <= self.budget {
            return Ok(None);
        }
        let versions: Vec<_> = self.versions().and_then(Iterator::collect).map_err(failed)?;
        let kept = survivors(&versions, ours, self.budget);
        record::replace(&self.index(), |index| write_lines(index, kept.iter().copied()))?;
        let wanted: HashSet<_> = kept.iter().map(|version| version.digest.hex()).collect();
        for object in fs::read_dir(self.objects()).map_err(failed)? {
            let object = object.map_err(failed)?;
            if !wanted.contains(&*object.file_name().to_string_lossy()) {
                fs::remove_file(object.path()).map_err(failed)?;
            }
        }
        let paths = |all: &mut dyn Iterator<Item = &Version>| {
            all.map(|it| &it.path).collect::<HashSet<_>>().len()
        };
        let (lost, budget) =
            (paths(&mut versions.iter()) - paths(&mut kept.iter().copied()), ByteSize(self.budget));
        Ok((lost > 0).then(|| format!("to stay near {budget}, the backups dropped their last copy of {lost} of the paths replaced earlier")))
    }
}

fn write_lines<'a>(
    out: &mut impl Write,
    versions: impl IntoIterator<Item = &'a Version>,
) -> io::Result<()> {
    versions.into_iter().try_for_each(|version| {
        serde_json::to_writer(&mut *out, version)?;
        out.write_all(b"\n")
    })
}

/// The first version of a path is what the host had before us, so it goes last.
fn survivors(versions: &[Version], spared: usize, budget: u64) -> Vec<&Version> {
    let mut seen = HashSet::new();
    let older = 0..versions.len().saturating_sub(spared);
    let (firsts, later): (Vec<_>, Vec<_>) =
        older.partition(|&index| seen.insert(&versions[index].path));
    let mut total: u64 = versions.iter().map(Version::cost).sum();
    let mut dropped = HashSet::new();
    for index in later.into_iter().chain(firsts) {
        if total <= budget {
            break;
        }
        total -= versions[index].cost();
        dropped.insert(index);
    }
    versions
        .iter()
        .enumerate()
        .filter(|(index, _)| !dropped.contains(index))
        .map(|(_, it)| it)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keep(state: &Path, versions: &[(&str, &str)]) -> Vec<String> {
        let backups = Backups::open(state, 3 * LEAST_COST);
        for (path, text) in versions {
            backups.keep(Displaced::new(Path::new(path), &mut text.as_bytes())).unwrap();
        }
        backups.sync().unwrap();
        backups.prune().unwrap();
        let read = |it: io::Result<Version>| {
            fs::read_to_string(backups.objects().join(it.unwrap().digest.hex()))
        };
        let held: Vec<_> = backups.versions().unwrap().map(|it| read(it).unwrap()).collect();
        assert_eq!(fs::read_dir(backups.objects()).unwrap().count(), held.len());
        held
    }

    #[test]
    fn the_first_version_of_a_path_outlasts_later_ones() {
        let state = tempfile::tempdir().unwrap();
        for text in ["a1", "a2", "a3", "a4"] {
            keep(state.path(), &[("/a", text)]);
        }
        assert_eq!(keep(state.path(), &[("/b", "b1")]), ["a1", "a4", "b1"]);
        assert_eq!(keep(state.path(), &[("/c", "c1"), ("/d", "d1")]), ["b1", "c1", "d1"]);
    }

    #[test]
    fn a_pass_never_drops_what_it_has_just_kept() {
        let state = tempfile::tempdir().unwrap();
        let all = [("/a", "a"), ("/b", "b"), ("/c", "c"), ("/d", "d")];
        assert_eq!(keep(state.path(), &all), ["a", "b", "c", "d"]);
    }

    #[test]
    fn a_torn_line_in_the_index_spoils_no_other() {
        let state = tempfile::tempdir().unwrap();
        keep(state.path(), &[("/a", "a")]);
        let mut index =
            OpenOptions::new().append(true).open(state.path().join("backups/index.jsonl")).unwrap();
        index.write_all(b"{\"format\":1,\"pa").unwrap();
        assert_eq!(keep(state.path(), &[("/b", "b")]), ["a", "b"]);
    }
}
