//! Runs a batch of jobs side by side, and waits for them to settle together.

use super::job::{Job, Verb};
use super::journal::Journal;
use super::settle::{self, Fate};
use super::systemctl::{Systemctl, Unit};
use super::sysv::{self, Remains};
use super::{links, socket};
use crate::failure::{ConfigFault, Ending, Failure, Interruption};
use crate::provider::ApplyContext;

pub(super) struct Batch<'a> {
    pub(super) systemctl: Systemctl,
    pub(super) context: &'a dyn ApplyContext,
    pub(super) journal: Journal,
    /// A member that has failed takes no further step.
    pub(super) jobs: Vec<Result<Job<'a>, Failure>>,
}

impl Batch<'_> {
    pub(super) fn run(&mut self) {
        for verb in ["unmask", "unmask --runtime"] {
            self.for_all(verb, |job| job.mask == Some(false));
        }
        // Stopping comes first: disabling may take away the alias that others know the unit by.
        self.for_all("stop", |job| job.verb == Some(Verb::Stop));
        let is_gone = |job: &Job| job.unit.get("LoadState") == "not-found";
        self.for_all("disable", |job| job.enable == Some(false) && !is_gone(job));
        let (members, ids) = self.select(|job| job.enable == Some(false) && is_gone(job));
        for (index, id) in members.into_iter().zip(ids) {
            if self.may_begin(&[index]) {
                // It removes the links of a unit that has no file, and then complains of that.
                let _ = self.systemctl.run("disable", &[&id]);
                if let Err(failure) = links::remove(&id) {
                    self.jobs[index] = Err(failure);
                }
            }
        }
        self.for_all("mask", |job| job.mask == Some(true));
        self.for_all("enable", |job| job.enable == Some(true));
        self.restart_sockets();
        let complaints = self.start();
        self.reload();
        self.settle(&complaints);
    }

    /// Whether the next action may begin. If not, that is the outcome of its members.
    fn may_begin(&mut self, members: &[usize]) -> bool {
        let Err(interruption) = self.context.may_begin() else { return true };
        for &index in members {
            self.jobs[index] = Err(interruption.into());
        }
        false
    }

    fn restart_sockets(&mut self) {
        for index in self.select(|job| job.restarts_socket && job.verb == Some(Verb::Restart)).0 {
            if self.may_begin(&[index])
                && let Err(failure) = socket::restart(self.systemctl)
            {
                self.jobs[index] = Err(failure.with_config_fault(ConfigFault::Broke));
            }
        }
    }

    /// Restarts and starts, and returns what systemctl complained of. Whose failure that was is
    /// told later from the units themselves, which say more.
    fn start(&mut self) -> Vec<(Verb, Failure)> {
        let mut complaints = Vec::new();
        let (_, mut to_reset) =
            self.select(|job| matches!(job.verb, Some(Verb::Start | Verb::Restart)));
        for verb in [Verb::Restart, Verb::Start] {
            let (members, ids) = self.select(|job| job.verb == Some(verb));
            if ids.is_empty() || !self.may_begin(&members) {
                continue;
            }
            // This clears the start limit, which a unit may have hit before its config was fixed.
            // It also makes a crashed unit look stopped, so no interruption may come between it
            // and the restart. It fails for a unit that isn't loaded, and has nothing to clear.
            if !to_reset.is_empty() {
                let _ = self.systemctl.run("reset-failed", &borrowed(&to_reset));
                to_reset.clear();
            }
            self.context.progress(&format!("{} {}", verb.word(), ids.join(" ")));
            if let Err(failure) = self.systemctl.run(verb.word(), &borrowed(&ids)) {
                complaints.push((verb, failure));
            }
        }
        complaints
    }

    fn reload(&mut self) {
        let (members, ids) = self.select(|job| job.verb == Some(Verb::Reload));
        for (index, id) in members.into_iter().zip(ids) {
            if !self.may_begin(&[index]) {
                continue;
            }
            self.context.progress(&format!("reload {id}"));
            let Err(failure) = self.systemctl.run("reload", &[&id]) else { continue };
            let Ok(job) = &self.jobs[index] else { continue };
            let failure = failure.quote(&self.journal.of_invocation(&job.unit));
            let is_its_own_fault = failure.ending() != Ending::StillRunning
                || self.systemctl.show(&[&id]).iter().flatten().any(is_taking_up_its_files);
            self.jobs[index] = Err(if is_its_own_fault {
                failure.with_config_fault(ConfigFault::Broke)
            } else {
                failure
            });
        }
    }

    fn select(&self, test: impl Fn(&Job) -> bool) -> (Vec<usize>, Vec<String>) {
        let jobs = self
            .jobs
            .iter()
            .enumerate()
            .filter_map(|(index, job)| Some((index, job.as_ref().ok()?)));
        jobs.filter(|(_, job)| test(job))
            .map(|(index, job)| (index, job.unit.id().to_owned()))
            .unzip()
    }

    /// For verbs that can be repeated: all at once, and if that fails, each alone to find whose fault.
    fn for_all(&mut self, verb: &str, test: impl Fn(&Job) -> bool) {
        let (members, ids) = self.select(test);
        if ids.is_empty() || !self.may_begin(&members) {
            return;
        }
        self.context.progress(&format!("{verb} {}", ids.join(" ")));
        let Err(failure) = self.systemctl.run(verb, &borrowed(&ids)) else { return };
        if ids.len() == 1 || failure.ending() == Ending::StillRunning {
            // To ask each alone would be to wait out the deadline again for each.
            for (index, now) in members.into_iter().zip(self.systemctl.show(&borrowed(&ids))) {
                let has_stopped =
                    verb == "stop" && now.is_ok_and(|it| it.is_down() && !it.has_job());
                if ids.len() == 1 || !has_stopped {
                    self.jobs[index] = Err(failure.clone());
                }
            }
            return;
        }
        for (&index, id) in members.iter().zip(&ids) {
            if self.may_begin(&[index])
                && let Err(failure) = self.systemctl.run(verb, &[id])
            {
                self.jobs[index] = Err(failure);
            }
        }
    }

    /// A unit that has been started is watched to the end, even if the pass is paused or late.
    fn settle(&mut self, complaints: &[(Verb, Failure)]) {
        let (members, ids) = self.select(|job| job.verb.is_some_and(|verb| verb != Verb::Stop));
        let mut watched = Vec::new();
        for (index, now) in members.into_iter().zip(self.systemctl.show(&borrowed(&ids))) {
            let Ok(job) = &self.jobs[index] else { continue };
            let complaint = complaints
                .iter()
                .find(|(verb, _)| Some(*verb) == job.verb)
                .map(|(_, it)| it.clone());
            let checked = now.and_then(|now| match complaint {
                Some(late) if late.ending() == Ending::StillRunning && now.has_job() => {
                    Err(self.overran(&now, late))
                }
                _ => self
                    .took_effect(job, now, complaint)
                    .map_err(|it| it.with_config_fault(ConfigFault::Broke)),
            });
            match checked {
                // A reload leaves the unit as old as it was, so its time counts from now.
                Ok(now) if job.verb == Some(Verb::Reload) => watched.push((index, job.settle, now)),
                Ok(now) => watched.push((index, job.settle.saturating_sub(now.age()), now)),
                Err(failure) => self.jobs[index] = Err(failure),
            }
        }
        if !watched.is_empty() {
            self.context.progress("waiting to see that it stays up");
        }
        let waits: Vec<_> = watched.iter().map(|(_, wait, unit)| (unit, *wait)).collect();
        let fates = settle::watch(self.systemctl, &waits, &|| !self.context.is_stopping());
        for ((index, _, before), fate) in watched.iter().zip(fates) {
            match fate {
                Ok(Fate::Lasted(unit)) if sysv::remains(&unit) == Some(Remains::Dead) => {
                    self.jobs[*index] = Err(Failure::new(Remains::Dead.describe(&unit))
                        .quote(&self.journal.of_invocation(&unit))
                        .help(format!(
                            "for details, see `journalctl -u {}` or the daemon's own log",
                            unit.id()
                        ))
                        .with_config_fault(ConfigFault::Broke));
                }
                Ok(Fate::Lasted(_)) => {}
                Ok(Fate::Unproven(_)) => self.jobs[*index] = Err(Interruption::Stopping.into()),
                Ok(Fate::Ended(unit)) => {
                    let last_words = self.journal.of_invocation(before);
                    self.jobs[*index] = Err(settle::explain(&unit, "did not stay up", &last_words)
                        .with_config_fault(ConfigFault::Broke));
                }
                Err(failure) => self.jobs[*index] = Err(failure),
            }
        }
    }

    /// The failure of a job that is still going on at the deadline.
    fn overran(&self, now: &Unit, late: Failure) -> Failure {
        if is_taking_up_its_files(now) {
            late.quote(&self.journal.of_invocation(now)).with_config_fault(ConfigFault::Broke)
        } else {
            late
        }
    }

    fn took_effect(
        &self,
        job: &Job,
        now: Unit,
        complaint: Option<Failure>,
    ) -> Result<Unit, Failure> {
        let same = now.invocation() == job.unit.invocation();
        let untouched = same && now.get("ActiveState") == job.unit.get("ActiveState");
        match (job.verb, complaint) {
            (Some(Verb::Reload), _) if !same || !now.is_active() => {
                let last_words = self.journal.of_invocation(&job.unit);
                Err(settle::explain(&now, "did not survive its reload", &last_words))
            }
            // Refused before it was tried, or systemd is already trying again.
            (_, Some(complaint))
                if !now.is_active()
                    && (untouched || now.get("SubState").starts_with("start"))
                    && now.get("ActiveState") != "failed" =>
            {
                Err(complaint.quote(&self.journal.of_failed_start(&now)))
            }
            _ if !now.is_active() => {
                Err(settle::explain(&now, "did not start", &self.journal.of_failed_start(&now)))
            }
            (Some(Verb::Restart), complaint) if untouched => {
                Err(complaint
                    .unwrap_or_else(|| Failure::new(format!("{} did not restart", now.id()))))
            }
            _ => Ok(now),
        }
    }
}

/// A job that hangs in the unit's own start or reload may hang on its new configuration. One that
/// waits for another unit, or for the old process to stop, says nothing about that.
fn is_taking_up_its_files(unit: &Unit) -> bool {
    matches!(unit.get("ActiveState"), "activating" | "reloading")
}

fn borrowed(ids: &[String]) -> Vec<&str> {
    ids.iter().map(String::as_str).collect()
}
