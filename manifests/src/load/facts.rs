//! Chooses the facts that a host is resolved with.

use super::catalog::Catalog;
use crate::facts::HostFacts;
use crate::fleet::Host;

impl Catalog {
    pub(crate) fn facts_of(&self, _host: &Host) -> HostFacts {
        HostFacts::new(self.options.facts.clone())
    }
}
