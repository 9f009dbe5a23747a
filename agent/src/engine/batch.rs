//! Applies one batch: write ahead what it may owe, change, observe again, commit, and verify.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use datum_manifests::{Digest, Reference, Resource};
use datum_providers::{Activity, ConfigFault, Ending, Failure, Outcome, Provider, Reach};

use super::context::{ApplyContext, Purpose};
use super::decide::{self, Standing};
use super::diff::{Diff, reasons};
use super::effects;
use super::pass::Pass;
use super::progress::{Drift, Event};
use crate::state::ledger::{Effect, Intent, OpenBatch, PossibleChange, Saved};

/// The changes of one batch, each with the position of its resource.
type Work = Vec<(usize, Diff)>;

/// A resource that the batch may change, and whose change would make something due.
struct PossibleTrigger {
    index: usize,
    role: Role,
    /// The resource's fingerprint before the batch.
    before: Option<Digest>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// The batch sets out to change the resource.
    Target,
    /// The batch may change the resource as a side effect.
    Bystander,
}

/// A service that failed on its new configuration.
pub(super) struct Broken {
    pub(super) index: usize,
    pub(super) fault: ConfigFault,
    pub(super) failure: Failure,
}

impl<'a> Pass<'a> {
    /// Returns the services that failed on their new configuration.
    pub(super) fn apply_and_record(&mut self, work: Work, purpose: Purpose) -> Vec<Broken> {
        let mut broken = Vec::new();
        for (index, event) in self.apply(work, purpose) {
            if let Event::Failed(failure) = &event
                && let Some(fault) = failure.config_fault()
            {
                broken.push(Broken { index, fault, failure: failure.clone() });
            }
            self.tracker.record(index, event);
            if self.tracker.was_applied(index) {
                self.options.observer.applied(&self.entry(index));
            }
        }
        broken
    }

    /// Makes the changes, and returns what became of each resource.
    pub(super) fn apply(&mut self, mut work: Work, purpose: Purpose) -> Vec<(usize, Event)> {
        let Some(provider) = work.first().and_then(|(at, _)| self.observations.provider(*at))
        else {
            return Vec::new();
        };
        self.store.note_changes_begun();
        let mut events = Vec::new();
        let (open_batch, triggers) = self.write_ahead(&mut work, provider, &mut events);
        let (outcomes, duration_ms) = self.carry_out(&work, provider, purpose);

        let members = work.iter().map(|(index, _)| *index);
        self.observations.update(members.clone().chain(triggers.iter().map(|it| it.index)));
        let outcome_of = HashMap::from_iter(members.zip(&outcomes));
        self.commit(open_batch, &triggers, &outcome_of);
        for ((index, diff), outcome) in work.iter().zip(outcomes) {
            events.push((*index, self.conclude(*index, diff, outcome, duration_ms)));
        }
        self.do_follow_ups();
        // The stored ledger at worst owes too much, and the end of the pass reports a failed save.
        let _ = self.ledger.save();
        events
    }

    /// Saves all that the batch could owe. A change for which that fails leaves `work`, and is
    /// added to `held_back`. Returns one possible trigger for each intent of the open batch.
    fn write_ahead(
        &mut self,
        work: &mut Work,
        provider: &dyn Provider,
        held_back: &mut Vec<(usize, Event)>,
    ) -> (OpenBatch, Vec<PossibleTrigger>) {
        let bystanders = self.bystanders(work, provider);
        self.observations.update(bystanders.iter().copied());
        let mut intents = Vec::new();
        let mut checkpoints = self.take_checkpoints(work, provider);
        work.retain(|(index, diff)| match checkpoints.remove(index).unwrap_or(Ok(Vec::new())) {
            Ok(checkpoints) => {
                intents.extend(self.intent_to_change(*index, diff, checkpoints, provider));
                true
            }
            Err(cause) => {
                let why = format!("held back, because datum could not prepare a rollback: {cause}");
                held_back.push((*index, Event::Failed(Failure::new(why))));
                false
            }
        });
        intents.extend(bystanders.into_iter().filter_map(|at| self.intent_to_watch(at, provider)));
        let (triggers, intents): (Vec<_>, Vec<_>) = intents.into_iter().unzip();

        for (index, _) in work.iter() {
            let resource = &self.manifest.resources()[*index];
            self.ledger.current.begin_attempt(resource, self.observations.activity(*index));
        }
        let open_batch = self.ledger.current.begin(intents);
        let Err(cause) = self.ledger.save() else { return (open_batch, triggers) };

        self.ledger.current.abandon(open_batch);
        let why = format!("held back, because the restart that it owes can't be recorded: {cause}");
        let may_affect_others = triggers.iter().any(|trigger| trigger.role == Role::Bystander);
        let owing: HashSet<_> = triggers.iter().map(|trigger| trigger.index).collect();
        let held = work.extract_if(.., |(index, _)| may_affect_others || owing.contains(index));
        held_back.extend(held.map(|(index, _)| (index, Event::Failed(Failure::new(&why)))));
        (self.ledger.current.begin(Vec::new()), Vec::new())
    }

