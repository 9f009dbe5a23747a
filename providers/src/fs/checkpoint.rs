//! How a file or a link stood before a change, and putting it back so.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use datum_manifests::{Account, Content, Mode};
use serde::{Deserialize, Serialize};

use super::found::{Found, Sort};
use super::inode::Inode;
use super::job::Task;
use super::walk::Parent;
use super::{Filesystem, apply};
use crate::failure::Failure;
use crate::provider::{Change, Pass};

/// What was at a path. It is stored with the restart that the change owes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// With its symlinks resolved.
    path: String,
    /// Nothing if the change makes it.
    held: Option<Held>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Held {
    uid: u32,
    gid: u32,
    mode: Mode,
    sensitive: bool,
    link_to: Option<String>,
    /// The name of a file's copy, which tells nothing of its content.
    copy: Option<String>,
}

impl Checkpoint {
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Names what the checkpoint covers. Of two checkpoints with one key, a rollback uses the first.
    pub fn key(&self) -> String {
        self.path.clone()
    }

    /// The file that it needs in the folder of copies.
    pub fn copy(&self) -> Option<&str> {
        self.held.as_ref()?.copy.as_deref()
    }
}

fn store(found: &Found, copies: &Path) -> io::Result<String> {
    DirBuilder::new().recursive(true).mode(0o700).create(copies)?;
    let create =
        |path: &Path| OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
    let (mut copy, path) =
        tempfile::Builder::new().prefix("").rand_bytes(16).make_in(copies, create)?.keep()?;
    io::copy(&mut &found.file, &mut copy)?;
    copy.sync_all()?;
    File::open(copies)?.sync_all()?;
    Ok(path.file_name().unwrap_or_default().to_string_lossy().into())
}

impl Filesystem<'_> {
    /// A folder itself is never put back, but what its purge takes is.
    pub(super) fn checkpoints(
        &self,
        change: &Change<'_>,
        copies: &Path,
    ) -> Result<Vec<Checkpoint>, Failure> {
        let (own, strays) = (Inode::of(change.resource)?, self.strays(change, &OnceLock::new())?);
        let inodes = strays.iter().map(|(path, sort)| Inode::bare(path, *sort));
        let inodes = inodes.chain((own.sort != Sort::Folder).then_some(own));
        inodes.map(|inode| self.checkpoint_of(&inode, copies)).collect()
    }

    fn checkpoint_of(&self, inode: &Inode<'_>, copies: &Path) -> Result<Checkpoint, Failure> {
        let site = inode.locate(&mut self.walker(), self.options)?;
        let path = site.real_path.to_str().map(String::from).ok_or_else(|| {
            Failure::new(format!("the name of {} is not UTF-8", site.real_path.display()))
                .help("rename or remove it")
        })?;
        let (Parent::Open(folder), Some(stat)) = (&site.parent, site.stat) else {
            return Ok(Checkpoint { path, held: None });
        };
        let hold = || -> io::Result<_> {
            let found = Found::open(folder, inode.name(), Sort::of(&stat))?;
            let is_link = found.sort() == Sort::Symlink;
            Ok(Held {
                uid: found.stat.st_uid,
                gid: found.stat.st_gid,
                mode: Mode::from_bits(found.stat.st_mode),
                sensitive: inode.sensitive || self.sensitive.holds(&site.real_path),
                link_to: is_link
                    .then(|| found.link_target())
                    .transpose()?
                    .map(|it| it.to_string_lossy().into()),
                copy: (!is_link).then(|| store(&found, copies)).transpose()?,
            })
        };
        let held = hold().map_err(|it| {
            Failure::io(format!("keep a copy of {path} in {}", copies.display()), it)
        })?;
        Ok(Checkpoint { path, held: Some(held) })
    }

    pub(super) fn put_back(
        &self,
        checkpoint: &Checkpoint,
        copies: &Path,
        pass: &dyn Pass,
    ) -> Result<(), Failure> {
        let path = PathBuf::from(&checkpoint.path);
        let content = checkpoint.copy().map(|name| Content::of_file(copies.join(name))).transpose();
        let content = content
            .map_err(|it| Failure::io(format!("read the kept copy of {}", path.display()), it))?;
        let accounts = checkpoint.held.as_ref().map(|held| [held.uid, held.gid].map(Account::Id));
        let task = match checkpoint.held.as_ref().zip(accounts.as_ref()) {
            None => match path.symlink_metadata() {
                Err(_) => return Ok(()),
                Ok(now) => {
                    Task::removal(&path, if now.is_symlink() { Sort::Symlink } else { Sort::File })
                }
            },
            Some((held, [owner, group])) => {
                let mut inode =
                    Inode::bare(&path, if content.is_some() { Sort::File } else { Sort::Symlink });
                (inode.owner, inode.group, inode.mode) =
                    (Some(owner), Some(group), content.as_ref().map(|_| held.mode));
                (inode.content, inode.link_to) = (content.as_ref(), held.link_to.as_deref());
                (inode.sensitive, inode.replace) = (held.sensitive, true);
                Task { inode, rewrite: true, based_on: None }
            }
        };
        apply::apply(&[task], self.planner(), pass).into_iter().try_for_each(|it| it.map(drop))
    }
}
