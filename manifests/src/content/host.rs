//! The host that resources are resolved for, and the record of what a result has read from it.

use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use foldhash::HashMap;
use serde::Serialize;

use crate::facts::HostFacts;
use crate::fleet::{Dialect, Host, HostList};
use crate::jinja::{Evaluator, Renderer, Variables};
use crate::values::Digest;
use crate::yaml::{Data, Node};

/// A value that a resource read from its host. Hosts with the same values can share the result.
/// Variables and facts are known by their digests, because they can be large.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Lookup {
    /// The resource used the host's name, so no other host can share the result.
    WholeHost,
    Label(String, Option<String>),
    Var(String, Digest),
    Fact(String, Digest),
}

impl Lookup {
    pub(crate) fn holds_for(&self, context: &HostContext<'_>) -> bool {
        match self {
            Self::WholeHost => false,
            Self::Label(label, value) => context.host.labels.get(label) == value.as_ref(),
            Self::Var(path, digest) => context.digest_of_var(path) == *digest,
            Self::Fact(name, digest) => context.digest_of_fact(name) == *digest,
        }
    }

    pub(crate) fn is_unique(&self) -> bool {
        matches!(self, Self::WholeHost)
            || matches!(self, Self::Label(label, _) if label == "datum/host")
    }
}

/// What Jinja needs that is the same for every host.
pub(crate) struct JinjaSetup {
    pub(crate) renderer: Arc<Renderer>,
    pub(crate) dialect: Dialect,
    /// Plain manifests have no list of hosts.
    pub(crate) hosts: Option<Arc<HostList>>,
}

/// A host, and the data that all its resources share while they are resolved.
pub(crate) struct HostContext<'a> {
    pub(crate) host: &'a Host,
    pub(crate) facts: Arc<HostFacts>,
    setup: &'a JinjaSetup,
    /// This is built when the first template or expression needs it.
    evaluator: OnceLock<Evaluator>,
    var_digests: Digests,
    fact_digests: Digests,
}

impl<'a> HostContext<'a> {
    pub(crate) fn new(host: &'a Host, facts: HostFacts, setup: &'a JinjaSetup) -> Self {
        Self {
            host,
            facts: facts.into(),
            setup,
            evaluator: OnceLock::new(),
            var_digests: Digests::default(),
            fact_digests: Digests::default(),
        }
    }

    pub(super) fn is_in_a_fleet(&self) -> bool {
        self.setup.hosts.is_some()
    }

    pub(super) fn var(&self, path: &str) -> Option<&'a Node> {
        self.host.vars.as_ref()?.at(path)
    }

    pub(super) fn evaluator(&self) -> &Evaluator {
        self.evaluator.get_or_init(|| Evaluator {
            renderer: Arc::clone(&self.setup.renderer),
            variables: Arc::new(Variables {
                host: self.host.name.clone(),
                labels: self.host.labels.clone(),
                vars: self.host.vars.as_ref().map_or(Data::Map(Vec::new()), Data::from),
                dialect: self.setup.dialect,
                is_in_a_fleet: self.is_in_a_fleet(),
            }),
            facts: Arc::clone(&self.facts),
            hosts: self.setup.hosts.clone(),
        })
    }

    pub(super) fn digest_of_var(&self, path: &str) -> Digest {
        self.var_digests.get(path, || self.var(path).map(Data::from))
    }

    pub(super) fn digest_of_fact(&self, name: &str) -> Digest {
        self.fact_digests.get(name, || self.facts.get(name))
    }
}

/// The digests of values by name. Each value is hashed once, however many resources use it.
#[derive(Default)]
struct Digests(RwLock<HashMap<String, Digest>>);

impl Digests {
    fn get<T: Serialize>(&self, name: &str, value: impl FnOnce() -> T) -> Digest {
        if let Some(known) = self.0.read().unwrap_or_else(PoisonError::into_inner).get(name) {
            return *known;
        }
        let digest = Digest::of(&postcard::to_stdvec(&value()).unwrap_or_default());
        self.0.write().unwrap_or_else(PoisonError::into_inner).insert(name.into(), digest);
        digest
    }
}
