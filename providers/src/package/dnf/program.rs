//! The `dnf` program, with only such options as mean the same to dnf 4 and 5.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;

use super::rpm::Builds;
use crate::command::{self, Output};
use crate::failure::Failure;

pub(super) const HISTORY: [&str; 2] =
    ["/var/lib/dnf/history.sqlite", "/var/lib/dnf/history.sqlite-wal"];

/// The host's own settings may not widen a transaction, or swap a name for one that obsoletes it.
/// One dead repository doesn't fail the others.
pub(super) const EXACT: [&str; 4] = [
    "--setopt=clean_requirements_on_remove=0",
    "--setopt=obsoletes=0",
    "--setopt=installonly_limit=0",
    "--setopt=*.skip_if_unavailable=1",
];

/// So that a transaction meets the index on which it was simulated.
pub(super) const NO_REFRESH: &str = "--setopt=*.metadata_expire=never";

pub(super) fn is_dnf5() -> bool {
    command::locate("dnf")
        .and_then(|it| it.canonicalize().ok())
        .is_some_and(|it| it.ends_with("dnf5"))
}

/// Asks dnf questions.
pub(super) struct Client {
    timeout: Duration,
    /// Even to answer one, dnf writes logs, locks and caches. With this they go here.
    scratch: Option<TempDir>,
}

impl Client {
    /// It fetches an index that it doesn't have.
    pub(super) fn applying(timeout: Duration) -> Self {
        Self { timeout, scratch: None }
    }

    pub(super) fn read_only(timeout: Duration) -> Result<Self, Failure> {
        let prepare = || {
            let scratch = tempfile::tempdir()?;
            let cache = if is_dnf5() { "/var/cache/libdnf5" } else { "/var/cache/dnf" };
            for entry in fs::read_dir(cache).into_iter().flatten().flatten() {
                // dnf replaces a stale .solv whole, and so only our link to it.
                if entry.path().is_dir() || entry.file_name().to_string_lossy().contains(".solv") {
                    std::os::unix::fs::symlink(
                        entry.path(),
                        scratch.path().join(entry.file_name()),
                    )?;
                }
            }
            for path in HISTORY.iter().map(Path::new).filter(|path| path.exists()) {
                fs::copy(path, scratch.path().join(path.file_name().unwrap_or_default()))?;
            }
            Ok::<_, std::io::Error>(scratch)
        };
        let scratch =
            prepare().map_err(|error| Failure::io("make a temporary directory for dnf", error))?;
        Ok(Self { timeout, scratch: Some(scratch) })
    }

    fn command(&self, words: &[&str]) -> Command {
        let mut dnf = command::program("dnf");
        dnf.args(words).args(EXACT);
        if let Some(scratch) = &self.scratch {
            let directories = ["cachedir", "system_cachedir", "persistdir", "logdir"];
            dnf.args(directories.map(|it| format!("--setopt={it}={}", scratch.path().display())));
            dnf.arg("--cacheonly");
        }
        dnf
    }

    /// No name starts with `-`, and dnf 5 rejects `--`.
    pub(super) fn ask(&self, words: &[&str]) -> Result<Output, Failure> {
        command::run(self.command(words).arg(NO_REFRESH), self.timeout)
    }

    /// What the index has, and what dnf complained of while it read that.
    pub(super) fn offers(&self, selection: &[&str]) -> Result<(Builds, String), Failure> {
        let query = ["repoquery", "--queryformat", "%{name}\t%{arch}\t%{evr}\n"];
        let output = self.ask(&[&query, selection].concat())?;
        let complaints = complaints(&output.stderr);
        // Plugins and older versions talk on standard output too.
        let listing = output.success()?;
        let rows = Vec::from_iter(listing.lines().filter(|line| line.contains('\t'))).join("\n");
        Ok((Builds::parse(&rows, "dnf")?, complaints))
    }

    /// Gives what it complained of.
    pub(super) fn refresh(&self) -> String {
        match command::run(&mut self.command(&["makecache", "--refresh"]), self.timeout) {
            Ok(output) => complaints(&output.stderr),
            Err(failure) => failure.to_string(),
        }
    }
}

pub(super) fn complaints(stderr: &str) -> String {
    let routine =
        ["Last metadata", "Updating and loading", "Repositories loaded", "Operation aborted"];
    let is_complaint =
        |line: &&str| !routine.iter().any(|it| line.starts_with(it)) && !line.contains("B/s |");
    command::last_lines(&Vec::from_iter(stderr.lines().filter(is_complaint)).join("\n"))
}
