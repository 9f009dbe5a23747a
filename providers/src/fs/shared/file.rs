//! Finds out which parts share a file, and reads that file.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use datum_manifests::{Block, Resource};

use crate::failure::Failure;
use crate::fs::Filesystem;
use crate::fs::parts::{self, Damage, Part, Text};
use crate::fs::path::entry::{FileType, OpenEntry};
use crate::fs::path::walk::Parent;
use crate::fs::spec::{Location, PathSpec};

/// A declared part, with what its resource says about the file.
pub(crate) struct Member<'a> {
    pub(super) part: Box<dyn Part + 'a>,
    pub(super) spec: PathSpec<'a>,
}

impl<'a> Member<'a> {
    /// Returns `None` for a resource that has its path to itself.
    pub(crate) fn of(resource: &'a Resource) -> Option<Self> {
        Some(Self { part: parts::declared_by(resource)?, spec: PathSpec::of(resource).ok()? })
    }

    /// The content that the part should have, with its secrets filled in.
    pub(super) fn content(&self, files: &Filesystem<'_>) -> Result<Option<Vec<u8>>, Failure> {
        let Some(content) = self.spec.content else { return Ok(self.part.declared_content()) };
        let mut bytes = Vec::new();
        match self.spec.secret(files.options)? {
            Some(secret) => bytes.extend(secret.bytes()),
            None => content
                .write_to(&mut bytes)
                .map_err(|error| self.spec.failed("read the new content for", error))?,
        }
        let refused = |fault| Failure::new(format!("with its secrets, the content {fault}"));
        self.part.normalize(bytes).map(Some).map_err(refused)
    }

    pub(super) fn damaged(&self, damage: Damage) -> Failure {
        damaged(&*self.part, self.spec.path, damage)
    }
}

pub(super) fn damaged(part: &dyn Part, path: &Path, Damage { why, help }: Damage) -> Failure {
    Failure::new(format!("{part} in {} {}: {why}", path.display(), part.predicament())).help(help)
}

/// A shared file as it was at one moment.
pub(super) struct SharedFile {
    pub(super) real_path: PathBuf,
    /// Whether some part has put a secret into the file, be it a part that is no longer declared.
    pub(super) is_sensitive: bool,
    /// This is `None` if the file doesn't exist.
    pub(super) contents: Option<Contents>,
}

pub(super) struct Contents {
    pub(super) entry: OpenEntry,
    pub(super) text: Text,
}

impl SharedFile {
    pub(super) fn read(files: &Filesystem<'_>, spec: &PathSpec<'_>) -> Result<Self, Failure> {
        let location = spec.locate(&mut files.walker(), files.options)?;
        let contents = Contents::read(spec, &location)?;
        let is_sensitive = files.sensitive.holds(&location.real_path);
        Ok(Self { real_path: location.real_path, is_sensitive, contents })
    }
}

impl Contents {
    pub(super) fn read(spec: &PathSpec<'_>, location: &Location) -> Result<Option<Self>, Failure> {
        let (Parent::Open(directory), Some(_)) = (&location.parent, location.stat) else {
            return Ok(None);
        };
        let failed = |error| spec.failed("read", error);
        let entry = OpenEntry::open(directory, spec.name(), FileType::File).map_err(failed)?;
        let mut bytes = Vec::new();
        (&entry.file).take(Block::LARGEST + 1).read_to_end(&mut bytes).map_err(failed)?;
        check_editable(&bytes, &spec.path.display().to_string())?;
        Ok(Some(Self { entry, text: Text::new(bytes) }))
    }
}

/// Refuses bytes in which no part can be managed. `subject` names them in the error.
pub(super) fn check_editable(bytes: &[u8], subject: &str) -> Result<(), Failure> {
    if bytes.len() as u64 > Block::LARGEST {
        let message =
            format!("{subject} is over the limit of 16 MiB for a file with a Block or a Setting");
        return Err(Failure::new(message));
    }
    if bytes.contains(&0) {
        return Err(Failure::new(format!("{subject} is not text that lines can be added to"))
            .help("it is binary, or UTF-16"));
    }
    Ok(())
}

/// The members of one file, in the order in which they were given.
pub(super) struct Group<'m, 'a> {
    /// Where each member stood in the whole list.
    pub(super) positions: Vec<usize>,
    pub(super) members: Vec<&'m Member<'a>>,
}

/// Groups members by the file that their paths lead to. No group is empty. A path that can't be
/// followed has a group of its own, so that reading it fails only the members that declare it.
pub(super) fn by_file<'m, 'a>(
    files: &Filesystem<'_>,
    members: &'m [Member<'a>],
) -> Vec<Group<'m, 'a>> {
    let (mut walker, mut real_paths) = (files.walker(), BTreeMap::new());
    let mut groups = BTreeMap::new();
    for (position, member) in members.iter().enumerate() {
        let path = member.spec.path;
        let real_path = real_paths.entry(path.as_os_str()).or_insert_with(|| {
            member.spec.locate(&mut walker, files.options).map(|it| it.real_path).map_err(|_| path)
        });
        let empty = || Group { positions: Vec::new(), members: Vec::new() };
        let group = groups.entry(real_path.clone()).or_insert_with(empty);
        group.positions.push(position);
        group.members.push(member);
    }
    groups.into_values().collect()
}

/// Puts the answers for each group back into the order of the whole list.
pub(super) fn in_given_order<T>(groups: &[Group<'_, '_>], answers: Vec<Vec<T>>) -> Vec<T> {
    let positions = groups.iter().flat_map(|group| &group.positions);
    let mut answers = Vec::from_iter(positions.zip(answers.into_iter().flatten()));
    answers.sort_by_key(|(position, _)| **position);
    answers.into_iter().map(|(_, answer)| answer).collect()
}
