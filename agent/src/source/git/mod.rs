//! A Git branch as the source, through a bare clone in the state directory.

mod export;
mod fetch;
mod keys;
mod openpgp;
mod repository;
mod trust;

use std::time::Instant;

use datum_providers::Failure;

pub(crate) use self::repository::Repository;
use super::{Fetched, Reason, Refusal, Revision};
use crate::settings::Git;
use crate::state::StateDirectory;

const BRANCH: &str = "refs/datum/branch";

pub(super) fn clone(git: &Git, state: &StateDirectory) -> Repository {
    Repository::ours(state.path().join("git"), git.fetch_timeout)
}

/// Fetches the branch and verifies it. This doesn't take the pass's lock, so a slow remote delays
/// no repair.
pub(crate) fn fetch(
    url: &str,
    git: &Git,
    state: &StateDirectory,
    is_stopping: &dyn Fn() -> bool,
) -> Fetched {
    let repository = clone(git, state);
    let attempt = || -> Result<Fetched, Refusal> {
        // The holder's own fetch has a deadline, so a holder that takes much longer is stuck.
        let give_up = Instant::now() + 2 * git.fetch_timeout;
        let _lock = state
            .lock_clone(|_| !is_stopping() && Instant::now() < give_up)
            .map_err(|error| Refusal::new(Reason::Unreachable, None, error))?;
        repository.fetch(url, git, is_stopping).map_err(|failure| {
            Refusal::new(
                Reason::Unreachable,
                None,
                Failure::new(format!("can't fetch {} of {url}: {failure}", git.branch)),
            )
        })?;
        repository.choose(git).map_err(|failure| Refusal::new(Reason::Unverifiable, None, failure))
    };
    Fetched { trusted_keys: keys::trusted(git), ..attempt().unwrap_or_else(Fetched::from) }
}

impl Repository {
    /// Checks that the revision descends from the accepted commit. It can't if the clone lacks that
    /// commit.
    pub(super) fn check_descent(&self, revision: &Revision, accepted: &str) -> Result<(), Refusal> {
        let refuse = |reason, failure| Refusal::new(reason, Some(revision.clone()), failure);
        match self.succeeds(&["merge-base", "--is-ancestor", accepted, &revision.id]) {
            Ok(true) => Ok(()),
            Ok(false) => Err(refuse(
                Reason::NotDescendant,
                Failure::new(format!(
                    "commit {:.12} does not descend from the accepted {accepted:.12}",
                    revision.id
                ))
                .help("if the history was rewritten on purpose, run `datum revision reset`"),
            )),
            Err(failure) => Err(refuse(Reason::Unverifiable, failure)),
        }
    }
}
