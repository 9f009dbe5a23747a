//! Makes changes in rounds that share their syncs: stage and keep, sync, rename, sync the
//! directories.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use datum_manifests::Content;
use nix::errno::Errno;
use nix::fcntl::{self, OFlag, RenameFlags};
use nix::sys::stat::{self, Mode};
use nix::unistd::{self, UnlinkatFlags};
use rayon::prelude::*;

use super::found::{self, Found, Sort};
use super::job::{Job, Planner, Step, Task};

use super::staging::{Staged, Staging};
use crate::failure::{Failure, clear};
use crate::provider::{Displaced, Outcome, Pass};
use crate::validator::{self, Subject};

/// Each member of a round holds up to three descriptors, and a process often has only 1024.
const ROUND: usize = 128;

pub(super) fn apply(tasks: &[Task<'_>], mut planner: Planner<'_>, pass: &dyn Pass) -> Vec<Outcome> {
    if let Err(interruption) = pass.may_begin() {
        return vec![Err(interruption.into()); tasks.len()];
    }
    let state = &planner.options.state;
    let writes = tasks.iter().filter(|task| !task.inode.absent);
    let directories: BTreeSet<_> = writes.map(|task| task.inode.directory()).collect();
    let directories = directories.into_iter().map(Into::into).collect();
    let staging = Staging::begin(state, directories);
    let mut outcomes = Vec::with_capacity(tasks.len());
    let mut round = Vec::new();
    for &task in tasks {
        let mut job = planner.job(task);
        // What it lacks may be a directory that is staged in this very round.
        if round.len() == ROUND || (job.is_err() && round.iter().any(Result::is_ok)) {
            outcomes.extend(run(std::mem::take(&mut round), staging.as_ref(), &planner, pass));
            pass.progress(&format!("{} of {}", outcomes.len(), tasks.len()));
            if let Err(interruption) = pass.may_begin() {
                outcomes.resize(tasks.len(), Err(interruption.into()));
                break;
            }
            job = planner.job(task);
        }
        round.push(job.map_err(|obstacles| {
            clear(obstacles).err().unwrap_or_else(|| Failure::new("refused"))
        }));
    }
    outcomes.extend(run(round, staging.as_ref(), &planner, pass));
    if let Ok(staging) = staging {
        staging.end(state);
    }
    outcomes
}

struct Ready<'a> {
    job: Job<'a>,
    staged: Option<Staged>,
}

fn run(
    jobs: Vec<Result<Job<'_>, Failure>>,
    staging: Result<&Staging, &Failure>,
    Planner { sensitive, options, .. }: &Planner<'_>,
    pass: &dyn Pass,
) -> Vec<Outcome> {
    let secretive =
        jobs.iter().flatten().filter(|job| job.inode.sensitive && job.step != Step::Remove);
    let remembered =
        sensitive.update(|paths| paths.extend(secretive.map(|job| job.real_path.clone())));
    let mut round: Vec<Result<Ready<'_>, Failure>> = (jobs.into_par_iter().enumerate())
        .map(|(index, job)| {
            let job = job?;
            // Without the record there is no telling whether old content may be kept, or must be.
            if job.inode.sensitive || (job.old.is_some() && !sensitive.is_known()) {
                remembered.clone()?;
            }
            let mut staged = None;
            if job.step == Step::Write {
                if is_slow(&job) {
                    pass.may_begin()?;
                }
                let name = staging.map_err(Clone::clone)?.name(index);
                let new = Staged::create(&job, name, options, pass)?;
                if let Some(validator) = job.validator() {
                    let (copy, path) = (&job.directory.path.join(&new.name), job.inode.path);
                    let subject = Subject::Staged { copy, path, is_sensitive: job.inode.sensitive };
                    validator::check(validator, subject, options.action_timeout)?;
                }
                staged = Some(new);
            }
            // A backup that was cut short by a stop is no fault of the resource.
            keep(&job, pass).map_err(|failure| match pass.is_stopping() {
                true => pass.may_begin().err().map_or(failure, Failure::from),
                false => failure,
            })?;
            Ok(Ready { job, staged })
        })
        .collect();
    let kept = pass.sync_kept();
    round.par_iter_mut().for_each(|member| {
        advance(member, |Ready { job, staged }| {
            if job.keep {
                kept.clone()?;
            }
            staged
                .as_ref()
                .map_or(Ok(()), Staged::sync)
                .map_err(|error| job.inode.failed("write", error))
        });
    });
    round.iter_mut().for_each(|member| advance(member, commit));
    let mut synced = HashMap::new();
    for member in &mut round {
        advance(member, |Ready { job, .. }| {
            let sync =
                || job.directory.reopen().map_err(io::Error::from).and_then(|it| it.sync_all());
            let result = synced.entry(Arc::as_ptr(&job.directory)).or_insert_with(|| {
                sync().map_err(|error| {
                    Failure::io(format!("sync {}", job.directory.path.display()), error)
                })
            });
            result.clone()
        });
    }
    let replaced = round.iter().flatten().map(|ready| &ready.job);
    let replaced = replaced.filter(|job| {
        job.step == Step::Remove || (job.step == Step::Write && !job.inode.sensitive)
    });
    // A path that is remembered too long is merely shown less.
    let _ = sensitive.update(|paths| replaced.for_each(|job| _ = paths.remove(&job.real_path)));
    round.into_iter().map(|member| member.map(|ready| ready.job.notes)).collect()
}

