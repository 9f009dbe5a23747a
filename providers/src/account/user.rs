//! Observes a user, and works out the commands that change it.

use std::collections::BTreeSet;
use std::path::Path;

use datum_manifests::{Account, Days, Desired, Expiry, Target, User, Value};
use nix::unistd;

use super::ids::Snapshot;
use super::local::{self, Local};
use super::password::Hash;
use super::{Job, Names, Table, declared, names, nss};
use crate::failure::{Failure, Until};
use crate::options::Options;
use crate::provider::{Change, Observation, Operation};

/// Day 1, since day 0 is ambiguous; see shadow(5). Some versions of usermod read a date in local
/// time, which east of Greenwich would make it day 0, so this is the day's number.
const LONG_AGO: &str = "1";

pub(super) fn observe(
    name: &str,
    desired: &User,
    names: &Names,
    local: &Local,
    options: &Options,
) -> Result<Observation, Failure> {
    // First, so that a missing secret makes no user without its password.
    let hash = desired.password().map(|secret| Hash::read(options, secret)).transpose()?;
    let Some(user) = names.lookups.user(name)? else { return Ok(Observation::absent()) };
    let is_local = local.has(Table::Users, name)?;
    let primary = names.spell(Table::Groups, user.gid.as_raw(), desired.primary_group.as_ref())?;
    let mut groups = local.groups_of(name)?;
    // An exact set covers only what usermod can change, or it could never be reached. The name
    // service reads every group to answer for one user, so it is asked only if that can matter.
    let lacks_a_group = desired.member_of.as_ref().is_some_and(|wanted| {
        let held = spell_groups(&groups, Some(wanted));
        !names.lookups.trusts_local_groups()
            || wanted.iter().any(|it| !held.contains(&it.to_string()))
    });
    if !is_local || lacks_a_group {
        groups.extend(groups_from_nss(&user, names)?);
    }
    let (field, wanted) = match &desired.member_of {
        Some(wanted) => ("memberOf", Some(wanted)),
        None => ("groups", desired.groups.as_ref()),
    };
    let mut observation = Observation::present()
        .with("uid", Value::Number(user.uid.as_raw()))
        .with("primaryGroup", primary)
        .with(field, Value::Set(spell_groups(&groups, wanted)))
        .with("home", path_as_declared(&user.dir, desired.home.as_ref().map(|it| it.as_path())))
        .with("shell", path_as_declared(&user.shell, desired.shell.as_ref().map(|it| it.as_path())))
        .with("comment", Value::text(user.gecos.to_string_lossy()));
    match hash {
        Some(hash) if is_local => {
            let as_declared = hash.matches(local.password(name)?);
            observation.fields.push(("passwordRef", Value::Sensitive { as_declared }));
        }
        Some(_) => {
            observation.fields.push(("passwordRef", Value::Sensitive { as_declared: false }))
        }
        None => {}
    }
    match local.has_expired(name) {
        _ if !is_local => observation.unknown.push(("locked", "the account is not local".into())),
        Ok(expired) => observation = observation.with("locked", Value::Flag(expired)),
        Err(failure) if desired.locked.is_some() && unistd::geteuid().is_root() => {
            return Err(failure);
        }
        Err(_) => observation.unknown.push(("locked", "only root can read /etc/shadow".into())),
    }
    observe_ages(&mut observation, name, desired, local, is_local)?;
    Ok(observation)
}

/// Only the declared ages are observed, so that `datum import` leaves the others to the host.
fn observe_ages(
    observation: &mut Observation,
    name: &str,
    desired: &User,
    local: &Local,
    is_local: bool,
) -> Result<(), Failure> {
    let declared = [
        desired.password_min_days.map(|_| "passwordMinDays"),
        desired.password_max_days.map(|_| "passwordMaxDays"),
        desired.expires.map(|_| "expires"),
    ];
    if declared.iter().all(Option::is_none) {
        return Ok(());
    }
    if !is_local || !unistd::geteuid().is_root() {
        let why = "only root can read this field, and only for a local account";
        observation.unknown.extend(declared.into_iter().flatten().map(|field| (field, why.into())));
        return Ok(());
    }
    let [least, most, expiry] = local.ages(name)?;
    let values = [Value::text(Days(least)), Value::text(Days(most)), Value::text(Expiry(expiry))];
    observation
        .fields
        .extend(declared.into_iter().zip(values).filter_map(|(field, it)| Some((field?, it))));
    Ok(())
}

