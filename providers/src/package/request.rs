//! What a batch asks of any package manager, and how members that can't go along are left out.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use datum_manifests::{Manifest, Package, Resource, Target};

use super::package;
use crate::failure::{Failure, listed};
use crate::provider::{Change, Forecast};

/// One package that has to be installed or removed.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    /// Its place in the batch.
    pub(super) index: usize,
    pub(super) resource: &'a Resource,
    pub(super) name: &'a str,
    pub(super) desired: &'a Package,
    pub(super) remove: bool,
}

impl<'a> Request<'a> {
    pub(super) fn new(index: usize, resource: &'a Resource) -> Result<Self, Failure> {
        let (name, remove) = (resource.target.name(), resource.desired.is_absent());
        Ok(Self { index, resource, name, desired: package(resource)?, remove })
    }

    pub(super) fn is_new_enough(&self, version: &str, compare: fn(&str, &str) -> Ordering) -> bool {
        self.desired.minimum.as_ref().is_none_or(|minimum| compare(version, minimum).is_ge())
    }

    /// Refuses the request if the `newest` version on offer is below its `minimum`.
    pub(super) fn check_minimum(
        &self,
        newest: Option<&str>,
        compare: fn(&str, &str) -> Ordering,
    ) -> Result<(), Refusal> {
        match newest.zip(self.desired.minimum.as_ref()) {
            Some((newest, minimum)) if !self.is_new_enough(newest, compare) => Err(stale(
                Failure::new(format!(
                    "the newest available {} is {newest}, which is below {minimum}",
                    self.name
                ))
                .help("check `minimum` and its epoch, and that a source with the fix is enabled"),
            )),
            _ => Ok(()),
        }
    }

    pub(super) fn verb(&self) -> &'static str {
        if self.remove { "remove" } else { "install" }
    }
}

/// What needs a transaction, and not just a mark. One transaction has one setting of `recommends`.
pub(super) fn group_by_recommends<'a>(
    changes: &[Change<'a>],
    is_met: impl Fn(&Request<'_>) -> bool,
) -> Result<Vec<Vec<Request<'a>>>, Failure> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (index, change) in changes.iter().enumerate() {
        let request = Request::new(index, change.resource)?;
        if !is_met(&request) {
            groups.entry(request.desired.recommends).or_default().push(request);
        }
    }
    Ok(groups.into_values().collect())
}

#[derive(Clone)]
pub(super) struct Refusal {
    pub(super) failure: Failure,
    /// Whether a newer index could lift it.
    pub(super) stale: bool,
}

/// Makes a refusal that no refresh of the index can lift.
pub(super) fn firm(failure: Failure) -> Refusal {
    Refusal { failure, stale: false }
}

/// Makes a refusal that may be caused by an index that is out of date.
pub(super) fn stale(failure: Failure) -> Refusal {
    Refusal { failure, stale: true }
}

impl Refusal {
    /// With what a refresh of the index complained of, where that may be the cause.
    pub(super) fn after_refresh(self, complaints: Option<&str>) -> Failure {
        match complaints.filter(|text| self.stale && !text.is_empty()) {
            Some(text) => {
                Failure::new(format!("{}\nrefreshing the index gave:", self.failure)).quote(text)
            }
            None => self.failure,
        }
    }
}

/// Refuses to change a package that someone else has put on hold.
pub(super) fn unmanaged_hold(name: &str, unhold_command: &str) -> Refusal {
    let message = format!("{name} is on hold, and its resource doesn't manage the hold");
    firm(Failure::new(message).help(format!(
        "add `hold: true` or `hold: false` to it, or lift the hold with `{unhold_command} {name}`"
    )))
}

pub(super) fn refuse_removals(manager: &str, names: &[&str]) -> Result<(), Failure> {
    if names.is_empty() {
        return Ok(());
    }
    Err(Failure::new(format!("{manager} would also remove {}", listed(names))).help(
        "datum doesn't remove undeclared packages; to remove these packages, declare them with \
         `state: absent`",
    ))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum StepKind {
    Install,
    /// The package is installed already, and gets another version.
    Replace,
    Remove,
}

impl StepKind {
    pub(super) fn verb(self) -> &'static str {
        match self {
            Self::Install => "install",
            Self::Replace => "upgrade",
            Self::Remove => "remove",
        }
    }
}

/// What a transaction does to one package.
pub(super) struct Step<'a> {
    pub(super) name: String,
    pub(super) kind: StepKind,
    pub(super) declared: Option<&'a Resource>,
    pub(super) is_requested: bool,
}

impl<'a> Step<'a> {
    /// The package's resource, if the package only comes along with another.
    pub(super) fn indirect_resource(&self) -> Option<&'a Resource> {
        self.declared.filter(|_| !self.is_requested)
    }
}

/// A transaction that has been simulated.
#[derive(Default)]
pub(super) struct Transaction<'a> {
    pub(super) arguments: Vec<String>,
    pub(super) steps: Vec<Step<'a>>,
}

