//! How a file or a link stood before a change, and putting it back so.

use std::fmt::Display;
use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::sync::OnceLock;

use bytesize::ByteSize;
use datum_manifests::{Account, Block, Content, Desired, Mode, Resource};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::block::{Access, Earlier, Part};
use super::path::entry::{FileType, OpenEntry};
use super::path::metadata;
use super::path::walk::Parent;
use super::spec::{Location, PathSpec};
use super::write::action::{Purpose, Request};
use super::{Filesystem, write};
use crate::deadline::Reporting;
use crate::failure::Failure;
use crate::provider::{Change, Pass};

/// What was at a path. It is stored with the restart that the change owes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// With its symlinks resolved.
    path: String,
    /// Nothing if the change makes it.
    held: Option<OldEntry>,
    #[serde(default, skip_serializing_if = "Scope::is_whole")]
    scope: Scope,
}

/// The part of a path that a resource manages. A rollback puts back that part and no more.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Scope {
    #[default]
    Whole,
    /// The copy is of the whole file, which tells where a removed block belongs.
    Block { name: String, comment: String },
    /// A File that declares no content.
    OwnerAndMode { had_secret: bool },
}

impl Scope {
    fn is_whole(&self) -> bool {
        *self == Self::Whole
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct OldEntry {
    uid: u32,
    gid: u32,
    mode: Mode,
    sensitive: bool,
    link_to: Option<String>,
    /// The name of a file's copy, which tells nothing of its content.
    copy: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    acl: Option<Vec<u8>>,
}

impl OldEntry {
    fn access(&self) -> Access {
        let (owner, group) = (Account::Id(self.uid), Account::Id(self.gid));
        Access { owner, group, mode: self.mode, acl: self.acl.clone() }
    }
}

impl Checkpoint {
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Names what the checkpoint covers. Of two checkpoints with one key, a rollback uses the first.
    /// A rollback restores in the order of the keys: blocks, whole files, then owners and modes.
    pub fn key(&self) -> String {
        match &self.scope {
            Scope::Block { name, .. } => format!("#{name} {}", self.path),
            Scope::Whole => self.path.clone(),
            Scope::OwnerAndMode { .. } => format!("~{}", self.path),
        }
    }

    /// The file that it needs in the directory of copies.
    pub fn copy(&self) -> Option<&str> {
        self.held.as_ref()?.copy.as_deref()
    }
}

fn store(found: &OpenEntry, copies: &Path) -> io::Result<String> {
    DirBuilder::new().recursive(true).mode(0o700).create(copies)?;
    let create =
        |path: &Path| OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
    let (mut copy, path) =
        tempfile::Builder::new().prefix("").rand_bytes(16).make_in(copies, create)?.keep()?;
    // The file's owner can make it grow faster than it is copied.
    let content = Reporting(&found.file).take(found.size());
    io::copy(&mut io::BufReader::with_capacity(1 << 16, content), &mut copy)?;
    copy.sync_all()?;
    File::open(copies)?.sync_all()?;
    Ok(path.file_name().unwrap_or_default().to_string_lossy().into())
}

impl Filesystem<'_> {
    /// A directory itself is never put back, but what its purge takes is.
    pub(super) fn checkpoints(
        &self,
        change: &Change<'_>,
        copies: &Path,
    ) -> Result<Vec<Checkpoint>, Failure> {
        let (own, strays) =
            (PathSpec::of(change.resource)?, self.strays(change, &OnceLock::new())?);
        // Each of many sparse files could be within the limit, so the limit is on their sum too.
        let mut total: u64 = 0;
        for (path, file_type) in &strays {
            let stat =
                PathSpec::plain(path, *file_type).locate(&mut self.walker(), self.options)?.stat;
            total = total.saturating_add(stat.map_or(0, |stat| stat.st_size.unsigned_abs()));
        }
        self.check_size_of_copy(format_args!("what is purged from {}", own.path.display()), total)?;
        let mut checkpoints = Vec::new();
        for (path, file_type) in &strays {
            checkpoints.push(self.checkpoint_of(
                &PathSpec::plain(path, *file_type),
                None,
                copies,
            )?);
        }
        if own.file_type != FileType::Directory {
            checkpoints.push(self.checkpoint_of(&own, Some(change.resource), copies)?);
        }
        Ok(checkpoints)
    }

    fn scope_of(&self, resource: &Resource, spec: &PathSpec<'_>, location: &Location) -> Scope {
        // A symlink that the File replaces has to return whole. So has a setuid or setgid file, or
        // its privilege could pass to content that someone else has written since.
        let is_plain = |stat| FileType::of(&stat) == FileType::File && stat.st_mode & 0o6000 == 0;
        match &*resource.desired {
            Desired::Block(block) => Scope::Block {
                name: resource.reference.name().into(),
                comment: block.comment().into(),
            },
            Desired::File(_)
                if spec.content.is_none() && !spec.absent && location.stat.is_none_or(is_plain) =>
            {
                Scope::OwnerAndMode { had_secret: self.has_secret_block(&location.real_path) }
            }
            _ => Scope::Whole,
        }
    }

    fn has_secret_block(&self, real_path: &Path) -> bool {
        let mut blocks = self.manifest.resources().iter().filter_map(|it| Part::of(self, it));
        self.sensitive.holds(real_path) && blocks.any(|block| block.has_secret_in(real_path))
    }

    fn checkpoint_of(
        &self,
        spec: &PathSpec<'_>,
        resource: Option<&Resource>,
        copies: &Path,
    ) -> Result<Checkpoint, Failure> {
        let location = spec.locate(&mut self.walker(), self.options)?;
        let path = location.real_path.to_str().map(String::from).ok_or_else(|| {
            Failure::new(format!("the name of {} is not UTF-8", location.real_path.display()))
                .help("rename or remove it")
        })?;
        let scope = resource.map_or(Scope::Whole, |it| self.scope_of(it, spec, &location));
        let (Parent::Open(directory), Some(stat)) = (&location.parent, location.stat) else {
            return Ok(Checkpoint { path, held: None, scope });
        };
        let failed =
            |error| Failure::io(format!("keep a copy of {path} in {}", copies.display()), error);
        let found = OpenEntry::open(directory, spec.name(), FileType::of(&stat)).map_err(failed)?;
        let is_link = found.file_type() == FileType::Symlink;
        let needs_copy = !is_link && !matches!(scope, Scope::OwnerAndMode { .. });
        if needs_copy {
            self.check_size_of_copy(spec.path.display(), found.size())?;
        }
        let link_to = is_link.then(|| found.link_target()).transpose();
        let held = OldEntry {
            uid: found.stat.st_uid,
            gid: found.stat.st_gid,
            mode: Mode::from_bits(found.stat.st_mode),
            sensitive: spec.sensitive || self.sensitive.holds(&location.real_path),
            link_to: link_to.map_err(|it| failed(it.into()))?.map(|it| it.to_string_lossy().into()),
            copy: needs_copy.then(|| store(&found, copies)).transpose().map_err(failed)?,
            acl: needs_copy.then(|| metadata::acl(&found.file)).flatten(),
        };
        Ok(Checkpoint { path, held: Some(held), scope })
    }

    /// A copy of a huge sparse file would take hours, and fill the disk of the state directory.
    fn check_size_of_copy(&self, subject: impl Display, size: u64) -> Result<(), Failure> {
        let limit = self.options.largest_download.max(self.options.largest_kept);
        if size <= limit {
            return Ok(());
        }
        let (size, limit) = (ByteSize(size), ByteSize(limit));
        Err(Failure::new(format!(
            "{subject} ({size}) is too large to copy for a rollback: the limit is {limit}"
        ))
        .help("move that content away, or raise `source.maxSourceSize` in agent.yaml"))
    }

    pub(super) fn put_back(
        &self,
        checkpoint: &Checkpoint,
        copies: &Path,
        pass: &dyn Pass,
    ) -> Result<(), Failure> {
        let (path, held) = (Path::new(&checkpoint.path), checkpoint.held.as_ref());
        let copy = checkpoint.copy().map(|name| copies.join(name));
        let unreadable =
            |error| Failure::io(format!("read the kept copy of {}", path.display()), error);
        match (&checkpoint.scope, held) {
            (Scope::Whole, None) => self.remove_new(path, pass),
            (Scope::Whole, Some(held)) => {
                let content = copy.map(Content::of_file).transpose().map_err(unreadable)?;
                self.put_back_whole(path, held, content.as_ref(), pass)
            }
            (Scope::Block { name, comment }, _) => {
                let bytes = copy.map_or(Ok(Vec::new()), std::fs::read).map_err(unreadable)?;
                let private = held.filter(|held| held.sensitive).map(OldEntry::access);
                let block: Block =
                    serde_json::from_value(json!({"path": path, "comment": comment}))
                        .map_err(|error| unreadable(error.into()))?;
                Part::undeclared(self, &block, name).restore(&Earlier { bytes, private }, pass)
            }
            (Scope::OwnerAndMode { had_secret }, _) => {
                self.put_back_owner_and_mode(path, held, *had_secret, pass)
            }
        }
    }

    fn remove_new(&self, path: &Path, pass: &dyn Pass) -> Result<(), Failure> {
        let Ok(now) = path.symlink_metadata() else { return Ok(()) };
        let file_type = if now.is_symlink() { FileType::Symlink } else { FileType::File };
        self.roll_back(Request::removal(path, file_type), None, pass)
    }

    fn put_back_whole(
        &self,
        path: &Path,
        held: &OldEntry,
        content: Option<&Content>,
        pass: &dyn Pass,
    ) -> Result<(), Failure> {
        let access = held.access();
        let mut spec = PathSpec::plain(
            path,
            if content.is_some() { FileType::File } else { FileType::Symlink },
        );
        (spec.owner, spec.group) = (Some(&access.owner), Some(&access.group));
        (spec.mode, spec.content) = (content.map(|_| access.mode), content);
        (spec.link_to, spec.sensitive) = (held.link_to.as_deref(), held.sensitive);
        spec.replace = true;
        self.roll_back(Request::write(spec), access.acl.as_deref(), pass)
    }

    fn put_back_owner_and_mode(
        &self,
        path: &Path,
        held: Option<&OldEntry>,
        had_secret: bool,
        pass: &dyn Pass,
    ) -> Result<(), Failure> {
        let mut spec = PathSpec::plain(path, FileType::File);
        let Some(now) = spec.locate(&mut self.walker(), self.options)?.stat else { return Ok(()) };
        match held.map(OldEntry::access) {
            // The File made an empty file. What has been written to it since is someone else's.
            None if now.st_size > 0 => Ok(()),
            None => {
                let removal =
                    Request { based_on: Some(now), ..Request::removal(path, FileType::File) };
                self.roll_back(removal, None, pass)
            }
            // The old owner and mode could expose a secret that a Block has added since.
            Some(_) if !had_secret && self.has_secret_block(path) => Ok(()),
            Some(access) => {
                (spec.owner, spec.group) = (Some(&access.owner), Some(&access.group));
                spec.mode = Some(access.mode);
                self.roll_back(Request { rewrite: false, ..Request::write(spec) }, None, pass)
            }
        }
    }

    fn roll_back(
        &self,
        request: Request<'_>,
        acl: Option<&[u8]>,
        pass: &dyn Pass,
    ) -> Result<(), Failure> {
        let request = Request { purpose: Purpose::Rollback { acl }, ..request };
        write::apply(&[request], self.planner(), pass).into_iter().try_for_each(|it| it.map(drop))
    }
}