/// `/home/ann/` is `/home/ann`.
fn path_as_declared(held: &Path, declared: Option<&Path>) -> Value {
    Value::text(declared.filter(|&declared| declared == held).unwrap_or(held).display())
}

fn groups_from_nss(user: &unistd::User, names: &Names) -> Result<Vec<(String, u32)>, Failure> {
    let gids = nss::groups_of(user)?.into_iter().filter(|&gid| gid != user.gid);
    gids.map(unistd::Gid::as_raw)
        .map(|gid| {
            Ok((names.lookups.name_of(Table::Groups, gid)?.unwrap_or_else(|| gid.to_string()), gid))
        })
        .collect()
}

fn spell_groups(held: &[(String, u32)], wanted: Option<&BTreeSet<Account>>) -> BTreeSet<String> {
    let is_wanted = |account: Account| wanted.is_some_and(|wanted| wanted.contains(&account));
    let mut spelt = BTreeSet::new();
    for (name, gid) in held {
        let by_number = is_wanted(Account::Id(*gid));
        spelt.extend(by_number.then(|| gid.to_string()));
        spelt.extend((!by_number || is_wanted(Account::Name(name.clone()))).then(|| name.clone()));
    }
    spelt
}

pub(super) fn job(
    change: &Change<'_>,
    desired: &User,
    now: &Snapshot<'_>,
    options: &Options,
) -> Result<Job, Failure> {
    let mut job = account_job(change, desired, now)?;
    if let Some(secret) = desired.password().filter(|_| change.sets("passwordRef")) {
        job.commands.push(Hash::read(options, secret)?.command(change.resource.target.name())?);
    }
    let ages = [
        ("passwordMinDays", "--mindays", desired.password_min_days.map(|it| it.0)),
        ("passwordMaxDays", "--maxdays", desired.password_max_days.map(|it| it.0)),
        ("expires", "--expiredate", desired.expires.map(|it| it.0)),
    ];
    let ages = ages.into_iter().filter(|(field, ..)| change.sets(field));
    let options = Vec::from_iter(
        ages.map(|(_, option, days)| format!("{option}={}", days.flatten().map_or(-1, i64::from))),
    );
    if !options.is_empty() {
        job.run("chage", options, change.resource.target.name());
    }
    Ok(job)
}

fn account_job(change: &Change<'_>, desired: &User, now: &Snapshot<'_>) -> Result<Job, Failure> {
    let (name, mut job) = (change.resource.target.name(), Job::default());
    // A user from a directory service may have a home and keys here, although it has no entry.
    let is_of_the_home =
        |field: &&str| ["createHome", "authorizedKeys", "keysArePrivate"].contains(field);
    if change.operation != Operation::Create && !change.fields.iter().all(is_of_the_home) {
        job.require_local(&now.local, Table::Users, name)?;
    }
    if change.operation == Operation::Remove {
        remove(&mut job, name, now)?;
        return Ok(job);
    }
    require_groups(&mut job, desired, now)?;
    let mut options = field_options(change, desired);
    if change.operation == Operation::Update {
        if change.sets("memberOf") {
            options.push("--append".into());
        }
        if !options.is_empty() {
            job.run("usermod", options, name);
        }
        return Ok(job);
    }
    options.push("--no-create-home".into());
    options.extend(desired.system.then(|| "--system".into()));
    let uid = match desired.uid() {
        Some(uid) => {
            job.require_free_id(Table::Users, uid, change, now);
            Some(uid)
        }
        None => now.choose_id(Table::Users, desired.system)?,
    };
    options.extend(uid.map(|uid| format!("--uid={uid}")));
    if desired.primary_group.is_none() {
        options.push(own_group(&mut job, name, uid, desired, now)?);
    }
    job.run("useradd", options, name);
    Ok(job)
}

