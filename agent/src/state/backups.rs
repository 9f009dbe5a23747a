//! Backups of the content that passes overwrote or removed. `objects/` holds the content by digest,
//! and `index.jsonl` lists the versions, oldest first.

mod retention;

use std::collections::HashSet;
use std::fs::{self, File, OpenOptions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

use bytesize::ByteSize;
use datum_manifests::{Digest, Mode};
use datum_providers::record::{self, Format};
use datum_providers::{Displaced, Failure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::retention::{Budget, Entry, object_key};
use crate::paths::{create_private, real_path};
use crate::report;

/// How much of the newest replaced content is kept. No larger file can be backed up.
pub(crate) const BUDGET: u64 = 256 << 20;
/// An index up to this size is quick to read, so every pass that adds to it prunes it.
const SMALL_INDEX: u64 = 1 << 20;

/// Says when a large index is next worth reading. If it is lost, the next pass prunes at once.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct NextPruning {
    format: Format,
    at_index_size: u64,
    after_bytes_kept: u64,
}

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

    fn entry(&self, hasher: &RandomState) -> Entry {
        let state = (&self.path, self.digest, self.uid, self.gid, self.mode.bits(), self.symlink);
        Entry {
            object: object_key(&self.digest.hex()).unwrap_or_default(),
            path: hasher.hash_one(&self.path),
            state: hasher.hash_one(state),
            size: self.size,
        }
    }
}

/// The backups of one pass.
pub(crate) struct Backups {
    directory: PathBuf,
    budget: Budget,
    /// The versions that are stored, but are not in the index yet.
    unlisted: Mutex<Vec<Version>>,
    begun: AtomicUsize,
    listed: AtomicUsize,
    listed_bytes: AtomicU64,
}

impl Backups {
    /// Opens the backups for reading.
    pub(crate) fn at(state: &Path) -> Self {
        let (unlisted, begun, listed, listed_bytes) = Default::default();
        let budget = Budget { newest: BUDGET, first_versions: BUDGET };
        Self { directory: state.join("backups"), budget, unlisted, begun, listed, listed_bytes }
    }

    /// Returns the versions of a path, under any of its names, and of the paths below it. Without a
    /// path, it returns all versions. The newest comes first.
    pub(crate) fn of(&self, path: Option<&Path>) -> Result<Vec<Version>, Failure> {
        // Only the directory is resolved, because the last component may be a symlink or may be
        // gone.
        let real = |path: &Path| {
            Some(real_path(&Path::new(".").join(path.parent()?)).join(path.file_name()?))
        };
        let is_same = |one: &Path, other: &Path| {
            one.file_name() == other.file_name() && real(one) == real(other)
        };
        let is_wanted = |version: &io::Result<Version>| match (version, path) {
            (Ok(version), Some(path)) => {
                version.path.starts_with(path) || is_same(&version.path, path)
            }
            _ => true,
        };
        let mut versions = match self.versions().and_then(|all| all.filter(is_wanted).collect()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            other => other.map_err(|error| Failure::io_at("read", self.index(), error))?,
        };
        versions.reverse();
        Ok(versions)
    }

    /// Opens a version's content. The digest is checked first, so that a damaged copy is never
    /// returned.
    pub(crate) fn content(&self, version: &Version) -> Result<File, Failure> {
        let object = self.objects().join(version.digest.hex());
        let open = || -> io::Result<_> {
            let mut file = File::open(&object)?;
            let is_whole = Digest::copy(&file, io::sink())?.0 == version.digest;
            file.rewind()?;
            is_whole.then_some(file).ok_or_else(|| io::Error::other("it no longer has its digest"))
        };
        open().map_err(|error| Failure::io_at("read the backup", &object, error))
    }

    /// Opens the backups for writing. The caller holds the pass's lock.
    pub(crate) fn open(state: &Path, budget: u64) -> Self {
        let budget = Budget { newest: budget, first_versions: budget };
        let backups = Self { budget, ..Self::at(state) };
        // A kill interrupted these copies, so their originals were never replaced.
        let _ = fs::remove_dir_all(backups.incoming());
        backups
    }

    fn incoming(&self) -> PathBuf {
        self.directory.join("incoming")
    }

    fn objects(&self) -> PathBuf {
        self.directory.join("objects")
    }

    fn index(&self) -> PathBuf {
        self.directory.join("index.jsonl")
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
            Failure::io_at(
                &format!("keep a copy of {} in", old.path.display()),
                &self.directory,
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
            // If a crash tore the last line, a newline keeps the next line intact.
            let mut lines = if last == [b'\n'] { Vec::new() } else { b"\n".to_vec() };
            write_lines(&mut lines, &versions)?;
            index.write_all(&lines)?;
            index.sync_all()?;
            let mut directories = self.directory.ancestors().take(if is_new { 2 } else { 0 });
            directories.try_for_each(|directory| File::open(directory)?.sync_all())
        };
        append().map_err(|error| Failure::io_at("write", self.index(), error))?;
        self.listed.fetch_add(versions.len(), Ordering::Relaxed);
        self.listed_bytes.fetch_add(versions.iter().map(|it| it.size).sum(), Ordering::Relaxed);
        Ok(())
    }

