//! Records how paths stand before they are changed.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fmt::Display;
use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::sync::OnceLock;

use bytesize::ByteSize;
use datum_manifests::{Desired, Mode, PublicKey, Resource};

use super::{OldEntry, Payload, Scope};
use crate::checkpoint::Checkpoint;
use crate::deadline::Reporting;
use crate::failure::Failure;
use crate::fs::parts::SavedPart;
use crate::fs::path::entry::{FileType, OpenEntry};
use crate::fs::path::metadata;
use crate::fs::path::walk::{Parent, Walker};
use crate::fs::sensitive::Secrecy;
use crate::fs::spec::{Location, PathSpec};
use crate::fs::tree::{self, Difference};
use crate::fs::{Filesystem, shared};
use crate::provider::Change;
use crate::secret::{Identity, encrypt};

impl Filesystem<'_> {
    pub(in crate::fs) fn save_checkpoints(
        &self,
        changes: &[Change<'_>],
        copies: &Path,
    ) -> Vec<Result<Vec<Checkpoint>, Failure>> {
        let mut saver =
            Saver { files: self, copies, walker: self.walker(), shared: HashMap::new() };
        changes.iter().map(|change| saver.checkpoints_of(change)).collect()
    }
}

/// Takes the checkpoints of one batch.
struct Saver<'a> {
    files: &'a Filesystem<'a>,
    copies: &'a Path,
    walker: Walker,
    /// Each shared file that has been copied, by its real path. All its parts use that one copy.
    shared: HashMap<String, Result<Option<OldEntry>, Failure>>,
}