/// Returns the option that gives a new user the group of its own name.
fn own_group(
    job: &mut Job,
    name: &str,
    uid: Option<u32>,
    desired: &User,
    now: &Snapshot<'_>,
) -> Result<String, Failure> {
    let existing = format!("--gid={name}");
    if names::group(name)?.is_some() {
        return Ok(existing);
    }
    let declared_gid = match declared(now.manifest, &Target::Group(name.into())) {
        Some(Desired::Group(group)) => group.gid(),
        _ => {
            job.forecast.notes.push(format!("with a new group {name}"));
            None
        }
    };
    let gid = match (declared_gid, uid) {
        (Some(gid), _) => Some(gid),
        (None, Some(uid)) => now.gid_beside(uid, desired.system)?,
        (None, None) => now.choose_id(Table::Groups, desired.system)?,
    };
    let Some(gid) = gid else { return Ok("--user-group".into()) };
    job.run("groupadd", vec![format!("--gid={gid}")], name);
    Ok(existing)
}

/// Only what differs: usermod refuses some options while the user has processes.
fn field_options(change: &Change<'_>, desired: &User) -> Vec<String> {
    let list = |groups: &BTreeSet<Account>| {
        Vec::from_iter(groups.iter().map(Account::to_string)).join(",")
    };
    let expiry = |locked| String::from(if locked { LONG_AGO } else { "" });
    let options = [
        ("primaryGroup", "--gid", desired.primary_group.as_ref().map(ToString::to_string)),
        ("groups", "--groups", desired.groups.as_ref().map(list)),
        ("memberOf", "--groups", desired.member_of.as_ref().map(list)),
        ("home", "-d", desired.home.as_ref().map(ToString::to_string)),
        ("shell", "--shell", desired.shell.as_ref().map(ToString::to_string)),
        ("comment", "--comment", desired.comment.clone()),
        ("locked", "--expiredate", desired.locked.map(expiry)),
    ];
    (options.into_iter())
        .filter(|(field, ..)| change.sets(field))
        .filter_map(|(_, option, value)| Some([option.into(), value?]))
        .flatten()
        .collect()
}

fn require_groups(job: &mut Job, desired: &User, now: &Snapshot<'_>) -> Result<(), Failure> {
    for group in desired.all_groups() {
        let (exists, makers) = match group {
            Account::Name(name) => {
                (names::group(name)?.is_some(), vec![Target::Group(name.clone())])
            }
            Account::Id(gid) => {
                let makers = now.declaring(Table::Groups, *gid).iter();
                (
                    Table::Groups.name_of(*gid)?.is_some(),
                    makers.map(|it| it.target.clone()).collect(),
                )
            }
        };
        if makers.iter().any(|maker| declared(now.manifest, maker).is_some_and(Desired::is_absent))
        {
            job.refuse(
                Failure::new(format!("the group {group} is declared absent"))
                    .help("change one of the two")
                    .always(),
            );
        } else if !exists {
            job.refuse(
                Failure::new(format!("there is no group {group}"))
                    .help(
                        "check the name, and add the Group or Package that creates the group to \
                         `requires`",
                    )
                    .until(Until::AnyChanges(makers), &[]),
            );
        }
    }
    Ok(())
}

fn remove(job: &mut Job, name: &str, now: &Snapshot<'_>) -> Result<(), Failure> {
    job.run("userdel", Vec::new(), name);
    let (Some(user), Some(group)) = (names::user(name)?, names::group(name)?) else {
        return Ok(());
    };
    let gid = group.gid.as_raw();
    // The conditions under which userdel takes the user's own group along.
    if group.gid == user.gid
        && group.mem.iter().all(|member| member == name)
        && now.local.users_with_primary_group(gid)? == [name]
        && local::user_groups_enabled()
    {
        if declared(now.manifest, &Target::Group(name.into())).is_some_and(|it| !it.is_absent()) {
            // userdel can't be told to leave it. `--force` accepts a group that is still there.
            job.run("groupadd", vec!["--force".into(), format!("--gid={gid}")], name);
        } else {
            job.forecast.notes.push(format!("its group {name} goes with it"));
        }
    }
    Ok(())
}
