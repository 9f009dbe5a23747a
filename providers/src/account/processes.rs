//! Finds and ends the processes of a user.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, Uid, User};

use super::local::Local;
use crate::command;
use crate::deadline::TICK;
use crate::failure::{Failure, listed};
use crate::provider::ApplyContext;
use crate::support::is_in_a_chroot;

/// A process has this long to end by itself, and then as long again to be killed.
const GRACE: Duration = Duration::from_secs(5);

/// A container's processes are left out, because the same number is another user there. So are
/// the processes outside a chroot that datum runs in.
pub(super) fn of(uid: Uid) -> Vec<Pid> {
    let namespace = |process: &str| fs::read_link(format!("/proc/{process}/ns/pid")).ok();
    let (ours, uid) = (namespace("self"), uid.to_string());
    let root = |process: &str| {
        fs::metadata(format!("/proc/{process}/root")).ok().map(|it| (it.dev(), it.ino()))
    };
    let own_root = is_in_a_chroot().then(|| root("self"));
    let is_theirs = |process: &String| {
        let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
        let field =
            |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
        field("Uid:").split_whitespace().take(3).any(|it| it == uid)
            && !field("State:").contains("zombie")
            && namespace(process) == ours
            && own_root.is_none_or(|own| root(process) == own)
    };
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    names.filter(is_theirs).filter_map(|name| name.parse().ok().map(Pid::from_raw)).collect()
}

/// Processes go by number, so those of a user who shares it can't be told apart.
pub(super) fn check_ending(user: &User) -> Result<(), Failure> {
    let local = Local::default();
    let others = local.users_with_uid(user.uid.as_raw())?.into_iter().filter(|it| *it != user.name);
    match listed(others) {
        others if others.is_empty() && !user.uid.is_root() => Ok(()),
        others => {
            Err(Failure::new(format!("the uid {} is root's, or is shared: {others}", user.uid))
                .help("leave `endProcesses` out"))
        }
    }
}

pub(super) fn end(user: &User, pass: &dyn ApplyContext) -> Result<(), Failure> {
    if of(user.uid).is_empty() {
        return Ok(());
    }
    // logind would start a lingering user's manager again. It fails for a user without a session.
    for verb in ["disable-linger", "terminate-user"].into_iter().filter(|_| !is_in_a_chroot()) {
        let _ = command::run(command::program("loginctl").args([verb, "--", &user.name]), GRACE);
    }
    let (started, mut asked) = (Instant::now(), Vec::new());
    loop {
        let left = of(user.uid);
        if left.is_empty() {
            return Ok(());
        }
        if started.elapsed() > 2 * GRACE {
            return Err(Failure::new(format!(
                "{} still has the processes {}",
                user.name,
                listed(left)
            ))
            .help(
                "if a service starts the processes again, declare that Service as stopped, and add \
                 it to `requires`",
            ));
        }
        pass.may_begin()?;
        for process in left {
            // It may have just ended.
            if started.elapsed() > GRACE {
                let _ = kill(process, Signal::SIGKILL);
            } else if !asked.contains(&process) {
                let _ = kill(process, Signal::SIGTERM);
                asked.push(process);
            }
        }
        std::thread::sleep(TICK);
    }
}
