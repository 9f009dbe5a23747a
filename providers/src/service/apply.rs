//! Runs a batch of jobs side by side, and waits for them to settle together.

use std::time::SystemTime;

use super::job::{Job, Verb};
use super::settle::{self, Fate};
use super::systemctl::{Systemctl, Unit};
use crate::failure::{Blame, Failure};
use crate::provider::Pass;

pub(super) struct Batch<'a> {
    pub(super) systemctl: Systemctl,
    pub(super) pass: &'a dyn Pass,
    /// What a unit logged before this belongs to another story.
    pub(super) began: SystemTime,
    /// A member that has failed takes no further step.
    pub(super) jobs: Vec<Result<Job, Failure>>,
}

impl Batch<'_> {
    pub(super) fn run(&mut self) {
        // Stopping comes first: disabling may take away the alias that others know the unit by.
        self.for_all("stop", |job| job.verb == Some(Verb::Stop));
        let is_gone = |job: &Job| job.unit.get("LoadState") == "not-found";
        self.for_all("disable", |job| job.enable == Some(false) && !is_gone(job));
        for id in self.select(|job| job.enable == Some(false) && is_gone(job)).1 {
            // It removes the links of a unit that has no file, and then complains of that.
            let _ = self.systemctl.run("disable", &[&id]);
        }
        self.for_all("enable", |job| job.enable == Some(true));

        let (_, starting) =
            self.select(|job| matches!(job.verb, Some(Verb::Start | Verb::Restart)));
        if !starting.is_empty() {
            // Clears the start limit, which a unit may have hit before its config was mended.
            // It fails for a unit that isn't loaded, and so has nothing to clear.
            let _ = self.systemctl.run("reset-failed", &borrowed(&starting));
        }
        // Each verb's failure is told from the units themselves, which say more than systemctl.
        let mut complaints = Vec::new();
        for verb in [Verb::Restart, Verb::Start] {
            let (_, ids) = self.select(|job| job.verb == Some(verb));
            if !ids.is_empty() {
                self.pass.progress(&format!("{} {}", verb.word(), ids.join(" ")));
                complaints.extend(
                    self.systemctl.run(verb.word(), &borrowed(&ids)).err().map(|it| (verb, it)),
                );
            }
        }
        let (reloading, ids) = self.select(|job| job.verb == Some(Verb::Reload));
        for (index, id) in reloading.into_iter().zip(ids) {
            self.pass.progress(&format!("reload {id}"));
            if let Err(failure) = self.systemctl.run("reload", &[&id]) {
                self.jobs[index] = Err(failure
                    .quote(&self.systemctl.journal(&id, self.began))
                    .blaming(Blame::Broke));
            }
        }
        self.settle(&complaints);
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
        if ids.is_empty() {
            return;
        }
        self.pass.progress(&format!("{verb} {}", ids.join(" ")));
        let Err(failure) = self.systemctl.run(verb, &borrowed(&ids)) else { return };
        for (&index, id) in members.iter().zip(&ids) {
            let alone =
                if ids.len() == 1 { Err(failure.clone()) } else { self.systemctl.run(verb, &[id]) };
            if let Err(failure) = alone {
                self.jobs[index] = Err(failure);
            }
        }
    }

    fn settle(&mut self, complaints: &[(Verb, Failure)]) {
        let (members, ids) = self.select(|job| job.verb.is_some_and(|verb| verb != Verb::Stop));
        let mut watched = Vec::new();
        for (index, now) in members.into_iter().zip(self.systemctl.show(&borrowed(&ids))) {
            let Ok(job) = &self.jobs[index] else { continue };
            match now.and_then(|now| {
                self.took_effect(job, now, complaints).map_err(|it| it.blaming(Blame::Broke))
            }) {
                // A reload leaves the unit as old as it was, so its time counts from now.
                Ok(now) if job.verb == Some(Verb::Reload) => watched.push((index, job.settle, now)),
                Ok(now) => watched.push((index, job.settle.saturating_sub(now.age()), now)),
                Err(failure) => self.jobs[index] = Err(failure),
            }
        }
        if !watched.is_empty() {
            self.pass.progress("waiting to see that it stays up");
        }
        let waits: Vec<_> = watched.iter().map(|(_, wait, unit)| (unit, *wait)).collect();
        let fates = settle::watch(self.systemctl, &waits, &|| !self.pass.is_stopping());
        for ((index, ..), fate) in watched.iter().zip(fates) {
            match fate {
                Ok(Fate::Lasted(_)) => {}
                Ok(Fate::Ended(unit)) => {
                    self.jobs[*index] =
                        Err(settle::explain(self.systemctl, self.began, &unit, "did not stay up")
                            .blaming(Blame::Broke));
                }
                Err(failure) => self.jobs[*index] = Err(failure),
            }
        }
    }

    fn took_effect(
        &self,
        job: &Job,
        now: Unit,
        complaints: &[(Verb, Failure)],
    ) -> Result<Unit, Failure> {
        let same = now.invocation() == job.unit.invocation();
        let complaint =
            complaints.iter().find(|(verb, _)| Some(*verb) == job.verb).map(|(_, it)| it.clone());
        let untouched = same && now.get("ActiveState") == job.unit.get("ActiveState");
        match (job.verb, complaint) {
            (Some(Verb::Reload), _) if !same || !now.is_active() => {
                Err(settle::explain(self.systemctl, self.began, &now, "did not survive its reload"))
            }
            // Refused before it was tried, or still not done at the deadline.
            (_, Some(complaint))
                if !now.is_active()
                    && (untouched || now.get("SubState").starts_with("start"))
                    && now.get("ActiveState") != "failed" =>
            {
                Err(complaint.quote(&self.systemctl.journal(now.id(), self.began)))
            }
            _ if !now.is_active() => {
                Err(settle::explain(self.systemctl, self.began, &now, "did not start"))
            }
            (Some(Verb::Restart), complaint) if untouched => {
                Err(complaint
                    .unwrap_or_else(|| Failure::new(format!("{} did not restart", now.id()))))
            }
            _ => Ok(now),
        }
    }
}

fn borrowed(ids: &[String]) -> Vec<&str> {
    ids.iter().map(String::as_str).collect()
}
