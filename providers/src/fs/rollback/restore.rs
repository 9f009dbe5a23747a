//! Puts a path back as its checkpoints recorded it.

use std::path::Path;

use datum_manifests::Content;

use super::{OldEntry, Payload, Scope};
use crate::checkpoint::Checkpoint;
use crate::failure::Failure;
use crate::fs::kept_copy::KeptCopy;
use crate::fs::path::entry::FileType;
use crate::fs::sensitive::Secrecy;
use crate::fs::shared::{self, Undo};
use crate::fs::spec::PathSpec;
use crate::fs::write::action::{Purpose, Request};
use crate::fs::{Filesystem, write};
use crate::provider::ApplyContext;

impl Filesystem<'_> {
    /// Restores checkpoints in their order, except that adjacent parts of a file share one write.
    pub(in crate::fs) fn restore_checkpoints(
        &self,
        checkpoints: &[Checkpoint],
        copies: &Path,
        pass: &dyn ApplyContext,
    ) -> Result<(), Failure> {
        for checkpoints in checkpoints.chunk_by(|one, next| one.subject() == next.subject()) {
            self.restore_path(Path::new(checkpoints[0].subject()), checkpoints, copies, pass)?;
        }
        Ok(())
    }

    fn restore_path(
        &self,
        path: &Path,
        checkpoints: &[Checkpoint],
        copies: &Path,
        pass: &dyn ApplyContext,
    ) -> Result<(), Failure> {
        let mut parts = Vec::new();
        for checkpoint in checkpoints {
            let Payload { old, scope } = checkpoint.payload()?;
            let is_encrypted = old.as_ref().is_some_and(|old| old.is_encrypted);
            let copy =
                checkpoint.copy().map(|name| KeptCopy { path: copies.join(name), is_encrypted });
            if is_encrypted {
                self.sensitive.add([(path.into(), Secrecy::Decrypted)])?;
            }
            if !matches!(scope, Scope::Part(_)) {
                shared::restore(self, path, &std::mem::take(&mut parts), pass)?;
            }
            match (scope, old) {
                (Scope::Part(part), old) => {
                    let private = old.filter(|old| old.sensitive).map(|old| old.access());
                    parts.push(Undo { part, copy, private });
                }
                (Scope::Directory { depth: None }, Some(old)) => {
                    self.put_back_directory(path, &old, pass)?
                }
                (Scope::Directory { .. }, None) => self.remove_directory(path, pass)?,
                (Scope::Whole, None) => self.remove_new(path, pass)?,
                (scope @ (Scope::Whole | Scope::Directory { .. }), Some(old)) => {
                    if !scope.is_whole() {
                        self.remove_directory(path, pass)?;
                    }
                    let content = copy.map(|it| it.content(path, self.options)).transpose()?;
                    self.put_back_whole(path, &old, content.as_ref(), pass)?;
                }
                (Scope::OwnerAndMode { had_secret }, old) => {
                    self.put_back_owner_and_mode(path, old.as_ref(), had_secret, pass)?;
                }
            }
        }
        shared::restore(self, path, &parts, pass)
    }

    fn remove_new(&self, path: &Path, pass: &dyn ApplyContext) -> Result<(), Failure> {
        let Ok(now) = path.symlink_metadata() else { return Ok(()) };
        let file_type = if now.is_symlink() { FileType::Symlink } else { FileType::File };
        self.roll_back(Request::removal(path, file_type), None, pass)
    }

    /// A new directory stays if someone has put files into it.
    fn remove_directory(&self, path: &Path, pass: &dyn ApplyContext) -> Result<(), Failure> {
        if path.is_symlink() || !path.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
            return Ok(());
        }
        self.roll_back(Request::removal(path, FileType::Directory), None, pass)
    }

    fn put_back_directory(
        &self,
        path: &Path,
        old: &OldEntry,
        pass: &dyn ApplyContext,
    ) -> Result<(), Failure> {
        if path.symlink_metadata().is_ok_and(|it| !it.is_dir()) {
            self.remove_new(path, pass)?;
        }
        let (access, mut spec) = (old.access(), PathSpec::plain(path, FileType::Directory));
        (spec.owner, spec.group, spec.mode) =
            (Some(&access.owner), Some(&access.group), Some(access.mode));
        self.roll_back(Request { rewrite: false, ..Request::write(spec) }, None, pass)
    }

    fn put_back_whole(
        &self,
        path: &Path,
        old: &OldEntry,
        content: Option<&Content>,
        pass: &dyn ApplyContext,
    ) -> Result<(), Failure> {
        let access = old.access();
        let mut spec = PathSpec::plain(
            path,
            if content.is_some() { FileType::File } else { FileType::Symlink },
        );
        (spec.owner, spec.group) = (Some(&access.owner), Some(&access.group));
        (spec.mode, spec.content) = (content.map(|_| access.mode), content);
        (spec.link_to, spec.sensitive) = (old.link_to.as_deref(), old.sensitive);
        spec.replace = true;
        self.roll_back(Request::write(spec), access.acl.as_deref(), pass)
    }

    fn put_back_owner_and_mode(
        &self,
        path: &Path,
        old: Option<&OldEntry>,
        had_secret: bool,
        pass: &dyn ApplyContext,
    ) -> Result<(), Failure> {
        let mut spec = PathSpec::plain(path, FileType::File);
        let Some(now) = spec.locate(&mut self.walker(), self.options)?.stat else { return Ok(()) };
        match old.map(OldEntry::access) {
            // The File made an empty file. What has been written to it since is someone else's.
            None if now.st_size > 0 => Ok(()),
            None => {
                let removal =
                    Request { based_on: Some(now), ..Request::removal(path, FileType::File) };
                self.roll_back(removal, None, pass)
            }
            // The old owner and mode could expose a secret that a Block has added since.
            Some(_) if !had_secret && shared::has_secret_in(self, path) => Ok(()),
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
        pass: &dyn ApplyContext,
    ) -> Result<(), Failure> {
        let request = Request { purpose: Purpose::Rollback { acl }, ..request };
        write::apply_one(request, self.planner(), pass).map(drop)
    }
}
