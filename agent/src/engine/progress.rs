//! The states that a resource goes through in a pass. Every transition here is pure.

use datum_providers::Failure;

use super::decide::Standing;
use crate::report::State;
use crate::windows::Wait;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Progress {
    /// A focused pass has had no reason to look, so the last pass's result stands.
    OutOfFocus,
    /// Someone else is changing the resource, so the last pass's result stands for now.
    PutOff,
    /// The resource waits for its turn.
    Pending,
    Converged,
    Drifted(Drift),
    // The states below are final: the resource gets no further turn in this pass.
    Failed(Box<Failure>),
    /// The resource failed on its new configuration, which has been rolled back.
    Rejected(Box<Failure>),
    Blocked(String),
    Skipped(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Drift {
    pub(super) reason: Option<String>,
    pub(super) is_missing: bool,
    pub(super) is_rolled_back: bool,
    pub(super) wait: Option<Wait>,
}

/// Something that the pass has found out about a resource, or done with it.
#[derive(Clone, Debug)]
pub(super) enum Event {
    TakenUp,
    PutOff,
    FoundAsDeclared,
    FoundDifferent(Drift),
    Failed(Failure),
    /// The resource's triggers were rolled back, in this pass or an earlier one.
    Rejected(Failure),
    Blocked(String),
    Skipped(String),
}

impl Progress {
    pub(super) fn after(self, event: Event) -> Self {
        match (self, event) {
            (Self::OutOfFocus | Self::PutOff, Event::TakenUp) => Self::Pending,
            (Self::Failed(_), Event::Rejected(failure)) => Self::Rejected(failure.into()),
            (state, _) if !state.is_open() => state,
            (state, Event::TakenUp) => state,
            (_, Event::PutOff) => Self::PutOff,
            (_, Event::FoundAsDeclared) => Self::Converged,
            (_, Event::FoundDifferent(drift)) => Self::Drifted(drift),
            (_, Event::Failed(failure)) => Self::Failed(failure.into()),
            (_, Event::Rejected(failure)) => Self::Rejected(failure.into()),
            (_, Event::Blocked(reason)) => Self::Blocked(reason),
            (_, Event::Skipped(reason)) => Self::Skipped(reason),
        }
    }

    /// Whether the resource is part of this pass, and may still have a turn in it.
    pub(super) fn is_open(&self) -> bool {
        matches!(self, Self::Pending | Self::Converged | Self::Drifted(_))
    }

    /// Whether the result is this pass's own, and not the last pass's.
    pub(super) fn is_covered(&self) -> bool {
        !matches!(self, Self::OutOfFocus | Self::PutOff)
    }

    /// The state for the report. There is none while the last pass's result stands.
    pub(super) fn state(&self) -> Option<State> {
        Some(match self {
            Self::OutOfFocus | Self::PutOff => return None,
            Self::Converged => State::Converged,
            Self::Drifted(_) => State::Drifted,
            Self::Failed(_) | Self::Rejected(_) => State::Failed,
            // A resource that never had its turn must not pass for converged.
            Self::Pending | Self::Blocked(_) => State::Blocked,
            Self::Skipped(_) => State::Skipped,
        })
    }
}

/// How a resource in this state stands for its dependents.
pub(super) fn standing(state: State, is_missing: bool) -> Standing {
    match state {
        State::Drifted if is_missing => Standing::Missing,
        State::Converged | State::Drifted => Standing::InPlace,
        State::Failed => Standing::Failed,
        State::Blocked => Standing::Blocked,
        State::Skipped => Standing::Skipped,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_state_answers_every_event_as_the_table_says() {
        let (failure, reason) = (|| Failure::new("it broke"), || String::from("a reason"));
        let states = [
            ('o', Progress::OutOfFocus),
            ('w', Progress::PutOff),
            ('p', Progress::Pending),
            ('c', Progress::Converged),
            ('d', Progress::Drifted(Drift::default())),
            ('F', Progress::Failed(failure().into())),
            ('R', Progress::Rejected(failure().into())),
            ('B', Progress::Blocked(reason())),
            ('S', Progress::Skipped(reason())),
        ];
        // Each row gives the next state of each of the states above, in their order.
        for (event, row) in [
            (Event::TakenUp, "pppcdFRBS"),
            (Event::PutOff, "owwwwFRBS"),
            (Event::FoundAsDeclared, "owcccFRBS"),
            (Event::FoundDifferent(Drift::default()), "owdddFRBS"),
            (Event::Failed(failure()), "owFFFFRBS"),
            (Event::Rejected(failure()), "owRRRRRBS"),
            (Event::Blocked(reason()), "owBBBFRBS"),
            (Event::Skipped(reason()), "owSSSFRBS"),
        ] {
            let letter = |next| states.iter().find(|(_, state)| *state == next).unwrap().0;
            let next = states.iter().map(|(_, state)| letter(state.clone().after(event.clone())));
            assert_eq!(String::from_iter(next), row, "{event:?}");
        }
    }
}
