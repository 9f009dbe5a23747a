//! Follows the maintenance windows, reboots the host, and gives back its slot of the lock.

use std::time::{Duration, Instant};

use datum_providers::Failure;
use jiff::Timestamp;

use super::Worker;
use crate::daemon::metrics::MaintenanceFacts;
use crate::daemon::problems::Subject;
use crate::daemon::scheduler::{self, Event};
use crate::error::Error;
use crate::reboot::{self, Causes, Decision, Health, Rebooter, Situation};
use crate::report::Trigger;
use crate::settings::RebootMode;
use crate::state::Locked;
use crate::windows::Phase;

/// The agent sleeps by a clock that nobody can set. It looks at the wall clock this often, in case
/// that has jumped into a window.
const CLOCK_CHECK: Duration = Duration::from_secs(60);
/// The time until the lock is asked again, or a transaction is looked at again.
const RETRY: Duration = Duration::from_secs(15);
/// systemd is asked again if the host is still up after this long.
const SHUTDOWN: Duration = Duration::from_secs(10 * 60);

#[derive(Default)]
pub(super) struct Upkeep {
    pub(super) facts: MaintenanceFacts,
    /// When to consider a reboot or a release next.
    due: Option<Instant>,
    /// Until this time, the host is taken to be going down.
    going_down: Option<Instant>,
}

/// What became of a look at the owed reboot and the slot.
#[derive(Default)]
struct Finding {
    warning: Option<String>,
    should_retry: bool,
    needs_a_person: bool,
    is_rebooting: bool,
}

impl Worker {
    /// An agent without windows or reboots is never woken for them.
    pub(super) fn next_maintenance_wake(&self, now: Instant) -> Option<Instant> {
        let clock_check = (!self.settings.maintenance.windows.is_empty()).then(|| {
            let left = self.upkeep.facts.phase.ends().map(|it| Timestamp::now().duration_until(it));
            let left = left.map(|it| Duration::try_from(it).unwrap_or_default());
            now + left.map_or(CLOCK_CHECK, |left| left.min(CLOCK_CHECK))
        });
        clock_check.into_iter().chain(self.upkeep.due).min()
    }

    pub(super) fn follow_windows(&mut self) {
        let (phase, fault) = self.settings.window_phase();
        let warning = fault.map(|fault| format!("no maintenance window can open: {fault}"));
        self.problems.set(Subject::Windows, warning);
        if std::mem::replace(&mut self.upkeep.facts.phase, phase) == phase {
            return;
        }
        // The pass makes the changes that have waited, or gives them their new time. It also finds
        // out whether the host is fit for a reboot.
        let mut entries = self.report.iter().flat_map(|report| &report.resources);
        if matches!(phase, Phase::Open { .. }) || entries.any(|entry| entry.is_waiting) {
            self.schedule(Event::FullPassWanted(Trigger::Schedule));
        }
        self.upkeep.due = Some(Instant::now());
        self.publish();
    }

    pub(super) fn attend_to_reboots(&mut self, made_a_pass: bool) {
        let (now, maintenance) = (Instant::now(), &self.settings.maintenance);
        if maintenance.reboot == RebootMode::Never && maintenance.lock.is_none() {
            self.upkeep.due = None;
            return self.note(Finding::default(), false);
        }
        if made_a_pass {
            self.upkeep.due = Some(now);
        }
        if let Some(until) = self.upkeep.going_down.filter(|&until| until > now) {
            self.upkeep.due = Some(until);
        }
        let has_passes_to_make =
            !matches!(self.scheduler.decide(now), scheduler::Decision::Wait(_));
        if self.upkeep.due.is_none_or(|due| due > now)
            || has_passes_to_make
            || self.shared.inbox.is_stopping()
        {
            return;
        }
        self.shared.note_step("considering a reboot".into());
        let finding = match self.shared.state.lock(|_| false) {
            Ok(state) => self.reboot_or_release(&state).map_err(Error::from),
            Err(Error::Locked(_)) => {
                self.upkeep.due = Some(now + Duration::from_secs(1));
                return;
            }
            Err(error) => Err(error),
        };
        let finding = finding.unwrap_or_else(|error| Finding {
            warning: Some(format!("can't tell whether to reboot: {error}")),
            should_retry: true,
            ..Finding::default()
        });
        let retry = Instant::now() + RETRY.min(self.settings.interval);
        self.upkeep.going_down = finding.is_rebooting.then(|| now + SHUTDOWN);
        self.upkeep.due = self.upkeep.going_down.or(finding.should_retry.then_some(retry));
        self.note(finding, reboot::may_hold_a_slot(&self.shared.state));
    }

