//! `systemctl`, which reaches systemd without a D-Bus daemon.

use std::collections::{HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use nix::time::{ClockId, clock_gettime};

use super::disabled::UnitDirectories;
use super::properties::{self, OF_EVERY_UNIT, OF_SOME_UNITS, Properties};
use super::sysv;
use crate::command::{self, Output};
use crate::failure::Failure;

/// What systemd says of a unit.
#[derive(Clone, Debug)]
pub(super) struct Unit(Properties);

impl Unit {
    fn new(properties: Properties) -> Option<Self> {
        Some(Self(properties)).filter(|it| !it.id().is_empty() && !it.get("ActiveState").is_empty())
    }

    /// Empty for a property that this type of unit doesn't have.
    pub(super) fn get(&self, property: &str) -> &str {
        self.0.get(property).map_or("", String::as_str)
    }

    /// The real name, where it was asked for by an alias.
    pub(super) fn id(&self) -> &str {
        self.get("Id")
    }

    pub(super) fn is_active(&self) -> bool {
        matches!(self.get("ActiveState"), "active" | "reloading" | "refreshing")
    }

    pub(super) fn is_down(&self) -> bool {
        matches!(self.get("ActiveState"), "inactive" | "failed")
    }

    /// Whether systemd has queued or begun a job for the unit, and not finished it.
    pub(super) fn has_job(&self) -> bool {
        !self.get("Job").is_empty()
    }

    /// Differs after every start.
    pub(super) fn invocation(&self) -> String {
        format!("{}@{}", self.get("InvocationID"), self.get("ActiveEnterTimestampMonotonic"))
    }

    /// How long it has been active.
    pub(super) fn age(&self) -> Duration {
        let since =
            Duration::from_micros(self.get("ActiveEnterTimestampMonotonic").parse().unwrap_or(0));
        let now = clock_gettime(ClockId::CLOCK_MONOTONIC).map_or(since, Duration::from);
        now.saturating_sub(since)
    }

    pub(super) fn names(&self, property: &str) -> impl Iterator<Item = String> {
        // A name with a backslash comes quoted for a shell.
        self.get(property)
            .split_whitespace()
            .map(|name| name.trim_matches('"').replace("\\\\", "\\"))
    }
}

fn parse_units(text: &str) -> Option<Vec<Unit>> {
    let block = |block: &str| {
        let pairs = block.lines().filter_map(|line| line.split_once('='));
        Unit::new(pairs.map(|(key, value)| (key.into(), value.into())).collect())
    };
    text.split("\n\n").map(block).collect()
}

#[derive(Clone, Copy)]
pub(super) struct Systemctl {
    pub(super) timeout: Duration,
}

impl Systemctl {
    fn output(self, words: &[&str], units: &[&str]) -> Result<Output, Failure> {
        let mut systemctl = command::program("systemctl");
        systemctl.args(words).args(["--no-ask-password", "--no-pager", "--"]).args(units);
        command::run(&mut systemctl, self.timeout)
    }

    /// Returns when the jobs have ended. The deadline ends only `systemctl`: systemd carries on.
    pub(super) fn run(self, verb: &str, units: &[&str]) -> Result<(), Failure> {
        let start = Instant::now();
        match self.output(&Vec::from_iter(verb.split(' ')), units) {
            Ok(output) => output.success().map(drop),
            Err(failure) if start.elapsed() >= self.timeout => Err(failure.still_running()),
            Err(failure) => Err(failure),
        }
    }

    /// Queues a job without waiting for it.
    pub(super) fn queue(self, verb: &str, unit: &str) -> Result<(), Failure> {
        self.output(&[verb, "--no-block"], &[unit])?.success().map(drop)
    }

    pub(super) fn is_shutting_down(self) -> bool {
        self.output(&["is-system-running"], &[])
            .is_ok_and(|output| output.stdout.trim() == "stopping")
    }

    /// Only root can use systemd's socket. For other users, and to explain a name that systemd
    /// refuses, this runs `systemctl show`.
    pub(super) fn show(self, units: &[&str]) -> Vec<Result<Unit, Failure>> {
        if units.is_empty() {
            return Vec::new();
        }
        let read = properties::read(units, self.timeout);
        match read.map(|all| all.into_iter().map(Unit::new).collect::<Option<Vec<_>>>()) {
            Ok(Some(all)) => all.into_iter().map(Ok).collect(),
            Err(error) if is_timeout(&error) => vec![Err(self.silence()); units.len()],
            Ok(None) | Err(_) => self.show_with_systemctl(units),
        }
    }

    fn silence(self) -> Failure {
        let waited = humantime::format_duration(self.timeout);
        Failure::new(format!("systemd did not answer in {waited}"))
            .help("see whether `systemctl status` answers")
    }

    /// Returns those of the units that are plainly stopped and disabled. They have only the
    /// properties that say so, because the others cost systemd a search of all its directories.
    pub(super) fn plainly_off(self, units: &[&str]) -> Result<HashMap<String, Unit>, Failure> {
        let ids = self.plainly_disabled(units).and_then(|disabled| match &disabled[..] {
            [] => Ok(HashSet::new()),
            disabled => properties::inactive(disabled, self.timeout),
        });
        let unit = |id: &str| {
            let properties = [
                ("Id", id),
                ("LoadState", "loaded"),
                ("ActiveState", "inactive"),
                ("UnitFileState", "disabled"),
            ];
            Unit(properties.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
        };
        match ids {
            Ok(ids) => Ok(ids.into_iter().map(|id| (id.clone(), unit(&id))).collect()),
            Err(error) if is_timeout(&error) => Err(self.silence()),
            Err(_) => Ok(HashMap::new()),
        }
    }

    fn plainly_disabled<'a>(self, units: &[&'a str]) -> io::Result<Vec<&'a str>> {
        if units.is_empty() {
            return Ok(Vec::new());
        }
        let directories = UnitDirectories::read(&properties::search_path(self.timeout)?)?;
        Ok(units.iter().copied().filter(|unit| directories.is_plainly_disabled(unit)).collect())
    }

    fn show_with_systemctl(self, units: &[&str]) -> Vec<Result<Unit, Failure>> {
        let wanted = format!("--property={OF_EVERY_UNIT},{OF_SOME_UNITS}");
        self.ask(units, &|units| {
            let text = self.output(&["show", &wanted], units)?;
            Ok(text.success().and_then(|text| {
                parse_units(&text).ok_or_else(|| {
                    Failure::new("can't understand `systemctl show`")
                        .quote(&command::last_lines(&text))
                })
            }))
        })
    }

    /// From the disk. `show` answers from memory, and misses a link removed since the last reload.
    pub(super) fn file_states(self, units: &[&str]) -> Vec<Result<String, Failure>> {
        // systemctl answers for init scripts before the other units, whatever their order.
        let runs = units.chunk_by(|a, b| !sysv::has_script(a) && !sysv::has_script(b));
        runs.flat_map(|units| self.file_states_together(units)).collect()
    }

    fn file_states_together(self, units: &[&str]) -> Vec<Result<String, Failure>> {
        self.ask(units, &|units| {
            let output = self.output(&["is-enabled"], units)?;
            // Its exit status only says whether any is enabled.
            let states: Vec<_> = output.stdout.lines().map(String::from).collect();
            Ok(if states.len() == units.len() {
                Ok(states)
            } else {
                output.success().map(|_| states)
            })
        })
    }

    /// Like [`Self::file_states`], without asking systemd.
    pub(super) fn offline_file_state(self, unit: &str) -> Result<String, Failure> {
        let output = self.output(&["is-enabled", "--root=/"], &[unit])?;
        match output.stdout.lines().next() {
            Some(state) => Ok(state.into()),
            // Before version 253, a missing unit has only this message.
            None if output.stderr.contains("No such file") => Ok("not-found".into()),
            None => output.success(),
        }
    }

    /// Without templates, which can't run, and with `.service` left off.
    pub(super) fn enabled(self) -> Result<Vec<String>, Failure> {
        let words = [
            "list-unit-files",
            "--state=enabled",
            "--type=service,socket,timer,path",
            "--no-legend",
            "--full",
        ];
        let listing = self.output(&words, &[])?.success()?;
        let units = listing
            .lines()
            .filter_map(|line| line.split_whitespace().next())
            .filter(|it| !it.contains("@."));
        Ok(units.map(|unit| unit.strip_suffix(".service").unwrap_or(unit).into()).collect())
    }

    /// One question for all. One bad name spoils the whole answer, so then each is asked alone;
    /// but not if systemctl didn't answer at all, which is the outer error.
    fn ask<T>(self, units: &[&str], question: &Question<'_, T>) -> Vec<Result<T, Failure>> {
        if units.is_empty() {
            return Vec::new();
        }
        let answer = match question(units) {
            Ok(Err(failure)) if was_disconnected(&failure) => {
                std::thread::sleep(REEXECUTION);
                question(units)
            }
            other => other,
        };
        let failure = match answer {
            Ok(Ok(answers)) if answers.len() == units.len() => {
                return answers.into_iter().map(Ok).collect();
            }
            Ok(_) if units.len() > 1 => {
                return units.iter().flat_map(|unit| self.ask(&[unit], question)).collect();
            }
            Ok(Ok(_)) => Failure::new("systemctl gave no answer"),
            Ok(Err(failure)) | Err(failure) => failure,
        };
        units.iter().map(|_| Err(failure.clone())).collect()
    }
}

fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::WouldBlock)
}

/// About as long as `systemctl daemon-reexec` takes, as after an upgrade of systemd or libc.
const REEXECUTION: Duration = Duration::from_millis(500);

/// Whether systemd went away in the middle of a question, which says nothing about the unit.
fn was_disconnected(failure: &Failure) -> bool {
    let text = failure.to_string();
    ["disconnected", "Connection reset", "not connected"].iter().any(|words| text.contains(words))
}

type Question<'a, T> = dyn Fn(&[&str]) -> Result<Result<Vec<T>, Failure>, Failure> + 'a;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_question_is_asked_again_after_systemd_has_gone_away() {
        for (complaint, answer) in [("Message recipient disconnected", Some(1)), ("No such", None)]
        {
            let asked = std::cell::Cell::new(false);
            let question = |_: &[&str]| {
                Ok(if asked.replace(true) { Ok(vec![1]) } else { Err(Failure::new(complaint)) })
            };
            let answers = Systemctl { timeout: Duration::ZERO }.ask(&["a.service"], &question);
            assert_eq!(answers[0].clone().ok(), answer, "{complaint}");
        }
    }

    #[test]
    fn damaged_output_is_survived() {
        let sample = "Id=a.service\nActiveState=active\nActiveEnterTimestampMonotonic=5\n\nId=b.service\nActiveState=failed\nTriggeredBy=\"a\\\\b.socket\"\n";
        crate::fuzz::survives(sample, |text| {
            for unit in parse_units(text).unwrap_or_default() {
                let _ = (unit.age(), unit.invocation(), unit.names("TriggeredBy").count());
            }
        });
    }
}
