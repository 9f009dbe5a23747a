//! Reports how the parts of shared files stand.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use datum_manifests::{Block, Value};
use nix::sys::stat::FileStat;
use rayon::prelude::*;

use super::file::{Contents, Group, Member, SharedFile, by_file, in_given_order};
use crate::failure::Failure;
use crate::fs::Filesystem;
use crate::fs::parts::Text;
use crate::fs::path::{entry, metadata};
use crate::mounts;
use crate::provider::Observation;

pub(crate) fn observe(
    files: &Filesystem<'_>,
    members: &[Member<'_>],
) -> Vec<Result<Observation, Failure>> {
    let observe_group = |group: &Group<'_, '_>| {
        let file = SharedFile::read(files, &group.members[0].spec);
        let observe = |member: &&Member<'_>| {
            let wanted = member.content(files)?;
            observe_part(member, wanted.as_deref(), file.as_ref().map_err(Clone::clone)?)
        };
        group.members.iter().map(observe).collect()
    };
    let groups = by_file(files, members);
    in_given_order(&groups, groups.par_iter().with_min_len(32).map(observe_group).collect())
}

fn observe_part(
    member: &Member<'_>,
    wanted: Option<&[u8]>,
    file: &SharedFile,
) -> Result<Observation, Failure> {
    let Member { part, spec } = member;
    let mut observation = Observation::absent();
    if let Some(Contents { entry, text }) = &file.contents
        && let Some(found) = part.find(text).map_err(|damage| member.damaged(damage))?
    {
        let right = wanted.filter(|wanted| part.is_as_wanted(text, &found.content, wanted));
        let (field, mut value) = part.report(right.unwrap_or(&found.content));
        if spec.sensitive || file.is_sensitive {
            value = Value::Sensitive { as_declared: right.is_some() };
        }
        observation = Observation::present().with(field, value);
        observation.fields.extend(found.fields);
        if spec.sensitive {
            metadata::observe_acl(&entry.file, &mut observation);
        }
    }
    if let Some(Contents { text, .. }) = &file.contents {
        observation.warnings =
            part.warnings(text, &|glob| read_files(&spec.directory().join(glob)));
    }
    observation.identity =
        (spec.path != file.real_path).then(|| part.target_in(&file.real_path.to_string_lossy()));
    Ok(observation)
}

/// A file that can't be read is left out, because these files only give warnings.
fn read_files(pattern: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let answers = mounts::check_answers(pattern).is_ok();
    let paths = pattern.to_str().filter(|_| answers).and_then(|it| glob::glob(it).ok());
    let paths = paths.into_iter().flatten().flatten();
    paths.filter_map(|path| mounts::read(&path).ok().map(|bytes| (path, bytes))).collect()
}

/// Whether a declared part has put a secret into the file at `real_path`.
pub(crate) fn has_secret_in(files: &Filesystem<'_>, real_path: &Path) -> bool {
    if !files.sensitive.holds(real_path) {
        return false;
    }
    let members = files.manifest.sensitive().filter_map(Member::of);
    let candidates = Vec::from_iter(
        members.filter(|it| it.spec.sensitive && it.spec.path.file_name() == real_path.file_name()),
    );
    by_file(files, &candidates).iter().any(|Group { members, .. }| {
        let file = SharedFile::read(files, &members[0].spec).ok();
        let contents = file.filter(|it| it.real_path == real_path).and_then(|it| it.contents);
        contents.is_some_and(|Contents { text, .. }| {
            members.iter().any(|member| matches!(member.part.find(&text), Ok(Some(_))))
        })
    })
}

/// The texts that were read for diffs, by real path. A plan asks for the content of one part at a
/// time, and would otherwise read a file once for each part. No change is ever based on these.
#[derive(Default)]
pub(crate) struct TextCache(Mutex<CachedTexts>);

#[derive(Default)]
struct CachedTexts {
    by_path: HashMap<PathBuf, (FileStat, Text)>,
    size: u64,
}

/// The current content of a part, for a diff. Nothing of a sensitive file is returned.
pub(crate) fn content(files: &Filesystem<'_>, member: &Member<'_>) -> Option<Vec<u8>> {
    let location = member.spec.locate(&mut files.walker(), files.options).ok()?;
    let (path, stat) = (&location.real_path, location.stat?);
    if member.spec.sensitive || files.sensitive.holds(path) {
        return None;
    }
    // The lock is not held while the file is read, because a remote mount may never answer.
    let cache = || files.texts.0.lock().unwrap_or_else(PoisonError::into_inner);
    let content_in = |text: &Text| Some(member.part.find(text).ok()??.content.to_vec());
    if let Some((then, text)) = cache().by_path.get(path)
        && entry::is_unchanged(then, &stat)
    {
        return content_in(text);
    }
    let Contents { entry, text } = Contents::read(&member.spec, &location).ok()??;
    let (content, mut cache) = (content_in(&text), cache());
    if cache.size > 4 * Block::LARGEST {
        *cache = CachedTexts::default();
    }
    cache.size += entry.size();
    cache.by_path.insert(path.clone(), (entry.stat, text));
    content
}