impl Transaction<'_> {
    /// Says what comes along unasked.
    pub(super) fn notes(&self) -> Vec<String> {
        let undeclared = self.steps.iter().filter(|it| it.declared.is_none() && !it.is_requested);
        let undeclared = BTreeSet::from_iter(undeclared.map(|step| &step.name));
        let mut notes =
            Vec::from_iter((!undeclared.is_empty()).then(|| {
                format!("the transaction also installs or upgrades {}", listed(undeclared))
            }));
        for kind in [StepKind::Install, StepKind::Replace, StepKind::Remove] {
            let declared =
                self.steps.iter().filter(|it| it.kind == kind).flat_map(Step::indirect_resource);
            let references = BTreeSet::from_iter(declared.map(|it| it.reference.to_string()));
            if !references.is_empty() {
                notes.push(format!("the transaction also {}s {}", kind.verb(), listed(references)));
            }
        }
        notes
    }

    fn side_effects(&self) -> BTreeSet<Target> {
        self.steps.iter().filter_map(Step::indirect_resource).map(|it| it.target.clone()).collect()
    }
}

#[derive(Default)]
pub(super) struct Solution<'a> {
    pub(super) accepted: Vec<Request<'a>>,
    pub(super) refused: Vec<(Request<'a>, Refusal)>,
    pub(super) transaction: Transaction<'a>,
}

impl<'a> Solution<'a> {
    /// All that pass `check` together if they can, and else as many as can.
    pub(super) fn find(
        requests: &[Request<'a>],
        check: impl Fn(&Request<'a>) -> Result<(), Refusal>,
        attempt: impl Fn(&[Request<'a>]) -> Result<Transaction<'a>, Refusal>,
    ) -> Self {
        let (mut solution, mut valid) = (Self::default(), Vec::new());
        for request in requests {
            match check(request) {
                Ok(()) => valid.push(*request),
                Err(refusal) => solution.refused.push((*request, refusal)),
            }
        }
        if valid.is_empty() {
            return solution;
        }
        match attempt(&valid) {
            Ok(found) => (solution.accepted, solution.transaction) = (valid, found),
            Err(refusal) if valid.len() == 1 => solution.refused.push((valid[0], refusal)),
            Err(_) => {
                // Installs first: one of them may be what lets another package go.
                valid.sort_by_key(|request| request.remove);
                solution.take_what_fits(&valid, &attempt);
            }
        }
        solution
    }

    /// Adds as many of `requests` as it can, when they can't all be added. Halving them finds one
    /// bad request among a thousand in about twenty attempts.
    fn take_what_fits(
        &mut self,
        requests: &[Request<'a>],
        attempt: &impl Fn(&[Request<'a>]) -> Result<Transaction<'a>, Refusal>,
    ) {
        for half in requests.chunks(requests.len().div_ceil(2)) {
            let together = [&self.accepted[..], half].concat();
            match (attempt(&together), half) {
                (Ok(found), _) => (self.accepted, self.transaction) = (together, found),
                (Err(refusal), [only]) => self.refused.push((*only, refusal)),
                (Err(_), _) => self.take_what_fits(half, attempt),
            }
        }
    }

    pub(super) fn wants_refresh(&self) -> bool {
        self.refused.iter().any(|(_, refusal)| refusal.stale)
    }

    /// `is_changed_earlier` picks the packages that the pass will have changed by then. A simulation
    /// on today's host brings them along, but the real transaction won't have to.
    pub(super) fn add_to_forecasts(
        mut self,
        manager: &str,
        forecasts: &mut [Forecast],
        is_changed_earlier: impl Fn(&Resource) -> bool,
    ) {
        self.transaction
            .steps
            .retain(|step| !step.indirect_resource().is_some_and(&is_changed_earlier));
        if let Some(first) = self.accepted.first() {
            forecasts[first.index].side_effects.extend(self.transaction.side_effects());
            forecasts[first.index].notes.extend(self.transaction.notes());
        }
        for (request, Refusal { failure, stale }) in self.refused {
            let forecast = &mut forecasts[request.index];
            if stale {
                // A plan fetches nothing, so it can't know.
                let doubt =
                    format!("fails unless a refresh of {manager}'s index fixes this: {failure}");
                forecast.doubts.push(doubt);
            } else {
                forecast.obstacles.push(failure.always());
            }
        }
    }
}

/// Whether a pass changes `resource` in its own turn, no later than the batch `changes`.
pub(super) fn is_changed_by_then(
    resource: &Resource,
    changes: &[Change<'_>],
    manifest: &Manifest,
    is_met: impl Fn(&Request<'_>) -> bool,
) -> bool {
    let position =
        |of: &Resource| manifest.resources().iter().position(|it| it.target == of.target);
    !resource.is_only_observed
        && Request::new(0, resource).is_ok_and(|request| !is_met(&request))
        && changes.last().is_some_and(|last| position(resource) <= position(last.resource))
}
