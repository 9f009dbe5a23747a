//! Changes paths atomically. The changes of one round share their syncs: all are staged and backed
//! up, then synced, then renamed into place, and then their directories are synced.

mod access;
pub(super) mod action;
pub(super) mod download;
pub(super) mod plan;
pub(super) mod staging;

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use datum_manifests::{Check, Content};
use nix::errno::Errno;
use nix::fcntl::{self, OFlag, RenameFlags};
use nix::sys::stat::{self, Mode};
use nix::unistd::{self, UnlinkatFlags};
use rayon::prelude::*;

use self::action::{Action, Request, Step};
use self::plan::Planner;
use self::staging::Staged;
use crate::failure::{Failure, Obstacle, clear};
use crate::fs::path::entry::{self, FileType, OpenEntry};
use crate::fs::spec::PathSpec;
use crate::options::Options;
use crate::provider::{ApplyContext, Displaced, Outcome};
use crate::selinux::Labeller;
use crate::validator::{self, Subject};

/// Each member of a round holds up to three descriptors, and a process often has only 1024.
const ROUND: usize = 128;
const SMALL_REPAIR_BYTES: u64 = 64 << 10;

pub(crate) fn apply(
    requests: &[Request<'_>],
    mut planner: Planner<'_>,
    pass: &dyn ApplyContext,
) -> Vec<Outcome> {
    if let Err(interruption) = pass.may_begin() {
        return vec![Err(interruption.into()); requests.len()];
    }
    let writes = requests.iter().filter(|request| !request.spec.absent);
    let directories: BTreeSet<_> = writes.map(|request| request.spec.directory()).collect();
    // The record is JSON, so it can't name a directory of a tree whose name isn't UTF-8.
    let directories = directories.into_iter().filter_map(Path::to_str).map(Into::into).collect();
    let log = planner.staging;
    let staging = LazyLock::new(|| log.begin(directories));
    let staged_name = |index| staging.as_ref().map(|it| it.name(index)).map_err(Clone::clone);
    let mut outcomes = Vec::with_capacity(requests.len());
    let mut round = Vec::new();
    for &request in requests {
        let mut action = planner.plan(request);
        // A request may fail only because its directory is staged in this round, so the round ends
        // first.
        if round.len() == ROUND || (action.is_err() && round.iter().any(Result::is_ok)) {
            outcomes.extend(run(std::mem::take(&mut round), &staged_name, &planner, pass));
            pass.progress(&format!("{} of {}", outcomes.len(), requests.len()));
            if let Err(interruption) = pass.may_begin() {
                outcomes.resize(requests.len(), Err(interruption.into()));
                break;
            }
            action = planner.plan(request);
        }
        round.push(action.map_err(first_failure));
    }
    outcomes.extend(run(round, &staged_name, &planner, pass));
    outcomes
}

pub(crate) fn apply_one(
    request: Request<'_>,
    planner: Planner<'_>,
    pass: &dyn ApplyContext,
) -> Outcome {
    let notes = apply(&[request], planner, pass).into_iter().collect::<Result<Vec<_>, _>>()?;
    Ok(notes.concat())
}

/// Checks a request as [`apply`] would, and has each validator check a staged copy of its content.
/// The path itself is left as it is.
pub(crate) fn rehearse(
    request: Request<'_>,
    validators: &[Check<'_>],
    mut planner: Planner<'_>,
    pass: &dyn ApplyContext,
) -> Result<(), Failure> {
    let (action, options) = (planner.plan(request).map_err(first_failure)?, planner.options);
    if validators.is_empty() {
        return Ok(());
    }
    validators.iter().try_for_each(|&it| validator::require(it)).map_err(|it| it.failure)?;
    let staging = planner.staging.begin([action.spec.directory().into()].into())?;
    let staged = Staged::create(&action, staging.name(0), &Labeller::current(), options, pass)?;
    validators.iter().try_for_each(|&validator| validate(&action, &staged, validator, options))
}

fn validate(
    action: &Action<'_>,
    staged: &Staged,
    validator: Check<'_>,
    options: &Options,
) -> Result<(), Failure> {
    let (copy, path) = (&action.directory.path.join(&staged.name), action.spec.path);
    let subject = Subject::Staged { copy, path, is_sensitive: action.spec.sensitive };
    validator::check(validator, subject, options.action_timeout)
}

fn first_failure(obstacles: Vec<Obstacle>) -> Failure {
    clear(obstacles).err().unwrap_or_else(|| Failure::new("refused"))
}

/// An action whose new entry has been staged, and whose old content has been backed up.
struct Ready<'a> {
    action: Action<'a>,
    staged: Option<Staged>,
}

fn run(
    actions: Vec<Result<Action<'_>, Failure>>,
    staged_name: &(dyn Fn(usize) -> Result<OsString, Failure> + Sync),
    Planner { sensitive, options, .. }: &Planner<'_>,
    pass: &dyn ApplyContext,
) -> Vec<Outcome> {
    let with_secrets = actions
        .iter()
        .flatten()
        .filter(|action| action.spec.sensitive && action.step != Step::Remove);
    let remembered =
        sensitive.add(with_secrets.map(|it| (it.real_path.clone(), it.spec.secrecy(options))));
    let labeller = Labeller::current();
    let stage = |index, action: &Action<'_>| {
        if action.step != Step::Write {
            return Ok(None);
        }
        if is_slow(action) {
            pass.may_begin()?;
        }
        let new = Staged::create(action, staged_name(index)?, &labeller, options, pass)?;
        action.validator().map_or(Ok(()), |it| validate(action, &new, it, options))?;
        Ok(Some(new))
    };
    let is_small_repair = matches!(&actions[..], [Ok(only)] if is_small_repair(only));
    let mut round: Vec<Result<Ready<'_>, Failure>> = (actions.into_par_iter().enumerate())
        .map(|(index, action)| {
            let action = action?;
            // Without the record of sensitive paths, datum can't tell whether old content may be
            // backed up.
            if action.spec.sensitive || (action.old.is_some() && !sensitive.is_known()) {
                remembered.clone()?;
            }
            let staged = if is_small_repair {
                let (staged, kept) = rayon::join(
                    || stage(index, &action).and_then(|it| sync(&action, it.as_ref()).map(|()| it)),
                    || keep(&action, pass).and_then(|()| pass.sync_kept()),
                );
                staged.and_then(|staged| kept.map(|()| staged))?
            } else {
                stage(index, &action).and_then(|staged| keep(&action, pass).map(|()| staged))?
            };
            Ok(Ready { action, staged })
        })
        .collect();
    if !is_small_repair {
        sync_round(&mut round, pass);
    }
    round.iter_mut().for_each(|member| advance(member, commit));
    let mut synced = HashMap::new();
    for member in &mut round {
        advance(member, |Ready { action, .. }| {
            let sync =
                || action.directory.reopen().map_err(io::Error::from).and_then(|it| it.sync_all());
            let result = synced.entry(Arc::as_ptr(&action.directory)).or_insert_with(|| {
                sync().map_err(|error| Failure::io_at("sync", &action.directory.path, error))
            });
            result.clone()
        });
    }
    let replaced = round.iter().flatten().map(|ready| &ready.action);
    let replaced = replaced.filter(|action| {
        action.step == Step::Remove || (action.step == Step::Write && !action.spec.sensitive)
    });
    // This error is harmless: a path that stays marked as sensitive only has its content hidden.
    let _ =
        sensitive.update(|paths| replaced.for_each(|action| _ = paths.remove(&action.real_path)));
    round.into_iter().map(|member| member.map(|ready| ready.action.notes)).collect()
}

