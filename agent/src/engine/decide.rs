//! What to do about one resource. A plan and a pass both ask here, so they can't disagree.
//!
//! Everything in this file is pure.

use std::collections::HashSet;
use std::fmt;

use datum_manifests::{Reference, Resource};
use datum_providers::Activity;

use super::diff::Diff;
use super::selection::Selection;
use crate::state::ledger::Debt;
use crate::windows::Wait;

/// How a resource stands after its turn, as far as the resources that depend on it care.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Standing {
    /// The resource is there, although it may differ from its declaration.
    InPlace,
    Missing,
    Failed,
    Blocked,
    Skipped,
}

/// Why a resource is only compared, and not changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Restraint {
    Policy,
    NotSelected,
    RolledBack {
        service: String,
    },
    BackingOff,
    /// The resource has `during: maintenance`, or requires a resource that is waiting.
    Window {
        wait: Wait,
        requirement: Option<String>,
    },
    /// A package transaction may still be changing this trigger, so a restart would come too early.
    UndecidedTrigger {
        trigger: String,
    },
    /// A restart before this follow-up, such as `daemon-reload`, would use the old definition.
    OwedFollowUp {
        operation: String,
    },
    /// The whole pass changes nothing.
    ObserveMode,
}

/// The requirement that keeps a resource from having its turn.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Obstruction {
    pub(super) requirement: usize,
    pub(super) kind: ObstructionKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum ObstructionKind {
    /// The requirement is missing, and stays so for this reason.
    Missing(Restraint),
    Failed,
    Blocked,
    Skipped,
}

/// All that is known of a resource that has been admitted and observed.
pub(super) struct Situation<'a> {
    pub(super) resource: &'a Resource,
    pub(super) diff: Diff,
    pub(super) activity: &'a Activity,
    pub(super) debt: Option<&'a Debt>,
    pub(super) undecided_trigger: Option<&'a str>,
    pub(super) restraint: Option<Restraint>,
}

#[derive(Debug)]
pub(super) enum Decision {
    /// The resource is as declared, and owes nothing.
    Nothing(Diff),
    /// The resource differs, and stays so. Without a restraint, the field that differs is one that
    /// datum never changes.
    Leave(Diff, Option<Restraint>),
    Apply(Diff),
}

impl Restraint {
    /// The restraint that holds for a resource in every kind of pass.
    pub(super) fn of(index: usize, resource: &Resource, selection: &Selection) -> Option<Self> {
        if resource.is_only_observed {
            Some(Self::Policy)
        } else {
            (!selection.has(index)).then_some(Self::NotSelected)
        }
    }

    /// The words for a report. A report in observe mode says so once, and not for each resource.
    pub(super) fn reason(&self) -> Option<String> {
        (*self != Self::ObserveMode).then(|| self.to_string())
    }
}

impl fmt::Display for Restraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Policy => f.write_str("its policy is observe"),
            Self::NotSelected => f.write_str("`--only` left it out"),
            Self::RolledBack { service } => write!(
                f,
                "rolled back, because {service} failed with this change; to try again, change the \
                 manifests or run `datum converge`"
            ),
            Self::BackingOff => f.write_str("repairs are backing off"),
            Self::Window { wait, requirement: None } => write!(f, "it waits for {wait}"),
            Self::Window { wait, requirement: Some(requirement) } => {
                write!(f, "it requires {requirement}, which waits for {wait}")
            }
            Self::UndecidedTrigger { trigger } => {
                write!(f, "it is not known yet whether {trigger} has changed, so its restart waits")
            }
            Self::OwedFollowUp { operation } => {
                write!(f, "it waits for the {operation} that is owed")
            }
            Self::ObserveMode => f.write_str("the pass only observes"),
        }
    }
}

/// Whether a resource that differs in this way is not there for its dependents to use.
pub(super) fn is_missing(resource: &Resource, diff: &Diff) -> bool {
    // A service's `state` says whether it runs, and not whether it exists.
    !resource.desired.is_absent() && resource.desired.runs().is_none() && diff.changes_state()
}

/// Checks a resource's requirements. A missing one is named first, and a skipped one last.
pub(super) fn admit(
    resources: &[Resource],
    index: usize,
    selection: &Selection,
    standing: impl Fn(usize) -> Standing,
) -> Result<(), Obstruction> {
    let obstruction = |&requirement: &usize| {
        let (rank, kind) = match standing(requirement) {
            Standing::InPlace => return None,
            Standing::Missing => {
                let restraint = Restraint::of(requirement, &resources[requirement], selection)?;
                // A resource that `--only` left out doesn't wait for another that it left out.
                if restraint == Restraint::NotSelected && !selection.has(index) {
                    return None;
                }
                (0, ObstructionKind::Missing(restraint))
            }
            Standing::Failed => (1, ObstructionKind::Failed),
            Standing::Blocked => (1, ObstructionKind::Blocked),
            Standing::Skipped => (2, ObstructionKind::Skipped),
        };
        Some((rank, Obstruction { requirement, kind }))
    };
    let obstructions = resources[index].requires.iter().filter_map(obstruction);
    obstructions.min_by_key(|(rank, _)| *rank).map_or(Ok(()), |(_, first)| Err(first))
}

/// The resources that are blocked already, or that will be when their turn comes. `standing` tells
/// how a resource stands, or is expected to, if none of its requirements obstructs it.
pub(super) fn foresee_blocked<'a>(
    resources: &'a [Resource],
    selection: &Selection,
    standing: impl Fn(usize) -> Standing,
) -> HashSet<&'a Reference> {
    let mut standings: Vec<Standing> = Vec::with_capacity(resources.len());
    for index in 0..resources.len() {
        let admitted = admit(resources, index, selection, |at| standings[at]);
        standings.push(admitted.map_or(Standing::Blocked, |()| standing(index)));
    }
    let blocked = resources.iter().zip(standings).filter(|(_, it)| *it == Standing::Blocked);
    blocked.map(|(resource, _)| &resource.reference).collect()
}

pub(super) fn decide(situation: Situation<'_>) -> Decision {
    let Situation { resource, diff, activity, debt, undecided_trigger, restraint } = situation;
    let should_run = resource.desired.runs();
    let due = debt.and_then(|debt| debt.due(should_run, activity));
    let may_be_out_of_date = due.is_some()
        || (should_run != Some(false)
            && matches!(activity, Activity::Running(_) | Activity::Unsettled));
    if let Some(trigger) = undecided_trigger
        && may_be_out_of_date
        && diff.operation.is_none()
    {
        let waiting = Restraint::UndecidedTrigger { trigger: trigger.into() };
        return Decision::Leave(diff, Some(waiting));
    }
    let diff = diff.with_refresh(due);
    match restraint {
        _ if !diff.differs() => Decision::Nothing(diff),
        None if diff.operation.is_some() => Decision::Apply(diff),
        restraint => Decision::Leave(diff, restraint),
    }
}

impl Decision {
    pub(super) fn diff(&self) -> &Diff {
        match self {
            Self::Nothing(diff) | Self::Leave(diff, _) | Self::Apply(diff) => diff,
        }
    }
}
