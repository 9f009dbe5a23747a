//! Changes a user's home for the account provider. The user controls what is in it, so nothing there
//! is followed or trusted.

use std::io::Read;
use std::path::Path;

use datum_manifests::{Account, Content, Mode};

use super::path::entry::{self, FileType, OpenEntry};
use super::path::walk::Parent;
use super::spec::PathSpec;
use super::tree::{self, removal};
use super::write::action::Request;
use super::{Filesystem, parents, write};
use crate::failure::Failure;
use crate::provider::{ApplyContext, Outcome};

const MAX_KEYS_BYTES: u64 = 4 << 20;

pub(crate) struct Home<'a> {
    pub(crate) files: &'a Filesystem<'a>,
    pub(crate) path: &'a Path,
    pub(crate) uid: u32,
    pub(crate) gid: u32,
}

/// What `~/.ssh` holds.
#[derive(Default)]
pub(crate) struct FoundKeys {
    pub(crate) text: String,
    /// Whether the directory and the file exist, and belong to the user alone.
    pub(crate) is_safe: bool,
}

impl Home<'_> {
    /// Returns the owner of the home, or `None` if there is no home. A symlink is followed only if
    /// no other user could have made it.
    pub(crate) fn owner(&self) -> Result<Option<u32>, Failure> {
        let Parent::Open(home) = self.files.walker().open(self.path)? else { return Ok(None) };
        let stat = nix::sys::stat::fstat(&home.fd)
            .map_err(|it| Failure::io_at("look at", self.path, it))?;
        Ok(Some(stat.st_uid))
    }

    pub(crate) fn create(&self, mode: u32, pass: &dyn ApplyContext) -> Result<(), Failure> {
        let (owner, group) = (Account::Id(self.uid), Account::Id(self.gid));
        let mut spec = PathSpec::plain(self.path, FileType::Directory);
        (spec.owner, spec.group, spec.mode) =
            (Some(&owner), Some(&group), Some(Mode::from_bits(mode)));
        spec.parents = true;
        parents::create(self.files, &spec, pass)?;
        tree::copy_skeleton(self.files, spec, Path::new("/etc/skel"), pass)
    }

    pub(crate) fn keys(&self) -> Result<FoundKeys, Failure> {
        let path = self.path.join(".ssh/authorized_keys");
        let failed = |error| Failure::io_at("read", &path, error);
        let Parent::Open(directory) = self.files.walker().open(&self.path.join(".ssh"))? else {
            return Ok(FoundKeys::default());
        };
        let name = "authorized_keys".as_ref();
        let file = match entry::stat(&directory, name)
            .map_err(|it| failed(it.into()))?
            .as_ref()
            .map(FileType::of)
        {
            None => return Ok(FoundKeys::default()),
            Some(FileType::File) => {
                OpenEntry::open(&directory, name, FileType::File).map_err(failed)?
            }
            Some(FileType::Symlink) => {
                return Ok(FoundKeys { text: "a symlink".into(), is_safe: false });
            }
            Some(other) => {
                return Err(
                    Failure::new(format!("{} is a {other}", path.display())).help("move it away")
                );
            }
        };
        let mut bytes = Vec::new();
        (&file.file).take(MAX_KEYS_BYTES).read_to_end(&mut bytes).map_err(failed)?;
        let above = nix::sys::stat::fstat(&directory.fd).map_err(|it| failed(it.into()))?;
        let is_private = |stat: nix::sys::stat::FileStat, mode| {
            stat.st_uid == self.uid && stat.st_mode & 0o7777 == mode
        };
        let is_safe = is_private(above, 0o700)
            && is_private(file.stat, 0o600)
            && file.size() <= MAX_KEYS_BYTES;
        Ok(FoundKeys { text: String::from_utf8_lossy(&bytes).into(), is_safe })
    }

    pub(crate) fn write_keys(&self, text: String, pass: &dyn ApplyContext) -> Outcome {
        let (owner, group) = (Account::Id(self.uid), Account::Id(self.gid));
        let (directory, content) = (self.path.join(".ssh"), Content::bytes(text.into()));
        let file = directory.join("authorized_keys");
        let mut notes = Vec::new();
        for (path, file_type, mode) in
            [(&directory, FileType::Directory, 0o700), (&file, FileType::File, 0o600)]
        {
            let mut spec = PathSpec::plain(path, file_type);
            (spec.owner, spec.group, spec.mode) =
                (Some(&owner), Some(&group), Some(Mode::from_bits(mode)));
            (spec.content, spec.replace) =
                (Some(&content).filter(|_| file_type == FileType::File), true);
            let request = Request { rewrite: spec.content.is_some(), ..Request::write(spec) };
            notes.extend(write::apply_one(request, self.files.planner(), pass)?);
        }
        Ok(notes)
    }

    /// A `.ssh` that is a symlink is left alone, because the keys behind it are somewhere else.
    pub(crate) fn remove_keys(&self, pass: &dyn ApplyContext) -> Outcome {
        let Ok(Parent::Open(directory)) = self.files.walker().open(&self.path.join(".ssh")) else {
            return Ok(Vec::new());
        };
        match entry::stat(&directory, "authorized_keys".as_ref())
            .ok()
            .flatten()
            .as_ref()
            .map(FileType::of)
        {
            Some(file_type @ (FileType::File | FileType::Symlink)) => {
                let path = directory.path.join("authorized_keys");
                write::apply_one(Request::removal(&path, file_type), self.files.planner(), pass)
            }
            _ => Ok(Vec::new()),
        }
    }

    /// Returns what a plan says of the removal, or the reason why the home can't be removed.
    pub(crate) fn check_removal(&self) -> Outcome {
        removal::survey(self.files, self.path).map(|entries| removal::notes(self.files, &entries))
    }

    pub(crate) fn remove(&self, pass: &dyn ApplyContext) -> Outcome {
        removal::remove(self.files, &removal::survey(self.files, self.path)?, pass)
    }
}
