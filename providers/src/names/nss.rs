//! Lookups in the name service, none of which waits for long.
//!
//! Where nsswitch.conf asks the local file first, an account that is in the file is read from it.
//! The answer is the same, it needs no thread, and `root` can still be found while LDAP is silent.

use std::ffi::CString;
use std::sync::OnceLock;

use foldhash::HashMap;
use nix::errno::Errno;
use nix::unistd::{self, Gid, Group, Uid, User};

use super::Table;
use crate::failure::Failure;
use crate::{deadline, mounts};

/// What an account is looked up by.
#[derive(Clone, Copy)]
enum Key<'a> {
    Name(&'a str),
    Id(u32),
}

/// Looks accounts up. It reads each local file once, so it must not outlive a change to them.
#[derive(Default)]
pub(crate) struct Lookups {
    passwd: OnceLock<LocalFile>,
    group: OnceLock<LocalFile>,
}

impl Lookups {
    /// Unlike `users`, nix tells a failed lookup from an account that doesn't exist.
    pub(crate) fn user(&self, name: &str) -> Result<Option<User>, Failure> {
        if let Some(user) = self.local_user(Key::Name(name)) {
            return Ok(Some(user));
        }
        let name = name.to_owned();
        ask(format!("look up the user {name}"), move || found(User::from_name(&name)))
    }

    pub(crate) fn group(&self, name: &str) -> Result<Option<Group>, Failure> {
        if let Some(group) = self.local_group(Key::Name(name)) {
            return Ok(Some(group));
        }
        let name = name.to_owned();
        ask(format!("look up the group {name}"), move || found(Group::from_name(&name)))
    }

    pub(crate) fn name_of(&self, table: Table, id: u32) -> Result<Option<String>, Failure> {
        let local = match table {
            Table::Users => self.local_user(Key::Id(id)).map(|user| user.name),
            Table::Groups => self.local_group(Key::Id(id)).map(|group| group.name),
        };
        if local.is_some() {
            return Ok(local);
        }
        ask(format!("look up the {} {id}", table.noun()), move || {
            let name = match table {
                Table::Users => users::get_user_by_uid(id).map(|it| it.name().to_owned()),
                Table::Groups => users::get_group_by_gid(id).map(|it| it.name().to_owned()),
            };
            Ok(name.map(|name| name.to_string_lossy().into()))
        })
    }

    /// Whether the groups in the local file are sure to be those that the name service gives.
    pub(crate) fn trusts_local_groups(&self) -> bool {
        !self.groups().rows.is_empty()
    }

    fn groups(&self) -> &LocalFile {
        self.group.get_or_init(|| LocalFile::read("group").unwrap_or_default())
    }

    fn local_user(&self, key: Key<'_>) -> Option<User> {
        parse_user(
            self.passwd.get_or_init(|| LocalFile::read("passwd").unwrap_or_default()).row(key)?,
        )
    }

    fn local_group(&self, key: Key<'_>) -> Option<Group> {
        parse_group(self.groups().row(key)?)
    }
}

pub(crate) fn groups_of(user: &User) -> Result<Vec<Gid>, Failure> {
    let step = format!("list the groups of {}", user.name);
    let name = CString::new(user.name.as_str()).map_err(|error| Failure::io(&step, error))?;
    let primary = user.gid;
    ask(step, move || unistd::getgrouplist(&name, primary))
}

/// getpwnam(3) lists these errors as ways to say "not found". sssd and others use them.
fn found<T>(answer: nix::Result<Option<T>>) -> nix::Result<Option<T>> {
    match answer {
        Err(Errno::ENOENT | Errno::ESRCH | Errno::EBADF | Errno::EPERM) => Ok(None),
        answer => answer,
    }
}

fn ask<T: Send + 'static>(
    step: String,
    lookup: impl FnOnce() -> nix::Result<T> + Send + 'static,
) -> Result<T, Failure> {
    let cause = match deadline::within("the name service", deadline::short_wait(), lookup) {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(errno)) => errno.desc().to_owned(),
        Err(unanswered) => unanswered.to_string(),
    };
    Err(Failure::new(format!("can't {step}: {cause}"))
        .help("a source in /etc/nsswitch.conf did not answer, so it is unknown whether it exists"))
}

