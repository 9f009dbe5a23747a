//! Why something can't be done.

use std::fmt;
use std::io;
use std::path::Path;

use datum_manifests::Target;

use super::refusal;

/// An error that says what failed, where and why. A last `help:` line may say what to do.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text}")]
pub struct Failure {
    text: String,
    hazard: Option<&'static str>,
    config_fault: Option<ConfigFault>,
    ending: Ending,
}

/// What became of the action that a failure is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// The action has ended, so an observation shows all that it did.
    Failed,
    /// The action, or its next step, was not begun. Nothing is wrong with the resource.
    Interrupted(Interruption),
    /// datum stopped waiting. The action may still change the host, whatever an observation shows.
    StillRunning,
}

/// Why a pass begins no further action.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Interruption {
    #[error("datum was told to stop before the pass had ended")]
    Stopping,
    #[error("the agent was paused")]
    Paused,
    #[error("the pass ran past `reconciliation.timeout`")]
    OutOfTime,
}

impl From<Interruption> for Failure {
    fn from(interruption: Interruption) -> Self {
        Self { ending: Ending::Interrupted(interruption), ..Self::new(interruption) }
    }
}

/// How a service's configuration made the service fail. Only such a failure causes a rollback.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConfigFault {
    /// A check rejected the configuration before the service was touched.
    Rejected,
    /// The service failed after it was given the configuration.
    Broke,
}

impl Failure {
    pub fn new(message: impl fmt::Display) -> Self {
        Self { text: message.to_string(), hazard: None, config_fault: None, ending: Ending::Failed }
    }

    /// Describes a failed system call. `step` completes "can't ...".
    pub fn io(step: impl fmt::Display, error: impl Into<io::Error>) -> Self {
        Self::new(format!("can't {step}: {}", refusal::describe(&error.into(), None)))
    }

    /// Describes a failed system call on `path`, which can then be examined for the cause.
    /// `verb` completes "can't ... PATH".
    pub fn io_at(verb: &str, path: impl AsRef<Path>, error: impl Into<io::Error>) -> Self {
        Self::new(refusal::in_step(verb, path.as_ref(), error.into()))
    }

    /// Adds the output of a program that ran as datum's own user, and the cause of any refusal
    /// that the output tells of.
    pub(crate) fn quote_and_explain(self, output: &str) -> Self {
        refusal::why_program_was_refused(output).into_iter().fold(self.quote(output), Self::help)
    }

    /// Adds another program's output, indented.
    pub(crate) fn quote(mut self, output: &str) -> Self {
        for line in output.lines().filter(|line| !line.trim().is_empty()) {
            self.text.extend(["\n  ", line.trim_end()]);
        }
        self
    }

    /// Drops another program's output, which [`Failure::quote`] has added.
    pub(crate) fn without_quotes(self) -> Self {
        let own = self.text.lines().filter(|line| !line.starts_with("  "));
        Self { text: Vec::from_iter(own).join("\n"), ..self }
    }

    /// Replaces each quoted line that passes the test with a note.
    pub(crate) fn hiding_quotes(self, is_secret: impl Fn(&str) -> bool) -> Self {
        let lines = self.text.lines().map(|line| match line.starts_with("  ") && is_secret(line) {
            true => "  (this line may hold a secret, and is not shown)",
            false => line,
        });
        Self { text: Vec::from_iter(lines).join("\n"), ..self }
    }

    pub fn help(self, help: impl fmt::Display) -> Self {
        Self { text: format!("{}\nhelp: {help}", self.text), ..self }
    }

    /// Marks a refusal that protects the host, with a word that the metrics count it under.
    pub(crate) fn because_of(self, hazard: &'static str) -> Self {
        Self { hazard: Some(hazard), ..self }
    }

    pub fn with_config_fault(self, fault: ConfigFault) -> Self {
        Self { config_fault: Some(fault), ..self }
    }

    /// Marks an action that goes on although datum has stopped waiting for it.
    pub fn still_running(self) -> Self {
        Self { ending: Ending::StillRunning, ..self }
    }

    pub fn ending(&self) -> Ending {
        self.ending
    }

    pub fn config_fault(&self) -> Option<ConfigFault> {
        self.config_fault
    }

    #[deprecated(note = "use `with_config_fault`")]
    #[doc(hidden)]
    pub fn blaming(self, fault: ConfigFault) -> Self {
        self.with_config_fault(fault)
    }

    #[deprecated(note = "use `config_fault`")]
    #[doc(hidden)]
    pub fn blame(&self) -> Option<ConfigFault> {
        self.config_fault
    }

    pub fn hazard(&self) -> Option<&'static str> {
        self.hazard
    }

    /// Makes an obstacle that no other change in the pass can remove.
    pub(crate) fn always(self) -> Obstacle {
        self.until(Until::Never, &[])
    }

    pub(crate) fn until(self, until: Until, fields: &'static [&'static str]) -> Obstacle {
        Obstacle { failure: self, until, fields }
    }
}

/// Why a change would be refused if it were tried now.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Obstacle {
    pub failure: Failure,
    pub until: Until,
    /// The fields that can't be compared while the obstacle exists.
    pub fields: &'static [&'static str],
}

impl From<Failure> for Obstacle {
    fn from(failure: Failure) -> Self {
        failure.always()
    }
}

/// The earlier changes in the pass that would remove an obstacle.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Until {
    Never,
    /// One of these targets changes.
    AnyChanges(Vec<Target>),
    /// All of these targets are removed.
    AllGone(Vec<Target>),
}

/// Succeeds if there are no obstacles, and otherwise fails with the first one.
pub(crate) fn clear(obstacles: Vec<Obstacle>) -> Result<(), Failure> {
    obstacles.into_iter().next().map_or(Ok(()), |obstacle| Err(obstacle.failure))
}

/// Joins the first few of `names` for a message, and counts the rest.
pub(crate) fn listed<T: fmt::Display>(names: impl IntoIterator<Item = T>) -> String {
    const MOST: usize = 20;
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(MOST).map(|name| name.to_string()).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
