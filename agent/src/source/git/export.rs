//! Writes out a commit's files exactly as they are stored.
//!
//! `git checkout` and `git archive` would apply the filters and attributes that the commit names.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path};

use bytesize::ByteSize;
use datum_providers::Failure;

use super::Repository;

const EXECUTABLE: &str = "100755";
const SYMLINK: &str = "120000";

struct Blob<'a> {
    mode: &'a str,
    id: &'a str,
    size: u64,
    path: &'a Path,
}

/// Parses a line of `git ls-tree --long`. A submodule has no size, and is left out.
fn blob(line: &str) -> Option<Blob<'_>> {
    let (about, path) = line.split_once('\t')?;
    let [mode, "blob", id, size] = about.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    Some(Blob { mode, id, size: size.parse().ok()?, path: Path::new(path) })
}

impl Repository {
    /// Writes the commit's files into the empty directory `to`. `largest` limits their total size.
    pub(crate) fn export(&self, commit: &str, to: &Path, largest: u64) -> Result<(), Failure> {
        let listing = self.run(&["ls-tree", "-r", "-z", "--long", "--full-tree", commit])?;
        let blobs: Vec<_> = listing.split('\0').filter_map(blob).collect();
        if blobs.iter().fold(0, |sum: u64, blob| sum.saturating_add(blob.size)) > largest {
            return Err(Failure::new(format!(
                "the files of {commit} are over the limit of {}",
                ByteSize(largest)
            ))
            .help("raise `source.maxRepositorySize`"));
        }
        let failed = |error| Failure::io_at(&format!("write out {commit} to"), to, error);
        let (mut ids, mut contents) = (
            tempfile::tempfile_in(to).map_err(failed)?,
            tempfile::tempfile_in(to).map_err(failed)?,
        );
        let asked: String = blobs.iter().flat_map(|blob| [blob.id, "\n"]).collect();
        ids.write_all(asked.as_bytes()).and_then(|()| ids.rewind()).map_err(failed)?;
        let mut cat = self.command(&["cat-file", "--batch", "--buffer"], &[]);
        self.finish(cat.stdin(ids).stdout(contents.try_clone().map_err(failed)?))?.success()?;
        contents
            .rewind()
            .and_then(|()| unpack(&blobs, BufReader::new(contents), to))
            .map_err(failed)?;
        blobs
            .iter()
            .filter(|blob| blob.mode == SYMLINK)
            .try_for_each(|link| check_link(link.path, to))
    }
}

fn unpack(blobs: &[Blob<'_>], mut contents: impl BufRead, to: &Path) -> io::Result<()> {
    let mut links = Vec::new();
    for blob in blobs {
        let mut header = String::new();
        contents.read_line(&mut header)?;
        let is_inside = blob.path.components().all(|part| matches!(part, Component::Normal(_)));
        if !is_inside || header != format!("{} blob {}\n", blob.id, blob.size) {
            return Err(io::Error::other(format!("its entry {} is damaged", blob.path.display())));
        }
        let (path, mut content) = (to.join(blob.path), (&mut contents).take(blob.size));
        fs::create_dir_all(path.parent().unwrap_or(to))?;
        if blob.mode == SYMLINK {
            links.push((io::read_to_string(&mut content)?, path));
        } else {
            let mode = if blob.mode == EXECUTABLE { 0o777 } else { 0o666 };
            let mut file = File::options().write(true).create_new(true).mode(mode).open(path)?;
            io::copy(&mut content, &mut file)?;
        }
        contents.read_exact(&mut [0])?;
    }
    // Symlinks are made last, so that no file is written through a symlink.
    links.iter().try_for_each(|(target, path)| std::os::unix::fs::symlink(target, path))
}

/// Refuses a symlink that leads out of the repository, because no signature covers its target.
fn check_link(link: &Path, root: &Path) -> Result<(), Failure> {
    let (Ok(real), Ok(root)) = (root.join(link).canonicalize(), root.canonicalize()) else {
        return Ok(());
    };
    let is_read = real.is_dir() || datum_manifests::is_yaml(link);
    if is_read && !real.starts_with(root) {
        return Err(Failure::new(format!(
            "the symlink {} leads out of the repository",
            link.display()
        ))
        .help("remove it"));
    }
    Ok(())
}
