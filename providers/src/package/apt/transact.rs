//! Runs apt-get and dpkg, and finishes a transaction of datum's that was interrupted.

use std::path::PathBuf;
use std::process::Command;

use serde::Serialize;

use super::dpkg::{self, Database};
use super::index::EXACT;
use crate::failure::Failure;
use crate::options::Options;
use crate::package::batch::Batch;
use crate::package::transaction::{self, Exit};
use crate::record::{self, Format};

/// With these options dpkg asks no question, and keeps a configuration file that already exists.
const KEEP_CONFIG: [&str; 2] = ["--force-confdef", "--force-confold"];

/// A record that exists while a transaction of datum's may be unfinished.
#[derive(Serialize)]
struct Marker {
    format: Format,
}

pub(super) fn marker(options: &Options) -> PathBuf {
    options.state.join("dpkg-running.json")
}

/// Runs dpkg or apt-get, and leaves the marker in place if dpkg is interrupted.
pub(super) fn run(command: &mut Command, batch: &Batch<'_>) -> Result<Exit, Failure> {
    // The marker must not claim a transaction that never begins.
    batch.may_begin()?;
    record::write(&marker(batch.options), &Marker { format: Format })?;
    let exit = batch.run(command)?;
    if !dpkg::was_interrupted() {
        record::remove(&marker(batch.options))?;
    }
    Ok(exit)
}

/// Finishes datum's own interrupted transaction, and returns whether there was one.
pub(super) fn finish_interrupted(locks: &[&str], batch: &Batch<'_>) -> Result<bool, Failure> {
    let (options, timeout) = (batch.options, batch.options.action_timeout);
    if !marker(options).exists() || transaction::in_progress(locks, options).is_some() {
        return Ok(false);
    }
    if !dpkg::was_interrupted() && !Database::read(timeout)?.has_unfinished() {
        return record::remove(&marker(options)).map(|()| false);
    }
    let mut configure = noninteractive("dpkg", options);
    let mut exit = run(configure.args(KEEP_CONFIG).args(["--configure", "--pending"]), batch)?;
    let half_installed = Database::read(timeout)?.half_installed();
    if !half_installed.is_empty() {
        let mut install = install_command(options);
        exit = run(install.args(["--reinstall", "--no-remove", "--"]).args(half_installed), batch)?;
    }
    match exit {
        Exit::Succeeded => Ok(true),
        Exit::Failed(output) => {
            let help =
                "run `dpkg --configure -a` and `apt-get -f install`, and fix what they report";
            let failure = Failure::new("can't finish a package transaction that was interrupted");
            Err(failure.quote(&output).help(help))
        }
    }
}

pub(super) fn noninteractive(program: &str, options: &Options) -> Command {
    let mut command = transaction::detached(program, options);
    command.envs([
        ("DEBIAN_FRONTEND", "noninteractive"),
        ("APT_LISTCHANGES_FRONTEND", "none"),
        ("APT_LISTBUGS_FRONTEND", "none"),
        ("UCF_FORCE_CONFFOLD", "1"),
        // needrestart would restart services in the middle of a pass, and datum itself with them.
        ("NEEDRESTART_SUSPEND", "1"),
    ]);
    command
}

pub(super) fn install_command(options: &Options) -> Command {
    // Another program may take the lock after datum has seen that it is free.
    let lock_timeout = format!("-oDPkg::Lock::Timeout={}", options.action_timeout.as_secs());
    let mut apt = noninteractive("apt-get", options);
    apt.args(["install", "--yes", "--quiet", "-oDpkg::Use-Pty=0", &lock_timeout]).args(EXACT);
    apt.args(KEEP_CONFIG.map(|option| format!("-oDpkg::Options::={option}")));
    apt
}
