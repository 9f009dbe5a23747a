//! Files, packages and services on the model's host.

use std::collections::BTreeMap;
use std::path::Path;

use datum_manifests::{Kind, Manifest, Refresh, Resource, Value};
use datum_providers::{
    Activity, ApplyContext, Change, Checkpoint, ConfigFault, Failure, Forecast, Observation,
    Outcome, Provider, Providers, Reach, Rollback,
};

use super::host::{BAD_VERSIONS, Run, Step, Unit};

/// Installing any version of `app` also installs that version of `lib`.
const DEPENDENCY: (&str, &str) = ("app", "lib");

struct Model<'a> {
    kind: Kind,
    manifest: &'a Manifest,
    run: &'a Run,
}

pub(super) fn providers<'a>(manifest: &'a Manifest, run: &'a Run) -> Providers<'a> {
    let mut providers = Providers::default();
    for kind in [Kind::File, Kind::Package, Kind::Service] {
        providers.add(&[kind], Ok(Box::new(Model { kind, manifest, run })));
    }
    providers
}

pub(super) fn declared_version(resource: &Resource) -> Option<String> {
    let wants = resource.desired.wants();
    let want = wants.iter().find(|want| ["mode", "version"].contains(&want.field))?;
    Some(want.value.to_string())
}

fn timed_out() -> Outcome {
    Err(Failure::new("it timed out").still_running())
}

impl Model<'_> {
    fn write_file(&self, path: &str, version: String) -> Outcome {
        let step = self.run.step();
        if let Step::Fails = step {
            return Err(Failure::new("the disk is full"));
        }
        let host = &mut self.run.state().host;
        host.versions.insert(path.into(), version);
        host.edited_by_hand.remove(path);
        if let Step::TimesOut = step { timed_out() } else { Ok(Vec::new()) }
    }

    fn install(&self, package: &str, version: String) -> Outcome {
        if self.busy().is_some() || matches!(self.run.step(), Step::Fails) {
            return Err(Failure::new("the lock is held"));
        }
        let names = [Some(package), (package == DEPENDENCY.0).then_some(DEPENDENCY.1)];
        let installs = names.into_iter().flatten().map(|name| (name.into(), version.clone()));
        self.run.state().host.transaction = Some(installs.collect());
        if let Step::TimesOut = self.run.step() {
            return timed_out();
        }
        self.run.state().host.finish_transaction();
        Ok(Vec::new())
    }

    fn start_or_reload(&self, change: &Change<'_>) -> Outcome {
        let step = self.run.step();
        if let Step::Fails = step {
            return Err(Failure::new("systemd doesn't answer"));
        }
        let (resources, name) = (self.manifest.resources(), change.resource.target.name());
        let host = &mut self.run.state().host;
        let is_trigger = |trigger: &&Resource| {
            trigger.triggers.iter().any(|(debtor, _)| resources[*debtor].target.name() == name)
        };
        let read =
            |it: &Resource| (it.target.name().into(), host.versions[it.target.name()].clone());
        let loaded: BTreeMap<String, String> =
            resources.iter().filter(is_trigger).map(read).collect();
        if loaded.values().any(|version| BAD_VERSIONS.contains(&version.as_str())) {
            host.units.insert(name.into(), Unit::Crashed);
            return Err(Failure::new("it crashed").with_config_fault(ConfigFault::Broke));
        }
        host.invocations += 1;
        let invocation = match (change.refresh, host.units.get(name)) {
            (Some(Refresh::Reload), Some(Unit::Running { invocation, .. })) => *invocation,
            _ => host.invocations,
        };
        host.units.insert(name.into(), Unit::Running { invocation, loaded });
        if let Step::TimesOut = step { timed_out() } else { Ok(Vec::new()) }
    }
}

impl Provider for Model<'_> {
    fn name(&self) -> &'static str {
        match self.kind {
            Kind::File => "files",
            Kind::Package => "packages",
            _ => "services",
        }
    }

    fn reach(&self) -> Reach {
        match self.kind {
            Kind::File => Reach::Target,
            Kind::Package => Reach::Host,
            _ => Reach::Programs,
        }
    }

    fn observe(&self, resources: &[&Resource]) -> Vec<Result<Observation, Failure>> {
        let host = &self.run.state().host;
        let observe = |name: &str| match self.kind {
            Kind::File => Observation::present().with("mode", Value::text(&host.versions[name])),
            Kind::Package => {
                Observation::present().with("version", Value::text(&host.versions[name]))
            }
            _ => {
                let (state, activity) = match host.units.get(name) {
                    None => ("stopped", Activity::Stopped),
                    Some(Unit::Crashed) => ("failed", Activity::Crashed),
                    Some(Unit::Running { invocation, .. }) => {
                        ("running", Activity::Running(invocation.to_string()))
                    }
                };
                let mut observed = Observation::present().with("state", Value::text(state));
                observed.activity = activity;
                observed
            }
        };
        resources.iter().map(|resource| Ok(observe(resource.target.name()))).collect()
    }

    fn forecast(&self, changes: &[Change<'_>]) -> Vec<Forecast> {
        let forecast = |change: &Change<'_>| {
            let mut forecast = Forecast::default();
            if change.resource.target.name() == DEPENDENCY.0 {
                let resources = self.manifest.resources().iter().map(|it| it.target.clone());
                forecast.side_effects.extend(resources.filter(|it| it.name() == DEPENDENCY.1));
            }
            forecast
        };
        changes.iter().map(forecast).collect()
    }

    fn apply(&self, changes: &[Change<'_>], pass: &dyn ApplyContext) -> Vec<Outcome> {
        let apply = |change: &Change<'_>| {
            pass.may_begin()?;
            let name = change.resource.target.name();
            self.run.state().acted_on.insert(name.into());
            match (self.kind, declared_version(change.resource)) {
                (Kind::File, Some(version)) => self.write_file(name, version),
                (Kind::Package, Some(version)) => self.install(name, version),
                _ => self.start_or_reload(change),
            }
        };
        changes.iter().map(apply).collect()
    }

    fn busy(&self) -> Option<String> {
        let is_busy = self.kind == Kind::Package && self.run.state().host.transaction.is_some();
        is_busy.then(|| "a transaction is running".into())
    }

    fn as_rollback(&self) -> Option<&dyn Rollback> {
        Some(self)
    }
}

impl Rollback for Model<'_> {
    fn take_checkpoints(
        &self,
        changes: &[Change<'_>],
        _: &Path,
    ) -> Vec<Result<Vec<Checkpoint>, Failure>> {
        let take = |change: &Change<'_>| {
            if self.kind != Kind::File {
                return Ok(Vec::new());
            }
            let path = change.resource.target.name();
            let version = self.run.state().host.versions[path].clone();
            Ok(vec![Checkpoint::new(path, &version)?])
        };
        changes.iter().map(take).collect()
    }

    fn roll_back(
        &self,
        checkpoints: &[Checkpoint],
        _: &Path,
        _: &dyn ApplyContext,
    ) -> Result<(), Failure> {
        checkpoints.iter().try_for_each(|checkpoint| {
            self.write_file(checkpoint.subject(), checkpoint.payload()?).map(drop)
        })
    }
}
