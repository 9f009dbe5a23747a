//! Keeps a declared package from arriving with another one before its own turn.
//!
//! A declared package may have to wait for a file or a user. So it never comes as a recommendation,
//! and while it is blocked it doesn't come as a dependency either.

use std::collections::HashSet;

use super::purpose::Purpose;
use super::request::{Refusal, Step, StepKind, Transaction, firm};
use crate::failure::Failure;

/// Which optional packages (recommendations, or weak dependencies) a simulation may bring.
#[derive(Clone, Copy)]
pub(super) enum Optional<'a> {
    AsConfigured,
    None,
    /// As configured, except for the steps that this function picks.
    Except(&'a dyn Fn(&Step<'_>) -> bool),
}

impl Optional<'_> {
    pub(super) fn excludes(self, step: &Step<'_>) -> bool {
        matches!(self, Self::Except(is_excluded) if is_excluded(step))
    }
}

/// Finds a transaction that takes no declared package out of turn. That costs further simulations
/// only if the first one does. `Effects` is the package manager's own account of a simulation.
pub(super) fn find_transaction<'m, Effects>(
    purpose: Purpose<'_>,
    simulate: impl Fn(Optional<'_>) -> Result<(Transaction<'m>, Effects), Refusal>,
) -> Result<(Transaction<'m>, Effects), Refusal> {
    let is_early = |step: &Step<'_>| {
        step.indirect_resource()
            .is_some_and(|it| step.kind == StepKind::Install || purpose.is_blocked(it))
    };
    let (first, effects) = simulate(Optional::AsConfigured)?;
    if !first.steps.iter().any(is_early) {
        return Ok((first, effects));
    }
    let (bare, _) = simulate(Optional::None)?;
    refuse_blocked(purpose, &bare)?;
    let (needed, proposed) = (names(&bare), names(&first));
    let is_excluded = |step: &Step<'_>| {
        // Denied one alternative of a recommendation, a solver takes the next. That substitute
        // would be unwanted, and may conflict with the declared package when its turn comes.
        let is_substitute = step.kind == StepKind::Install && !proposed.contains(&*step.name);
        !step.is_requested && !needed.contains(&*step.name) && (is_early(step) || is_substitute)
    };
    let found = if first.steps.iter().any(is_excluded) {
        simulate(Optional::Except(&is_excluded))?
    } else {
        (first, effects)
    };
    refuse_blocked(purpose, &found.0)?;
    Ok(found)
}

fn names<'t>(transaction: &'t Transaction<'_>) -> HashSet<&'t str> {
    transaction.steps.iter().map(|step| &*step.name).collect()
}

fn refuse_blocked(purpose: Purpose<'_>, transaction: &Transaction<'_>) -> Result<(), Refusal> {
    for step in &transaction.steps {
        let Some(blocked) = step.indirect_resource().filter(|it| purpose.is_blocked(it)) else {
            continue;
        };
        let (verb, reference) = (step.kind.verb(), &blocked.reference);
        let failure = Failure::new(format!("this would also {verb} {reference}, which is blocked"));
        return Err(firm(failure.help(format!("fix what {reference} is waiting for"))));
    }
    Ok(())
}
