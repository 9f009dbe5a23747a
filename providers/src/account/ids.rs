//! The ids that the manifest declares. An automatic id must not be one of them.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};

use datum_manifests::{Desired, Manifest, Resource};

use super::local::{self, Local};
use crate::failure::Failure;
use crate::names::Table;

/// The id to ask for, or `None` if the system may choose.
type Choice = Result<Option<u32>, Failure>;

/// The accounts of the manifest and of the host at one moment. Each answer is worked out once, so
/// that a plan of many accounts stays linear. A change to the host needs a new snapshot.
pub(super) struct Snapshot<'a> {
    pub(super) manifest: &'a Manifest,
    pub(super) local: Local,
    declarations: OnceCell<HashMap<(Table, u32), Vec<&'a Resource>>>,
    reserved_uids: OnceCell<Result<HashSet<u32>, Failure>>,
    reserved_gids: OnceCell<Result<HashSet<u32>, Failure>>,
    /// The answers of `choose_id`, by its arguments.
    chosen: RefCell<HashMap<(Table, bool), Choice>>,
}

impl<'a> Snapshot<'a> {
    pub(super) fn new(manifest: &'a Manifest) -> Self {
        let (local, declarations, reserved_uids, reserved_gids, chosen) = Default::default();
        Self { manifest, local, declarations, reserved_uids, reserved_gids, chosen }
    }

    fn declarations(&self) -> &HashMap<(Table, u32), Vec<&'a Resource>> {
        self.declarations.get_or_init(|| {
            let mut all: HashMap<_, Vec<_>> = HashMap::new();
            for resource in self.manifest.resources() {
                let id = match &*resource.desired {
                    Desired::User(user) => user.uid().map(|uid| (Table::Users, uid)),
                    Desired::Group(group) => group.gid().map(|gid| (Table::Groups, gid)),
                    _ => None,
                };
                if let Some(id) = id {
                    all.entry(id).or_default().push(resource);
                }
            }
            all
        })
    }

    /// Returns the resources that declare an id, including those that are declared absent.
    pub(super) fn declaring(&self, table: Table, id: u32) -> &[&'a Resource] {
        self.declarations().get(&(table, id)).map_or(&[], Vec::as_slice)
    }

    /// Returns the ids that the manifest declares, and that no local account has yet.
    fn reserved(&self, table: Table) -> Result<&HashSet<u32>, Failure> {
        let cell = if table == Table::Users { &self.reserved_uids } else { &self.reserved_gids };
        let reserved = cell.get_or_init(|| {
            let wanted = self.declarations().iter().filter(|((its_table, _), resources)| {
                *its_table == table && resources.iter().any(|it| !it.desired.is_absent())
            });
            Ok(&HashSet::from_iter(wanted.map(|((_, id), _)| *id)) - &self.local.ids(table)?)
        });
        reserved.as_ref().map_err(Clone::clone)
    }

    /// Returns a gid for a user's own group, if useradd might take a reserved one.
    pub(super) fn gid_beside(&self, uid: u32, is_system: bool) -> Result<Option<u32>, Failure> {
        let reserved = self.reserved(Table::Groups)?;
        if reserved.is_empty() {
            return Ok(None);
        }
        if !reserved.contains(&uid) && Table::Groups.name_of(uid)?.is_none() {
            return Ok(Some(uid));
        }
        self.choose_id(Table::Groups, is_system)
    }

    /// Returns the id that the shadow tools would choose if the reserved ones were taken, or `None`
    /// if the choice can be left to them.
    pub(super) fn choose_id(&self, table: Table, is_system: bool) -> Result<Option<u32>, Failure> {
        let mut chosen = self.chosen.borrow_mut();
        chosen.entry((table, is_system)).or_insert_with(|| self.free_id(table, is_system)).clone()
    }

    fn free_id(&self, table: Table, is_system: bool) -> Result<Option<u32>, Failure> {
        let reserved = self.reserved(table)?;
        let range = if is_system { local::system_ids(table) } else { local::ordinary_ids(table) };
        if !reserved.iter().any(|id| range.contains(id)) {
            return Ok(None);
        }
        // The tools go on from the last id in use, and fill gaps only at the end of the range.
        let (used, (first, last)) = (self.local.ids(table)?, (*range.start(), *range.end()));
        let in_range = used.iter().copied().filter(|id| range.contains(id));
        let candidates: Box<dyn Iterator<Item = u32>> = match is_system {
            true => Box::new((first..=in_range.min().unwrap_or(last)).rev().chain(range.rev())),
            false => Box::new((in_range.max().unwrap_or(first)..=last).chain(range)),
        };
        for id in candidates.filter(|id| !used.contains(id) && !reserved.contains(id)) {
            if table.name_of(id)?.is_none() {
                return Ok(Some(id));
            }
        }
        Err(Failure::new(format!(
            "every {} id from {first} to {last} is taken or declared",
            table.noun()
        ))
        .help("declare its id, or widen the range in /etc/login.defs"))
    }
}
