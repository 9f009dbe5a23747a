//! What the packages have to say about a reboot: whether they ask for one, and whether one would
//! cut a transaction short.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use nix::unistd::{SysconfVar, sysconf};

use super::dnf::Dnf;
use super::manager::PackageManager;
use crate::command;
use crate::failure::Failure;
use crate::options::Options;
use crate::os_release::Family;
use crate::service::systemd_runs_here;

const FLAG: &str = "/run/reboot-required";
/// Red Hat's family has no flag. It advises a reboot when one of these was installed since the boot.
const CORE_RPMS: [&str; 11] = [
    "dbus",
    "dbus-broker",
    "dbus-daemon",
    "glibc",
    "kernel",
    "kernel-core",
    "kernel-rt",
    "kernel-uek",
    "linux-firmware",
    "microcode_ctl",
    "systemd",
];

/// The reasons for a reboot, each with a mark. A reason that comes back with the same mark after a
/// reboot was not cured by that reboot.
pub type Signals = BTreeMap<String, String>;

/// Returns the distribution's own reasons for a reboot.
pub fn signals(timeout: Duration) -> Result<Signals, Failure> {
    let mut signals = match Family::of_this_host() {
        Ok(Family::RedHat) if systemd_runs_here() => core_rpms_since_boot(timeout)?,
        _ => Signals::new(),
    };
    if Path::new(FLAG).exists() {
        // The flag names no version, so the last change to any package tells two flags apart.
        let mark = modified(Path::new("/var/lib/dpkg/status")).unwrap_or_default();
        signals.insert(FLAG.into(), format!("{mark:?}"));
    }
    Ok(signals)
}

/// Describes the package transaction that is running, whoever started it.
pub fn transaction(options: &Options) -> Option<String> {
    let manager = super::manager_of_this_host().ok()?;
    super::transaction::in_progress(manager.transaction_locks(), options)
}

/// Seconds and nanoseconds.
type Modified = (i64, i64);

fn modified(path: &Path) -> Option<Modified> {
    fs::metadata(path).ok().map(|it| (it.mtime(), it.mtime_nsec()))
}

/// rpm is asked only if its database was written since the boot, and once for each such write.
fn core_rpms_since_boot(timeout: Duration) -> Result<Signals, Failure> {
    static LAST_ANSWER: Mutex<Option<(Modified, Signals)>> = Mutex::new(None);
    let written = Dnf.watched_files().iter().filter_map(|path| modified(path)).max();
    let Some((written, boot)) = written.zip(boot_time()).filter(|(it, boot)| it.0 > *boot) else {
        return Ok(Signals::new());
    };
    let mut last = LAST_ANSWER.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, signals)) = last.as_ref().filter(|(then, _)| *then == written) {
        return Ok(signals.clone());
    }
    let mut rpm = command::program("rpm");
    rpm.args(["--query", "--nosignature", "--queryformat", "%{NAME}\\t%{INSTALLTIME}\\n"]);
    // rpm fails for each name that isn't installed, so its exit status says nothing.
    let output = command::run(rpm.args(CORE_RPMS), timeout)?;
    if output.stderr.contains("error:") {
        return Err(
            Failure::new("rpm can't read its database").quote(&command::last_lines(&output.stderr))
        );
    }
    let mut installs = Vec::from_iter(output.stdout.lines().filter_map(|line| {
        let (name, time) = line.split_once('\t')?;
        Some((time.parse::<i64>().ok().filter(|time| *time > boot)?, name))
    }));
    // Several kernels are installed at once, and the latest one gives the mark.
    installs.sort_unstable();
    let signal = |(time, name): (i64, &str)| (format!("the package {name}"), time.to_string());
    let signals = Signals::from_iter(installs.into_iter().map(signal));
    *last = Some((written, signals.clone()));
    Ok(signals)
}

/// Returns when the first process started. In a container, that is later than the kernel's boot.
fn boot_time() -> Option<i64> {
    let kernel = fs::read_to_string("/proc/stat").ok()?;
    let booted: i64 = kernel.lines().find_map(|it| it.strip_prefix("btime "))?.parse().ok()?;
    let first = fs::read_to_string("/proc/1/stat").ok()?;
    // The start is the 22nd field. The second is the name, which may hold spaces.
    let ticks: i64 = first.rsplit_once(") ")?.1.split(' ').nth(19)?.parse().ok()?;
    Some(booted + ticks.checked_div(sysconf(SysconfVar::CLK_TCK).ok()??)?)
}
