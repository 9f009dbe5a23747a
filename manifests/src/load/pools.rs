//! Finds the Host whose `pattern` stands for a host that has no Host of its own.

use super::catalog::Catalog;
use crate::diagnostic::{Diagnostic, quoted};
use crate::fleet::FleetDocument;

impl Catalog {
    /// Returns the Host whose pattern matches the name.
    pub(super) fn pool_of(&self, name: &str) -> Result<Option<&FleetDocument>, Vec<Diagnostic>> {
        let mut matching = self.hosts.values().filter(|document| document.stands_for(name));
        let (first, second) = (matching.next(), matching.next());
        let (Some(first), Some(second)) = (first, second) else { return Ok(first) };
        let message = format!(
            "{} matches the patterns of both {} and {}",
            quoted(name),
            first.name,
            second.name
        );
        let error = second.span.error(message).mark(&first.span, "the other is here");
        Err(vec![error.with_help("narrow one `pattern`, so that a name matches only one")])
    }

    /// Checks that a name which the machine gave itself belongs to a pool. Whoever hands out such
    /// names, as DHCP does, must not be able to choose the Host of one particular machine.
    pub(super) fn check_machine_name(&self, name: &str) -> Result<(), Vec<Diagnostic>> {
        let pool = self.pool_of(name)?;
        let own = self.hosts.get(name).filter(|own| pool.is_none_or(|it| it.name != own.name));
        let (message, help) = match (own, pool) {
            (None, Some(_)) => return Ok(()),
            (Some(_), _) => (
                format!("the Host {name} can't be chosen by this machine's name"),
                "`hostFrom` matches only patterns; set `host:` in agent.yaml instead",
            ),
            (None, None) => (
                format!("no Host's `pattern` matches this machine's name, {}", quoted(name)),
                "add a Host with such a `pattern`, or set `host:` in agent.yaml instead of `hostFrom`",
            ),
        };
        let error = Diagnostic::in_file(&self.shown, message).with_help(help);
        Err(Vec::from_iter(self.complete.then_some(error)))
    }

    /// Whether the manifests may be used by hosts whose names they don't know.
    pub(super) fn has_unnamed_hosts(&self) -> bool {
        self.fleet.is_none() || self.has_pools
    }
}
