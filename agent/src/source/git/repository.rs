//! Runs `git` so that neither a repository's content nor root's own settings can affect it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use datum_providers::Failure;
use datum_providers::command::{self, Output};
use jiff::Timestamp;

const SETTINGS: [(&str, &str); 13] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("credential.helper", ""),
    ("protocol.ext.allow", "never"),
    ("fetch.fsckObjects", "true"),
    ("fetch.recurseSubmodules", "false"),
    ("gc.autoDetach", "false"),
    ("maintenance.autoDetach", "false"),
    ("log.showSignature", "false"),
    // Only the signers file is trusted, never a keyring that happens to be on the host.
    ("gpg.program", "false"),
    ("gpg.x509.program", "false"),
    ("gpg.ssh.program", "ssh-keygen"),
    ("gpg.minTrustLevel", "fully"),
];

pub(crate) struct Repository {
    directory: PathBuf,
    /// If the agent's own clone is damaged, git must not look for a repository in a directory above
    /// it.
    is_ours: bool,
    pub(super) timeout: Duration,
}

impl Repository {
    pub(super) fn ours(directory: PathBuf, timeout: Duration) -> Self {
        Self { directory, is_ours: true, timeout }
    }

    /// Returns the repository that contains `directory`.
    pub(crate) fn around(directory: &Path, timeout: Duration) -> Self {
        Self { directory: Path::new(".").join(directory), is_ours: false, timeout }
    }

    pub(super) fn directory(&self) -> &Path {
        &self.directory
    }

    /// Settings go in the environment, because other users can read a process's arguments.
    pub(super) fn command(&self, args: &[&str], more: &[(String, String)]) -> Command {
        let mut git = command::program("git");
        git.args(args).current_dir(&self.directory).stdout(Stdio::piped());
        git.envs([
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_NO_REPLACE_OBJECTS", "1"),
            ("GIT_NO_LAZY_FETCH", "1"),
        ]);
        if self.is_ours {
            git.env("GIT_DIR", &self.directory).env("GIT_CONFIG_GLOBAL", "/dev/null");
        } else {
            // git needs these for the user's `safe.directory`, and to trust a checkout under sudo.
            git.envs(std::env::vars_os().filter(|(name, _)| name == "HOME" || name == "SUDO_UID"));
        }
        let settings =
            SETTINGS.into_iter().chain(more.iter().map(|(key, value)| (&**key, &**value)));
        for (index, (key, value)) in settings.enumerate() {
            git.env(format!("GIT_CONFIG_KEY_{index}"), key)
                .env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        git.env("GIT_CONFIG_COUNT", (SETTINGS.len() + more.len()).to_string());
        git
    }

    pub(super) fn finish(&self, git: &mut Command) -> Result<Output, Failure> {
        command::run_within(git, self.timeout, "source.fetchTimeout", &|| None)
    }

    /// Runs a command that has to succeed, and returns its output.
    pub(super) fn run(&self, args: &[&str]) -> Result<String, Failure> {
        self.finish(&mut self.command(args, &[]))?.success()
    }

    pub(super) fn succeeds(&self, args: &[&str]) -> Result<bool, Failure> {
        Ok(self.finish(&mut self.command(args, &[]))?.status.success())
    }

    /// Returns the commit that a branch, a tag or an abbreviated id names.
    pub(crate) fn commit(&self, name: &str) -> Result<String, Failure> {
        let args =
            ["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{name}^{{commit}}")];
        let output = self.finish(&mut self.command(&args, &[]))?;
        if output.status.code() == Some(1) {
            return Err(Failure::new(format!("the repository has no revision {name}"))
                .help("name a commit, a branch or a tag"));
        }
        Ok(output.success()?.trim().into())
    }

    /// Whether this commit is checked out, and the directory's files have been changed since.
    pub(crate) fn has_changes_since(&self, commit: &str) -> bool {
        let status =
            ["--no-optional-locks", "status", "--porcelain", "--untracked-files", "--", "."];
        self.commit("HEAD").is_ok_and(|head| head == commit)
            && self.run(&status).is_ok_and(|changes| !changes.is_empty())
    }

    pub(super) fn time_of(&self, commit: &str) -> Result<Timestamp, Failure> {
        let seconds = self.run(&["log", "-1", "--format=%ct", commit, "--"])?;
        Ok(seconds
            .trim()
            .parse()
            .ok()
            .and_then(|it| Timestamp::from_second(it).ok())
            .unwrap_or_default())
    }

    /// Returns the path of the directory, relative to the top of its work tree.
    pub(crate) fn prefix(&self) -> Result<PathBuf, Failure> {
        Ok(self.run(&["rev-parse", "--show-prefix"])?.trim_end_matches('\n').into())
    }
}