/// Whether a lone action backs up the old content while it stages the new, which spares it two of
/// five syncs in a row. Other actions stage first. If their staging failed, a needless backup could
/// push older backups out, or take the space that the next file needs.
fn is_small_repair(action: &Action<'_>) -> bool {
    action.keep
        && !is_slow(action)
        && action.old.as_ref().is_some_and(|old| old.size() <= SMALL_REPAIR_BYTES)
}

fn sync_round(round: &mut [Result<Ready<'_>, Failure>], pass: &dyn ApplyContext) {
    let needs_backup =
        |member: &Result<Ready<'_>, _>| member.as_ref().is_ok_and(|it| it.action.keep);
    let has_backups = round.iter().any(needs_backup);
    // Syncs that run at the same time can share one commit of the filesystem's journal.
    let sync_staged = |ready: &mut Ready<'_>| sync(&ready.action, ready.staged.as_ref());
    let mut sync_all = || round.par_iter_mut().for_each(|member| advance(member, sync_staged));
    if !has_backups {
        sync_all();
    } else if let (Err(failure), ()) = rayon::join(|| pass.sync_kept(), sync_all) {
        let backed_up = round.iter_mut().filter(|member| needs_backup(member));
        backed_up.for_each(|member| *member = Err(failure.clone()));
    }
}

fn sync(action: &Action<'_>, staged: Option<&Staged>) -> Result<(), Failure> {
    staged.map_or(Ok(()), Staged::sync).map_err(|error| action.spec.failed("write", error))
}

/// Whether staging takes so long that the pass is asked again whether it may begin.
fn is_slow(action: &Action<'_>) -> bool {
    let is_long = |content: &Content| content.fetch().is_some() || content.size() > 1 << 20;
    action.validator().is_some() || action.spec.content.is_some_and(is_long)
}

/// A reader that fails once datum has been told to stop, unless a rollback has to finish.
pub(super) struct UntilStopped<'a, R> {
    pub(super) reader: R,
    pub(super) pass: Option<&'a dyn ApplyContext>,
}

impl<R: Read> Read for UntilStopped<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(pass) = self.pass.filter(|pass| pass.is_stopping()) {
            pass.may_begin().map_err(io::Error::other)?;
        }
        self.reader.read(buffer)
    }
}

/// Runs `step` for a member that hasn't failed yet. A failure removes the member's staged entry.
fn advance<T>(member: &mut Result<T, Failure>, step: impl FnOnce(&mut T) -> Result<(), Failure>) {
    if let Ok(ready) = member
        && let Err(failure) = step(ready)
    {
        *member = Err(failure);
    }
}

