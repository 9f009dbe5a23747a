//! Who gets access to a path: to sensitive content, and to the paths that datum itself relies on.

use std::fs::File;

use datum_manifests::{Desired, Edit, Target, Value, Want};
use nix::unistd::getegid;

use super::found::Sort;
use super::job::{Job, Planner, Step};
use super::metadata::{self, Inherit};
use crate::account::Table;
use crate::failure::{Failure, Obstacle, Until};
use crate::provider::Observation;
use crate::trust::{acl_lets_others_write, check_trusted, is_trusted_group, is_trusted_user};

/// Makes an ACL on a file with sensitive content count as drift. Fixing it restarts nothing.
pub(super) fn observe_acl(file: &File, observation: &mut Observation) {
    if metadata::acl(file).is_some() {
        observation.fields.push(("acl", Value::text("present")));
        observation.implied.push(Want::new("acl", Value::text("none")));
    }
}

impl Planner<'_> {
    /// Settles the owner, group and mode of new sensitive content. What the manifest leaves open is
    /// taken from the old file only if no other user could have chosen it.
    pub(super) fn restrict_access(&self, job: &mut Job<'_>) -> Result<(), Obstacle> {
        let old = job.old.as_ref().filter(|old| old.sort() == Sort::File);
        if old.is_some_and(|old| metadata::acl(&old.file).is_some()) {
            job.notes.push("its ACL is removed, because the content is sensitive".into());
        }
        let is_shared = check_trusted(&job.directory.path, "directory").is_err();
        let Some(old) = old.map(|old| old.stat) else {
            return if is_shared { avoid_group_of_directory(job) } else { Ok(()) };
        };
        let (owner, group) = self.declared_by_file(job);
        let owner = job.metadata.uid.or(owner.filter(|&uid| uid == old.st_uid));
        job.metadata.gid = job.metadata.gid.or(group.filter(|&gid| gid == old.st_gid));
        let was_foreign = !is_trusted_user(old.st_uid);
        match owner {
            // The declared owner may read the content, and so may choose who else does.
            Some(owner) if was_foreign && owner == old.st_uid => {}
            None if was_foreign && is_shared => {
                return Err(undeclared(job, "owner", &format!("belongs to uid {}", old.st_uid)));
            }
            Some(_) if was_foreign => {
                job.metadata.inherit = Inherit::Nothing;
                job.metadata.gid.get_or_insert(getegid().as_raw());
                job.metadata.mode.get_or_insert(0o600);
            }
            // Another user can't make a file of ours, but can move or link one to this name.
            _ if is_shared => {
                job.metadata.inherit = Inherit::Nothing;
                let mode = *job.metadata.mode.get_or_insert(old.st_mode & 0o770);
                return avoid_group(job, old.st_gid, mode);
            }
            _ => {}
        }
        Ok(())
    }

    /// The owner and group that a File declares for this path. A Block has none of its own.
    fn declared_by_file(&self, job: &Job<'_>) -> (Option<u32>, Option<u32>) {
        let resource = self.manifest.find(&target_of(job));
        let Some(Desired::File(file)) = resource.map(|resource| &*resource.desired) else {
            return (None, None);
        };
        let id = |table, account: &Option<_>| self.names.id(table, account.as_ref()?).ok()?;
        (id(Table::Users, &file.owner), id(Table::Groups, &file.group))
    }

    /// Repeats the loader's protection of the agent, now that symlinks, accounts and the undeclared
    /// part of the path's access are known.
    pub(super) fn protect_agent(&self, job: &Job<'_>) -> Result<(), Obstacle> {
        let protection = &self.options.protection;
        let given_away = || {
            opens_to_others(job).then(|| protection.harm_of_giving_away(&job.real_path)).flatten()
        };
        let disabled = || {
            let read = || unit_text(job);
            let edit = match (job.step, job.inode.sort) {
                (Step::Adjust, _) => return None,
                (Step::Remove, _) => Edit::Remove,
                (Step::Write, Sort::Symlink) => Edit::Link(job.inode.link_to?),
                (Step::Write, _) => Edit::Write(&read),
            };
            protection.harm_to_unit(&job.real_path, edit)
        };
        let Some(harm) = given_away().or_else(disabled) else { return Ok(()) };
        Err(Failure::new(format!("this change to {} would {harm}", job.real_path.display()))
            .help("a manifest may not disable the agent or change what it trusts")
            .because_of("trust-anchor")
            .always())
    }
}