impl Saver<'_> {
    /// A plain directory itself is never put back, but the entries that its purge removes are.
    fn checkpoints_of(&mut self, change: &Change<'_>) -> Result<Vec<Checkpoint>, Failure> {
        let own = PathSpec::of(change.resource)?;
        if let Some(tree) = tree::of(self.files, change.resource, &OnceLock::new()) {
            return self.checkpoints_of_tree(&own, &tree.differences()?);
        }
        let strays = self.files.strays(change, &OnceLock::new())?;
        let strays = Vec::from_iter(strays.iter().map(|(path, it)| PathSpec::plain(path, *it)));
        // Each of many sparse files could be within the limit, so the limit is on their sum too.
        let mut total: u64 = 0;
        for stray in &strays {
            let stat = stray.locate(&mut self.walker, self.files.options)?.stat;
            total = total.saturating_add(stat.map_or(0, |stat| stat.st_size.unsigned_abs()));
        }
        self.check_size_of_copy(format_args!("what is purged from {}", own.path.display()), total)?;
        let mut checkpoints = Vec::new();
        for stray in &strays {
            checkpoints.push(self.checkpoint_of(stray, None)?);
        }
        if own.file_type != FileType::Directory {
            checkpoints.push(self.checkpoint_of(&own, Some(change.resource))?);
        }
        Ok(checkpoints)
    }

    fn checkpoints_of_tree(
        &mut self,
        root: &PathSpec<'_>,
        differences: &[Difference],
    ) -> Result<Vec<Checkpoint>, Failure> {
        let sizes =
            differences.iter().filter_map(|it| it.found).map(|it| it.st_size.unsigned_abs());
        self.check_size_of_copy(
            format_args!("what changes in {}", root.path.display()),
            sizes.fold(0, u64::saturating_add),
        )?;
        let has_content = |it: &&Difference| !matches!(it.found_type(), Some(FileType::Other(_)));
        let checkpoint = |difference: &Difference| {
            let was_directory = difference.found_type() == Some(FileType::Directory);
            let scope = match difference.member().is_some_and(|it| it.is_directory()) {
                _ if was_directory => Scope::Directory { depth: None },
                true => Scope::Directory { depth: Some(difference.path.components().count()) },
                false => Scope::Whole,
            };
            let old = difference.found_type().map(|file_type| {
                let spec = PathSpec::plain(&difference.path, file_type);
                let location = spec.locate(&mut self.walker, self.files.options)?;
                self.save_entry(&spec, &location, &scope)
            });
            Payload { old: old.transpose()?.flatten(), scope }
                .into_checkpoint(as_text(&difference.path)?)
        };
        differences.iter().filter(has_content).map(checkpoint).collect()
    }

    fn checkpoint_of(
        &mut self,
        spec: &PathSpec<'_>,
        resource: Option<&Resource>,
    ) -> Result<Checkpoint, Failure> {
        let location = spec.locate(&mut self.walker, self.files.options)?;
        let path = as_text(&location.real_path)?;
        let scope = resource.map_or(Scope::Whole, |it| self.scope_of(it, spec, &location));
        let is_part = matches!(scope, Scope::Part(_));
        let old = match self.shared.get(path) {
            Some(old) if is_part => old.clone(),
            _ => self.save_entry(spec, &location, &scope),
        };
        if is_part {
            self.shared.insert(path.into(), old.clone());
        }
        let old = old?.map(|old| OldEntry { sensitive: old.sensitive || spec.sensitive, ..old });
        Payload { old, scope }.into_checkpoint(path)
    }

    fn scope_of(&self, resource: &Resource, spec: &PathSpec<'_>, location: &Location) -> Scope {
        // A symlink that the File replaces has to return whole. So has a setuid or setgid file, or
        // its privilege could pass to content that someone else has written since.
        let is_plain = |stat| FileType::of(&stat) == FileType::File && stat.st_mode & 0o6000 == 0;
        let leaves_content = spec.content.is_none() && !spec.absent;
        match &*resource.desired {
            Desired::File(_) if leaves_content && location.stat.is_none_or(is_plain) => {
                let had_secret = shared::has_secret_in(self.files, &location.real_path);
                Scope::OwnerAndMode { had_secret }
            }
            _ => SavedPart::of(resource).map_or(Scope::Whole, Scope::Part),
        }
    }

    /// Describes the entry at `location`, and copies its content if `scope` covers any of that.
    fn save_entry(
        &self,
        spec: &PathSpec<'_>,
        location: &Location,
        scope: &Scope,
    ) -> Result<Option<OldEntry>, Failure> {
        let (Parent::Open(directory), Some(stat)) = (&location.parent, location.stat) else {
            return Ok(None);
        };
        let (path, copies) = (location.real_path.display(), self.copies);
        let failed = |error| Failure::io_at(&format!("keep a copy of {path} in"), copies, error);
        let entry = OpenEntry::open(directory, spec.name(), FileType::of(&stat)).map_err(failed)?;
        let is_link = entry.file_type() == FileType::Symlink;
        let needs_copy =
            entry.file_type() == FileType::File && !matches!(scope, Scope::OwnerAndMode { .. });
        if needs_copy {
            self.check_size_of_copy(spec.path.display(), entry.size())?;
        }
        // The value of an encrypted secret is stored nowhere but in its target.
        let options = self.files.options;
        let is_encrypted = needs_copy
            && (spec.secrecy(options) == Secrecy::Decrypted
                || self.files.sensitive.holds_decrypted(&location.real_path));
        let identity = is_encrypted.then(|| Identity::read(&options.identity)).transpose();
        let identity = identity.map_err(|failure| {
            Failure::new(format!("can't encrypt a copy of {path} for a rollback: {failure}"))
        })?;
        let key = identity.as_ref().map(Identity::public_key);
        let link_to = is_link.then(|| entry.link_target()).transpose();
        let as_text = |target: OsString| {
            target.into_string().map_err(|_| {
                Failure::new(format!("the target of the symlink {path} is not UTF-8"))
                    .help("a rollback couldn't restore this symlink; change or remove it")
            })
        };
        Ok(Some(OldEntry {
            uid: entry.stat.st_uid,
            gid: entry.stat.st_gid,
            mode: Mode::from_bits(entry.stat.st_mode),
            sensitive: self.files.sensitive.holds(&location.real_path),
            link_to: link_to.map_err(|it| failed(it.into()))?.map(as_text).transpose()?,
            copy: needs_copy.then(|| store(&entry, copies, key)).transpose().map_err(failed)?,
            is_encrypted,
            acl: needs_copy.then(|| metadata::acl(&entry.file)).flatten(),
        }))
    }

    /// A copy of a huge sparse file would take hours, and fill the disk of the state directory.
    fn check_size_of_copy(&self, subject: impl Display, size: u64) -> Result<(), Failure> {
        let limit = self.files.options.largest_download.max(self.files.options.largest_kept);
        if size <= limit {
            return Ok(());
        }
        let (size, limit) = (ByteSize(size), ByteSize(limit));
        Err(Failure::new(format!(
            "{subject} ({size}) is too large to copy for a rollback: the limit is {limit}"
        ))
        .help("move that content away, or raise `source.maxSourceSize` in agent.yaml"))
    }
}

fn as_text(path: &Path) -> Result<&str, Failure> {
    path.to_str().ok_or_else(|| {
        Failure::new(format!("the name of {} is not UTF-8", path.display()))
            .help("rename or remove it")
    })
}

/// Copies a file into the directory of copies, syncs the copy, and returns its name.
fn store(entry: &OpenEntry, copies: &Path, key: Option<&PublicKey>) -> io::Result<String> {
    DirBuilder::new().recursive(true).mode(0o700).create(copies)?;
    let create =
        |path: &Path| OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
    let (mut copy, path) =
        tempfile::Builder::new().prefix("").rand_bytes(16).make_in(copies, create)?.keep()?;
    // The file's owner can make it grow faster than it is copied.
    let content = Reporting(&entry.file).take(entry.size());
    let mut content = io::BufReader::with_capacity(1 << 16, content);
    match key {
        Some(key) => encrypt([key], content, &mut copy)?,
        None => _ = io::copy(&mut content, &mut copy)?,
    }
    copy.sync_all()?;
    File::open(copies)?.sync_all()?;
    Ok(path.file_name().unwrap_or_default().to_string_lossy().into())
}
