//! Names and ids, through NSS, so that accounts from a directory count.

pub(crate) mod nss;

use std::sync::{Mutex, PoisonError, RwLock};

use datum_manifests::{Account, Kind, Target, Value};
use foldhash::HashMap;
use nix::unistd::{Group, User};

use self::nss::Lookups;
use crate::failure::Failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Table {
    Users,
    Groups,
}

impl Table {
    pub(crate) fn of(kind: Kind) -> Self {
        if kind == Kind::User { Self::Users } else { Self::Groups }
    }

    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Users => "user",
            Self::Groups => "group",
        }
    }

    pub(crate) fn target(self, name: &str) -> Target {
        match self {
            Self::Users => Target::User(name.into()),
            Self::Groups => Target::Group(name.into()),
        }
    }

    pub(crate) fn name_of(self, id: u32) -> Result<Option<String>, Failure> {
        Lookups::default().name_of(self, id)
    }
}

pub(crate) fn user(name: &str) -> Result<Option<User>, Failure> {
    Lookups::default().user(name)
}

pub(crate) fn group(name: &str) -> Result<Option<Group>, Failure> {
    Lookups::default().group(name)
}

type Lookup = Result<Option<u32>, Failure>;

/// Looks each name and id up once. It lives for one batch, since a pass makes accounts.
#[derive(Default)]
pub(crate) struct Names {
    pub(crate) lookups: Lookups,
    /// By table.
    ids: [RwLock<HashMap<String, Lookup>>; 2],
    names: Mutex<HashMap<(Table, u32), Option<String>>>,
}

impl Names {
    pub(crate) fn id(&self, table: Table, account: &Account) -> Lookup {
        let name = match account {
            Account::Id(id) => return Ok(Some(*id)),
            Account::Name(name) => name,
        };
        let look_up = || match table {
            Table::Users => Ok(self.lookups.user(name)?.map(|user| user.uid.as_raw())),
            Table::Groups => Ok(self.lookups.group(name)?.map(|group| group.gid.as_raw())),
        };
        let ids = &self.ids[table as usize];
        if let Some(known) = ids.read().unwrap_or_else(PoisonError::into_inner).get(name) {
            return known.clone();
        }
        let mut ids = ids.write().unwrap_or_else(PoisonError::into_inner);
        ids.entry(name.clone()).or_insert_with(look_up).clone()
    }

    /// An observed id, spelt as it was declared if that means the same.
    pub(crate) fn spell(
        &self,
        table: Table,
        id: u32,
        declared: Option<&Account>,
    ) -> Result<Value, Failure> {
        if let Some(account) = declared
            && self.id(table, account)? == Some(id)
        {
            return Ok(Value::text(account));
        }
        let mut names = self.names.lock().unwrap_or_else(PoisonError::into_inner);
        // The name is only for showing, so the number will do if the lookup fails.
        let name = names
            .entry((table, id))
            .or_insert_with(|| self.lookups.name_of(table, id).ok().flatten());
        // Two accounts may share a name; the one that differs must not look the same.
        let distinct =
            |name: &&String| declared.is_none_or(|declared| declared.to_string() != **name);
        Ok(name.as_ref().filter(distinct).map_or_else(|| Value::text(id), Value::text))
    }
}

/// Looks a user up in the name service, by name or by number.
pub(crate) fn find_user(account: &Account) -> Result<Option<User>, Failure> {
    match account {
        Account::Name(name) => user(name),
        Account::Id(id) => Table::Users.name_of(*id)?.map_or(Ok(None), |name| user(&name)),
    }
}
