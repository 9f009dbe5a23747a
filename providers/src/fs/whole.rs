//! Observes and changes the resources that have a path, or a tree, to themselves.

use std::path::PathBuf;
use std::sync::OnceLock;

use datum_manifests::{Resource, Value};
use rayon::prelude::*;

use super::path::entry::FileType;
use super::path::walk::Walker;
use super::purge::ClaimedPaths;
use super::spec::PathSpec;
use super::write::action::Request;
use super::{Filesystem, about, parents, tree, write};
use crate::failure::{Failure, Obstacle, listed};
use crate::names::Names;
use crate::provider::{ApplyContext, Change, Forecast, Observation, Outcome};

impl Filesystem<'_> {
    /// Returns the unmanaged entries that a change to a purged directory removes.
    pub(super) fn strays(
        &self,
        change: &Change<'_>,
        owned: &OnceLock<ClaimedPaths>,
    ) -> Result<Vec<(PathBuf, FileType)>, Failure> {
        if !change.sets("purge") {
            return Ok(Vec::new());
        }
        let owned = owned.get_or_init(|| ClaimedPaths::of(self.manifest));
        owned.strays(&PathSpec::of(change.resource)?, &mut self.walker(), self.options)
    }

    fn purge(&self, strays: &[(PathBuf, FileType)], pass: &dyn ApplyContext) -> Outcome {
        if strays.is_empty() {
            return Ok(Vec::new());
        }
        let requests = Vec::from_iter(
            strays.iter().map(|(path, file_type)| Request::removal(path, *file_type)),
        );
        let notes = write::apply(&requests, self.planner(), pass).into_iter().zip(strays);
        let notes = notes.map(|(notes, (path, _))| Ok(about(path, notes?)));
        notes.collect::<Result<Vec<_>, _>>().map(|notes| notes.concat())
    }

    pub(super) fn observe_whole(
        &self,
        resources: &[&Resource],
    ) -> Vec<Result<Observation, Failure>> {
        let (names, owned) = (Names::default(), OnceLock::new());
        let observe = |walker: &mut Walker, resource: &&Resource| {
            let spec = PathSpec::of(resource)?;
            let mut observation = spec.observe(walker, &names, self.options, &self.sensitive)?;
            if let Some(tree) = tree::of(self, resource, &owned) {
                return tree.observe(observation);
            }
            if spec.purge && observation.exists {
                let strays = owned.get_or_init(|| ClaimedPaths::of(self.manifest)).strays(
                    &spec,
                    walker,
                    self.options,
                )?;
                let names = strays.iter().filter_map(|(path, _)| path.file_name());
                observation.fields.push((
                    "purge",
                    Value::Set(names.map(|it| it.to_string_lossy().into()).collect()),
                ));
            }
            Ok(observation)
        };
        // Each thread takes a run of resources. A run is long enough to reuse an open directory,
        // and short enough to spread the work.
        resources
            .par_iter()
            .with_min_len(32)
            .with_max_len(256)
            .map_init(|| self.walker(), observe)
            .collect()
    }

    pub(super) fn forecast_whole(&self, changes: &[Change<'_>]) -> Vec<Forecast> {
        let (mut planner, owned) = (self.planner(), OnceLock::new());
        let mut notes = |change| -> Result<_, Vec<Obstacle>> {
            let request = Request::of(change).map_err(|it| vec![it.always()])?;
            let tree = tree::of(self, change.resource, &owned);
            let mut notes = match &tree {
                Some(tree) if request.spec.absent => return tree.forecast().map_err(|it| vec![it]),
                Some(tree) => tree.forecast().map_err(|it| vec![it])?,
                None => Vec::new(),
            };
            match planner.plan(request) {
                Ok(action) => notes.extend(action.forecast_notes()),
                Err(obstacles) if obstacles.is_empty() => {
                    let missing = parents::missing(&request.spec, &mut self.walker());
                    let missing = missing.map_err(|it| vec![it.always()])?;
                    notes.push(format!(
                        "first makes {}",
                        listed(missing.iter().map(|it| it.display()))
                    ));
                }
                Err(obstacles) => return Err(obstacles),
            }
            for (path, file_type) in self.strays(change, &owned).map_err(|it| vec![it.always()])? {
                notes.extend(about(&path, planner.plan(Request::removal(&path, file_type))?.notes));
            }
            Ok(notes)
        };
        let forecast = |change| match notes(change) {
            Ok(notes) => Forecast { notes, ..Forecast::default() },
            Err(obstacles) => Forecast { obstacles, ..Forecast::default() },
        };
        changes.iter().map(forecast).collect()
    }

    pub(super) fn apply_whole(
        &self,
        changes: &[Change<'_>],
        pass: &dyn ApplyContext,
    ) -> Vec<Outcome> {
        let owned = OnceLock::new();
        let request = |change| {
            let request = Request::of(change)?;
            parents::create(self, &request.spec, pass).map(|()| request)
        };
        let requests = Vec::from_iter(changes.iter().map(request));
        // Claims are resolved when they are first needed, which is after the parents have been made.
        let trees = Vec::from_iter(changes.iter().map(|it| tree::of(self, it.resource, &owned)));
        let single = requests.iter().zip(&trees).filter(|(_, tree)| tree.is_none());
        let single =
            Vec::from_iter(single.filter_map(|(request, _)| request.as_ref().ok().copied()));
        let written = (!single.is_empty()).then(|| write::apply(&single, self.planner(), pass));
        let (mut written, owned) = (written.into_iter().flatten(), OnceLock::new());
        let finish = |((change, request), tree): (
            (_, Result<_, _>),
            Option<Box<dyn tree::TreeResource + '_>>,
        )| {
            request?;
            if let Some(tree) = tree {
                return tree.apply(change, pass);
            }
            let notes =
                written.next().unwrap_or_else(|| Err(Failure::new("it was not written")))?;
            Ok([notes, self.purge(&self.strays(change, &owned)?, pass)?].concat())
        };
        changes.iter().zip(requests).zip(trees).map(finish).collect()
    }
}
