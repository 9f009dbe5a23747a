//! Works out a plan, without changing anything.

mod foresight;

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use datum_manifests::{Manifest, Reference, Resource, Target};
use datum_providers::record::Format;
use datum_providers::{Operation, Providers, Reach};

use crate::engine::decide::{
    self, Decision, Obstruction, ObstructionKind, Restraint, Situation, Standing,
};
use crate::engine::diff::{Diff, reasons};
use crate::engine::effects;
use crate::engine::observations::{ObservationResult, Observations};
use crate::engine::plan::{Plan, Step};
use crate::engine::selection::Selection;
use crate::report::{self, Action};
use crate::state::ledger::Ledger;

/// The actions in order, with the restarts that they cause and what would be refused.
pub(crate) fn plan(
    manifest: &Manifest,
    providers: &Providers<'_>,
    ledger: Ledger,
    selection: Selection,
) -> Plan {
    let mut planner = Planner::new(manifest, providers, ledger);
    planner.selection = selection;
    manifest.batches().iter().for_each(|batch| planner.foresee(batch.clone()));
    for rejection in planner.on_disk.rejections.iter().filter(|it| it.manifest == manifest.digest())
    {
        for step in planner
            .plan
            .resources
            .iter_mut()
            .filter(|it| rejection.causes.contains_key(&it.reference))
        {
            step.doubts.push(format!(
                "this change was rolled back before, because {} failed with it",
                rejection.service
            ));
        }
    }
    planner.plan.resources.retain(|step| planner.selection.has(step.index));
    planner.finish()
}

/// Reports only how the host differs now.
pub(crate) fn differences(manifest: &Manifest, providers: &Providers<'_>, ledger: Ledger) -> Plan {
    let mut planner = Planner::new(manifest, providers, ledger);
    for index in 0..manifest.resources().len() {
        planner.compare(index, None);
    }
    planner
        .plan
        .resources
        .retain(|step| step.differs() || step.error.is_some() || step.action == Action::Skip);
    planner.finish()
}

struct Planner<'a> {
    resources: &'a [Resource],
    observations: Observations<'a>,
    /// The ledger, with the debts that the planned changes would add.
    ledger: Ledger,
    on_disk: Ledger,
    plan: Plan,
    selection: Selection,
    /// The targets of the changes planned so far, and whether each is a removal.
    changing: HashMap<Target, bool>,
    /// An earlier change that may bring about anything, such as a package.
    unforeseeable: Option<usize>,
    /// For each resource, such a change that it requires, however indirectly, or is.
    behind: Vec<Option<usize>>,
    /// For each resource, any planned change that it requires, however indirectly, or is.
    pending: Vec<Option<usize>>,
    /// How each resource would stand after its turn.
    standings: Vec<Standing>,
}

impl<'a> Planner<'a> {
    fn new(manifest: &'a Manifest, providers: &'a Providers<'a>, mut ledger: Ledger) -> Self {
        let resources = manifest.resources();
        let mut observations = Observations::new(resources, providers);
        effects::resolve_possible_changes(&mut ledger, &mut observations);
        observations.update(0..resources.len());
        ledger.follow(resources, |index| observations.real_target(index));
        let plan = Plan {
            format: Format,
            host: manifest.host().into(),
            revision: None,
            manifest: manifest.digest().to_string(),
            error: None,
            warnings: Vec::new(),
            owed: ledger.owed(),
            resources: Vec::with_capacity(resources.len()),
            has_unfinished_work: ledger.unfinished_rollbacks().next().is_some()
                || ledger.follow_ups().iter().any(|it| providers.named(&it.provider).is_some()),
        };
        let (on_disk, behind) = (ledger.clone(), vec![None; resources.len()]);
        Self {
            resources,
            observations,
            ledger,
            on_disk,
            plan,
            selection: Selection::default(),
            changing: HashMap::new(),
            unforeseeable: None,
            pending: behind.clone(),
            behind,
            standings: vec![Standing::InPlace; resources.len()],
        }
    }

