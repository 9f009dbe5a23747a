//! The account files, which are all that the shadow tools can change.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use crate::failure::Failure;
use crate::names::Table;

/// Each file is read when it is first needed.
#[derive(Default)]
pub(super) struct Local {
    passwd: OnceCell<Result<AccountFile, Failure>>,
    group: OnceCell<Result<AccountFile, Failure>>,
    shadow: OnceCell<Result<AccountFile, Failure>>,
    /// For each user, the names and ids of the groups that list it as a member.
    memberships: OnceCell<HashMap<String, Vec<(String, u32)>>>,
}

struct AccountFile {
    lines: Vec<String>,
    /// The position of the first line for each name.
    by_name: HashMap<String, usize>,
}

impl AccountFile {
    fn cached<'a>(
        cell: &'a OnceCell<Result<Self, Failure>>,
        path: &str,
    ) -> Result<&'a Self, Failure> {
        let index = |text: String| {
            let lines = Vec::from_iter(text.lines().map(String::from));
            let names =
                lines.iter().enumerate().rev().map(|(at, line)| (Row(line).field(0).into(), at));
            Self { by_name: names.collect(), lines }
        };
        cell.get_or_init(|| read(path).map(index)).as_ref().map_err(Clone::clone)
    }

    fn row(&self, name: &str) -> Option<Row<'_>> {
        self.by_name.get(name).map(|&at| Row(&self.lines[at]))
    }
}

fn read(path: &str) -> Result<String, Failure> {
    crate::mounts::read_text(path).map_err(|error| Failure::io_at("read", path, error))
}

#[derive(Clone, Copy)]
struct Row<'a>(&'a str);

impl<'a> Row<'a> {
    fn field(self, index: usize) -> &'a str {
        self.0.split(':').nth(index).unwrap_or_default()
    }

    /// The members of a group. glibc skips the spaces before a name, so `ann, eve` includes eve.
    fn members(self) -> impl Iterator<Item = &'a str> {
        self.field(3).split(',').map(str::trim_ascii_start).filter(|name| !name.is_empty())
    }
}

impl Local {
    fn file(&self, table: Table) -> Result<&AccountFile, Failure> {
        match table {
            Table::Users => AccountFile::cached(&self.passwd, "/etc/passwd"),
            Table::Groups => AccountFile::cached(&self.group, "/etc/group"),
        }
    }

