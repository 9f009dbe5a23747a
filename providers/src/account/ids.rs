//! Keeps an automatic id from being one that the manifest declares for another account.

use std::collections::HashSet;

use datum_manifests::{Desired, Manifest};

use super::local::{self, Local};
use crate::failure::Failure;
use crate::names::Table;

/// The ids that the manifest declares, and that no local account has yet.
pub(super) struct Reserved {
    users: HashSet<u32>,
    groups: HashSet<u32>,
    local: Local,
}

impl Reserved {
    pub(super) fn by(manifest: &Manifest) -> Result<Self, Failure> {
        let (mut users, mut groups, local) = (HashSet::new(), HashSet::new(), Local::default());
        for resource in manifest.resources().iter().filter(|it| !it.desired.is_absent()) {
            match &*resource.desired {
                Desired::User(user) => users.extend(user.uid()),
                Desired::Group(group) => groups.extend(group.gid()),
                _ => {}
            }
        }
        let users = &users - &local.ids(Table::Users)?;
        Ok(Self { users, groups: &groups - &local.ids(Table::Groups)?, local })
    }

    /// Returns a gid for a user's own group, if useradd might take a reserved one.
    pub(super) fn gid_beside(&self, uid: u32, is_system: bool) -> Result<Option<u32>, Failure> {
        if self.groups.is_empty() {
            return Ok(None);
        }
        if !self.groups.contains(&uid) && Table::Groups.name_of(uid)?.is_none() {
            return Ok(Some(uid));
        }
        self.choose(Table::Groups, is_system)
    }

    /// Returns the id that the shadow tools would choose if the reserved ones were taken, or `None`
    /// if the choice can be left to them.
    pub(super) fn choose(&self, table: Table, is_system: bool) -> Result<Option<u32>, Failure> {
        let reserved = if table == Table::Users { &self.users } else { &self.groups };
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