    fn versions(&self) -> Result<impl Iterator<Item = io::Result<Version>> + use<>, io::Error> {
        let lines = BufReader::new(File::open(self.index())?).split(b'\n');
        Ok(lines.filter_map(|line| line.map(|line| serde_json::from_slice(&line).ok()).transpose()))
    }

    /// Drops the versions that the budget no longer covers, but never those of this pass. Returns
    /// a warning if that leaves a path with no version.
    pub(crate) fn prune(&self) -> Result<Option<String>, Failure> {
        let ours = self.listed.load(Ordering::Relaxed);
        if ours == 0 {
            return Ok(None);
        }
        let failed = |error| Failure::io_at("prune", &self.directory, error);
        let index_size = || self.index().metadata().map(|it| it.len()).map_err(failed);
        let is_large = index_size()? > SMALL_INDEX;
        if is_large && self.postpone_pruning(index_size()?) {
            return Ok(None);
        }
        let hasher = RandomState::new();
        let entries = self.versions().map_err(failed)?.map(|version| Ok(version?.entry(&hasher)));
        let entries = entries.collect::<io::Result<Vec<_>>>().map_err(failed)?;
        let mut stays = retention::select(&entries, ours, self.budget);
        if is_large {
            retention::drop_repeats(&entries, &mut stays);
        }
        if stays.contains(&false) {
            self.retain(&entries, &stays)?;
        }
        if is_large {
            let (at_index_size, after_bytes_kept) = (2 * index_size()?, self.budget.newest / 8);
            self.save_next_pruning(&NextPruning {
                format: Format,
                at_index_size,
                after_bytes_kept,
            });
        }
        let (lost, budget) =
            (retention::paths_lost(&entries, &stays), ByteSize(self.budget.newest));
        Ok((lost > 0).then(|| {
            format!(
                "only the newest {budget} of backups are kept, so datum deleted the last backup of \
                 {lost} of the paths that it replaced earlier"
            )
        }))
    }

    fn next_pruning(&self) -> PathBuf {
        self.directory.join("next-pruning.json")
    }

    /// Counts this pass towards the next pruning, and says whether that can wait.
    fn postpone_pruning(&self, index_size: u64) -> bool {
        let Ok(record::Found::Record(next)) = record::read::<NextPruning>(&self.next_pruning())
        else {
            return false;
        };
        let left = next.after_bytes_kept.checked_sub(self.listed_bytes.load(Ordering::Relaxed));
        left.filter(|_| index_size < next.at_index_size).is_some_and(|after_bytes_kept| {
            self.save_next_pruning(&NextPruning { after_bytes_kept, ..next })
        })
    }

    /// Returns whether the record was saved. On a full disk it is not, and then pruning frees
    /// space.
    fn save_next_pruning(&self, next: &NextPruning) -> bool {
        record::write(&self.next_pruning(), next).is_ok()
    }

    /// Rewrites the index with the versions that stay, and then removes the other objects.
    fn retain(&self, entries: &[Entry], stays: &[bool]) -> Result<(), Failure> {
        record::replace(&self.index(), |index| {
            for (version, &stays) in self.versions()?.zip(stays) {
                write_lines(index, stays.then_some(&version?))?;
            }
            Ok(())
        })?;
        let staying = entries.iter().zip(stays).filter(|(_, stays)| **stays);
        let wanted: HashSet<_> = staying.map(|(entry, _)| entry.object).collect();
        let failed = |error| Failure::io_at("prune", self.objects(), error);
        for object in fs::read_dir(self.objects()).map_err(failed)? {
            let object = object.map_err(failed)?;
            let key = object_key(&object.file_name().to_string_lossy());
            if !key.is_some_and(|key| wanted.contains(&key)) {
                fs::remove_file(object.path()).map_err(failed)?;
            }
        }
        Ok(())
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

#[cfg(test)]
mod tests {
    use super::*;

    fn keep(state: &Path, versions: &[(&str, &str)]) -> Vec<String> {
        let budget = Budget { newest: 4, first_versions: 2 };
        let backups = Backups { budget, ..Backups::open(state, 0) };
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
    fn a_large_index_loses_only_its_repeats() {
        let state = tempfile::tempdir().unwrap();
        let pass = |path: &str, text: &str| {
            let backups = Backups::open(state.path(), BUDGET);
            backups.keep(Displaced::new(Path::new(path), &mut text.as_bytes())).unwrap();
            backups.sync().unwrap();
            assert_eq!(backups.prune().unwrap(), None);
            backups
        };
        let backups = pass("/precious", "precious");
        let precious = backups.of(None).unwrap().remove(0);
        let others = (0..20_000).map(|number| Version {
            path: format!("/{}", number % 17_000).into(),
            ..precious.clone()
        });
        let mut lines = fs::read(backups.index()).unwrap();
        write_lines(&mut lines, &Vec::from_iter(others)).unwrap();
        write_lines(&mut lines, [&precious; 10]).unwrap();
        fs::write(backups.index(), lines).unwrap();
        pass("/later", "later");
        assert_eq!(pass("/last", "last").of(None).unwrap().len(), 20_004);
        let kept = backups.of(Some(Path::new("/precious"))).unwrap();
        assert_eq!(kept.len(), 2);
        assert_eq!(io::read_to_string(backups.content(&kept[1]).unwrap()).unwrap(), "precious");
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
