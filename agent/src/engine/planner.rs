//! Works out a plan, without changing anything.

use std::collections::HashMap;
use std::ops::Range;

use datum_manifests::{Manifest, Resource, Target};
use datum_providers::record::Format;
use datum_providers::{Forecast, Obstacle, Operation, Providers, Reach, Until};

use super::diff::{Diff, reasons};
use super::observations::{ObservationResult, Observations};
use super::plan::{Plan, Step};
use super::selection::Selection;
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
                "this was rolled back before, since {} failed on it",
                rejection.service
            ));
        }
    }
    planner.plan.resources.retain(|step| planner.selection.has(step.index));
    planner.finish()
}

/// Only how the host differs now.
pub(crate) fn differences(manifest: &Manifest, providers: &Providers<'_>, ledger: Ledger) -> Plan {
    let mut planner = Planner::new(manifest, providers, ledger);
    for index in 0..manifest.resources().len() {
        planner.compare(index);
    }
    planner
        .plan
        .resources
        .retain(|step| step.differs() || step.error.is_some() || step.action == Action::Skip);
    planner.finish()
}

struct Planner<'a> {
    resources: &'a [Resource],
    survey: Observations<'a>,
    /// With the debts that the planned changes would add.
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
}

impl<'a> Planner<'a> {
    fn new(manifest: &'a Manifest, providers: &'a Providers<'a>, mut ledger: Ledger) -> Self {
        let resources = manifest.resources();
        let mut survey = Observations::new(resources, providers);
        survey.update(0..resources.len());
        ledger.follow(resources, |index| survey.real_target(index));
        let plan = Plan {
            format: Format,
            host: manifest.host().into(),
            revision: None,
            manifest: manifest.digest().to_string(),
            error: None,
            warnings: Vec::new(),
            owed: ledger.owed(),
            resources: Vec::with_capacity(resources.len()),
            has_chores: !ledger.begun_rollbacks().is_empty()
                || ledger
                    .chores()
                    .iter()
                    .any(|chore| providers.iter().any(|it| it.name() == chore.provider)),
        };
        let (on_disk, behind) = (ledger.clone(), vec![None; resources.len()]);
        Self {
            resources,
            survey,
            ledger,
            on_disk,
            plan,
            selection: Selection::default(),
            changing: HashMap::new(),
            unforeseeable: None,
            behind,
        }
    }

    fn finish(mut self) -> Plan {
        let failing = self.plan.resources.iter().filter(|step| step.error.is_some());
        let names: Vec<_> = failing.map(|step| step.reference.as_str()).collect();
        self.plan.error =
            (!names.is_empty()).then(|| format!("{} would fail", report::few(&names)));
        self.plan
    }

    fn new_step(&self, index: usize) -> Step {
        let resource = &self.resources[index];
        Step {
            index,
            reference: resource.reference.to_string(),
            target: resource.target.name().into(),
            provider: self.survey.provider(index).map(|provider| provider.name()),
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
        }
    }

    /// Adds the resource's step, as the host stands.
    fn compare(&mut self, index: usize) -> Option<Diff> {
        let (resource, mut step) = (&self.resources[index], self.new_step(index));
        let mut found = None;
        match self.survey.sight(index) {
            ObservationResult::Unserved(reason) => step.skip(reason.into()),
            ObservationResult::Failed(failure) => {
                (step.action, step.error) = (Action::Skip, Some(failure.to_string()))
            }
            ObservationResult::Seen(observed) => {
                let due = self
                    .ledger
                    .debt(resource)
                    .and_then(|debt| debt.due(resource, &observed.activity));
                let diff = Diff::new(resource, observed).with_refresh(due);
                (step.action, step.operation) = (diff.operation.into(), diff.control(resource));
                step.cause = due.and_then(|_| self.cause_of_debt(resource));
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
                found = Some(diff);
            }
        }
        self.plan.resources.push(step);
        found
    }

    fn cause_of_debt(&self, resource: &Resource) -> Option<String> {
        let debt = self.ledger.debt(resource)?;
        Some(match self.on_disk.debt(resource) {
            Some(old) if old.operation == debt.operation => old.reason(),
            _ => format!("{} changes, which calls for a {}", debt.cause, debt.operation),
        })
    }

