//! Applies a batch of changes: waits for the locks, refreshes the index at most once, runs the
//! transactions, and sets the marks.

use std::sync::OnceLock;

use datum_manifests::Manifest;

use super::batch::{Batch, Outcomes};
use super::manager::PackageManager;
use super::purpose::Purpose;
use super::refresh::Refresh;
use super::repositories;
use super::request::{self, Request};
use super::transaction::{self, Exit};
use crate::failure::Failure;
use crate::provider::{Change, Outcome};

/// Holds the result of the pass's one refresh of the index, once that refresh has run.
pub(super) type Refreshed = OnceLock<Refresh>;

pub(super) struct Session<'a> {
    pub(super) manager: &'a dyn PackageManager,
    pub(super) manifest: &'a Manifest,
    pub(super) refreshed: &'a Refreshed,
    pub(super) batch: Batch<'a>,
    pub(super) outcomes: Outcomes,
}

impl Session<'_> {
    pub(super) fn apply(mut self, changes: &[Change<'_>]) -> Vec<Outcome> {
        if let Err(failure) = self.apply_all(changes) {
            self.outcomes.fail(0..changes.len(), &failure);
        }
        self.outcomes.0
    }

    fn apply_all(&mut self, changes: &[Change<'_>]) -> Result<(), Failure> {
        crate::require_root("change packages")?;
        self.prepare()?;
        let installed = self.manager.installed(self.batch.options)?;
        self.manager.set_answers(changes, &self.batch, &mut self.outcomes);
        let is_settled =
            |it: &Request<'_>| installed.satisfies(it) || !self.outcomes.is_ok(it.index);
        let groups = request::group_by_recommends(changes, is_settled)?;
        for group in self.manager.regroup(groups) {
            self.apply_group(&group);
        }
        if !self.batch.has_left_one_running() {
            self.manager.save_cache(self.batch.options);
        }
        // The marks come last, because installing a package can lift its hold.
        self.manager.set_marks(changes, &self.batch, &mut self.outcomes)
    }

    fn prepare(&self) -> Result<(), Failure> {
        self.batch.wait()?;
        self.manager.prepare(&self.batch)
    }

    fn apply_group(&mut self, requests: &[Request<'_>]) {
        if let Err(failure) = self.try_group(requests) {
            self.outcomes.fail(requests.iter().map(|request| request.index), &failure);
        }
    }

    fn try_group(&mut self, requests: &[Request<'_>]) -> Result<(), Failure> {
        let (manifest, options, context) = (self.manifest, self.batch.options, self.batch.context);
        self.prepare()?;
        context.progress("working out the transaction");
        let installed = self.manager.installed(options)?;
        let mut requests: Vec<_> =
            requests.iter().filter(|it| !installed.satisfies(it)).copied().collect();
        let complaints = self.refreshed.get().map(|refresh| &*refresh.complaints);
        let mut unfetched = self.manager.unfetched_repositories(manifest, options);
        // An older repository may have the same name, and then the solver would ask for no refresh.
        if complaints.is_none() && !unfetched.is_empty() && requests.iter().any(|it| !it.remove) {
            return self.refresh_and_try(&requests);
        }
        // An empty repository has no index either.
        if let Some(refresh) = self.refreshed.get() {
            unfetched.retain(|repository| self.manager.may_have_missed(repository, refresh));
        }
        requests.retain(|request| {
            let Some(awaited) = repositories::awaited_by(request, &unfetched, manifest) else {
                return true;
            };
            let failure = repositories::unfetched(awaited).after_refresh(complaints);
            self.outcomes.set(request.index, Err(failure));
            false
        });
        let groups = std::slice::from_ref(&requests);
        let mut solutions = installed.solve(groups, manifest, options, Purpose::Apply(context))?;
        let solution = solutions.pop().unwrap_or_default();
        if complaints.is_none() && solution.wants_refresh() {
            return self.refresh_and_try(&requests);
        }
        for (request, refusal) in solution.refused {
            self.outcomes.set(request.index, Err(refusal.after_refresh(complaints)));
        }
        let Some(first) = solution.accepted.first() else { return Ok(()) };
        let exit = self.manager.transact(&solution.transaction.arguments, &self.batch)?;
        if let Exit::Succeeded = exit {
            self.outcomes.set(first.index, Ok(solution.transaction.notes()));
        }
        for (index, warning) in self.manager.script_warnings(&solution.accepted, options) {
            self.outcomes.add_note(index, warning);
        }
        match exit {
            Exit::Succeeded => Ok(()),
            Exit::Failed(output) => self.retry(&solution.accepted, &output),
        }
    }

    /// Tries the requests of a failed transaction again in halves, so that one can't fail the others.
    fn retry(&mut self, accepted: &[Request<'_>], output: &str) -> Result<(), Failure> {
        let (manager, options) = (self.manager, self.batch.options);
        let installed = manager.installed(options)?;
        let unmet: Vec<_> =
            accepted.iter().filter(|it| !installed.satisfies(it)).copied().collect();
        if self.refreshed.get().is_none() && manager.is_download_failure(output) {
            return self.refresh_and_try(&unmet);
        }
        let mut suspects = Vec::new();
        for request in unmet {
            if accepted.len() == 1 || installed.caused_failure(&request, output) {
                let failure = transaction::failure(manager.program(), &request, output, options);
                self.outcomes.set(request.index, Err(failure));
            } else {
                suspects.push(request);
            }
        }
        suspects.chunks(suspects.len().div_ceil(2).max(1)).for_each(|half| self.apply_group(half));
        Ok(())
    }

    fn refresh_and_try(&mut self, requests: &[Request<'_>]) -> Result<(), Failure> {
        self.batch.wait()?;
        self.batch.context.progress("refreshing the package index");
        self.refreshed.get_or_init(|| self.manager.refresh(self.batch.options));
        self.try_group(requests)
    }
}