fn target_of(job: &Job<'_>) -> Target {
    Target::Path(job.inode.path.to_string_lossy().into())
}

/// A setgid directory gives its own group to a new file.
fn avoid_group_of_directory(job: &mut Job<'_>) -> Result<(), Obstacle> {
    let directory = nix::sys::stat::fstat(&job.directory.fd)
        .map_err(|errno| job.inode.failed("look at", errno))?;
    if directory.st_mode & 0o2000 == 0 {
        return Ok(());
    }
    avoid_group(job, directory.st_gid, job.metadata.mode.unwrap_or(0o600))
}

/// Keeps an undeclared group from passing to sensitive content. If the mode gives that group
/// access, a service may depend on it, so the manifest has to say which group is meant.
fn avoid_group(job: &mut Job<'_>, gid: u32, mode: u32) -> Result<(), Obstacle> {
    let own_gid = getegid().as_raw();
    if job.metadata.gid.is_some() || gid == own_gid {
        return Ok(());
    }
    if mode & 0o070 != 0 {
        return Err(undeclared(job, "group", &format!("would be open to gid {gid}")));
    }
    job.metadata.gid = Some(own_gid);
    Ok(())
}

fn undeclared(job: &Job<'_>, field: &str, fact: &str) -> Obstacle {
    let path = job.inode.path.display();
    Failure::new(format!(
        "{path} is to hold sensitive content, but it {fact}, and another user could have arranged that"
    ))
    .help(format!("declare its `{field}`; for a Block, require a File with no content that does"))
    .because_of("unsafe-mode")
    .until(Until::AnyChanges(vec![target_of(job)]), &[])
}

/// Whether the job lets another user write to a path that this user couldn't write to before.
fn opens_to_others(job: &Job<'_>) -> bool {
    if job.step == Step::Remove || job.inode.sort == Sort::Symlink {
        return false;
    }
    let old = job.old.as_ref().filter(|old| old.sort() == job.inode.sort);
    let (old_uid, old_gid, old_mode) = match old {
        Some(old) => (old.stat.st_uid, old.stat.st_gid, old.stat.st_mode),
        None => (0, group_of_new_entry(job), 0),
    };
    let (uid, gid) = (job.metadata.uid.unwrap_or(old_uid), job.metadata.gid.unwrap_or(old_gid));
    let mode = job.metadata.mode.unwrap_or(old_mode);
    let added = mode & !old_mode;
    let has_open_acl = || {
        old.and_then(|old| metadata::acl(&old.file)).is_some_and(|it| acl_lets_others_write(&it))
    };
    let loses_sticky_bit = old_mode & !mode & 0o1000 != 0;
    (uid != old_uid && !is_trusted_user(uid))
        || (added & 0o002 != 0 && !datum_manifests::Protection::is_shared(&job.real_path, mode))
        || (mode & 0o002 != 0 && loses_sticky_bit)
        || (mode & 0o020 != 0 && gid != old_gid && !is_trusted_group(gid))
        || (added & 0o020 != 0 && (!is_trusted_group(gid) || has_open_acl()))
}

fn group_of_new_entry(job: &Job<'_>) -> u32 {
    let setgid =
        nix::sys::stat::fstat(&job.directory.fd).ok().filter(|it| it.st_mode & 0o2000 != 0);
    setgid.map_or(getegid().as_raw(), |directory| directory.st_gid)
}

/// The text that the job writes, unless it is yet to be downloaded or is too large.
fn unit_text(job: &Job<'_>) -> Option<Vec<u8>> {
    match (&job.secret, job.inode.content) {
        (Some(secret), _) => Some(secret.bytes().into()),
        (None, None) => Some(Vec::new()),
        (None, Some(content)) => Edit::text_of(content),
    }
}