    fn finish(mut self) -> Plan {
        let failing = self.plan.resources.iter().filter(|step| step.error.is_some());
        let names: Vec<_> = failing.map(|step| step.reference.as_str()).collect();
        self.plan.error =
            (!names.is_empty()).then(|| format!("{} would fail", report::first_few(&names)));
        self.plan
    }

    fn new_step(&self, index: usize) -> Step {
        let resource = &self.resources[index];
        Step {
            index,
            reference: resource.reference.to_string(),
            target: resource.target.name().into(),
            provider: self.observations.provider(index).map(|provider| provider.name()),
            action: Action::None,
            operation: None,
            reason: None,
            cause: None,
            error: None,
            notes: Vec::new(),
            doubts: Vec::new(),
            requires: resource
                .requires
                .iter()
                .map(|&at| self.resources[at].reference.to_string())
                .collect(),
            modified_fields: Vec::new(),
            new_fields: Vec::new(),
            removed_fields: Vec::new(),
            unchanged_fields: Vec::new(),
            computed_fields: Vec::new(),
            known_on_apply_fields: Vec::new(),
            unknown_fields: Vec::new(),
            is_left_different: false,
        }
    }

    /// Adds the resource's step, as the host stands.
    fn compare(&mut self, index: usize, restraint: Option<Restraint>) -> Option<Decision> {
        let (resource, mut step) = (&self.resources[index], self.new_step(index));
        let mut found = None;
        match self.observations.result(index) {
            ObservationResult::Unserved(reason) => {
                step.skip(reason.into());
                self.standings[index] = Standing::Skipped;
            }
            ObservationResult::Failed(failure) => {
                (step.action, step.error) = (Action::Skip, Some(failure.to_string()));
                self.standings[index] = Standing::Failed;
            }
            ObservationResult::Seen(observed) => {
                let decision = decide::decide(Situation {
                    resource,
                    diff: Diff::new(resource, observed),
                    activity: &observed.activity,
                    debt: self.ledger.debt(resource),
                    undecided_trigger: self.ledger.undecided_trigger(self.resources, index),
                    restraint,
                });
                let diff = decision.diff();
                if let Decision::Leave(_, Some(restraint)) = &decision {
                    step.cause = restraint.reason();
                    step.is_left_different = true;
                } else {
                    (step.action, step.operation) = (diff.operation.into(), diff.control(resource));
                    step.cause = diff.refresh.and_then(|_| self.cause_of_debt(resource));
                    if resource.waits_for_maintenance && diff.operation.is_some() {
                        step.notes
                            .push("the agent makes this change in a maintenance window".into());
                    }
                    if resource.needs_reboot && diff.triggers {
                        step.notes.push("this change needs a reboot".into());
                    }
                }
                step.reason = reasons([diff.describe(), step.cause.clone()]);
                step.unchanged_fields.clone_from(&diff.unchanged);
                step.unknown_fields = diff.unknown.iter().map(|(field, _)| *field).collect();
                match diff.operation {
                    Some(Operation::Remove) => {
                        step.removed_fields = observed.fields.iter().map(|it| it.0).collect()
                    }
                    Some(Operation::Create) => step.computed_fields = resource.desired.computed(),
                    _ => {}
                }
                let changes = diff.changes.iter().cloned();
                (step.modified_fields, step.new_fields) =
                    changes.partition(|it| it.prev_value.is_some());
                self.plan.warnings.extend(diff.warnings(resource, observed));
                found = Some(decision);
            }
        }
        self.plan.resources.push(step);
        found
    }

    fn cause_of_debt(&self, resource: &Resource) -> Option<String> {
        let debt = self.ledger.debt(resource)?;
        Some(match self.on_disk.debt(resource) {
            Some(old) if old.operation == debt.operation => old.reason(),
            _ => format!("{} changes, which triggers a {}", debt.cause, debt.word()),
        })
    }

