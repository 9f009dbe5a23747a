//! Remembers the running `apply` of a Command or an extension, which goes on if datum is killed.
//! The next pass waits for it, so that two never run at once.

use std::fs;
use std::path::PathBuf;
use std::process::Child;
use std::time::Instant;

use crate::deadline::TICK;
use crate::failure::Failure;
use crate::options::Options;
use crate::provider::ApplyContext;

const FILE: &str = "command.pid";

/// The file that names a running process. It is removed when this is dropped.
pub(crate) struct Record(PathBuf);

impl Record {
    /// A process doesn't outlive a power cut, so the file needs no sync.
    pub(crate) fn of(child: &Child, options: &Options) -> Self {
        let path = options.state.join(FILE);
        let _ = identity(child.id()).map(|text| fs::write(&path, text));
        Self(path)
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// Tells a running process from every other that has had its id, in this boot or an earlier one.
fn identity(pid: u32) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = status.rsplit_once(") ")?.1.split(' ');
    let (state, start_time) = (fields.next()?, fields.nth(18)?);
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    (state != "Z").then(|| format!("{pid} {start_time} {boot}"))
}

/// Describes an `apply` that an earlier datum has left running.
pub(super) fn orphan(options: &Options) -> Option<String> {
    let recorded = fs::read_to_string(options.state.join(FILE)).ok()?;
    let pid = recorded.split(' ').next()?.parse().ok()?;
    (identity(pid)? == recorded).then(|| {
        format!("a Command or an extension of an earlier pass is still running (process {pid})")
    })
}

pub(crate) fn refuse_beside_orphan(options: &Options) -> Result<(), Failure> {
    let refusal = |why| {
        Err(Failure::new(why).help("wait for that process or end it, and then run datum again"))
    };
    orphan(options).map_or(Ok(()), refusal)
}

pub(super) fn wait_for_orphan(
    options: &Options,
    context: &dyn ApplyContext,
) -> Result<Option<String>, Failure> {
    let deadline = Instant::now() + options.action_timeout;
    while let Some(what) = orphan(options) {
        context.may_begin()?;
        if Instant::now() > deadline {
            return Ok(Some(what));
        }
        context.progress(&what);
        std::thread::sleep(TICK);
    }
    let was_recorded = fs::remove_file(options.state.join(FILE)).is_ok();
    Ok(was_recorded
        .then(|| "an earlier pass was interrupted while it ran a Command or an extension".into()))
}
