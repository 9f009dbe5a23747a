//! The provider of every type that an Extension declares. A program observes and applies.

mod process;
mod protocol;
mod redaction;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, PoisonError};

use datum_manifests::{Custom, Desired, Extension, Kind, Manifest, Resource, Target};

use self::protocol::{Answer, Request, Verb};
use crate::commands::{read_only, running};
use crate::failure::Failure;
use crate::options::Options;
use crate::provider::{
    ApplyContext, Change, Forecast, Observation, Outcome, Provider, Reach, Watch, Watching,
};

/// This many extensions are observed at the same time.
const MAX_OBSERVED_AT_ONCE: usize = 16;
/// An extension that has timed out this often is not run again in the pass, so that it can't use
/// up the time of the other resources. Its first run may have come before its requirements.
const MAX_TIMEOUTS: usize = 2;

/// Returns the types in the manifest that an Extension declares.
pub(crate) fn kinds(manifest: &Manifest) -> Vec<Kind> {
    let first_of_each =
        manifest.batches().iter().filter_map(|it| manifest.resources().get(it.start));
    first_of_each.filter(|it| declared(it).is_ok()).map(|it| it.reference.kind()).collect()
}

pub(crate) fn provider(options: &Options) -> Result<Box<dyn Provider + '_>, String> {
    Ok(Box::new(Extensions { options, timeouts: Mutex::default() }))
}

struct Extensions<'a> {
    options: &'a Options,
    /// How often each type's program has timed out.
    timeouts: Mutex<HashMap<Kind, usize>>,
}

fn declared(resource: &Resource) -> Result<(&Custom, &Extension), Failure> {
    let found = match &*resource.desired {
        Desired::Custom(custom) => custom.extension().map(|extension| (custom, extension)),
        _ => None,
    };
    found.ok_or_else(|| Failure::new(format!("no Extension declares {}", resource.reference)))
}

impl Extensions<'_> {
    /// Runs the program once for resources of one type, and returns an answer for each.
    fn call(
        &self,
        verb: Verb,
        items: &[(&Resource, Option<&Change<'_>>)],
        is_stopped: &dyn Fn() -> bool,
    ) -> Vec<Result<Answer, Failure>> {
        let Some((first, _)) = items.first() else { return Vec::new() };
        let request = Request::new(first.reference.kind(), verb, items, self.options);
        request.answered_by(|input| self.run(first, verb, input, is_stopped))
    }

    fn run(
        &self,
        resource: &Resource,
        verb: Verb,
        input: &[u8],
        is_stopped: &dyn Fn() -> bool,
    ) -> Result<crate::command::Output, Failure> {
        let (kind, (_, extension)) = (resource.reference.kind(), declared(resource)?);
        let timeouts = || self.timeouts.lock().unwrap_or_else(PoisonError::into_inner);
        let timeout = process::timeout(extension, verb, self.options);
        if timeouts().get(&kind).is_some_and(|count| *count >= MAX_TIMEOUTS) {
            let message =
                format!("the extension {kind} did not finish in time earlier in this pass");
            return Err(Failure::new(message).help("if it needs longer, raise its `timeout`"));
        }
        let started = std::time::Instant::now();
        let result = process::run(kind, extension, verb, input, self.options, is_stopped);
        if result.is_err() && started.elapsed() >= timeout {
            *timeouts().entry(kind).or_default() += 1;
        }
        result
    }

    /// Observes the types side by side, so that a slow extension doesn't add to the others' time.
    fn observe_all(
        &self,
        resources: &[&Resource],
        is_stopped: &(dyn Fn() -> bool + Sync),
    ) -> Vec<Result<Observation, Failure>> {
        let mut batches: BTreeMap<Kind, Vec<usize>> = BTreeMap::new();
        for (position, resource) in resources.iter().enumerate() {
            batches.entry(resource.reference.kind()).or_default().push(position);
        }
        let threads = batches.len().min(MAX_OBSERVED_AT_ONCE);
        let (queue, results) = (Mutex::new(batches.into_values()), Mutex::new(BTreeMap::new()));
        let work = || {
            let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
            while let Some(positions) = next() {
                let items = Vec::from_iter(positions.iter().map(|&at| (resources[at], None)));
                let answers = self.call(Verb::Observe, &items, is_stopped);
                let observed = positions.into_iter().zip(answers).map(|(at, answer)| {
                    (at, answer.and_then(|answer| answer.observation_of(resources[at])))
                });
                results.lock().unwrap_or_else(PoisonError::into_inner).extend(observed);
            }
        };
        match read_only::on_threads(threads, &work) {
            Ok(()) => {
                results.into_inner().unwrap_or_else(PoisonError::into_inner).into_values().collect()
            }
            Err(failure) => vec![Err(failure); resources.len()],
        }
    }

    fn apply_one_type(&self, changes: &[Change<'_>], context: &dyn ApplyContext) -> Vec<Outcome> {
        let ready = context.may_begin().map_err(Failure::from);
        if let Err(failure) = ready.and_then(|()| running::refuse_beside_orphan(self.options)) {
            return vec![Err(failure); changes.len()];
        }
        let items = Vec::from_iter(changes.iter().map(|change| (change.resource, Some(change))));
        let answers = self.call(Verb::Apply, &items, &|| context.is_stopping());
        answers.into_iter().map(|answer| answer.map(|_| Vec::new())).collect()
    }
}

fn unchecked(resource: &Resource) -> Observation {
    let unknown = |want: datum_manifests::Want| (want.field, "checks are not run".into());
    let unknown = resource.desired.wants().into_iter().map(unknown).collect();
    Observation { exists: true, unknown, ..Observation::default() }
}

impl Provider for Extensions<'_> {
    fn name(&self) -> &'static str {
        "extension"
    }

    fn reach(&self) -> Reach {
        Reach::Host
    }

    fn observe(&self, resources: &[&Resource]) -> Vec<Result<Observation, Failure>> {
        self.observe_while(resources, &|| true)
    }

    fn observe_while(
        &self,
        resources: &[&Resource],
        may_wait: &dyn Fn() -> bool,
    ) -> Vec<Result<Observation, Failure>> {
        if !self.options.runs_checks {
            return resources.iter().map(|resource| Ok(unchecked(resource))).collect();
        }
        read_only::relaying(may_wait, |is_stopped| self.observe_all(resources, is_stopped))
    }

    fn observes_through_requirements(&self) -> bool {
        true
    }

    /// The protocol has no forecast. An extension refuses a change by failing its observation.
    fn forecast(&self, changes: &[Change<'_>]) -> Vec<Forecast> {
        vec![Forecast::default(); changes.len()]
    }

    fn apply(&self, changes: &[Change<'_>], context: &dyn ApplyContext) -> Vec<Outcome> {
        let kind = |change: &Change<'_>| change.resource.reference.kind();
        let batches = changes.chunk_by(|one, other| kind(one) == kind(other));
        batches.flat_map(|batch| self.apply_one_type(batch, context)).collect()
    }

    fn as_watching(&self) -> Option<&dyn Watching> {
        Some(self)
    }
}

impl Watching for Extensions<'_> {
    fn watches(&self, resource: &Resource, _: &Target) -> Vec<Watch> {
        let contents = declared(resource).into_iter().flat_map(|(it, _)| it.secrets().values());
        crate::secret::watches_of_all(&self.options.secrets, contents)
    }
}
