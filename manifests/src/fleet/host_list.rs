//! The value of `hosts`, which lists every Host of a fleet.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use super::{Fleet, FleetDocument, Host};
use crate::yaml::Data;

/// The hosts of a fleet. Most manifests never use the list, so it is built on first use.
#[derive(Debug)]
pub(crate) struct HostList {
    fleet: Arc<Fleet>,
    documents: Arc<BTreeMap<String, FleetDocument>>,
    list: OnceLock<Result<Arc<Data>, String>>,
}

impl HostList {
    pub(crate) fn new(
        fleet: &Arc<Fleet>,
        documents: &Arc<BTreeMap<String, FleetDocument>>,
    ) -> Self {
        Self { fleet: Arc::clone(fleet), documents: Arc::clone(documents), list: OnceLock::new() }
    }

    /// One wrong Host fails the whole list. Leaving it out could take a server out of a pool.
    pub(crate) fn get(&self) -> Result<Arc<Data>, String> {
        let entry = |document: &FleetDocument| {
            let host = Host::read(document, &self.fleet).map_err(|errors| {
                let cause = errors.first().map(ToString::to_string).unwrap_or_default();
                format!("`hosts` needs every Host, but {} has an error: {cause}", document.name)
            })?;
            let labels = host.labels.iter().map(|(name, value)| (&**name, Data::text(value)));
            let vars = document.own_vars().filter(|vars| !vars.is_null());
            Ok(Data::map([
                ("name", Data::text(&host.name)),
                ("labels", Data::map(labels)),
                ("vars", vars.map_or(Data::Map(Vec::new()), Data::from)),
            ]))
        };
        let build = || {
            // A pool's name is no machine's name, so a template must not take it for one.
            let machines = self.documents.values().filter(|document| !document.is_pool());
            let entries = machines.map(entry).collect::<Result<_, String>>()?;
            Ok(Arc::new(Data::List(entries)))
        };
        self.list.get_or_init(build).clone()
    }
}
