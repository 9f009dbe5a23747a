//! Trees that are copies of a directory: a Directory's `source`, and the skeleton of a home.

use std::path::{Path, PathBuf};

use datum_manifests::{Content, Directory, SourceTree, TreeEntry};
use rayon::prelude::*;

use super::change::{self, Contents};
use super::compare::{Difference, describe};
use super::fresh::Intake;
use super::listing::{self, Body, Listing, Member, ModeRule, Name};
use super::{Place, Tree, TreeResource, removal};
use crate::failure::{Failure, Obstacle};
use crate::fs::Filesystem;
use crate::fs::path::entry::FileType;
use crate::fs::purge::ClaimedPaths;
use crate::fs::spec::PathSpec;
use crate::provider::{ApplyContext, Change, Observation, Outcome};

pub(super) struct Copied<'a> {
    pub(super) place: Place<'a>,
    pub(super) directory: &'a Directory,
    pub(super) source: &'a SourceTree,
}

impl<'a> Copied<'a> {
    fn tree(&self) -> Result<Tree<'a>, Failure> {
        Ok(Tree {
            members: listing::of_source(self.source)?,
            directory_mode: self.directory.any_mode.as_ref(),
            file_mode: self.directory.file_mode.as_ref(),
            ..self.place.tree(self.directory.purge, self.directory.allow_privileged)?
        })
    }

    fn contents(&self, positions: impl IntoIterator<Item = usize>) -> Contents {
        let content = |position: usize| match self.source.entries().get(position)? {
            (_, TreeEntry::File { content, .. }) => Some((position, content.clone())),
            _ => None,
        };
        positions.into_iter().filter_map(content).collect()
    }
}

fn fill(
    tree: &Tree<'_>,
    intake: &Intake,
    contents: &Contents,
    pass: &dyn ApplyContext,
) -> Result<Listing, Failure> {
    let mut contents = Vec::from_iter(contents);
    contents.sort_unstable_by_key(|(position, _)| **position);
    contents.par_chunks(128).try_for_each(|chunk| {
        pass.may_begin()?;
        let copy =
            |(position, content): &(&usize, &Content)| content.write_to(intake.create(**position)?);
        chunk.iter().try_for_each(copy).map_err(|error| tree.spec.failed("write", error))
    })?;
    Ok(tree.members.clone())
}

impl TreeResource for Copied<'_> {
    fn observe(&self, root: Observation) -> Result<Observation, Failure> {
        if !root.exists {
            return Ok(root);
        }
        let tree = self.tree()?;
        Ok(root.with("files", describe(&tree.compare(self.place.files)?, &tree.root)))
    }

    fn forecast(&self) -> Result<Vec<String>, Obstacle> {
        self.tree()?.forecast(self.place.files)
    }

    fn differences(&self) -> Result<Vec<Difference>, Failure> {
        self.tree()?.differences(self.place.files)
    }

    fn member_paths(&self) -> Result<Vec<PathBuf>, Failure> {
        Ok(self.tree()?.member_paths())
    }

    fn apply(&self, change: &Change<'_>, pass: &dyn ApplyContext) -> Outcome {
        let (files, mut tree) = (self.place.files, self.tree()?);
        if tree.can_be_created_whole(files) {
            let contents = self.contents(0..self.source.entries().len());
            return tree
                .create(files, pass, |tree, intake| fill(tree, intake, &contents, pass))
                .map(|()| Vec::new());
        }
        let differences = tree.compare(files)?;
        tree.check(files, &differences).map_err(|it| it.failure)?;
        let contents = self.contents(change::needed(&differences));
        Ok([
            self.place.change_root(change, pass)?,
            tree.change(files, &differences, &contents, pass)?,
        ]
        .concat())
    }
}

/// Makes the missing directory of `spec` as a copy of `skeleton`, which need not exist.
pub(in crate::fs) fn copy_skeleton(
    files: &Filesystem<'_>,
    spec: PathSpec<'_>,
    skeleton: &Path,
    pass: &dyn ApplyContext,
) -> Result<(), Failure> {
    let claimed = ClaimedPaths::default();
    let mut tree = Place { files, spec, claimed: &claimed }.tree(false, false)?;
    let mut contents = Contents::new();
    for (position, Difference { path, found, .. }) in
        removal::scan(files, skeleton)?.into_iter().enumerate()
    {
        let (Some(stat), Ok(name)) = (found, path.strip_prefix(skeleton)) else { continue };
        let failed = |error| Failure::io_at("read", &path, error);
        let body = match FileType::of(&stat) {
            _ if name.as_os_str().is_empty() => continue,
            FileType::Other(_) => continue,
            FileType::Directory => Body::Directory,
            FileType::Symlink => {
                Body::Symlink(path.read_link().map_err(failed)?.to_string_lossy().into())
            }
            FileType::File => {
                let content = Content::of_file(path.clone()).map_err(failed)?;
                let body = Body::File { digest: content.digest(), size: content.size(), position };
                contents.insert(position, content);
                body
            }
        };
        tree.members.insert(
            Name(name.into()),
            Member { body, mode: ModeRule::Exactly(stat.st_mode & 0o777) },
        );
    }
    tree.create(files, pass, |tree, intake| fill(tree, intake, &contents, pass))
}
