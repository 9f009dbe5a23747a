//! The facts of a host, such as its distribution, as manifests see them.

mod assumed;
mod file;
mod samples;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub(crate) use self::assumed::{Assumptions, SampleLog, declared_in};
pub use self::file::{FactFile, read_data_file};
use crate::yaml::Data;

/// The name of every fact.
pub const NAMES: &[&str] = &[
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

/// Where the facts of a host come from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Facts {
    /// The host itself.
    Real(Arc<dyn FactSource>),
    /// The file if there is one, then the `facts` of the Host and its Layers, and then samples.
    Assumed(Option<FactFile>),
}

/// The value of a fact, nothing if the host lacks it, or the reason why it can't be read.
pub(crate) type Fact = Result<Option<Arc<Data>>, String>;

#[derive(Debug)]
pub(crate) enum Origin {
    Real(Arc<dyn FactSource>),
    Assumed(Assumptions),
}

/// The facts of the host that is being resolved. Each is read once, when it is first used.
#[derive(Debug)]
pub(crate) struct HostFacts {
    origin: Origin,
    used: Mutex<BTreeMap<&'static str, Fact>>,
}

impl HostFacts {
    pub(crate) fn new(origin: Origin) -> Self {
        Self { origin, used: Mutex::default() }
    }

    pub(crate) fn get(&self, name: &str) -> Fact {
        let Some(&name) = NAMES.iter().find(|known| **known == name) else { return Ok(None) };
        lock(&self.used).entry(name).or_insert_with(|| self.read(name)).clone()
    }

    /// Reads the facts that were used again, and returns the names of those that differ now.
    pub(crate) fn changed(&self) -> Vec<&'static str> {
        let used = lock(&self.used);
        used.iter().filter(|(name, old)| self.read(name) != **old).map(|(name, _)| *name).collect()
    }

    fn read(&self, name: &'static str) -> Fact {
        let value = match &self.origin {
            Origin::Real(source) => {
                let read = source.read(name);
                read.map_err(|why| format!("can't read the fact `{name}`: {why}"))?
                    .map(|it| (&it).into())
            }
            Origin::Assumed(assumptions) => Some(assumptions.get(name)),
        };
        Ok(value.filter(|value| *value != Data::Null).map(Arc::new))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
