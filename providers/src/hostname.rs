//! The host's name: the one in the kernel, and the one that /etc/hostname gives it at boot.

use datum_manifests::{Desired, Hostname, Kind, Resource, Value, Want};
use nix::unistd;

use crate::failure::{Failure, Obstacle};
use crate::fs::Filesystem;
use crate::import::Draft;
use crate::options::Options;
use crate::provider::{
    ApplyContext, Change, Forecast, Importing, Observation, Outcome, Provider, Reach, one_by_one,
};
use crate::support::{is_in_a_chroot, lines};

pub(crate) fn provider<'a>(
    files: Filesystem<'a>,
    options: &'a Options,
) -> Result<Box<dyn Provider + 'a>, String> {
    Ok(Box::new(Uts { files, options }))
}

struct Uts<'a> {
    files: Filesystem<'a>,
    options: &'a Options,
}

fn declared(resource: &Resource) -> Result<&Hostname, Failure> {
    match &*resource.desired {
        Desired::Hostname(declared) => Ok(declared),
        _ => Err(Failure::new(format!("{} is not a host name", resource.reference))),
    }
}

fn is_a_name(line: &str) -> bool {
    !line.is_empty() && !line.starts_with('#')
}

impl Uts<'_> {
    fn observe_one(&self, resource: &Resource) -> Result<Observation, Failure> {
        let bytes = self.files.read_own(Hostname::FILE)?.unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let at_boot =
            Value::text(text.lines().map(str::trim).find(|it| is_a_name(it)).unwrap_or_default());
        if is_in_a_chroot() {
            return Ok(Observation::present().with("value", at_boot));
        }
        let live =
            unistd::gethostname().map_err(|errno| Failure::io("read the host's name", errno))?;
        let mut observation = Observation::present()
            .with("value", Value::text(live.display()))
            .with("etcHostname", at_boot);
        observation.implied.push(Want::new("etcHostname", Value::text(&declared(resource)?.value)));
        Ok(observation)
    }

    fn check(&self, change: &Change<'_>) -> Result<Vec<String>, Obstacle> {
        let note = "datum takes `host` from this name at its next start, unless `host` is set in agent.yaml";
        let renames_us = change.sets("value") && self.options.host_is_machine_name;
        Ok(Vec::from_iter(renames_us.then(|| note.into())))
    }

    /// The kernel goes first, so that a name which it refuses isn't saved for boot.
    fn set(&self, change: &Change<'_>, context: &dyn ApplyContext) -> Result<(), Failure> {
        let name = &declared(change.resource)?.value;
        if change.sets("value") && !is_in_a_chroot() {
            unistd::sethostname(name).map_err(|errno| {
                Failure::io("set the host's name", errno)
                    .help("in a container, set the hostname when you start the container")
            })?;
        }
        self.files.edit_own(
            Hostname::FILE,
            |old| lines::replace(old, is_a_name, Some(name)),
            context,
        )
    }
}

impl Provider for Uts<'_> {
    fn name(&self) -> &'static str {
        "hostname"
    }

    fn reach(&self) -> Reach {
        Reach::Target
    }

    fn observe(&self, resources: &[&Resource]) -> Vec<Result<Observation, Failure>> {
        resources.iter().map(|resource| self.observe_one(resource)).collect()
    }

    fn forecast(&self, changes: &[Change<'_>]) -> Vec<Forecast> {
        one_by_one::forecast(changes, |it| self.check(it))
    }

    fn apply(&self, changes: &[Change<'_>], context: &dyn ApplyContext) -> Vec<Outcome> {
        one_by_one::apply(changes, context, |it| self.check(it), |it| self.set(it, context))
    }

    fn as_importing(&self) -> Option<&dyn Importing> {
        Some(self)
    }
}

impl Importing for Uts<'_> {
    /// A host has one name, and this is the name that its resource gets.
    fn list_targets(&self, _: Kind) -> Result<Vec<String>, Failure> {
        Ok(vec!["system".into()])
    }

    fn import(&self, _: &Resource, _: &mut Draft, _: bool) -> Result<(), Failure> {
        Ok(())
    }
}
