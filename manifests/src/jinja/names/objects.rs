//! The maps through which Jinja reaches the names: the root, `vars`, `labels`, `facts` and `secrets`.

use std::fmt;
use std::sync::Arc;

use minijinja::Value;
use minijinja::value::{Enumerator, Object};

use super::Names;
use crate::facts;
use crate::fleet::Dialect;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Space {
    Root,
    Vars,
    Labels,
    Facts,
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
            Space::Root => self.names.bare_name(name, self.dialect),
            Space::Vars => self.names.variable(name, self.dialect),
            Space::Labels => self.names.label(name),
            Space::Facts | Space::Secrets => self.names.ask_once(self.space, name, self.dialect),
        }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let variables = self.names.variables();
        let keys: Vec<&str> = match self.space {
            // A template can ask for a secret by name, but can't list the secrets.
            Space::Secrets => return Enumerator::Empty,
            Space::Facts => {
                let is_known = |name: &&str| self.get_value_by_str(name).is_some();
                return Enumerator::Values(
                    facts::NAMES.into_iter().filter(is_known).map(Value::from).collect(),
                );
            }
            Space::Root if self.dialect == Dialect::Datum => return Enumerator::Empty,
            Space::Root | Space::Vars => {
                variables.vars.entries().iter().filter_map(|(name, _)| name.as_text()).collect()
            }
            Space::Labels => variables.labels.keys().map(String::as_str).collect(),
        };
        self.names.state().usage.whole_host = true;
        Enumerator::Values(keys.into_iter().map(Value::from).collect())
    }
}
