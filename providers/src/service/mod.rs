//! systemd units.

mod apply;
mod bus;
mod definitions;
mod disabled;
mod events;
mod job;
mod journal;
mod links;
mod observe;
mod offline;
mod properties;
mod settle;
mod socket;
mod systemctl;
mod sysv;

use std::path::Path;
use std::sync::OnceLock;

use datum_manifests::{AGENT_UNIT, Desired, Kind, Manifest, Resource, Service, Target, Value};

use self::apply::Batch;
pub use self::events::UnitEvents;
use self::job::{Job, Verb};
use self::journal::Journal;
use self::links::LinkDirectories;
use self::systemctl::{Systemctl, Unit};
use crate::failure::{Failure, Obstacle};
use crate::import::Draft;
use crate::options::Options;
use crate::provider::{
    ApplyContext, Change, FollowUps, Forecast, Importing, Observation, Outcome, Provider, Reach,
    Watch, Watching,
};

const DAEMON_RELOAD: &str = "daemon-reload";

pub(crate) fn provider<'a>(
    manifest: &'a Manifest,
    options: &'a Options,
) -> Result<Box<dyn Provider + 'a>, String> {
    let systemctl = Systemctl { timeout: options.action_timeout };
    if systemd_runs_here() {
        let (is_agent, watched_directories) = (options.is_agent, OnceLock::new());
        Ok(Box::new(Systemd { manifest, is_agent, systemctl, watched_directories }))
    } else if crate::command::locate("systemctl").is_some() {
        Ok(Box::new(offline::UnitFiles { manifest, systemctl }))
    } else {
        Err(offline::REASON.into())
    }
}

/// The test of sd_booted(3). A chroot may share `/run` with its host, but not its root directory.
pub(crate) fn systemd_runs_here() -> bool {
    Path::new("/run/systemd/system").is_dir() && !crate::support::is_in_a_chroot()
}

struct Systemd<'a> {
    manifest: &'a Manifest,
    is_agent: bool,
    systemctl: Systemctl,
    /// The agent makes a new provider each time it renews its watches.
    watched_directories: OnceLock<LinkDirectories>,
}

fn service(resource: &Resource) -> Result<&Service, Failure> {
    match &*resource.desired {
        Desired::Service(service) => Ok(service),
        _ => Err(Failure::new(format!("{} is not a service", resource.reference))),
    }
}

fn declared<'a>(manifest: &'a Manifest, unit: &str) -> Option<&'a Resource> {
    manifest.find(&Target::Unit(unit.into()))
}

impl Systemd<'_> {
    fn units(&self, changes: &[Change<'_>]) -> Vec<Result<Unit, Failure>> {
        self.systemctl
            .show(&Vec::from_iter(changes.iter().map(|change| change.resource.target.name())))
    }

    fn jobs<'c>(
        &self,
        changes: &[Change<'c>],
        units: Vec<Result<Unit, Failure>>,
    ) -> Vec<Result<Job<'c>, Obstacle>> {
        let job = |(change, unit): (_, Result<Unit, Failure>)| {
            Job::new(change, unit?, self.systemctl, self.manifest)
        };
        changes.iter().zip(units).map(job).collect()
    }
}

