//! Whether the agent reboots the host now. Everything in this file is pure.

use std::fmt;

use super::Causes;
use super::record::{MAX_IN_A_ROW, Record};
use crate::report::{Mode, Outcome, Report};
use crate::settings::RebootMode;
use crate::windows::Wait;

/// What the latest pass on this boot says of the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Health {
    /// The pass failed, or there has been none.
    Failed,
    /// Nothing failed, but some change was not tried. A service that can't start would not show.
    Untried,
    Sound,
}

impl Health {
    pub(crate) fn of(report: Option<&Report>) -> Self {
        let Some(report) = report else { return Self::Failed };
        let is_untried = || {
            report.mode == Some(Mode::Observe) || report.resources.iter().any(|it| it.is_waiting)
        };
        match report.outcome {
            None | Some(Outcome::Failed) => Self::Failed,
            Some(Outcome::Drifted) if is_untried() => Self::Untried,
            Some(_) => Self::Sound,
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Situation<'a> {
    pub(crate) reboot: RebootMode,
    pub(crate) mode: Mode,
    pub(crate) causes: &'a Causes,
    pub(crate) is_paused: bool,
    pub(crate) health: Health,
    pub(crate) has_windows: bool,
    pub(crate) wait: Option<Wait>,
    pub(crate) transaction: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    /// No reboot is owed, or the settings leave it to a person.
    Nothing,
    Wait(Obstacle),
    Reboot,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Obstacle {
    Repeated,
    TooMany,
    Observing,
    Paused,
    Failed,
    NoWindows,
    Window(Wait),
    Transaction(String),
}

pub(crate) fn decide(situation: Situation<'_>, record: &Record) -> Decision {
    let needs_a_window = match situation.reboot {
        _ if situation.causes.is_empty() => return Decision::Nothing,
        RebootMode::Never | RebootMode::Manual => return Decision::Nothing,
        RebootMode::Maintenance => true,
        RebootMode::Automatic => false,
    };
    let obstacles = [
        (!record.has_a_new_cause(situation.causes)).then_some(Obstacle::Repeated),
        (record.in_a_row >= MAX_IN_A_ROW).then_some(Obstacle::TooMany),
        (situation.mode == Mode::Observe).then_some(Obstacle::Observing),
        situation.is_paused.then_some(Obstacle::Paused),
        (situation.health == Health::Failed).then_some(Obstacle::Failed),
        (needs_a_window && !situation.has_windows).then_some(Obstacle::NoWindows),
        situation.wait.filter(|_| needs_a_window).map(Obstacle::Window),
        situation.transaction.map(Obstacle::Transaction),
    ];
    obstacles.into_iter().flatten().next().map_or(Decision::Reboot, Decision::Wait)
}

impl Obstacle {
    /// Whether the obstacle stays until a person acts.
    pub(crate) fn needs_a_person(&self) -> bool {
        matches!(self, Self::Repeated | Self::TooMany | Self::NoWindows)
    }

    /// Whether the obstacle may end without any event that the agent would see.
    pub(crate) fn ends_silently(&self) -> bool {
        matches!(self, Self::Transaction(_))
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Repeated => f.write_str(
                "the host has already rebooted for this cause; if another reboot would help, run \
                 `datum reboot`",
            ),
            Self::TooMany => write!(
                f,
                "the host has been rebooted {MAX_IN_A_ROW} times in a row; if another reboot would help, run `datum reboot`"
            ),
            Self::Observing => f.write_str("the agent only observes"),
            Self::Paused => f.write_str("the agent is paused"),
            Self::Failed => f.write_str("the last pass failed"),
            Self::NoWindows => f.write_str("`maintenance.windows` lists no window"),
            Self::Window(wait) => write!(f, "it is due in {wait}"),
            Self::Transaction(who) => f.write_str(who),
        }
    }
}
