//! The names that Jinja can read, such as `host` and `vars`. It records which ones a job uses.

mod computed;
mod objects;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use minijinja::Value;

use self::computed::Computations;
use self::objects::{Namespace, Space};
use super::job::{Inputs, RenderError, Request, Usage, Variables};
use super::{ansible_names, language};
use crate::fleet::Dialect;
use crate::values::SecretName;
use crate::yaml::Data;

/// One host's variables, and the values that have been made from them for earlier jobs.
#[derive(Default)]
pub(super) struct HostValues {
    pub(super) variables: Arc<Variables>,
    /// The position of each variable in `variables.vars`.
    positions: HashMap<String, usize>,
    literals: Mutex<HashMap<(Dialect, usize), Value>>,
    /// The list is the same for every host, and can be long.
    hosts: Arc<Mutex<HashMap<Dialect, Value>>>,
}

impl HostValues {
    /// Returns the values for another host of the same fleet.
    pub(super) fn next_host(&self, variables: Arc<Variables>) -> Self {
        let names = variables.vars.entries().iter().map(|(name, _)| name.as_text());
        let positions = names.enumerate().filter_map(|(at, name)| Some((name?.into(), at)));
        Self {
            positions: positions.collect(),
            variables,
            literals: Mutex::default(),
            hosts: Arc::clone(&self.hosts),
        }
    }
}

/// The names of one job.
#[derive(Clone)]
pub(super) struct Names(Arc<Shared>);

struct Shared {
    values: Arc<HostValues>,
    inputs: Inputs,
    layer: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    item: Option<Arc<Data>>,
    usage: Usage,
    /// Secrets and facts are kept, so that a loop asks for each of them only once.
    answers: BTreeMap<(Space, String), Option<Value>>,
    computations: Computations,
    /// A lookup can't return an error, so the first one is kept here and fails the whole result.
    failure: Option<RenderError>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Names {
    pub(super) fn new(values: &Arc<HostValues>, inputs: &Inputs, layer: &str) -> Self {
        let (values, inputs) = (Arc::clone(values), Arc::clone(inputs));
        Self(Arc::new(Shared { values, inputs, layer: layer.into(), state: Mutex::default() }))
    }

    /// Starts the evaluation for one item.
    pub(super) fn begin(&self, item: Option<Arc<Data>>) {
        let mut state = self.state();
        state.item = item;
        state.computations.begin_item();
    }

    /// Ends the evaluation for one item. A failed lookup explains an error better than its effect.
    pub(super) fn finish<T>(&self, result: Result<T, RenderError>) -> Result<T, RenderError> {
        let mut state = self.state();
        match (state.failure.take(), result) {
            (Some(cause), Err(RenderError { template, line, range, .. })) => {
                Err(RenderError { template, line, range, ..cause })
            }
            (Some(cause), Ok(_)) => Err(cause),
            (None, result) => result.map_err(|error| state.computations.explain(error)),
        }
    }

    pub(super) fn into_usage(self) -> Usage {
        // The state's values refer to these names, so they would otherwise never be freed.
        let state = std::mem::take(&mut *self.state());
        state.usage
    }

    /// Returns the map that Jinja looks every name up in.
    pub(super) fn root(&self, dialect: Dialect) -> Value {
        self.namespace(Space::Root, dialect)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0.state)
    }

    fn variables(&self) -> &Variables {
        &self.0.values.variables
    }

    fn namespace(&self, space: Space, dialect: Dialect) -> Value {
        Value::from_object(Namespace { names: self.clone(), space, dialect })
    }

    fn fail(&self, error: RenderError) -> Option<Value> {
        self.state().failure.get_or_insert(error);
        None
    }

    fn bare_name(&self, name: &str, dialect: Dialect) -> Option<Value> {
        let own = self.own_name(name, dialect);
        if own.is_some() || dialect == Dialect::Datum {
            let is_hidden = own.is_none() || dialect == Dialect::Ansible;
            if is_hidden && self.0.values.positions.contains_key(name) {
                self.state().usage.hidden_vars.insert(name.into());
            }
            return own;
        }
        self.variable(name, dialect).or_else(|| match name {
            "omit" => Some(language::to_value(&Data::Omit, dialect)),
            "ansible_role_name" | "role_name" => {
                self.state().usage.layer = true;
                (!self.0.layer.is_empty()).then(|| Value::from(&*self.0.layer))
            }
            "ansible_facts" => Some(self.namespace(Space::AnsibleFacts, dialect)),
            _ => self.ansible_name(name, ansible_names::variable),
        })
    }

    fn ansible_name(&self, name: &str, look_up: ansible_names::LookUp) -> Option<Value> {
        look_up(name, &|name| self.own_name(name, Dialect::Ansible))
    }

    /// Looks up the names that go before the user's variables.
    fn own_name(&self, name: &str, dialect: Dialect) -> Option<Value> {
        let space = match name {
            "host" => {
                self.state().usage.whole_host = true;
                return Some(Value::from(&*self.variables().host));
            }
            "item" => {
                let item = self.state().item.clone()?;
                self.state().computations.note_use_of_item();
                return Some(language::to_value(&item, dialect));
            }
            "hosts" => return self.hosts(dialect),
            "labels" => Space::Labels,
            "vars" => Space::Vars,
            "facts" => Space::Facts,
            "secrets" => Space::Secrets,
            _ => return None,
        };
        Some(self.namespace(space, dialect))
    }

    fn variable(&self, name: &str, dialect: Dialect) -> Option<Value> {
        if !self.state().usage.vars.contains(name) {
            self.state().usage.vars.insert(name.into());
        }
        let values = &self.0.values;
        let position = *values.positions.get(name)?;
        if let Some(known) = lock(&values.literals).get(&(dialect, position)) {
            return Some(known.clone());
        }
        let (_, data) = values.variables.vars.entries().get(position)?;
        if data.has_computed_part() {
            return self.computed(&[position], dialect);
        }
        let value = language::to_value(data, dialect);
        lock(&values.literals).insert((dialect, position), value.clone());
        Some(value)
    }

    fn label(&self, name: &str) -> Option<Value> {
        self.state().usage.labels.insert(name.into());
        self.variables().labels.get(name).map(Value::from)
    }

    fn hosts(&self, dialect: Dialect) -> Option<Value> {
        if !self.variables().is_in_a_fleet {
            return None;
        }
        self.state().usage.hosts = true;
        if let Some(known) = lock(&self.0.values.hosts).get(&dialect) {
            return Some(known.clone());
        }
        let hosts = self.ask(Request::Hosts, dialect)?;
        lock(&self.0.values.hosts).insert(dialect, hosts.clone());
        Some(hosts)
    }

    /// Looks up a fact or a secret.
    fn ask_once(&self, space: Space, name: &str, dialect: Dialect) -> Option<Value> {
        let key = (space, name.to_owned());
        if let Some(known) = self.state().answers.get(&key) {
            return known.clone();
        }
        let request = match space {
            Space::Secrets => Request::Secret(name.parse::<SecretName>().ok()?),
            _ => Request::Fact(name.into()),
        };
        let answer = self.ask(request, dialect);
        let mut state = self.state();
        if state.failure.is_none() {
            state.answers.insert(key, answer.clone());
        }
        answer
    }

    fn ask(&self, request: Request, dialect: Dialect) -> Option<Value> {
        match (self.0.inputs)(request) {
            Ok(answer) => answer.map(|data| language::to_value(&data, dialect)),
            Err(why) => self.fail(RenderError::new(why, "fix that, and run this again")),
        }
    }
}
