//! Whole trees: a Directory with `source`, an Archive, and a directory that goes with all that is in
//! it. Each kind turns into a [`Tree`], which is compared and changed in the same way.

mod change;
mod compare;
mod copied;
mod fresh;
pub(super) mod listing;
mod record;
pub(super) mod removal;
mod strays;
mod unpacked;

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;

use datum_manifests::{AnyMode, Desired, Directory, Extent, Resource};

pub(super) use self::change::protect_agent;
pub(super) use self::compare::Difference;
use self::copied::Copied;
pub(super) use self::copied::copy_skeleton;
use self::listing::{Exclusions, Listing, Member};
use self::removal::Removal;
use self::unpacked::Unpacked;
use super::purge::ClaimedPaths;
use super::spec::PathSpec;
use super::write::action::Request;
use super::{Filesystem, write};
use crate::failure::{Failure, Obstacle, listed};
use crate::provider::{ApplyContext, Change, Observation, Outcome};

/// A resource that manages a whole tree.
pub(super) trait TreeResource {
    /// Adds the tree to the observation of its root.
    fn observe(&self, root: Observation) -> Result<Observation, Failure>;

    /// Returns the notes for a plan. The root itself has been checked.
    fn forecast(&self) -> Result<Vec<String>, Obstacle>;

    /// Returns every entry that [`TreeResource::apply`] would change, for a rollback.
    fn differences(&self) -> Result<Vec<Difference>, Failure>;

    fn apply(&self, change: &Change<'_>, pass: &dyn ApplyContext) -> Outcome;

    /// Returns the real paths of the known members that no other resource has taken over.
    fn member_paths(&self) -> Result<Vec<PathBuf>, Failure> {
        Ok(Vec::new())
    }
}

/// Returns `None` for a resource that manages only its own path.
pub(super) fn of<'a>(
    files: &'a Filesystem<'a>,
    resource: &'a Resource,
    claimed: &'a OnceLock<ClaimedPaths>,
) -> Option<Box<dyn TreeResource + 'a>> {
    let place = || {
        let claimed = claimed.get_or_init(|| ClaimedPaths::of(files.manifest));
        Some(Place { files, spec: PathSpec::of(resource).ok()?, claimed })
    };
    Some(match &*resource.desired {
        Desired::Archive(archive) => Box::new(Unpacked { place: place()?, archive }),
        Desired::Directory(directory) if directory.recursive => {
            Box::new(Removal { place: place()? })
        }
        Desired::Directory(directory) => {
            Box::new(Copied { source: directory.tree.as_ref()?, place: place()?, directory })
        }
        _ => return None,
    })
}

/// Where a tree is declared.
#[derive(Clone, Copy)]
struct Place<'a> {
    files: &'a Filesystem<'a>,
    spec: PathSpec<'a>,
    claimed: &'a ClaimedPaths,
}

/// What should be below one directory.
struct Tree<'a> {
    /// The root as it is declared.
    spec: PathSpec<'a>,
    /// The real path of the root.
    root: PathBuf,
    exists: bool,
    members: Listing,
    leftovers: Leftovers,
    purges: bool,
    /// In a directory of the system, a link such as /var/run must not become a directory.
    spares_links: bool,
    exclusions: Exclusions,
    directory_mode: Option<&'a AnyMode>,
    file_mode: Option<&'a AnyMode>,
    claimed: &'a ClaimedPaths,
    /// The paths below the root that other resources claim.
    taken_over: HashMap<OsString, Extent>,
}

/// The members that only earlier versions had.
enum Leftovers {
    /// They have yet to be removed, whatever they hold.
    Due(Listing),
    /// They have been removed once. One that is back as it was has come from a rollback, and any
    /// other file of its name is someone else's.
    Settled(Listing),
}

impl Leftovers {
    fn listing(&self) -> &Listing {
        let (Self::Due(listing) | Self::Settled(listing)) = self;
        listing
    }
}

impl<'a> Place<'a> {
    /// Returns a tree that has no members yet.
    fn tree(&self, purges: bool, allows_privilege: bool) -> Result<Tree<'a>, Failure> {
        let (spec, claimed) = (self.spec, self.claimed);
        let location = spec.locate(&mut self.files.walker(), self.files.options)?;
        let root = location.real_path;
        if purges {
            let harm = self.files.options.protection.harm_of_replacing_tree(&root);
            harm.map_or(Ok(()), |harm| Err(change::refusal(&harm)))?;
            if !allows_privilege && Directory::is_of_the_system(&root) {
                let (path, root) = (spec.path.display(), root.display());
                return Err(Failure::new(format!(
                    "{path} leads to {root}, which is a directory of the system"
                )));
            }
        }
        Ok(Tree {
            taken_over: claimed.below(spec.path).chain(claimed.below(&root)).collect(),
            spares_links: !allows_privilege && Directory::is_of_the_system(&root),
            exists: location.stat.is_some(),
            members: Listing::new(),
            leftovers: Leftovers::Due(Listing::new()),
            exclusions: Exclusions::default(),
            directory_mode: None,
            file_mode: None,
            spec,
            root,
            purges,
            claimed,
        })
    }

    /// Makes the root, or gives it its owner and mode, if the change asks for that.
    fn change_root(&self, change: &Change<'_>, pass: &dyn ApplyContext) -> Outcome {
        if !["state", "owner", "group", "mode"].iter().any(|field| change.sets(field)) {
            return Ok(Vec::new());
        }
        write::apply_one(Request::of(change)?, self.files.planner(), pass)
    }
}

impl Tree<'_> {
    fn member_paths(&self) -> Vec<PathBuf> {
        let own = self
            .members
            .iter()
            .filter(|(name, it)| self.share_of(name, it) == compare::Share::Whole);
        own.map(|(name, _)| self.root.join(&name.0)).collect()
    }

    fn mode_of(&self, member: &Member, old: Option<u32>) -> u32 {
        member
            .mode_for(old, if member.is_directory() { self.directory_mode } else { self.file_mode })
    }

    /// Near the agent's own files, every entry has to go through the checks of a single write.
    fn can_be_created_whole(&self, files: &Filesystem<'_>) -> bool {
        !self.exists && files.options.protection.harm_of_replacing_tree(&self.root).is_none()
    }

    /// A missing root has no observed `files`, so its plan names them in a note.
    fn forecast(&self, files: &Filesystem<'_>) -> Result<Vec<String>, Obstacle> {
        if self.exists {
            return self.check(files, &self.compare(files)?).map(|()| Vec::new());
        }
        let names = self.members.iter().filter(|(_, it)| !it.is_directory());
        let names = listed(names.map(|(name, _)| name.0.display()));
        Ok(Vec::from_iter((!names.is_empty()).then(|| format!("with the files {names}"))))
    }

    /// Returns the differences, and the root as one of them if it is missing.
    fn differences(&self, files: &Filesystem<'_>) -> Result<Vec<Difference>, Failure> {
        let need = compare::Need::Write(Member::directory());
        let root =
            (!self.exists).then(|| Difference { path: self.root.clone(), found: None, need });
        Ok(root.into_iter().chain(self.compare(files)?).collect())
    }
}