    fn note(&mut self, finding: Finding, may_hold_a_slot: bool) {
        let facts = MaintenanceFacts {
            may_hold_a_slot,
            reboot_needs_a_person: finding.needs_a_person,
            ..self.upkeep.facts
        };
        let has_moved = std::mem::replace(&mut self.upkeep.facts, facts) != facts;
        if has_moved || self.problems.get(Subject::Reboot) != finding.warning.as_ref() {
            self.problems.set(Subject::Reboot, finding.warning);
            self.publish();
        }
    }

    /// The pause and the window are read afresh, because either may have changed since the pass.
    fn decide_on_reboot(
        &self,
        causes: &Causes,
        record: &reboot::Record,
    ) -> Result<Decision, Failure> {
        let (settings, now) = (&self.settings, Timestamp::now());
        let situation = Situation {
            reboot: settings.maintenance.reboot,
            mode: settings.mode,
            causes,
            is_paused: self.shared.state.paused(false, &mut Vec::new())?.is_some(),
            health: Health::of(self.report.as_ref()),
            has_windows: !settings.maintenance.windows.is_empty(),
            // A window that has only just opened has not had its pass.
            wait: self.upkeep.facts.phase.wait(now).or(settings.window_phase().0.wait(now)),
            transaction: match causes.is_empty() {
                true => None,
                false => datum_providers::reboot::transaction(&settings.provider_options()?),
            },
        };
        Ok(reboot::decide(situation, record))
    }

    fn reboot_or_release(&self, state: &Locked) -> Result<Finding, Failure> {
        let causes = reboot::causes(&self.settings, state.directory())?;
        let mut rebooter = Rebooter::open(&self.settings, state)?;
        rebooter.end_row_if_settled(&causes)?;
        let (record, names) = (rebooter.record().clone(), reboot::names(&causes));
        let waits =
            |why: &dyn std::fmt::Display| Some(format!("the reboot for {names} waits: {why}"));
        let mut finding = Finding::default();
        match self.decide_on_reboot(&causes, &record)? {
            Decision::Nothing => {}
            Decision::Wait(obstacle) => {
                finding.warning = waits(&obstacle);
                finding.should_retry = obstacle.ends_silently();
                finding.needs_a_person = obstacle.needs_a_person();
            }
            Decision::Reboot => {
                let last_check = || match self.decide_on_reboot(&causes, &record) {
                    _ if self.shared.inbox.is_stopping() => Some("the agent is stopping".into()),
                    Ok(Decision::Wait(obstacle)) => Some(obstacle.to_string()),
                    Err(failure) => Some(failure.to_string()),
                    Ok(_) => {
                        tracing::warn!("rebooting for {names}");
                        None
                    }
                };
                match rebooter.reboot(&causes, last_check) {
                    Ok(()) => finding.is_rebooting = true,
                    Err(failure) => {
                        (finding.warning, finding.should_retry) = (waits(&failure), true)
                    }
                }
                return Ok(finding);
            }
        }
        match rebooter.release_if_done(Health::of(self.report.as_ref())) {
            Ok(true) => tracing::info!("gave back the slot of the reboot lock"),
            Ok(false) => {}
            Err(failure) => {
                finding.warning =
                    Some(format!("can't give back the slot of the reboot lock: {failure}"));
                finding.should_retry = true;
            }
        }
        Ok(finding)
    }
}
