//! Puts parts back as they were, and leaves every other line of their file as it is now.

use std::collections::HashMap;
use std::path::Path;

use datum_manifests::Content;

use super::file::{Contents, SharedFile, damaged};
use crate::failure::Failure;
use crate::fs::kept_copy::KeptCopy;
use crate::fs::parts::{Damage, Edit, Overlap, SavedPart, Text, Versions};
use crate::fs::path::entry::FileType;
use crate::fs::path::metadata::{Access, Inherit};
use crate::fs::spec::PathSpec;
use crate::fs::write::action::{Purpose, Request};
use crate::fs::{Filesystem, write};
use crate::options::Options;
use crate::provider::ApplyContext;

/// One part to put back.
pub(crate) struct Undo {
    pub(crate) part: SavedPart,
    /// The copy of the whole file from before the change. This is `None` if there was no file.
    pub(crate) copy: Option<KeptCopy>,
    /// Who had access to the file before the change, if the file was sensitive.
    pub(crate) private: Option<Access>,
}

/// Puts back parts of the file at `path` with one write. A part that can't be put back doesn't keep
/// the others from returning, but its failure is the result.
pub(crate) fn restore(
    files: &Filesystem<'_>,
    path: &Path,
    undos: &[Undo],
    pass: &dyn ApplyContext,
) -> Result<(), Failure> {
    if undos.is_empty() {
        return Ok(());
    }
    let mut spec = PathSpec::plain(path, FileType::File);
    let file = SharedFile::read(files, &spec)?;
    // A part never makes its file, so a file that someone has removed stays removed.
    let Some(Contents { entry, text }) = file.contents else { return Ok(()) };
    let mut progress = Progress { path, text, has_changed: false, private: None, failure: None };
    for undos in by_copy(undos) {
        if let Err(failure) = progress.restore_from_one_copy(&undos, files.options) {
            progress.failure.get_or_insert(failure);
        }
    }
    let Progress { text, has_changed, private, failure, .. } = progress;
    if has_changed {
        let content = Content::bytes(text.bytes().into());
        (spec.content, spec.sensitive) = (Some(&content), file.is_sensitive || private.is_some());
        let (mut inherit, mut acl) = (Inherit::Everything, None);
        // The old lines may hold a secret, so they return under the access that they had.
        if let Some(access) = private {
            (spec.owner, spec.group) = (Some(&access.owner), Some(&access.group));
            (spec.mode, acl) = (Some(access.mode), access.acl.as_deref());
            inherit = Inherit::SecurityLabel;
        }
        let (based_on, purpose) = (Some(entry.stat), Purpose::Rollback { acl });
        let request = Request { based_on, inherit, purpose, ..Request::write(spec) };
        write::apply_one(request, files.planner(), pass)?;
    }
    failure.map_or(Ok(()), Err)
}

/// Groups the parts that were changed together. The groups keep the order of their first parts.
fn by_copy(undos: &[Undo]) -> Vec<Vec<&Undo>> {
    let (mut groups, mut positions) = (Vec::new(), HashMap::new());
    for undo in undos {
        let position = *positions.entry(&undo.copy).or_insert(groups.len());
        groups.resize_with(positions.len(), Vec::new);
        groups[position].push(undo);
    }
    groups
}

/// The file's text in memory, while its parts are put back.
struct Progress<'u> {
    path: &'u Path,
    text: Text,
    has_changed: bool,
    /// The access that the file needs, because sensitive lines have returned to it.
    private: Option<&'u Access>,
    failure: Option<Failure>,
}

impl<'u> Progress<'u> {
    fn restore_from_one_copy(
        &mut self,
        undos: &[&'u Undo],
        options: &Options,
    ) -> Result<(), Failure> {
        let path = self.path.display();
        let copy = undos.first().and_then(|undo| undo.copy.as_ref());
        let earlier = Text::new(copy.map_or(Ok(Vec::new()), |it| it.bytes(self.path, options))?);
        let (versions, mut edits) = (Versions::new(&earlier, &self.text), Vec::new());
        for undo in undos {
            match self.edits_for(undo, &earlier, &versions) {
                Ok((more, private)) if !more.is_empty() => {
                    edits.extend(more);
                    self.private = private.or(self.private);
                }
                Ok(_) => {}
                Err(failure) => _ = self.failure.get_or_insert(failure),
            }
        }
        let bytes = self.text.splice(&edits).map_err(|Overlap| {
            Failure::new(format!("rolling back two parts of {path} would change the same lines"))
                .help("fix the file by hand")
        })?;
        self.has_changed |= !edits.is_empty();
        self.text = Text::new(bytes);
        Ok(())
    }

    /// Returns the edits that put one part back, and the access that its old lines need.
    fn edits_for(
        &self,
        undo: &'u Undo,
        earlier: &Text,
        versions: &Versions<'_>,
    ) -> Result<(Vec<Edit>, Option<&'u Access>), Failure> {
        let (part, path) = (undo.part.to_part()?, self.path.display());
        let old = part.find(earlier).map_err(|Damage { why, .. }| {
            Failure::new(format!("the kept copy of {part} in {path} is damaged: {why}"))
        })?;
        let edits = part.restore(versions).map_err(|damage| damaged(&*part, self.path, damage))?;
        Ok((edits, undo.private.as_ref().filter(|_| old.is_some())))
    }
}
