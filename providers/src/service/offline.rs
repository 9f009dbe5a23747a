//! Services where systemd doesn't run, as in an image build. Only their links can be managed.

use datum_manifests::{Manifest, Resource, Target};

use super::links::LinkDirectories;
use super::systemctl::Systemctl;
use super::{links, observe, service};
use crate::failure::{Failure, Obstacle, Until};
use crate::provider::{
    ApplyContext, Change, Forecast, Observation, Outcome, Provider, Reach, one_by_one,
};

pub(super) const REASON: &str = "systemd is not running here, as in a chroot or an image build";

pub(super) struct UnitFiles<'a> {
    pub(super) manifest: &'a Manifest,
    pub(super) systemctl: Systemctl,
}

impl UnitFiles<'_> {
    fn observe_one(
        &self,
        resource: &Resource,
        directories: &LinkDirectories,
    ) -> Result<Observation, Failure> {
        let unit = resource.target.name();
        let mut observation = Observation::present();
        let why = format!("{REASON}, so nothing is started or stopped");
        observation.unknown.push(("state", why));
        let file_state = self.systemctl.offline_file_state(unit)?;
        observe::add_file_state(&mut observation, resource, unit, &file_state, directories);
        if observe::should_stay_enabled(resource, &file_state) {
            let files = links::files_on_disk(unit);
            observe::add_links(&mut observation, unit, &files, directories, self.manifest);
        }
        Ok(observation)
    }

    fn check(&self, change: &Change<'_>) -> Result<Vec<String>, Obstacle> {
        let (unit, declared) = (change.resource.target.name(), service(change.resource)?);
        let failure = match &*self.systemctl.offline_file_state(unit)? {
            _ if declared.enabled != Some(true) => return Ok(Vec::new()),
            "not-found" => Failure::new(format!("there is no unit {unit}")).help(
                "check the name, and add the Package or the File that installs the unit to \
                 `requires`",
            ),
            "masked" if declared.masked != Some(false) => Failure::new(format!("{unit} is masked"))
                .help("if it should run, add `masked: false`"),
            _ => return Ok(Vec::new()),
        };
        Err(failure.until(Until::AnyChanges(vec![Target::unit_definition(unit)]), &["enabled"]))
    }

    fn set(&self, change: &Change<'_>) -> Result<(), Failure> {
        crate::require_root("change services")?;
        let (unit, declared) = (change.resource.target.name(), service(change.resource)?);
        let run = |verb: &str| self.systemctl.run(&format!("{verb} --root=/"), &[unit]);
        let mask = declared.masked.filter(|_| change.sets("masked"));
        if mask == Some(false) {
            run("unmask")?;
        }
        // A mask hides whether the unit is enabled.
        match declared
            .enabled
            .filter(|_| change.sets("enabled") || change.sets(links::FIELD) || mask == Some(false))
        {
            Some(true) => run("enable")?,
            // It complains of a unit that has no file. The engine verifies the result.
            Some(false) => run("disable").or(links::remove(unit))?,
            None => {}
        }
        if mask == Some(true) { run("mask") } else { Ok(()) }
    }
}

impl Provider for UnitFiles<'_> {
    fn name(&self) -> &'static str {
        "systemd-offline"
    }

    fn reach(&self) -> Reach {
        Reach::Target
    }

    fn declines(&self, resource: &Resource) -> Option<&'static str> {
        let has_links = service(resource).is_ok_and(|it| it.enabled.or(it.masked).is_some());
        (!has_links).then_some(REASON)
    }

    fn observe(&self, resources: &[&Resource]) -> Vec<Result<Observation, Failure>> {
        let directories = LinkDirectories::read();
        resources.iter().map(|resource| self.observe_one(resource, &directories)).collect()
    }

    fn forecast(&self, changes: &[Change<'_>]) -> Vec<Forecast> {
        one_by_one::forecast(changes, |it| self.check(it))
    }

    fn apply(&self, changes: &[Change<'_>], context: &dyn ApplyContext) -> Vec<Outcome> {
        one_by_one::apply(changes, context, |it| self.check(it), |it| self.set(it))
    }
}