    fn foresee(&mut self, batch: Range<usize>) {
        let mut changes = Vec::new();
        let mut planned = Vec::new();
        for index in batch.clone() {
            let resource = &self.resources[index];
            // Unless an earlier package brings it.
            let is_missing = |at| {
                self.survey.observation(at).is_some_and(|it| !it.exists)
                    && self.behind[at].is_none()
            };
            let lack = self.selection.lack(self.resources, index, is_missing);
            if let Some(reason) = lack.clone().or_else(|| self.held_back(resource)) {
                let mut step = self.new_step(index);
                step.skip(reason);
                step.cause.take_if(|_| lack.is_some());
                step.error = lack;
                self.plan.resources.push(step);
                continue;
            }
            self.behind[index] = resource.requires.iter().find_map(|&at| self.behind[at]);
            let Some(diff) = self.compare(index) else { continue };
            if let Some(maker) = self.behind[index]
                .filter(|_| self.survey.observation(index).is_some_and(|it| !it.exists))
            {
                self.defer(
                    index,
                    Some(maker),
                    &[diff.fields().collect(), diff.unchanged.clone()].concat(),
                );
            }
            if let Some(why) = self.selection.restraint(index, resource).filter(|_| diff.differs())
            {
                let step = &mut self.plan.resources[index];
                (step.action, step.operation) = (Action::None, None);
                step.reason = reasons([diff.describe(), Some(why.clone())]);
                step.cause = Some(why);
            } else if let Some(change) = diff.change(resource) {
                changes.push(change);
                planned.push((index, diff));
            }
        }
        let Some(provider) = self.survey.provider(batch.start).filter(|_| !changes.is_empty())
        else {
            return;
        };
        let mut goes_ahead = None;
        for ((index, diff), forecast) in planned.into_iter().zip(provider.forecast(&changes)) {
            if self.weigh(index, &diff, forecast) {
                self.expect(index, &diff, provider.reach());
                goes_ahead = goes_ahead.or(Some(index));
            }
        }
        if provider.reach() > Reach::Target {
            self.unforeseeable = self.unforeseeable.or(goes_ahead);
        }
    }

    fn held_back(&self, resource: &Resource) -> Option<String> {
        let mut required = resource.requires.iter().map(|&at| &self.plan.resources[at]);
        let step = required.find(|step| step.error.is_some() || step.action == Action::Skip)?;
        let fate = if step.error.is_some() { "would fail" } else { "is skipped" };
        Some(format!("it requires {}, which {fate}", step.reference))
    }

    /// Whether the change can go ahead, given what comes before it.
    fn weigh(&mut self, index: usize, diff: &Diff, forecast: Forecast) -> bool {
        self.plan.resources[index].notes.extend(forecast.notes);
        self.plan.resources[index].doubts.extend(forecast.doubts);
        for Obstacle { failure, until, fields, .. } in forecast.obstacles {
            let lifted = match &until {
                Until::AnyChanges(targets) => {
                    targets.iter().any(|target| self.changing.contains_key(target))
                }
                Until::AllGone(targets) => {
                    targets.iter().all(|target| self.changing.get(target) == Some(&true))
                }
                _ => false,
            };
            let maker = self.behind[index]
                .or(self.unforeseeable)
                .filter(|_| !matches!(until, Until::Never));
            if !lifted && maker.is_none() {
                self.plan.resources[index].error = Some(failure.to_string());
                return false;
            }
            if let Some(maker) = maker.filter(|_| !lifted) {
                let (step, text) = (&mut self.plan.resources[index], failure.to_string());
                let what = text.lines().next().unwrap_or_default();
                match self.behind[index] {
                    Some(_) => step.notes.push(format!("as yet, {what}")),
                    None => step.doubts.push(format!(
                        "fails unless {}, which it doesn't require, mends this: {what}",
                        self.resources[maker].reference
                    )),
                }
            }
            let all = diff.fields().chain(diff.unchanged.iter().copied());
            let fields: Vec<_> = all
                .filter(|field| fields.contains(field) || (!lifted && fields.is_empty()))
                .collect();
            self.defer(index, maker.filter(|_| !lifted), &fields);
            // Whatever brings it may well start it too, on what it finds at the time.
            let resource = &self.resources[index];
            if !fields.is_empty()
                && diff.refresh.is_none()
                && resource.desired.runs() != Some(false)
            {
                let cause = self
                    .cause_of_debt(resource)
                    .map(|cause| format!("{cause} if it is running by then"));
                let step = &mut self.plan.resources[index];
                step.reason = reasons([step.reason.take(), cause.clone()]);
                step.cause = reasons([step.cause.take(), cause]);
            }
        }
        true
    }

    /// Marks fields that can't be compared until an earlier change has been made.
    fn defer(&mut self, index: usize, maker: Option<usize>, fields: &[&'static str]) {
        let step = &mut self.plan.resources[index];
        if step.known_on_apply_fields.is_empty()
            && let Some(maker) = maker
        {
            let cause = Some(format!("compared again after {}", self.resources[maker].reference));
            step.reason = reasons([step.reason.take(), cause.clone()]);
            step.cause = reasons([step.cause.take(), cause]);
        }
        step.unchanged_fields.retain(|field| !fields.contains(field));
        step.known_on_apply_fields.retain(|field| !fields.contains(field));
        step.known_on_apply_fields.extend(fields);
    }

    /// Takes a change as made, for the sake of those after it.
    fn expect(&mut self, index: usize, diff: &Diff, reach: Reach) {
        let resource = &self.resources[index];
        let removal = diff.operation == Some(Operation::Remove);
        let targets = [
            Some(resource.target.clone()),
            Some(self.survey.real_target(index).clone()),
            resource.supplies(),
        ];
        self.changing.extend(targets.into_iter().flatten().map(|target| (target, removal)));
        if diff.triggers {
            self.selection.follow(resource);
            for &(debtor, operation) in
                resource.triggers.iter().filter(|it| !self.resources[it.0].is_only_observed)
            {
                self.ledger.owe(
                    &self.resources[debtor],
                    self.survey.real_target(debtor),
                    operation,
                    resource,
                    report::now(),
                );
            }
            if reach == Reach::Host && !removal {
                self.behind[index] = Some(index);
            }
        }
    }
}
