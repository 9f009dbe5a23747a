//! What the changes planned so far mean for a later resource: which obstacles they remove, and which
//! fields can't be compared yet.

use std::collections::HashSet;

use datum_manifests::Target;
use datum_providers::{Forecast, Obstacle, Operation, Reach, Until};

use super::Planner;
use crate::engine::decide::Standing;
use crate::engine::diff::{Diff, reasons};
use crate::engine::effects;
use crate::report::Action;

impl Planner<'_> {
    /// A check says nothing yet if something that it requires is still to change.
    pub(super) fn leave_open_if_pending(&mut self, index: usize) {
        let provider = self.observations.provider(index);
        let depends = provider.is_some_and(|it| it.observes_through_requirements());
        let Some(maker) = self.pending[index].filter(|_| depends) else { return };
        let step = &mut self.plan.resources[index];
        if let Some(error) = step.error.take() {
            // The second line may be a program's own words, which give the cause.
            let lines = error.lines().take(2).filter(|line| !line.starts_with("help:"));
            step.notes.push(format!(
                "at the moment, {}",
                Vec::from_iter(lines.map(str::trim)).join(": ")
            ));
            (step.action, self.standings[index]) = (Action::None, Standing::InPlace);
            self.behind[index] = Some(index);
        }
        let wants = self.resources[index].desired.wants();
        if !wants.is_empty() {
            self.defer(index, Some(maker), &Vec::from_iter(wants.iter().map(|want| want.field)));
        }
    }

    /// Whether the change can go ahead, given what comes before it.
    pub(super) fn weigh(&mut self, index: usize, diff: &Diff, forecast: Forecast) -> bool {
        self.plan.resources[index].notes.extend(forecast.notes);
        self.plan.resources[index].doubts.extend(forecast.doubts);
        for Obstacle { failure, until, fields, .. } in forecast.obstacles {
            let awaits_a_change = self.pending[index].is_some()
                && self
                    .observations
                    .provider(index)
                    .is_some_and(|it| it.observes_through_requirements());
            let lifted = match &until {
                Until::AnyChanges(_) if awaits_a_change => true,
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
                self.standings[index] = Standing::Failed;
                return false;
            }
            if let Some(maker) = maker.filter(|_| !lifted) {
                let (step, text) = (&mut self.plan.resources[index], failure.to_string());
                let what = text.lines().next().unwrap_or_default();
                match self.behind[index] {
                    Some(_) => step.notes.push(format!("at the moment, {what}")),
                    None => step.doubts.push(format!(
                        "fails unless {} (which is not in its `requires`) fixes this: {what}",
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
    pub(super) fn defer(&mut self, index: usize, maker: Option<usize>, fields: &[&'static str]) {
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

    /// Takes the declared resources at `targets` as changed along with the one at `cause`.
    pub(super) fn expect_side_effects(&mut self, cause: usize, targets: &[Target]) {
        if targets.is_empty() {
            return;
        }
        let targets = HashSet::<_>::from_iter(targets);
        for (index, resource) in self.resources.iter().enumerate() {
            if !targets.contains(&resource.target) {
                continue;
            }
            self.selection.follow(resource);
            self.ledger.owe(&effects::consequences(&self.observations, index));
            // These services have had their turn, so the pass gives them a second one.
            for &(debtor, operation) in resource.triggers.iter().filter(|(at, _)| *at < cause) {
                self.plan.resources[cause].notes.push(format!(
                    "{} changes too, which triggers a {operation} of {}",
                    resource.reference, self.resources[debtor].reference
                ));
            }
        }
    }

    /// Takes a change as made, for the sake of those after it.
    pub(super) fn expect(&mut self, index: usize, diff: &Diff, reach: Reach) {
        let resource = &self.resources[index];
        let removal = diff.operation == Some(Operation::Remove);
        self.pending[index] = Some(index);
        let targets = [
            Some(resource.target.clone()),
            Some(self.observations.real_target(index).clone()),
            resource.supplies(),
        ];
        self.changing.extend(targets.into_iter().flatten().map(|target| (target, removal)));
        if diff.triggers {
            self.selection.follow(resource);
            self.ledger.owe(&effects::consequences(&self.observations, index));
            if reach == Reach::Host && !removal {
                self.behind[index] = Some(index);
            }
        }
    }
}
