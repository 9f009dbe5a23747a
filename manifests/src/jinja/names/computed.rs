//! Evaluates computed variables, each when it is first used.
//!
//! A map is evaluated one key at a time, so that `db.url` can be built from `db.host`.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{Enumerator, Object};

use super::Names;
use crate::fleet::Dialect;
use crate::jinja::job::RenderError;
use crate::jinja::language::{self, Expression};
use crate::yaml::Data;

/// Each level takes some of the worker's stack.
const MAX_CHAIN: usize = 100;

/// The positions that lead from the map of all variables down to one value.
type Place = Vec<usize>;

#[derive(Default)]
pub(super) struct Computations {
    /// A value is missing here if it depends on an undefined name.
    finished: HashMap<Place, Option<Value>>,
    /// The values that are being computed. Each one has asked for the next.
    running: Vec<Place>,
    depends_on_item: bool,
    /// The name of each variable that turned out to be undefined, and the reason.
    undefined: Vec<(String, RenderError)>,
}

impl Computations {
    pub(super) fn begin_item(&mut self) {
        if std::mem::take(&mut self.depends_on_item) {
            self.finished.clear();
            self.undefined.clear();
        }
    }

    pub(super) fn note_use_of_item(&mut self) {
        self.depends_on_item |= !self.running.is_empty();
    }

    /// If `error` is about a computed variable that is undefined, returns the reason for that.
    pub(super) fn explain(&self, error: RenderError) -> RenderError {
        let is_named = |name: &str| {
            let last = name.rsplit('.').next().unwrap_or(name);
            error.message.split(|c: char| !c.is_alphanumeric() && c != '_').any(|it| it == last)
        };
        let cause = self.undefined.iter().rfind(|(name, _)| error.is_undefined() && is_named(name));
        match cause {
            Some((_, cause)) => RenderError {
                message: cause.message.clone(),
                help: cause.help.clone(),
                variable: cause.variable.clone(),
                ..error
            },
            None => error,
        }
    }
}

impl Names {
    /// Returns the value at a place, with its computed parts evaluated.
    pub(super) fn computed(&self, place: &[usize], dialect: Dialect) -> Option<Value> {
        let below = |position| [place, &[position]].concat();
        match self.data_at(place)? {
            Data::Computed(text) => self.compute(place, text),
            data if !data.has_computed_part() => Some(language::to_value(data, dialect)),
            Data::List(items) => {
                let values = (0..items.len()).map(|at| self.computed(&below(at), dialect));
                values.collect::<Option<Vec<_>>>().map(Value::from)
            }
            _ => {
                let map = ComputedMap { names: self.clone(), place: place.into(), dialect };
                Some(Value::from_object(map))
            }
        }
    }

    /// As in Ansible, a variable that depends on an undefined name is itself undefined.
    fn compute(&self, place: &[usize], text: &str) -> Option<Value> {
        let mut state = self.state();
        if let Some(known) = state.computations.finished.get(place) {
            return known.clone();
        }
        if let Some(error) = self.refuse_chain(&state.computations.running, place) {
            state.failure.get_or_insert(error);
        }
        if state.failure.is_some() {
            return None;
        }
        state.computations.running.push(place.into());
        drop(state);

        let root = self.root(Expression::DIALECT);
        let result = language::evaluate_variable(text, &root, &self.0.inputs);

        let mut state = self.state();
        state.computations.running.pop();
        let value = result.map_err(|error| {
            let (name, error) = (self.name_of(place), state.computations.explain(error));
            let variable = error.variable.clone().or_else(|| Some(name.clone()));
            let error = RenderError { variable, template: None, line: None, range: None, ..error };
            if error.is_undefined() {
                state.computations.undefined.push((name, error));
            } else {
                state.failure.get_or_insert(error);
            }
        });
        if state.failure.is_none() {
            state.computations.finished.insert(place.into(), value.clone().ok());
        }
        value.ok()
    }

    fn refuse_chain(&self, running: &[Place], next: &[usize]) -> Option<RenderError> {
        let error = match running.iter().position(|place| place == next) {
            Some(first) => {
                let cycle = running[first..].iter().map(Vec::as_slice).chain([next]);
                let names = Vec::from_iter(cycle.map(|place| self.name_of(place))).join(" -> ");
                RenderError::new(
                    format!("these computed variables depend on each other: {names}"),
                    "change one of these variables so that it doesn't use the others",
                )
            }
            None if running.len() >= MAX_CHAIN => RenderError::stopped(
                format!("a chain of computed variables is over the limit of {MAX_CHAIN}"),
                "build each variable from fewer steps",
            ),
            None => return None,
        };
        Some(RenderError { variable: Some(self.name_of(next)), ..error })
    }

    fn data_at(&self, place: &[usize]) -> Option<&Data> {
        place.iter().try_fold(&self.variables().vars, |data, &position| match data {
            Data::List(items) => items.get(position),
            map => map.entries().get(position).map(|(_, value)| value),
        })
    }

    /// Returns the dotted name of a place. An item of a list goes by the name of the list.
    fn name_of(&self, place: &[usize]) -> String {
        let key =
            |depth: usize| self.data_at(&place[..depth])?.entries().get(place[depth])?.0.as_text();
        Vec::from_iter((0..place.len()).map_while(key)).join(".")
    }
}

/// A map of variables, some of which are computed.
struct ComputedMap {
    names: Names,
    place: Place,
    dialect: Dialect,
}

impl ComputedMap {
    fn keys(&self) -> impl Iterator<Item = &Data> {
        let entries = self.names.data_at(&self.place).map_or(&[][..], Data::entries);
        entries.iter().map(|(key, _)| key)
    }
}

impl fmt::Debug for ComputedMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.names.name_of(&self.place))
    }
}

impl Object for ComputedMap {
    fn get_value(self: &Arc<Self>, wanted: &Value) -> Option<Value> {
        let is_wanted = |key: &Data| match wanted.as_str() {
            Some(text) => key.as_text() == Some(text),
            None => language::to_key(key, self.dialect) == *wanted,
        };
        let position = self.keys().position(is_wanted)?;
        self.names.computed(&[&self.place[..], &[position]].concat(), self.dialect)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.keys().map(|key| language::to_key(key, self.dialect)).collect())
    }
}
