//! The maps through which Jinja reaches the names: the root, `vars`, `labels`, `facts` and `secrets`.

use std::fmt;
use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{Enumerator, Object};

use super::Names;
use crate::facts;
use crate::fleet::Dialect;
use crate::jinja::ansible_names;
use crate::jinja::language::KNOWN_NAMES;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Space {
    Root,
    Vars,
    Labels,
    Facts,
    /// The facts under the names that Ansible gives them.
    AnsibleFacts,
    Secrets,
}

/// A map whose values are looked up only when they are used.
pub(super) struct Namespace {
    pub(super) names: Names,
    pub(super) space: Space,
    pub(super) dialect: Dialect,
}

impl fmt::Debug for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.space.fmt(f)
    }
}

impl Object for Namespace {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<Value> {
        match self.space {
            _ if name == KNOWN_NAMES => Some(self.known_names().into_iter().collect()),
            Space::AnsibleFacts => self.names.ansible_name(name, ansible_names::fact),
            Space::Root => self.names.bare_name(name, self.dialect),
            Space::Vars => self.names.variable(name, self.dialect),
            Space::Labels => self.names.label(name),
            Space::Facts | Space::Secrets => self.names.ask_once(self.space, name, self.dialect),
        }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let names = self.known_names().into_iter();
        match (self.space, self.dialect) {
            // A template can ask for a secret by name, but can't list the secrets.
            (Space::Secrets, _) | (Space::Root, Dialect::Datum) => Enumerator::Empty,
            (Space::AnsibleFacts, _) => Enumerator::NonEnumerable,
            (Space::Facts, _) => {
                let is_known = |name: &&str| self.get_value_by_str(name).is_some();
                Enumerator::Values(names.filter(is_known).map(Value::from).collect())
            }
            (Space::Root | Space::Vars | Space::Labels, _) => {
                self.names.state().usage.whole_host = true;
                Enumerator::Values(names.map(Value::from).collect())
            }
        }
    }
}

impl Namespace {
    fn known_names(&self) -> Vec<&str> {
        let variables = self.names.variables();
        let vars = variables.vars.entries().iter().filter_map(|(name, _)| name.as_text());
        match (self.space, self.dialect) {
            (Space::Secrets | Space::AnsibleFacts, _) => Vec::new(),
            (Space::Root, Dialect::Datum) => {
                vec!["host", "hosts", "labels", "vars", "facts", "secrets"]
            }
            (Space::Root | Space::Vars, _) => vars.collect(),
            (Space::Labels, _) => variables.labels.keys().map(String::as_str).collect(),
            (Space::Facts, _) => facts::NAMES.to_vec(),
        }
    }
}
