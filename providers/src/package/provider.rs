//! The Package provider, which works with any [`PackageManager`].

use datum_manifests::{Kind, Manifest, Resource, Target, Value};

use super::apply::{Refreshed, Session};
use super::batch::{Batch, Outcomes};
use super::manager::PackageManager;
use super::purpose::Purpose;
use super::request::{self, Request};
use super::{repositories, transaction};
use crate::failure::Failure;
use crate::import::Draft;
use crate::options::Options;
use crate::provider::{
    ApplyContext, Change, Forecast, Importing, Observation, Outcome, Provider, Reach, Watch,
    Watching,
};

pub(super) struct Packages<'a> {
    pub(super) manager: &'static dyn PackageManager,
    pub(super) manifest: &'a Manifest,
    pub(super) options: &'a Options,
    pub(super) refreshed: Refreshed,
}

impl Packages<'_> {
    fn batch<'a>(&'a self, context: &'a dyn ApplyContext) -> Batch<'a> {
        Batch::new(self.manager.all_locks(), self.options, context)
    }

    fn simulate(
        &self,
        changes: &[Change<'_>],
        purpose: Purpose<'_>,
    ) -> Result<Vec<Forecast>, Failure> {
        let Self { manager, manifest, options, .. } = *self;
        let mut forecasts = vec![Forecast::default(); changes.len()];
        if !manager.can_simulate(options)? {
            return Ok(forecasts);
        }
        let installed = manager.installed(options)?;
        let is_met = |request: &Request<'_>| installed.satisfies(request);
        let unfetched = manager.unfetched_repositories(manifest, options);
        let mut groups = manager.regroup(request::group_by_recommends(changes, is_met)?);
        for group in &mut groups {
            group.retain(|request| {
                let awaited = repositories::awaited_by(request, &unfetched, manifest);
                forecasts[request.index].notes.extend(awaited.map(repositories::awaiting_note));
                awaited.is_none()
            });
        }
        let is_changed_earlier =
            |other: &Resource| request::is_changed_by_then(other, changes, manifest, is_met);
        for solution in installed.solve(&groups, manifest, options, purpose)? {
            solution.add_to_forecasts(manager.name(), &mut forecasts, is_changed_earlier);
        }
        for (change, forecast) in changes.iter().zip(&mut forecasts) {
            manager.complete_forecast(change.resource, manifest, forecast);
        }
        Ok(forecasts)
    }
}

impl Provider for Packages<'_> {
    fn name(&self) -> &'static str {
        self.manager.name()
    }

    fn reach(&self) -> Reach {
        Reach::Host
    }

    fn observe(&self, resources: &[&Resource]) -> Vec<Result<Observation, Failure>> {
        match self.manager.observe(resources, self.options) {
            Ok(all) => all.into_iter().map(Ok).collect(),
            Err(failure) => vec![Err(failure); resources.len()],
        }
    }

    fn forecast(&self, changes: &[Change<'_>]) -> Vec<Forecast> {
        self.forecast_with_blocked(changes, &|_| false)
    }

    fn forecast_with_blocked(
        &self,
        changes: &[Change<'_>],
        is_blocked: &dyn Fn(&Resource) -> bool,
    ) -> Vec<Forecast> {
        self.simulate(changes, Purpose::Plan { is_blocked })
            .unwrap_or_else(|failure| vec![Forecast::refused(failure); changes.len()])
    }

    fn apply(&self, changes: &[Change<'_>], context: &dyn ApplyContext) -> Vec<Outcome> {
        let session = Session {
            manager: self.manager,
            manifest: self.manifest,
            refreshed: &self.refreshed,
            batch: self.batch(context),
            outcomes: Outcomes(vec![Ok(Vec::new()); changes.len()]),
        };
        session.apply(changes)
    }

    /// Another program's refresh or download doesn't count, because it changes nothing managed.
    fn busy(&self) -> Option<String> {
        transaction::in_progress(self.manager.transaction_locks(), self.options)
    }

    fn recover(&self, context: &dyn ApplyContext) -> Result<Option<String>, Failure> {
        self.manager.recover(&self.batch(context))
    }

    fn remember(&self) -> Result<Option<String>, Failure> {
        if self.manifest.of_type(Kind::Package).next().is_some() {
            self.manager.save_cache(self.options);
        }
        Ok(None)
    }

    fn as_watching(&self) -> Option<&dyn Watching> {
        Some(self)
    }

    fn as_importing(&self) -> Option<&dyn Importing> {
        Some(self)
    }
}

impl Watching for Packages<'_> {
    fn watches(&self, _: &Resource, _: &Target) -> Vec<Watch> {
        self.manager.watched_files().into_iter().map(Watch::Path).collect()
    }
}

impl Importing for Packages<'_> {
    fn list_targets(&self, _: Kind) -> Result<Vec<String>, Failure> {
        self.manager.manually_installed(self.options)
    }

    fn import(&self, _: &Resource, draft: &mut Draft, _: bool) -> Result<(), Failure> {
        if let Some(state) = draft.get("state") {
            return Err(Failure::new(format!("it is {state}"))
                .help("finish installing or removing it with the package manager first"));
        }
        // Repositories drop old versions, so a pinned version could soon not be installed.
        draft.leave_out("version");
        draft.leave_out_if("hold", Value::Flag(false));
        Ok(())
    }
}