    /// The triggers that the batch may change without setting out to. A package may upgrade another
    /// package, or ship any file. A service may start or restart another that is tied to it.
    fn bystanders(&self, work: &Work, provider: &dyn Provider) -> Vec<usize> {
        let resources = self.resources();
        let first_debtor = match (provider.reach(), work.last()) {
            (Reach::Target, _) | (_, None) => return Vec::new(),
            // If a debtor's own restart could make it owe another, that would never end.
            (Reach::Programs, Some((last, _))) => last + 1,
            (Reach::Host, _) => 0,
        };
        let targets: HashSet<_> =
            work.iter().filter(|(_, diff)| diff.triggers).map(|(index, _)| *index).collect();
        let is_within_reach = |index| {
            self.observations.provider(index).is_some_and(|its_provider| {
                provider.reach() == Reach::Host || its_provider.name() == provider.name()
            })
        };
        let has_consequences = |resource: &Resource| {
            !resource.triggers.is_empty()
                || resource.needs_reboot && provider.reach() == Reach::Host
        };
        (0..resources.len())
            .filter(|index| has_consequences(&resources[*index]) && !targets.contains(index))
            .filter(|&index| resources[index].triggers.iter().all(|(at, _)| *at >= first_debtor))
            .filter(|&index| is_within_reach(index))
            .collect()
    }

    fn intent_to_change(
        &self,
        index: usize,
        diff: &Diff,
        checkpoints: Vec<Saved>,
        provider: &dyn Provider,
    ) -> Option<(PossibleTrigger, Intent)> {
        if !diff.triggers {
            return None;
        }
        let mut consequences = effects::consequences(&self.observations, index);
        if consequences.is_empty() {
            return None;
        }
        consequences.checkpoints = checkpoints;
        let before = self.observations.observation(index).map(effects::fingerprint);
        let intent = match provider.reach() {
            // A package transaction outlives datum, so its restart has to wait for its end.
            Reach::Host => Intent::PossibleChange(PossibleChange {
                provider: provider.name().into(),
                consequences,
                before,
            }),
            Reach::Target | Reach::Programs => Intent::Change(consequences),
        };
        Some((PossibleTrigger { index, role: Role::Target, before }, intent))
    }

    fn intent_to_watch(
        &self,
        index: usize,
        provider: &dyn Provider,
    ) -> Option<(PossibleTrigger, Intent)> {
        let consequences = effects::consequences(&self.observations, index);
        if consequences.is_empty() {
            return None;
        }
        let before = self.observations.observation(index).map(effects::fingerprint);
        let change = PossibleChange { provider: provider.name().into(), consequences, before };
        let trigger = PossibleTrigger { index, role: Role::Bystander, before };
        Some((trigger, Intent::PossibleChange(change)))
    }

    /// Returns an outcome for each change, and how long they took together.
    fn carry_out(
        &mut self,
        work: &Work,
        provider: &dyn Provider,
        purpose: Purpose,
    ) -> (Vec<Outcome>, u64) {
        let resources = self.resources();
        let changes = Vec::from_iter(work.iter().filter_map(|(at, it)| it.change(&resources[*at])));
        if changes.is_empty() {
            return (Vec::new(), 0);
        }
        self.options.observer.applying(&Vec::from_iter(changes.iter().map(|it| it.resource)));
        let reaches_anything = provider.reach() == Reach::Host;
        let blocked = if reaches_anything { self.known_to_be_blocked() } else { HashSet::new() };
        let started = Instant::now();
        let mut outcomes =
            provider.apply(&changes, &ApplyContext { blocked, ..self.context(purpose) });
        let silence = Failure::new(format!("the {} provider gave no answer", provider.name()));
        outcomes.resize(work.len(), Err(silence));
        self.observations.invalidate();
        self.is_disturbed |= reaches_anything;
        (outcomes, u64::try_from(started.elapsed().as_millis()).unwrap_or(u64::MAX))
    }