/// Whether an account in the local file is the one that the name service would give.
fn is_file_first(nsswitch: &str, database: &str) -> bool {
    let mut lines =
        nsswitch.lines().filter_map(|line| line.trim().strip_prefix(database)?.strip_prefix(':'));
    let (Some(sources), None) = (lines.next(), lines.next()) else { return false };
    let mut words = sources.split_whitespace();
    // A merge only adds members from other sources, and the shadow tools don't count those.
    words.next() == Some("files")
        && words.next().is_none_or(|word| !word.starts_with('[') || word == "[SUCCESS=merge]")
}

/// The rows of /etc/passwd or /etc/group, with the position of the first row for each name and id.
#[derive(Default)]
struct LocalFile {
    rows: Vec<String>,
    by_name: HashMap<String, usize>,
    by_id: HashMap<u32, usize>,
}

impl LocalFile {
    /// An unusual file is left for the C library to interpret.
    fn read(database: &str) -> Option<Self> {
        if !is_file_first(&mounts::read_text("/etc/nsswitch.conf").ok()?, database) {
            return None;
        }
        let text =
            mounts::read_text(format!("/etc/{database}")).ok().filter(|it| !it.contains('\r'))?;
        let mut file = Self::default();
        for row in text.lines().map(str::trim_start).filter(|it| !it.starts_with(['#', '+', '-'])) {
            let Some((name, rest)) = row.split_once(':') else { continue };
            file.by_name.entry(name.into()).or_insert(file.rows.len());
            if let Some(id) = rest.split(':').nth(1).and_then(|field| field.parse().ok()) {
                file.by_id.entry(id).or_insert(file.rows.len());
            }
            file.rows.push(row.into());
        }
        Some(file)
    }

    fn row(&self, key: Key<'_>) -> Option<&str> {
        let position = match key {
            Key::Name(name) => self.by_name.get(name),
            Key::Id(id) => self.by_id.get(&id),
        };
        Some(self.rows[*position?].as_str()).filter(|row| !row.contains('\u{fffd}'))
    }
}

fn parse_user(row: &str) -> Option<User> {
    let [name, password, uid, gid, comment, home, shell] = Vec::from_iter(row.split(':'))[..]
    else {
        return None;
    };
    Some(User {
        name: name.into(),
        passwd: CString::new(password).ok()?,
        uid: Uid::from_raw(uid.parse().ok()?),
        gid: Gid::from_raw(gid.parse().ok()?),
        gecos: CString::new(comment).ok()?,
        dir: home.into(),
        shell: shell.into(),
    })
}

fn parse_group(row: &str) -> Option<Group> {
    let [name, password, gid, members] = Vec::from_iter(row.split(':'))[..] else { return None };
    let members = members.split(',').map(str::trim_start).filter(|member| !member.is_empty());
    Some(Group {
        name: name.into(),
        passwd: CString::new(password).ok()?,
        gid: Gid::from_raw(gid.parse().ok()?),
        mem: members.map(String::from).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_is_read_directly_only_where_it_has_the_first_and_last_word() {
        for (nsswitch, expected) in [
            ("passwd: sss\ngroup:  files ldap\n", true),
            ("group: files [SUCCESS=merge] systemd", true),
            ("group: files [SUCCESS=continue] ldap", false),
            ("group: sss files", false),
            ("group: compat", false),
            ("# group: files", false),
            ("group: files\ngroup: ldap", false),
        ] {
            assert_eq!(is_file_first(nsswitch, "group"), expected, "{nsswitch}");
        }
    }

    #[test]
    fn every_local_user_is_read_as_the_c_library_reads_it() {
        for row in std::fs::read_to_string("/etc/passwd").unwrap().lines() {
            let name = row.split(':').next().unwrap();
            assert_eq!(Lookups::default().user(name).unwrap(), User::from_name(name).unwrap());
        }
    }
}
