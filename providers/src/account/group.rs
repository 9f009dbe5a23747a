//! Observes a group, and works out the commands that change it.

use datum_manifests::{Group, Target, Value};

use super::ids::Snapshot;
use super::{Job, Names, Table, names};
use crate::failure::{Failure, Until, listed};
use crate::provider::{Change, Observation, Operation};

pub(super) fn observe(name: &str, names: &Names) -> Result<Observation, Failure> {
    Ok(match names.lookups.group(name)? {
        Some(group) => Observation::present().with("gid", Value::Number(group.gid.as_raw())),
        None => Observation::absent(),
    })
}

pub(super) fn job(
    change: &Change<'_>,
    desired: &Group,
    now: &Snapshot<'_>,
) -> Result<Job, Failure> {
    let (name, mut job) = (change.resource.target.name(), Job::default());
    match (change.operation, names::group(name)?) {
        (Operation::Create, None) => {
            let mut options = Vec::from_iter(desired.system.then(|| "--system".to_owned()));
            if let Some(gid) = desired.gid() {
                job.require_free_id(Table::Groups, gid, change, now);
                options.push(format!("--gid={gid}"));
            } else if let Some(gid) = now.choose_id(Table::Groups, desired.system)? {
                options.push(format!("--gid={gid}"));
            }
            job.run("groupadd", options, name);
        }
        (Operation::Remove, Some(group)) => remove(&mut job, name, group.gid.as_raw(), now)?,
        // A group has no field that is ever updated.
        _ => {}
    }
    Ok(job)
}

fn remove(job: &mut Job, name: &str, gid: u32, now: &Snapshot<'_>) -> Result<(), Failure> {
    let Snapshot { local, manifest, .. } = now;
    job.require_local(local, Table::Groups, name)?;
    let users = local.users_with_primary_group(gid)?;
    let staying: Vec<_> = (users.iter().map(|user| Target::User((*user).into())))
        .filter(|user| {
            !manifest.find(user).is_some_and(|it| it.desired.is_absent() && !it.is_only_observed)
        })
        .collect();
    if !staying.is_empty() {
        job.refuse(
            Failure::new(format!("{name} is the primary group of {}", listed(&staying)))
                .help("give those users another `primaryGroup` first, or declare them absent too")
                .until(Until::AnyChanges(staying), &[]),
        );
    }
    // Its users are going too, so it shouldn't matter which of them goes first.
    job.run("groupdel", Vec::from_iter((!users.is_empty()).then(|| "--force".to_owned())), name);
    Ok(())
}
