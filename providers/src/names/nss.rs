//! Lookups in the name service, none of which waits for long.
//!
//! Where nsswitch.conf asks the local file first, an account that is in the file is read from it.
//! The answer is the same, it needs no thread, and `root` can still be found while LDAP is silent.

use std::ffi::CString;

use nix::errno::Errno;
use nix::unistd::{self, Gid, Group, Uid, User};

use crate::failure::Failure;
use crate::{deadline, mounts};

/// What an account is looked up by.
#[derive(Clone, Copy)]
enum Key<'a> {
    Name(&'a str),
    Id(u32),
}

/// Unlike `users`, nix tells a failed lookup from an account that doesn't exist.
pub(crate) fn user(name: &str) -> Result<Option<User>, Failure> {
    if let Some(user) = local_row("passwd", Key::Name(name)).as_deref().and_then(parse_user) {
        return Ok(Some(user));
    }
    let name = name.to_owned();
    ask(format!("look up the user {name}"), move || found(User::from_name(&name)))
}

pub(crate) fn group(name: &str) -> Result<Option<Group>, Failure> {
    if let Some(group) = local_row("group", Key::Name(name)).as_deref().and_then(parse_group) {
        return Ok(Some(group));
    }
    let name = name.to_owned();
    ask(format!("look up the group {name}"), move || found(Group::from_name(&name)))
}

pub(crate) fn user_name(id: u32) -> Result<Option<String>, Failure> {
    if let Some(user) = local_row("passwd", Key::Id(id)).as_deref().and_then(parse_user) {
        return Ok(Some(user.name));
    }
    ask(format!("look up the user {id}"), move || {
        Ok(users::get_user_by_uid(id).map(|user| user.name().to_string_lossy().into()))
    })
}

pub(crate) fn group_name(id: u32) -> Result<Option<String>, Failure> {
    if let Some(group) = local_row("group", Key::Id(id)).as_deref().and_then(parse_group) {
        return Ok(Some(group.name));
    }
    ask(format!("look up the group {id}"), move || {
        Ok(users::get_group_by_gid(id).map(|group| group.name().to_string_lossy().into()))
    })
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

fn local_row(database: &str, key: Key<'_>) -> Option<String> {
    if !is_file_first(&mounts::read_text("/etc/nsswitch.conf").ok()?, database) {
        return None;
    }
    let table = mounts::read_text(format!("/etc/{database}")).ok()?;
    let mut rows = table.lines().map(str::trim_start).filter(|it| !it.starts_with(['#', '+', '-']));
    let row = rows.find(|row| match key {
        Key::Name(name) => row.strip_prefix(name).is_some_and(|rest| rest.starts_with(':')),
        Key::Id(id) => row.split(':').nth(2).is_some_and(|field| field.parse() == Ok(id)),
    });
    // An unusual file is left for the C library to interpret.
    row.filter(|row| !row.contains('\u{fffd}') && !table.contains('\r')).map(String::from)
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
            assert_eq!(user(name).unwrap(), User::from_name(name).unwrap());
        }
    }
}