    /// The resources that are blocked already, or that will be when their turn comes.
    fn known_to_be_blocked(&self) -> HashSet<&'a Reference> {
        let resources = self.resources();
        let mut blocked = decide::foresee_blocked(resources, &self.options.selection, |index| {
            let resource = &resources[index];
            let is_missing =
                || self.compare(index).is_ok_and(|it| decide::is_missing(resource, &it));
            if resource.is_only_observed && is_missing() {
                Standing::Missing
            } else if self.tracker.progress(index).is_open() {
                Standing::InPlace
            } else {
                self.tracker.standing(index)
            }
        });
        blocked.extend(self.kept_for_the_window());
        blocked
    }

    fn commit(
        &mut self,
        open_batch: OpenBatch,
        triggers: &[PossibleTrigger],
        outcome_of: &HashMap<usize, &Outcome>,
    ) {
        let goes_on = |outcome: &&Outcome| {
            outcome.as_ref().is_err_and(|failure| failure.ending() == Ending::StillRunning)
        };
        let anything_goes_on = outcome_of.values().any(goes_on);
        let effect = |trigger: &PossibleTrigger| match outcome_of.get(&trigger.index) {
            _ if anything_goes_on => Effect::Unknown,
            // A reload leaves no trace, so a provider's claim of a change is taken as one.
            Some(Ok(_)) if trigger.role == Role::Target => Effect::Changed,
            _ => effects::effect(trigger.before, self.observations.observation(trigger.index)),
        };
        let effects = Vec::from_iter(triggers.iter().map(effect));
        self.ledger.current.commit(open_batch, &effects);
        for (trigger, effect) in triggers.iter().zip(effects) {
            let resource = &self.manifest.resources()[trigger.index];
            if effect != Effect::Unchanged {
                self.options.selection.follow(resource);
                for &(debtor, _) in &resource.triggers {
                    self.tracker.record(debtor, Event::TakenUp);
                }
            }
        }
    }

    /// Notes what was done to one resource, and returns how it stands now.
    fn conclude(&mut self, index: usize, diff: &Diff, outcome: Outcome, duration_ms: u64) -> Event {
        let resource = &self.resources()[index];
        let interruption = match outcome.as_ref().map_err(Failure::ending) {
            Err(Ending::Interrupted(interruption)) => Some(interruption),
            _ => None,
        };
        let left = self.compare(index);
        let is_untouched = left.as_ref().is_ok_and(|left| left.fields().eq(diff.fields()));
        if interruption.is_none() || !is_untouched {
            let debt = diff.refresh.and(self.ledger.current.debt(resource));
            self.tracker.note_action(index, diff, debt.map(|it| &*it.cause), duration_ms);
        }
        match (interruption, outcome, left) {
            (Some(interruption), _, left) => {
                let left = left.map(|left| left.with_refresh(diff.refresh));
                self.interrupted(index, left.as_ref().unwrap_or(diff), interruption)
            }
            (None, Err(failure), _) => Event::Failed(failure),
            (None, Ok(notes), left) => {
                self.tracker.add_notes(index, notes);
                left.map_or_else(|event| event, |left| self.verify(index, diff, &left))
            }
        }
    }

    /// A provider's word is not evidence. `left` is what still differs after the change.
    fn verify(&mut self, index: usize, applied: &Diff, left: &Diff) -> Event {
        if left.operation.is_some() {
            let what = left.describe().unwrap_or_default();
            let why = format!("{} {what}", super::NOT_AS_APPLIED);
            return Event::Failed(Failure::new(why));
        }
        if let Some(refresh) = applied.refresh
            && !matches!(self.observations.activity(index), Activity::Running(_))
        {
            let failure = Failure::new(format!("it is not running after its {refresh}"));
            return Event::Failed(failure.with_config_fault(ConfigFault::Broke));
        }
        self.ledger.current.clear(&self.manifest.resources()[index]);
        if !left.differs() {
            return Event::FoundAsDeclared;
        }
        let reason = reasons([self.tracker.summary(index), left.describe()]);
        Event::FoundDifferent(Drift { reason, ..Drift::default() })
    }
}