impl Provider for Systemd<'_> {
    fn name(&self) -> &'static str {
        "systemd"
    }

    fn reach(&self) -> Reach {
        Reach::Programs
    }

    fn observe(&self, resources: &[&Resource]) -> Vec<Result<Observation, Failure>> {
        self.observe_while(resources, &|| true)
    }

    fn observe_while(
        &self,
        resources: &[&Resource],
        may_wait: &dyn Fn() -> bool,
    ) -> Vec<Result<Observation, Failure>> {
        observe::observe(self.systemctl, self.manifest, resources, may_wait)
    }

    fn forecast(&self, changes: &[Change<'_>]) -> Vec<Forecast> {
        let jobs = self.jobs(changes, self.units(changes));
        jobs.into_iter()
            .map(|job| {
                job.map_or_else(Forecast::refused, |job| Forecast {
                    notes: job.notes(),
                    ..Forecast::default()
                })
            })
            .collect()
    }

    fn apply(&self, changes: &[Change<'_>], context: &dyn ApplyContext) -> Vec<Outcome> {
        let mut ready = crate::require_root("change services");
        let mut units = self.units(changes);
        // Someone else changed a unit's file; a start must not use what systemd remembers of it.
        if ready.is_ok() && units.iter().flatten().any(|unit| unit.get("NeedDaemonReload") == "yes")
        {
            ready = context
                .may_begin()
                .map_err(Failure::from)
                .and_then(|()| self.run_follow_up(DAEMON_RELOAD));
            units = self.units(changes);
        }
        let jobs = self.jobs(changes, units).into_iter();
        let jobs = jobs.map(|job| ready.clone().and(job.map_err(|obstacle| obstacle.failure)));
        let jobs = jobs.map(|job| job?.validated(self.systemctl.timeout, context)).collect();
        let journal = Journal::starting_now(self.systemctl);
        let mut batch = Batch { systemctl: self.systemctl, context, journal, jobs };
        // Waiting for our own restart would be waiting for ourselves to stop.
        let is_own = |job: &Job| {
            self.is_agent && job.unit.id() == AGENT_UNIT && job.verb == Some(Verb::Restart)
        };
        let own = batch.jobs.iter().position(|job| job.as_ref().is_ok_and(is_own));
        if let Some(index) = own {
            batch.jobs[index] = Err(Failure::new(
                "the agent is restarting, and will check this service after the restart",
            )
            .still_running());
        }
        batch.run();
        if let Some(index) = own
            && let Err(failure) = context
                .may_begin()
                .map_err(Failure::from)
                .and_then(|()| self.systemctl.queue("restart", AGENT_UNIT))
        {
            batch.jobs[index] = Err(failure);
        }
        batch.jobs.into_iter().map(|job| job.map(|_| Vec::new())).collect()
    }

    fn busy(&self) -> Option<String> {
        self.systemctl.is_shutting_down().then(|| "the system is shutting down".into())
    }

    fn as_watching(&self) -> Option<&dyn Watching> {
        Some(self)
    }

    fn as_importing(&self) -> Option<&dyn Importing> {
        Some(self)
    }

    fn as_follow_ups(&self) -> Option<&dyn FollowUps> {
        Some(self)
    }
}

impl Watching for Systemd<'_> {
    /// systemd tells of its jobs, but not of a link that someone removes by hand.
    fn watches(&self, _: &Resource, real: &Target) -> Vec<Watch> {
        (self.watched_directories.get_or_init(LinkDirectories::read).possible(real.name()))
            .chain([Path::new("/etc/systemd/system").join(real.name())])
            .map(Watch::Path)
            .chain([Watch::Unit(real.name().into())])
            .collect()
    }
}

impl Importing for Systemd<'_> {
    fn list_targets(&self, _: Kind) -> Result<Vec<String>, Failure> {
        self.systemctl.enabled()
    }

    fn import(&self, probe: &Resource, draft: &mut Draft, _: bool) -> Result<(), Failure> {
        let unit = self.systemctl.show(&[probe.target.name()]).pop().transpose()?;
        if unit.as_ref().is_some_and(|unit| unit.get("UnitFileState") == "masked") {
            draft.fields.push(("masked", Value::Flag(true)));
        }
        if unit.is_some_and(|unit| unit.get("LoadState") == "not-found") {
            return Err(Failure::new("there is no such unit")
                .help("write it as `systemctl list-unit-files` does"));
        }
        let file = format!("/etc/systemd/system/{}", Target::unit_definition(probe.target.name()));
        let own = [file.clone(), format!("{file}.d")]
            .into_iter()
            .filter(|it| Path::new(it).symlink_metadata().is_ok_and(|it| !it.is_symlink()));
        let lacking = own.filter(|it| self.manifest.find(&Target::Path(it.clone())).is_none());
        draft.notes.extend(lacking.map(|it| format!("no package brings {it}, so import that too")));
        // One that is enabled and down has run its course, or waits for something to start it.
        let is_off = draft.get("enabled") != Some(&Value::Flag(true))
            && draft.get("state") == Some(&Value::text("stopped"));
        if !is_off && draft.get("state") != Some(&Value::text("running")) {
            draft.leave_out("state");
        }
        match draft.fields.is_empty() {
            true => Err(Failure::new("it is neither running nor stopped, and can't be enabled")),
            false => Ok(()),
        }
    }
}

impl FollowUps for Systemd<'_> {
    fn follow_up_after(&self, resource: &Resource, target: &Target) -> Option<&'static str> {
        definitions::are_altered_by(resource, target).then_some(DAEMON_RELOAD)
    }

    fn run_follow_up(&self, _: &str) -> Result<(), Failure> {
        self.systemctl.run(DAEMON_RELOAD, &[])
    }
}
