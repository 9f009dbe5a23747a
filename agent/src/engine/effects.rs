//! Connects the manifest and the host to the ledger: what a change would owe, and whether a change
//! has happened.

use std::collections::HashMap;

use datum_manifests::{Digest, Resource};
use datum_providers::{Activity, Observation};

use super::observations::Observations;
use crate::report;
use crate::state::ledger::{Consequences, Debtor, Effect, FollowUp, Ledger, debt_key};

/// What a change to the resource at `index` makes due.
pub(super) fn consequences(observations: &Observations<'_>, index: usize) -> Consequences {
    let resources = observations.resources();
    let resource = &resources[index];
    let (cause, since) = (resource.reference.to_string(), report::now());
    let debtor = |&(at, operation): &(usize, _)| {
        // Where nothing can run, as in an image build, nothing can be out of date.
        observations.provider(at).filter(|_| !resources[at].is_only_observed)?;
        Some(Debtor {
            reference: resources[at].reference.clone(),
            name: debt_key(&resources[at].target).into(),
            real_name: debt_key(observations.real_target(at)).into(),
            operation,
            rolls_back: resources[at].desired.rolls_back(),
            invocation: match observations.observation(at).map(|it| &it.activity) {
                Some(Activity::Running(invocation)) => Some(invocation.clone()),
                _ => None,
            },
        })
    };
    let follow_ups = observations.providers().iter().filter_map(|provider| {
        let mut names = std::iter::once(&resource.target).chain(observations.identity(index));
        let operation = names.find_map(|target| provider.follow_up_after(resource, target))?;
        Some(FollowUp {
            provider: provider.name().into(),
            operation: operation.into(),
            cause: cause.clone(),
            since,
        })
    });
    Consequences {
        debtors: resource.triggers.iter().filter_map(debtor).collect(),
        follow_ups: follow_ups.collect(),
        checkpoints: Vec::new(),
        reboot_after: resource.needs_reboot.then(crate::state::boot_id),
        cause,
        since,
    }
}

/// Sums up all that was observed of a resource, so that a later pass can tell whether it changed.
/// Implied fields are left out, because a change to them alone restarts nothing.
pub(super) fn fingerprint(observed: &Observation) -> Digest {
    let is_implied = |field| observed.implied.iter().any(|want| want.field == field);
    let fields = Vec::from_iter(observed.fields.iter().filter(|(field, _)| !is_implied(*field)));
    // If a later version prints these otherwise, that costs one restart too many, and loses none.
    Digest::of(format!("{fields:?} {:?}", observed.activity).as_bytes())
}

/// The effect of an action that has ended.
pub(super) fn effect(before: Option<Digest>, after: Option<&Observation>) -> Effect {
    match after.map(fingerprint) {
        None => Effect::Unknown,
        after if after == before => Effect::Unchanged,
        Some(_) => Effect::Changed,
    }
}

/// Each resource's position, by the text with which the ledger refers to it.
pub(super) fn positions(resources: &[Resource]) -> HashMap<String, usize> {
    resources.iter().enumerate().map(|(index, it)| (it.reference.to_string(), index)).collect()
}

/// Settles the possible changes whose programs have ended since an earlier pass left them.
/// Returns the positions of the resources that they would have restarted or reloaded.
pub(super) fn resolve_possible_changes(
    ledger: &mut Ledger,
    observations: &mut Observations<'_>,
) -> Vec<usize> {
    if ledger.possible_changes().next().is_none() {
        return Vec::new();
    }
    let resources = observations.resources();
    let positions = positions(resources);
    let mut is_busy = HashMap::new();
    let mut ended = Vec::new();
    for change in ledger.possible_changes() {
        let provider = observations.providers().named(&change.provider);
        let ask = || provider.is_some_and(|provider| provider.busy().is_some());
        if !*is_busy.entry(&change.provider).or_insert_with(ask) {
            let cause = &change.consequences.cause;
            ended.push((cause.clone(), positions.get(cause).copied(), change.before));
        }
    }
    // An observation from before the program's end could have missed its last change.
    observations.invalidate();
    observations.update(ended.iter().filter_map(|(_, index, _)| *index));
    let mut debtors = Vec::new();
    for (cause, index, before) in ended {
        let Some(index) = index.filter(|&index| observations.provider(index).is_some()) else {
            // The resource can never be observed again, so nothing can disprove the change.
            ledger.resolve(&cause, Effect::Changed);
            continue;
        };
        ledger.resolve(&cause, effect(before, observations.observation(index)));
        debtors.extend(resources[index].triggers.iter().map(|(debtor, _)| *debtor));
    }
    debtors
}
