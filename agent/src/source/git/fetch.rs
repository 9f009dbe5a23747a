//! Brings the agent's clone up to date. A damaged clone is replaced.

use std::cell::Cell;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use base64::Engine;
use bytesize::ByteSize;
use datum_providers::{Failure, Secret, command};
use walkdir::WalkDir;

use super::{BRANCH, Repository};
use crate::paths::create_private;
use crate::settings::{Git, Require};

const MEASURE_EVERY: Duration = Duration::from_millis(200);
/// git passes this command to a shell. So it is a constant, and the key's path comes from the
/// environment.
const SSH: &str = "ssh -oBatchMode=yes";
const SSH_WITH_IDENTITY: &str =
    "ssh -oBatchMode=yes -oIdentitiesOnly=yes -i \"$DATUM_SSH_IDENTITY\"";

impl Repository {
    /// The caller holds the clone's lock.
    pub(super) fn fetch(
        &self,
        url: &str,
        git: &Git,
        is_stopping: &dyn Fn() -> bool,
    ) -> Result<(), Failure> {
        let attempt = || self.prepare().and_then(|()| self.fetch_once(url, git, is_stopping));
        match attempt() {
            Err(_) if !is_stopping() && self.directory().exists() && self.is_damaged() => {
                self.discard().and_then(|()| attempt())
            }
            other => other,
        }
    }

    fn prepare(&self) -> Result<(), Failure> {
        if !self.directory().join("HEAD").exists() {
            create_private(self.directory())?;
            self.run(&["init", "--quiet", "--bare", "--template="])?;
        }
        // No other git is running in the clone, so these files were left by a git that was killed.
        for entry in WalkDir::new(self.directory()).into_iter().flatten() {
            let name = entry.file_name().as_encoded_bytes();
            if name.ends_with(b".lock") || name.starts_with(b"tmp_pack_") {
                fs::remove_file(entry.path())
                    .map_err(|error| Failure::io_at("remove", entry.path(), error))?;
            }
        }
        Ok(())
    }

    fn is_damaged(&self) -> bool {
        self.succeeds(&["fsck", "--connectivity-only", "--no-dangling"]) == Ok(false)
    }

    /// Deletes the clone. Nothing is lost, because the revision in force has its own copy.
    pub(super) fn discard(&self) -> Result<(), Failure> {
        fs::remove_dir_all(self.directory())
            .map_err(|error| Failure::io_at("remove", self.directory(), error))
    }

    fn fetch_once(
        &self,
        url: &str,
        git: &Git,
        is_stopping: &dyn Fn() -> bool,
    ) -> Result<(), Failure> {
        let branch = format!("+refs/heads/{}:{BRANCH}", git.branch);
        let mut args = vec![
            "fetch",
            "--quiet",
            "--prune",
            "--no-tags",
            "--no-write-fetch-head",
            "--",
            url,
            &branch,
        ];
        args.extend((git.require == Require::SignedTag).then_some("+refs/tags/*:refs/tags/*"));
        let is_too_large = || size_of(self.directory()) > git.max_size;
        let too_large = format!(
            "the repository is over the limit of {} in `source.maxRepositorySize`",
            ByteSize(git.max_size)
        );
        let measured = Cell::new(Instant::now());
        let veto = || {
            let is_due = measured.get().elapsed() > MEASURE_EVERY;
            if is_due {
                measured.set(Instant::now());
            }
            (is_due && is_too_large())
                .then(|| too_large.clone())
                .or_else(|| is_stopping().then(|| "datum was told to stop".into()))
        };
        let mut fetch = self.authenticated(&args, url, git.credential.as_deref())?;
        let fetched = command::run_within(&mut fetch, self.timeout, "source.fetchTimeout", &veto)
            .and_then(command::Output::success);
        if is_too_large() {
            return self.discard().and(Err(Failure::new(too_large)));
        }
        fetched.map(drop).map_err(with_help)
    }

    fn authenticated(
        &self,
        args: &[&str],
        url: &str,
        credential: Option<&Path>,
    ) -> Result<Command, Failure> {
        let token = credential.filter(|_| url.starts_with("https://"));
        let mut settings = Vec::new();
        if let Some(file) = token {
            let secret = Secret::read(file)?;
            let user: &[u8] = if secret.line().contains(&b':') { b"" } else { b"x-access-token:" };
            let basic =
                base64::engine::general_purpose::STANDARD.encode([user, secret.line()].concat());
            settings.push(("http.extraHeader".into(), format!("Authorization: Basic {basic}")));
            // git would send the header on to wherever it was redirected.
            settings.push(("http.followRedirects".into(), "false".into()));
        }
        let mut git = self.command(args, &settings);
        match credential.filter(|_| token.is_none()) {
            Some(identity) => {
                git.env("GIT_SSH_COMMAND", SSH_WITH_IDENTITY).env("DATUM_SSH_IDENTITY", identity)
            }
            None => git.env("GIT_SSH_COMMAND", SSH),
        };
        Ok(git)
    }
}

/// Adds the fix for the mistakes that people make when they first set up a Git source.
fn with_help(failure: Failure) -> Failure {
    let text = failure.to_string();
    if text.contains("couldn't find remote ref") {
        failure.help("push that branch, or name another branch in `source.branch`")
    } else if text.contains("Host key verification failed") {
        failure.help("check the server's host key, and add the key to /etc/ssh/ssh_known_hosts")
    } else {
        failure
    }
}

fn size_of(directory: &Path) -> u64 {
    WalkDir::new(directory)
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.metadata().ok())
        .map(|it| it.len())
        .sum()
}
