//! One restart or reload that is owed. Every transition here is pure.

use datum_manifests::{Reference, Refresh};
use datum_providers::{Activity, ConfigFault};
use jiff::Timestamp;

use super::intent::{Consequences, Debtor};
use super::rollback::{Fallback, Rollback};
use crate::report::Control;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Debt {
    pub(super) debtor: Reference,
    /// The real name of the debtor's target, which a later manifest may know by another alias.
    pub(super) real_name: String,
    pub(crate) operation: Refresh,
    /// The first resource that made this operation due.
    pub(crate) cause: String,
    pub(super) since: Timestamp,
    pub(super) attempt: Attempt,
    pub(super) rollback: Rollback,
}

/// The latest attempt to pay a debt. It is on disk before the attempt is made, so that a pass
/// after a kill can tell whether the restart happened.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Attempt {
    None,
    /// The attempt proves nothing: a file has changed since, the service was starting already, or
    /// a follow-up was still owed.
    Inconclusive,
    /// The service was down, so any invocation that runs now has started on the new state.
    WhileDown,
    /// This invocation was running, so any other one has started on the new state.
    Against(String),
}

impl Debt {
    /// A debt that has no change behind it yet. [`Debt::add_change`] adds the first.
    pub(super) fn new(debtor: &Debtor, change: &Consequences) -> Self {
        let fallback =
            || Fallback { unaffected_invocation: debtor.invocation.clone(), ..Fallback::default() };
        Self {
            debtor: debtor.reference.clone(),
            real_name: debtor.real_name.clone(),
            operation: debtor.operation,
            cause: change.cause.clone(),
            since: change.since,
            attempt: Attempt::None,
            rollback: if debtor.rolls_back {
                Rollback::Prepared(fallback())
            } else {
                Rollback::Unavailable
            },
        }
    }

    /// Many changes make one debt, and a restart beats a reload.
    pub(super) fn add_change(&mut self, debtor: &Debtor, change: &Consequences) {
        self.debtor = debtor.reference.clone();
        self.real_name.clone_from(&debtor.real_name);
        if self.raise_to(debtor.operation) {
            self.cause.clone_from(&change.cause);
        }
        self.outdate_attempt();
        if let Some(fallback) = self.rollback.fallback_mut() {
            fallback.add(&change.cause, &change.checkpoints);
        }
    }

    /// Returns whether `operation` is stronger than what was owed.
    pub(super) fn raise_to(&mut self, operation: Refresh) -> bool {
        let is_stronger = operation > self.operation;
        if is_stronger {
            self.distrust_after_a_reload();
            self.operation = operation;
        }
        is_stronger
    }

    pub(super) fn begin_attempt(&mut self, activity: &Activity) {
        self.distrust_after_a_reload();
        self.attempt = match activity {
            Activity::Running(invocation) => Attempt::Against(invocation.clone()),
            Activity::Stopped | Activity::Crashed => Attempt::WhileDown,
            // A service that is starting now may have read its files before they changed.
            Activity::Unsettled => Attempt::Inconclusive,
        };
    }

    /// Whether a failure of the service now would have anything to put back.
    pub(crate) fn can_roll_back(&self) -> bool {
        self.rollback.fallback().is_some_and(|fallback| !fallback.saved.is_empty())
    }

    pub(super) fn begin_rollback(&mut self, fault: ConfigFault) {
        // A validator rejects the files before the service is asked to read them.
        if fault != ConfigFault::Rejected {
            self.distrust_after_a_reload();
        }
        if let Some(fallback) = self.rollback.fallback_mut() {
            self.rollback = Rollback::Restoring(std::mem::take(fallback));
        }
    }

    /// Returns what is still owed once the old files are back.
    pub(super) fn end_rollback(mut self, activity: &Activity) -> Option<Self> {
        let unaffected = self.rollback.fallback().and_then(|it| it.unaffected_invocation.as_ref());
        match activity {
            Activity::Running(now) if Some(now) == unaffected => return None,
            Activity::Running(_) => {}
            // A service that is down needs a start, which no reload gives.
            _ => self.operation = Refresh::Restart,
        }
        self.outdate_attempt();
        self.rollback = Rollback::Prepared(Fallback::default());
        Some(self)
    }

    pub(super) fn is_rolling_back(&self) -> bool {
        matches!(self.rollback, Rollback::Restoring(_))
    }

    /// The operation that would pay the debt now. There is none if a start will do, if nothing
    /// runs, or if an earlier attempt has paid it. `should_run` is the declared state.
    pub(crate) fn due(&self, should_run: Option<bool>, activity: &Activity) -> Option<Refresh> {
        let is_due = match (should_run, activity) {
            (Some(false), _) => false,
            (_, Activity::Running(now)) => match &self.attempt {
                Attempt::None | Attempt::Inconclusive => true,
                Attempt::WhileDown => false,
                Attempt::Against(then) => then == now,
            },
            (_, Activity::Unsettled) => true,
            // It ran until our restart failed, so it isn't simply a service that doesn't run.
            (None, Activity::Crashed) => {
                self.attempt != Attempt::None && self.operation == Refresh::Restart
            }
            _ => false,
        };
        is_due.then_some(self.operation)
    }

    /// The word for what is owed.
    pub(crate) fn word(&self) -> &'static str {
        Control::of_refresh(self.operation, self.debtor.kind()).word()
    }

    pub(crate) fn reason(&self) -> String {
        format!("a {} is owed since {} changed", self.word(), self.cause)
    }

    pub(super) fn outdate_attempt(&mut self) {
        if self.attempt != Attempt::None {
            self.attempt = Attempt::Inconclusive;
        }
    }

    /// A reload keeps the invocation, so after an attempt at one, the invocation no longer shows
    /// which files the service has read.
    fn distrust_after_a_reload(&mut self) {
        if self.operation == Refresh::Reload
            && self.attempt != Attempt::None
            && let Some(fallback) = self.rollback.fallback_mut()
        {
            fallback.unaffected_invocation = None;
        }
    }
}