/// Whether staging it takes long enough to be an action of its own, and not just part of a round.
fn is_slow(job: &Job<'_>) -> bool {
    let is_long = |content: &Content| content.fetch().is_some() || content.size() > 1 << 20;
    job.validator().is_some() || job.inode.content.is_some_and(is_long)
}

/// A reader that fails once datum has been told to stop, unless a rollback has to finish.
struct UntilStopped<'a, R> {
    reader: R,
    pass: &'a dyn Pass,
}

impl<R: Read> Read for UntilStopped<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.pass.is_stopping() {
            self.pass.may_begin().map_err(io::Error::other)?;
        }
        self.reader.read(buffer)
    }
}

/// Takes a step for a member that hasn't failed yet. Failing drops what it had staged.
fn advance<T>(member: &mut Result<T, Failure>, step: impl FnOnce(&mut T) -> Result<(), Failure>) {
    if let Ok(ready) = member
        && let Err(failure) = step(ready)
    {
        *member = Err(failure);
    }
}

fn keep(job: &Job<'_>, pass: &dyn Pass) -> Result<(), Failure> {
    let Some(old) = job.old.as_ref().filter(|_| job.keep) else { return Ok(()) };
    let is_symlink = old.sort() == Sort::Symlink;
    let link = is_symlink
        .then(|| old.link_target())
        .transpose()
        .map_err(|it| job.inode.failed("read", it))?;
    let content: &mut dyn Read = match &link {
        Some(target) => &mut target.as_bytes(),
        None => &mut UntilStopped { reader: (&old.file).take(old.size()), pass },
    };
    let (uid, gid, mode) = (old.stat.st_uid, old.stat.st_gid, old.stat.st_mode & 0o7777);
    pass.keep(Displaced { path: job.inode.path, uid, gid, mode, is_symlink, content })
}

fn commit(Ready { job, staged }: &mut Ready<'_>) -> Result<(), Failure> {
    let (directory, name) = (&job.directory, job.inode.name());
    if let Some(old) = job.old.as_ref().filter(|_| job.step != Step::Adjust) {
        // What was kept must be what is lost.
        let now =
            found::look(directory, name).map_err(|errno| job.inode.failed("look at", errno))?;
        if old.sort() != Sort::Directory && !now.is_some_and(|now| old.is_still(&now)) {
            return Err(job.inode.busy());
        }
    }
    match (staged, &job.old) {
        (Some(staged), old) => match rename(job, staged) {
            Ok(()) => staged.live = true,
            Err(Errno::EEXIST) => return Err(job.inode.busy()),
            Err(Errno::EBUSY) if job.inode.sort == Sort::File && old.is_some() => {
                write_in_place(job, staged).map_err(|error| job.inode.failed("write", error))?;
                job.notes.push("written in place, since it is a mount point".into());
            }
            Err(errno) => return Err(job.inode.failed("replace", errno)),
        },
        (None, Some(old)) if job.step == Step::Adjust => {
            let sync = || if old.sort() == Sort::Symlink { Ok(()) } else { old.file.sync_all() };
            (job.metadata.set_on(old, None).and_then(|()| sync()))
                .map_err(|error| job.inode.failed("set the owner or mode of", error))?;
        }
        (None, Some(old)) => {
            let flag = if old.sort() == Sort::Directory {
                UnlinkatFlags::RemoveDir
            } else {
                UnlinkatFlags::NoRemoveDir
            };
            unistd::unlinkat(&directory.fd, name, flag)
                .map_err(|errno| job.inode.failed("remove", errno))?;
        }
        (None, None) => {}
    }
    Ok(())
}

fn rename(job: &Job<'_>, staged: &Staged) -> nix::Result<()> {
    let (fd, from, to) = (&job.directory.fd, &*staged.name, job.inode.name());
    if job.old.is_none() {
        match fcntl::renameat2(fd, from, fd, to, RenameFlags::RENAME_NOREPLACE) {
            // NFS and some others don't have the flag.
            Err(Errno::EINVAL) => {}
            other => return other,
        }
    }
    fcntl::renameat(fd, from, fd, to)
}

/// The one write that isn't atomic: nothing can be renamed over a mount point.
fn write_in_place(job: &Job<'_>, staged: &Staged) -> io::Result<()> {
    let flags = OFlag::O_WRONLY | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
    let file =
        File::from(fcntl::openat(&job.directory.fd, job.inode.name(), flags, Mode::empty())?);
    let target = Found { stat: stat::fstat(&file)?, file };
    let (Some(new), true) =
        (&staged.inode, job.old.as_ref().is_some_and(|old| old.is_still(&target.stat)))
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
    // Before as well as after, so that the new content is never under the old mode.
    job.metadata.set_on(&target, None)?;
    (&new.file).rewind()?;
    let size = io::copy(&mut &new.file, &mut &target.file)?;
    target.file.set_len(size)?;
    job.metadata.set_on(&target, None)?;
    target.file.sync_all()
}
