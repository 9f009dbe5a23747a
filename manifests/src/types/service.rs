use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::resolver::Resolver;
use super::{Presence, Spec, declared};
use crate::protection::{AGENT_UNIT, Protection};
use crate::values::{
    Arguments, Check, Invalid, Period, Target, TargetRef, Validator, Want, WrittenCheck, check_name,
};

const DEFAULT_SETTLE: Duration = Duration::from_secs(1);
const UNIT_TYPES: [&str; 11] = [
    "service",
    "socket",
    "timer",
    "path",
    "mount",
    "automount",
    "swap",
    "target",
    "slice",
    "scope",
    "device",
];

/// A systemd unit that is already on the host.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Service {
    /// `running` or `stopped`.
    state: Option<Activity>,
    /// Whether the unit starts at boot. A unit that is enabled only at runtime counts as `false`.
    pub enabled: Option<bool>,
    /// Whether the unit is masked, so that nothing can start it. Masking doesn't stop a running
    /// unit.
    pub masked: Option<bool>,
    #[schemars(skip)]
    #[serde(skip_deserializing)]
    settle: Option<Period>,
    #[schemars(skip)]
    #[serde(skip_deserializing)]
    pub validate: Option<Validator>,
    #[schemars(skip)]
    #[serde(skip_deserializing)]
    validate_command: Option<Arguments>,
    #[schemars(skip)]
    #[serde(skip_deserializing)]
    on_failure: Option<OnFailure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Activity {
    Running,
    Stopped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum OnFailure {
    Leave,
    Rollback,
}

impl Service {
    pub fn check(&self) -> Option<Check<'_>> {
        Check::of(self.validate, &self.validate_command)
    }

    /// Returns how long the service must stay up after a start to count as running.
    pub fn settle(&self) -> Duration {
        self.settle.map_or(DEFAULT_SETTLE, |period| period.0)
    }
}

fn unit_name(name: &str) -> String {
    match name.rsplit_once('.') {
        Some((_, suffix)) if UNIT_TYPES.contains(&suffix) => name.into(),
        _ => format!("{name}.service"),
    }
}

impl Spec for Service {
    const CAN_BE_LISTED: bool = true;
    const ENVELOPE: &'static [&'static str] =
        &["restartOn", "reloadOn", "settle", "validate", "onFailure"];

    fn check_name(name: &str) -> Result<(), Invalid> {
        check_name(name, "@:\\")?;
        let unit = unit_name(name);
        let stem = unit.rsplit_once('.').map_or(name, |(stem, _)| stem);
        if stem.ends_with('@') {
            let help = format!("name one instance of it, such as `{stem}main`");
            return Err(Invalid::new(name, "is a template, which can't run", help));
        }
        if !name.is_ascii() || stem.is_empty() || stem.starts_with('@') {
            let help = "write it as `systemctl list-units` does";
            return Err(Invalid::new(name, "is not a valid unit name", help));
        }
        Ok(())
    }

    fn finish(&mut self, resolver: &mut Resolver<'_>) {
        self.settle = resolver.envelope("settle");
        let check: WrittenCheck = resolver.envelope("validate").unwrap_or_default();
        if check.names_the_file() {
            let help = "a Service's validator checks the installed files, so replace `%s` with the \
                file's path";
            resolver.refuse("name", "a Service's `validate` has no file for `%s`", help);
        }
        WrittenCheck { named: self.validate, command: self.validate_command } = check;
        self.on_failure = resolver.envelope("onFailure").filter(|it| *it != OnFailure::Leave);
        if self.masked == Some(true) && (self.runs() == Some(true) || self.enabled == Some(true)) {
            resolver.refuse(
                "masked",
                "a masked unit can't run or be enabled",
                "change one of the two",
            );
        }
        if self.state.is_none() && self.enabled.is_none() && self.masked.is_none() {
            let help =
                "add `state: running` or `state: stopped`, `enabled: true` or `enabled: false`";
            resolver.refuse("state", "a Service needs `state`, `enabled` or both", help);
        }
    }

    fn target(&self, name: &str) -> Target {
        Target::Unit(unit_name(name))
    }

    fn presence(&self) -> Option<Presence> {
        None
    }

    fn wants(&self) -> Vec<Want> {
        let state = self.runs().map(|runs| if runs { "running" } else { "stopped" });
        declared([
            Want::text("state", state),
            Want::flag("enabled", self.enabled),
            Want::flag("masked", self.masked),
        ])
    }

    fn uses(&self, target: &Target, used: &mut dyn FnMut(TargetRef<'_>)) {
        used(Target::unit_definition(target.name()).borrowed());
    }

    fn runs(&self) -> Option<bool> {
        self.state.map(|state| state == Activity::Running)
    }

    fn program_field(&self) -> Option<&'static str> {
        self.validate_command.as_ref().map(|_| "validate")
    }

    fn rolls_back(&self) -> bool {
        self.on_failure == Some(OnFailure::Rollback)
    }

    fn harm(&self, target: &Target, _: &Protection) -> Option<String> {
        let verb = match (self.runs(), self.enabled) {
            (Some(false), _) => "stop",
            (_, Some(false)) => "disable",
            _ if self.masked == Some(true) => "mask",
            _ => return None,
        };
        (target.name() == AGENT_UNIT).then(|| format!("{verb} the agent's own unit"))
    }
}
