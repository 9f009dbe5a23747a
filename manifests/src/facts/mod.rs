//! The facts of a host, such as its distribution, as manifests see them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use crate::yaml::Data;

/// Every fact that a host has.
pub(crate) const NAMES: [&str; 19] = [
    "os",
    "family",
    "version",
    "codename",
    "arch",
    "hostname",
    "fqdn",
    "kernel",
    "virtualization",
    "cpus",
    "memoryMiB",
    "ipv4",
    "ipv6",
    "interfaces",
    "users",
    "mounts",
    "packages",
    "fips",
    "local",
];

/// Reads the facts of one host.
pub trait FactSource: fmt::Debug + Send + Sync {
    /// Returns a fact, nothing if the host lacks it, or the reason why it can't be read.
    fn read(&self, name: &str) -> Result<Option<serde_json::Value>, String>;
}

/// The value of a fact, nothing if the host lacks it, or the reason why it can't be read.
pub(crate) type Fact = Result<Option<Arc<Data>>, String>;

/// The facts of the host that is being resolved. Each is read once, when it is first used.
#[derive(Debug, Default)]
pub(crate) struct HostFacts {
    source: Option<Arc<dyn FactSource>>,
    used: Mutex<BTreeMap<&'static str, Fact>>,
}

impl HostFacts {
    pub(crate) fn new(source: Option<Arc<dyn FactSource>>) -> Self {
        Self { source, used: Mutex::default() }
    }

    pub(crate) fn get(&self, name: &str) -> Fact {
        let known = NAMES.into_iter().find(|known| *known == name);
        let (Some(name), Some(source)) = (known, &self.source) else { return Ok(None) };
        let read = || Ok(source.read(name)?.map(|json| Arc::new(Data::from(&json))));
        let mut used = self.used.lock().unwrap_or_else(PoisonError::into_inner);
        used.entry(name).or_insert_with(read).clone()
    }
}
