//! The `dnf` program, with only such options as mean the same to dnf 4 and 5.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;

use super::rpm::Builds;
use crate::command::{self, Output};
use crate::failure::Failure;
use crate::package::refresh::Refresh;

pub(super) const HISTORY: [&str; 2] =
    ["/var/lib/dnf/history.sqlite", "/var/lib/dnf/history.sqlite-wal"];

/// The host's own settings may not widen a transaction, or swap a name for one that obsoletes it.
/// Nor may they hide or colour the output. One dead repository doesn't fail the others.
pub(super) const EXACT: [&str; 6] = [
    "--setopt=debuglevel=2",
    "--setopt=color=never",
    "--setopt=clean_requirements_on_remove=0",
    "--setopt=obsoletes=0",
    "--setopt=installonly_limit=0",
    "--setopt=*.skip_if_unavailable=1",
];

/// So that a transaction meets the index on which it was simulated.
pub(super) const NO_REFRESH: &str = "--setopt=*.metadata_expire=never";

const SKIPPED: &str = "Ignoring repositories: ";

/// Returns the program to run. Some hosts have dnf 5 only under its own name.
pub(crate) fn name() -> &'static str {
    if command::locate("dnf").is_some() { "dnf" } else { "dnf5" }
}

/// A host may have both versions, and `dnf` then decides. The first `dnf` on the path may be a
/// site's wrapper, so the distribution's own link counts too.
pub(crate) fn is_dnf5() -> bool {
    let leads_to_dnf5 = |path: &Path| path.canonicalize().is_ok_and(|it| it.ends_with("dnf5"));
    command::locate("dnf").is_none_or(|it| leads_to_dnf5(&it))
        || leads_to_dnf5(Path::new("/usr/bin/dnf"))
}

#[derive(Default)]
pub(super) struct Offers {
    pub(super) builds: Builds,
    stderr: String,
}

impl Offers {
    /// Says whether dnf 4 went on without this repository. dnf 5 doesn't say.
    pub(super) fn skipped(&self, id: &str) -> bool {
        self.stderr.lines().any(|line| was_skipped(id, line))
    }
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
        self.command_with(words, &EXACT)
    }

    fn command_with(&self, words: &[&str], settings: &[&str]) -> Command {
        let mut dnf = command::program(name());
        dnf.args(words).args(settings);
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

    /// Returns what the index has. The host's excludes apply, and its version locks don't.
    pub(super) fn offers(&self, selection: &[&str]) -> Result<Offers, Failure> {
        let query = ["repoquery", "--queryformat", "%{name}\t%{arch}\t%{evr}\n"];
        let output = self.ask(&[&query, selection].concat())?;
        let stderr = output.stderr.clone();
        // Plugins and older versions talk on standard output too.
        let listing = output.success()?;
        let is_row = |line: &&str| line.matches('\t').count() == 2 && !line.contains(' ');
        let rows = Vec::from_iter(listing.lines().filter(is_row)).join("\n");
        Ok(Offers { builds: Builds::parse(&rows, "dnf")?, stderr })
    }

    /// Says whether dnf 5 can load a repository. It skips a dead one without naming its id, and
    /// from the cache without a word, so it is asked to load that repository alone or fail.
    pub(super) fn can_load(&self, id: &str) -> Result<bool, Failure> {
        let settings = [NO_REFRESH, "--setopt=*.skip_if_unavailable=0"];
        let mut dnf = self.command_with(&["repoquery", &format!("--repo={id}"), "rpm"], &settings);
        Ok(command::run(&mut dnf, self.timeout)?.status.success())
    }

    /// It finds no failures on dnf 5, whose later queries leave out what it could not refresh.
    pub(super) fn refresh(&self) -> Refresh {
        match command::run(&mut self.command(&["makecache", "--refresh"]), self.timeout) {
            Ok(output) => {
                let skipped = output.stderr.lines().filter(|line| line.starts_with(SKIPPED));
                let failures = skipped.map(String::from).collect();
                Refresh { complaints: complaints(&output.stderr), failures }
            }
            Err(failure) => Refresh::unfinished(&failure),
        }
    }
}

pub(super) fn complaints(stderr: &str) -> String {
    let routine =
        ["Last metadata", "Updating and loading", "Repositories loaded", "Operation aborted"];
    let is_complaint =
        |line: &&str| !routine.iter().any(|it| line.starts_with(it)) && !line.contains("B/s |");
    // dnf 5 repeats an error for each attempt.
    let mut lines = Vec::from_iter(stderr.lines().filter(is_complaint));
    lines.dedup();
    command::last_lines(&lines.join("\n"))
}

/// dnf 4 lists the repositories that it goes on without on one line.
pub(super) fn was_skipped(id: &str, line: &str) -> bool {
    line.strip_prefix(SKIPPED).is_some_and(|list| list.split(", ").any(|skipped| skipped == id))
}