fn keep(action: &Action<'_>, pass: &dyn ApplyContext) -> Result<(), Failure> {
    let old = action.old.as_ref().filter(|_| action.keep);
    let kept = old.map_or(Ok(()), |old| back_up(old, &action.spec, pass));
    // A backup that was cut short by a stop is no fault of the resource.
    kept.map_err(|failure| match pass.is_stopping() {
        true => pass.may_begin().err().map_or(failure, Failure::from),
        false => failure,
    })
}

pub(super) fn back_up(
    old: &OpenEntry,
    spec: &PathSpec<'_>,
    pass: &dyn ApplyContext,
) -> Result<(), Failure> {
    let is_symlink = old.file_type() == FileType::Symlink;
    let link =
        is_symlink.then(|| old.link_target()).transpose().map_err(|it| spec.failed("read", it))?;
    let content: &mut dyn Read = match &link {
        Some(target) => &mut target.as_bytes(),
        None => &mut UntilStopped { reader: (&old.file).take(old.size()), pass: Some(pass) },
    };
    let (uid, gid, mode) = (old.stat.st_uid, old.stat.st_gid, old.stat.st_mode & 0o7777);
    pass.keep(Displaced { path: spec.path, uid, gid, mode, is_symlink, content })
}

fn commit(Ready { action, staged }: &mut Ready<'_>) -> Result<(), Failure> {
    let (directory, name) = (&action.directory, action.spec.name());
    if let Some(old) = action.old.as_ref().filter(|_| action.step != Step::Adjust) {
        // If the file has changed since its backup, replacing it would lose someone's write.
        let now =
            entry::stat(directory, name).map_err(|errno| action.spec.failed("look at", errno))?;
        if old.file_type() != FileType::Directory && !now.is_some_and(|now| old.is_unchanged(&now))
        {
            return Err(action.spec.changed_meanwhile());
        }
    }
    match (staged, &action.old) {
        (Some(staged), old) => match rename(action, staged) {
            Ok(()) => staged.live = true,
            Err(Errno::EEXIST) => return Err(action.spec.changed_meanwhile()),
            Err(Errno::EBUSY) if action.spec.file_type == FileType::File && old.is_some() => {
                write_in_place(action, staged)
                    .map_err(|error| action.spec.failed("write", error))?;
                action.notes.push("written in place, since it is a mount point".into());
            }
            Err(errno) => return Err(action.spec.failed("replace", errno)),
        },
        (None, Some(old)) if action.step == Step::Adjust => {
            let sync =
                || if old.file_type() == FileType::Symlink { Ok(()) } else { old.file.sync_all() };
            (action.metadata.set_on(old, None).and_then(|()| sync()))
                .map_err(|error| action.spec.failed("set the owner or mode of", error))?;
        }
        (None, Some(old)) => {
            let flag = if old.file_type() == FileType::Directory {
                UnlinkatFlags::RemoveDir
            } else {
                UnlinkatFlags::NoRemoveDir
            };
            unistd::unlinkat(&directory.fd, name, flag)
                .map_err(|errno| action.spec.failed("remove", errno))?;
        }
        (None, None) => {}
    }
    Ok(())
}

fn rename(action: &Action<'_>, staged: &Staged) -> nix::Result<()> {
    let (fd, from, to) = (&action.directory.fd, &*staged.name, action.spec.name());
    if action.old.is_none() {
        match fcntl::renameat2(fd, from, fd, to, RenameFlags::RENAME_NOREPLACE) {
            // NFS and some other filesystems don't support this flag.
            Err(Errno::EINVAL) => {}
            other => return other,
        }
    }
    fcntl::renameat(fd, from, fd, to)
}

/// Overwrites a file that is a mount point. This isn't atomic, but a rename can't replace one.
fn write_in_place(action: &Action<'_>, staged: &Staged) -> io::Result<()> {
    let flags = OFlag::O_WRONLY | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
    let file =
        File::from(fcntl::openat(&action.directory.fd, action.spec.name(), flags, Mode::empty())?);
    let target = OpenEntry { stat: stat::fstat(&file)?, file };
    let (Some(new), true) =
        (&staged.entry, action.old.as_ref().is_some_and(|old| old.is_unchanged(&target.stat)))
    else {
        return Err(io::Error::other("it was replaced just now; run again"));
    };
    // Claiming the space first makes a full disk fail before the old content is touched.
    if let Ok(size @ 1..) = i64::try_from(new.file.metadata()?.len()) {
        match fcntl::fallocate(&target.file, fcntl::FallocateFlags::FALLOC_FL_KEEP_SIZE, 0, size) {
            Err(Errno::EOPNOTSUPP) => {}
            other => other?,
        }
    }
    // The metadata is set before the write too, so that the new content never has the old mode.
    action.metadata.set_on(&target, None)?;
    (&new.file).rewind()?;
    let size = io::copy(&mut &new.file, &mut &target.file)?;
    target.file.set_len(size)?;
    action.metadata.set_on(&target, None)?;
    target.file.sync_all()
}
