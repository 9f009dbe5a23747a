//! Chooses the facts that a host is resolved with.

use super::catalog::Catalog;
use crate::facts::{Assumptions, Facts, HostFacts, Origin};
use crate::fleet::Host;
use crate::yaml::{Data, Node};

impl Catalog {
    /// Returns the names of the facts for which a sample has been used so far.
    pub fn sampled_facts(&self) -> Vec<&'static str> {
        self.samples_used.names()
    }

    pub(crate) fn facts_of(&self, host: &Host) -> HostFacts {
        HostFacts::new(match &self.options.facts {
            Facts::Real(source) => Origin::Real(source.clone()),
            Facts::Assumed(file) => Origin::Assumed(Assumptions {
                host: host.name.clone(),
                file: file.clone(),
                declared: self.declared_facts(host).as_ref().map(Data::from).unwrap_or_default(),
                expected: Data::from(&serde_json::json!(host.expect)),
                samples_used: self.samples_used.clone(),
            }),
        })
    }

    fn declared_facts(&self, host: &Host) -> Option<Node> {
        let selecting =
            self.layers.iter().filter(|it| it.facts.is_some() && it.matches(&host.labels));
        let mut layers = Vec::from_iter(selecting);
        layers.sort_by_key(|layer| layer.precedence);
        let mut all = layers.into_iter().flat_map(|layer| &layer.facts).chain(&host.facts);
        all.next().cloned().map(|lowest| all.fold(lowest, Node::merged_with))
    }
}