    fn foresee(&mut self, batch: Range<usize>) {
        let mut changes = Vec::new();
        let mut planned = Vec::new();
        for index in batch.clone() {
            let resource = &self.resources[index];
            let standing = |at: usize| self.standings[at];
            if let Err(obstruction) =
                decide::admit(self.resources, index, &self.selection, standing)
            {
                self.add_obstructed_step(index, obstruction);
                continue;
            }
            self.behind[index] = resource.requires.iter().find_map(|&at| self.behind[at]);
            self.pending[index] = resource.requires.iter().find_map(|&at| self.pending[at]);
            let restraint = Restraint::of(index, resource, &self.selection);
            let decision = self.compare(index, restraint);
            self.leave_open_if_pending(index);
            let Some(decision) = decision else { continue };
            if let Some(maker) = self.behind[index]
                .filter(|_| self.observations.observation(index).is_some_and(|it| !it.exists))
            {
                let diff = decision.diff();
                let fields = Vec::from_iter(diff.fields().chain(diff.unchanged.iter().copied()));
                self.defer(index, Some(maker), &fields);
            }
            match decision {
                Decision::Apply(diff) => {
                    changes.extend(diff.change(resource));
                    planned.push((index, diff));
                }
                // An earlier package may yet bring a resource that is missing now.
                Decision::Leave(diff, _)
                    if decide::is_missing(resource, &diff) && self.behind[index].is_none() =>
                {
                    self.standings[index] = Standing::Missing;
                }
                Decision::Leave(..) | Decision::Nothing(_) => {}
            }
        }
        let Some(provider) =
            self.observations.provider(batch.start).filter(|_| !changes.is_empty())
        else {
            return;
        };
        let blocked = match provider.reach() {
            Reach::Host => self.known_to_be_blocked(),
            Reach::Target | Reach::Programs => HashSet::new(),
        };
        let forecasts = provider
            .forecast_with_blocked(&changes, &|resource| blocked.contains(&resource.reference));
        let mut goes_ahead = None;
        for ((index, diff), mut forecast) in planned.into_iter().zip(forecasts) {
            let side_effects = std::mem::take(&mut forecast.side_effects);
            if self.weigh(index, &diff, forecast) {
                self.expect(index, &diff, provider.reach());
                self.expect_side_effects(index, &side_effects);
                goes_ahead = goes_ahead.or(Some(index));
            }
        }
        if provider.reach() > Reach::Target {
            self.unforeseeable = self.unforeseeable.or(goes_ahead);
        }
    }

    fn known_to_be_blocked(&self) -> HashSet<&'a Reference> {
        decide::foresee_blocked(self.resources, &self.selection, |index| {
            let resource = &self.resources[index];
            let is_missing =
                |observed| decide::is_missing(resource, &Diff::new(resource, observed));
            if resource.is_only_observed
                && self.observations.observation(index).is_some_and(is_missing)
            {
                Standing::Missing
            } else {
                self.standings[index]
            }
        })
    }

    fn add_obstructed_step(
        &mut self,
        index: usize,
        Obstruction { requirement, kind }: Obstruction,
    ) {
        let because = |fate: &str| {
            format!("it requires {}, which {fate}", self.resources[requirement].reference)
        };
        let mut step = self.new_step(index);
        self.standings[index] = match kind {
            // No other step has an error for this, so this step carries it.
            ObstructionKind::Missing(why) => {
                step.skip(because(&format!("is missing, and {why}")));
                step.error = step.cause.take();
                Standing::Failed
            }
            ObstructionKind::Failed => {
                step.skip(because("would fail"));
                Standing::Blocked
            }
            ObstructionKind::Blocked => {
                step.skip(because("is skipped"));
                Standing::Blocked
            }
            ObstructionKind::Skipped => {
                step.skip(because("is skipped"));
                Standing::Skipped
            }
        };
        self.plan.resources.push(step);
    }
}
