//! Which jobs a change comes to, and what would make them pointless.

use std::path::Path;
use std::time::Duration;

use datum_manifests::{Check, Manifest, Refresh, Target, Validator};

use super::systemctl::{Systemctl, Unit};
use super::{declared, links, service, socket, sysv};
use crate::failure::{ConfigFault, Failure, Obstacle, Until, listed};
use crate::provider::{ApplyContext, Change};
use crate::validator::{self, Subject};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verb {
    Start,
    Restart,
    Reload,
    Stop,
}

impl Verb {
    pub(super) fn word(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Restart => "restart",
            Self::Reload => "reload",
            Self::Stop => "stop",
        }
    }
}

pub(super) struct Job<'a> {
    /// As it was before the job.
    pub(super) unit: Unit,
    pub(super) verb: Option<Verb>,
    pub(super) enable: Option<bool>,
    pub(super) mask: Option<bool>,
    pub(super) restarts_socket: bool,
    pub(super) settle: Duration,
    /// Only for a job that has the unit read its configuration.
    validator: Option<Check<'a>>,
}

impl<'a> Job<'a> {
    pub(super) fn new(
        change: &Change<'a>,
        unit: Unit,
        systemctl: Systemctl,
        manifest: &Manifest,
    ) -> Result<Self, Obstacle> {
        let (service, runs) = (service(change.resource)?, change.resource.desired.runs());
        let restarts_socket = change.refresh.is_some() && socket::of(&unit, systemctl)?.is_some();
        let verb = match (runs, change.refresh) {
            (Some(false), _) => change.sets("state").then_some(Verb::Stop),
            _ if restarts_socket => Some(Verb::Restart),
            // systemd would ignore a start, since it calls the unit active.
            _ if change.sets("state") && sysv::remains(&unit) == Some(sysv::Remains::Dead) => {
                Some(Verb::Restart)
            }
            (_, Some(Refresh::Restart)) => Some(Verb::Restart),
            (_, Some(Refresh::Reload)) if !unit.is_down() => Some(Verb::Reload),
            _ => change.sets("state").then_some(Verb::Start),
        };
        let mask = service.masked.filter(|_| change.sets("masked"));
        // A mask hides whether the unit is enabled.
        let enable = service
            .enabled
            .filter(|_| change.sets("enabled") || change.sets(links::FIELD) || mask == Some(false));
        // The unit's own reload refuses a bad configuration, but this restart would stop sshd first.
        let of_sshd = || restarts_socket.then_some(Check::Named(Validator::Sshd));
        let validator = service
            .check()
            .or_else(of_sshd)
            .filter(|_| verb.is_some_and(|verb| verb != Verb::Stop));
        let job =
            Self { unit, verb, enable, mask, restarts_socket, settle: service.settle(), validator };
        // The loader refuses this under the unit's own name, but doesn't know its aliases.
        if job.unit.id() == datum_manifests::AGENT_UNIT
            && (verb == Some(Verb::Stop) || enable == Some(false) || mask == Some(true))
        {
            return Err(Failure::new("this would stop or disable the agent's own unit")
                .help("a manifest may not disable the agent or change what it trusts")
                .because_of("trust-anchor")
                .always());
        }
        job.check_definition()?;
        validator.map_or(Ok(()), validator::require)?;
        if verb == Some(Verb::Stop) {
            job.check_stays_stopped(systemctl, manifest)?;
        }
        let name = change.resource.target.name();
        if enable == Some(false)
            && name != job.unit.id()
            && Path::new("/etc/systemd/system").join(name).is_symlink()
        {
            let id = job.unit.id();
            return Err(Failure::new(format!(
                "{name} is an alias that exists only while {id} is enabled"
            ))
            .help(format!("name the Service {id}"))
            .always());
        }
        Ok(job)
    }

    pub(super) fn notes(&self) -> Vec<String> {
        let note =
            |validator| format!("only if the {validator} validator accepts its configuration");
        let socket = self.restarts_socket.then(|| "with its socket, which holds its ports".into());
        self.validator.map(note).into_iter().chain(socket).collect()
    }

    pub(super) fn validated(
        self,
        timeout: Duration,
        context: &dyn ApplyContext,
    ) -> Result<Self, Failure> {
        if let Some(validator) = self.validator {
            context.may_begin()?;
            validator::check(validator, Subject::Installed { unit: self.unit.id() }, timeout)?;
        }
        Ok(self)
    }

    fn check_definition(&self) -> Result<(), Obstacle> {
        let (unit, id) = (&self.unit, self.unit.id());
        let starts = self.verb.is_some_and(|verb| verb != Verb::Stop);
        let failure = match unit.get("LoadState") {
            _ if !starts && self.enable != Some(true) => return Ok(()),
            "not-found" => Failure::new(format!("there is no unit {id}"))
                .help(
                    "check the name, and add the Package or the File that installs the unit to \
                     `requires`",
                )
                .with_config_fault(ConfigFault::Rejected),
            "masked" if self.mask == Some(false) => return Ok(()),
            "masked" => Failure::new(format!("{id} is masked"))
                .help("if it should run, add `masked: false`"),
            "loaded"
                if starts
                    && unit.get("Type") == "oneshot"
                    && unit.get("RemainAfterExit") == "no" =>
            {
                Failure::new(format!(
                    "{id} is a oneshot without RemainAfterExit, so it never stays running"
                ))
                .help("leave `state` out, declare its timer instead, or set RemainAfterExit=yes")
            }
            "loaded" if self.verb == Some(Verb::Reload) && unit.get("CanReload") != "yes" => {
                Failure::new(format!("{id} can't reload"))
                    .help("use `restartOn` in place of `reloadOn`")
            }
            "loaded" => return Ok(()),
            state => Failure::new(format!("systemd can't load {id} ({state})"))
                .quote(unit.get("LoadError"))
                .help(format!("`systemd-analyze verify {id}` says what is wrong with its file"))
                .with_config_fault(ConfigFault::Rejected),
        };
        let scripts = sysv::script_paths(id).map(Target::Path);
        let definitions = scripts.chain([Target::unit_definition(id)]).collect();
        Err(failure.until(Until::AnyChanges(definitions), &["state", "enabled"]))
    }

    fn check_stays_stopped(
        &self,
        systemctl: Systemctl,
        manifest: &Manifest,
    ) -> Result<(), Failure> {
        let stopped_too = |name: &str| {
            declared(manifest, name).is_some_and(|it| it.desired.runs() == Some(false))
        };
        let triggers: Vec<_> =
            self.unit.names("TriggeredBy").filter(|name| !stopped_too(name)).collect();
        let shown = systemctl.show(&Vec::from_iter(triggers.iter().map(String::as_str)));
        let active: Vec<_> =
            shown.iter().flatten().filter(|unit| unit.is_active()).map(Unit::id).collect();
        if active.is_empty() {
            return Ok(());
        }
        Err(Failure::new(format!(
            "{} would not stay stopped: {} starts it again",
            self.unit.id(),
            listed(&active)
        ))
        .help(format!(
            "declare {} stopped too",
            listed(active.iter().map(|id| format!("Service[{id}]")))
        )))
    }
}