    fn rows(&self, table: Table) -> Result<impl Iterator<Item = Row<'_>>, Failure> {
        Ok(self.file(table)?.lines.iter().map(|line| Row(line)))
    }

    fn shadow_row(&self, user: &str) -> Result<Option<Row<'_>>, Failure> {
        Ok(AccountFile::cached(&self.shadow, "/etc/shadow")?.row(user))
    }

    pub(super) fn has(&self, table: Table, name: &str) -> Result<bool, Failure> {
        Ok(self.file(table)?.row(name).is_some())
    }

    pub(super) fn ids(&self, table: Table) -> Result<HashSet<u32>, Failure> {
        Ok(self.rows(table)?.filter_map(|row| row.field(2).parse().ok()).collect())
    }

    /// The accounts of people, and their groups: those in the range that login.defs gives them.
    pub(super) fn ordinary(&self, table: Table) -> Result<Vec<String>, Failure> {
        let rows = self.rows(table)?;
        let range = ordinary_ids(table);
        // A system group that people are in may be on no other host. Those below 100 are on all.
        let people = if table == Table::Groups { self.ordinary(Table::Users)? } else { Vec::new() };
        let is_peoples = |row: &Row<'_>, id| {
            let primary = self.users_with_primary_group(id).unwrap_or_default();
            (101..*range.start()).contains(&id)
                && row.members().chain(primary).any(|it| people.iter().any(|name| name == it))
        };
        let is_wanted = |row: &Row<'_>| {
            row.field(2).parse().is_ok_and(|id| range.contains(&id) || is_peoples(row, id))
        };
        Ok(rows.filter(is_wanted).map(|row| row.field(0).into()).collect())
    }

    /// The names and ids of the groups that list `user` as a member.
    pub(super) fn groups_of(&self, user: &str) -> Result<Vec<(String, u32)>, Failure> {
        let rows = self.rows(Table::Groups)?;
        let memberships = self.memberships.get_or_init(|| {
            let mut all: HashMap<String, Vec<_>> = HashMap::new();
            for (row, gid) in rows.filter_map(|row| Some((row, row.field(2).parse().ok()?))) {
                for member in row.members() {
                    all.entry(member.into()).or_default().push((row.field(0).into(), gid));
                }
            }
            all
        });
        Ok(memberships.get(user).cloned().unwrap_or_default())
    }

    pub(super) fn users_with_primary_group(&self, gid: u32) -> Result<Vec<&str>, Failure> {
        let rows = self.rows(Table::Users)?;
        Ok(rows.filter(|row| row.field(3).parse() == Ok(gid)).map(|row| row.field(0)).collect())
    }

    pub(super) fn users_with_uid(&self, uid: u32) -> Result<Vec<&str>, Failure> {
        let rows = self.rows(Table::Users)?;
        Ok(rows.filter(|row| row.field(2).parse() == Ok(uid)).map(|row| row.field(0)).collect())
    }

    pub(super) fn homes(&self) -> Result<impl Iterator<Item = (&str, &Path)>, Failure> {
        Ok(self.rows(Table::Users)?.map(|row| (row.field(0), Path::new(row.field(5)))))
    }

    /// The least and the greatest age of the user's password, and the day when the account expires.
    pub(super) fn ages(&self, user: &str) -> Result<[Option<u32>; 3], Failure> {
        let row = self.shadow_row(user)?;
        Ok([3, 4, 7].map(|index| row?.field(index).parse().ok()))
    }

    pub(super) fn password(&self, user: &str) -> Result<&str, Failure> {
        let row = self.shadow_row(user)?;
        Ok(row.map_or("", |row| row.field(1)))
    }

    /// Whether the account's expiry, in days since 1970, has come. A user without a row has none.
    pub(super) fn has_expired(&self, user: &str) -> Result<bool, Failure> {
        let today =
            SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |it| it.as_secs() / 86_400);
        let row = self.shadow_row(user)?;
        // shadow(5): some programs read 0 as "never", so it doesn't count as locked.
        Ok(row
            .and_then(|row| row.field(7).parse().ok())
            .is_some_and(|day: u64| day > 0 && day <= today))
    }
}

/// Reads a limit from login.defs. `kind` is empty, or `SYS_` for system accounts.
fn id_limit(kind: &str, table: Table, end: &str) -> Option<u32> {
    let key = format!("{kind}{}_{end}", if table == Table::Users { "UID" } else { "GID" });
    read("/etc/login.defs").ok()?.lines().find_map(|it| it.strip_prefix(&key)?.trim().parse().ok())
}

pub(super) fn ordinary_ids(table: Table) -> RangeInclusive<u32> {
    id_limit("", table, "MIN").unwrap_or(1000)..=id_limit("", table, "MAX").unwrap_or(60_000)
}

pub(super) fn system_ids(table: Table) -> RangeInclusive<u32> {
    let below_people = ordinary_ids(table).start().saturating_sub(1);
    id_limit("SYS_", table, "MIN").unwrap_or(101)
        ..=id_limit("SYS_", table, "MAX").unwrap_or(below_people)
}

/// Whether userdel removes a user's own group.
pub(super) fn user_groups_enabled() -> bool {
    read("/etc/login.defs").is_ok_and(|text| {
        text.lines().any(|line| line.split_whitespace().eq(["USERGROUPS_ENAB", "yes"]))
    })
}

/// The mode that useradd gives a new home, according to login.defs(5).
pub(super) fn home_mode() -> u32 {
    let text = read("/etc/login.defs").unwrap_or_default();
    let octal = |key| {
        text.lines().find_map(|line| u32::from_str_radix(line.strip_prefix(key)?.trim(), 8).ok())
    };
    octal("HOME_MODE").unwrap_or_else(|| !octal("UMASK").unwrap_or(0o022)) & 0o777
}

/// The directory below which useradd puts a new user's home.
pub(super) fn base_of_homes() -> PathBuf {
    let text = read("/etc/default/useradd").unwrap_or_default();
    text.lines().find_map(|line| line.strip_prefix("HOME=")).unwrap_or("/home").trim().into()
}
