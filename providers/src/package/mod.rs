//! Manages packages through the package manager of the host's distribution.
//!
//! `provider` and `apply` hold the logic that every package manager shares. `apt` and `dnf`
//! implement the trait in `manager`.

mod apply;
pub(crate) mod apt;
mod batch;
mod config_files;
pub(crate) mod dnf;
mod manager;
mod ordering;
mod provider;
mod purpose;
pub mod reboot;
mod refresh;
mod repositories;
mod request;
mod running;
mod transaction;
pub mod upgrade;
mod version;

use std::collections::BTreeMap;
use std::time::Duration;

use datum_manifests::{Desired, Manifest, Package, Resource};

use self::apply::Refreshed;
use self::manager::PackageManager;
use self::provider::Packages;
use crate::failure::Failure;
use crate::options::Options;
use crate::os_release::Family;
use crate::provider::Provider;

const MANAGERS: [&dyn PackageManager; 2] = [&apt::Apt, &dnf::Dnf];

fn manager_of_this_host() -> Result<&'static dyn PackageManager, String> {
    Ok(match Family::of_this_host()? {
        Family::Debian => &apt::Apt,
        Family::RedHat => &dnf::Dnf,
    })
}

pub(crate) fn provider<'a>(
    manifest: &'a Manifest,
    options: &'a Options,
) -> Result<Box<dyn Provider + 'a>, String> {
    let manager = manager_of_this_host()?;
    Ok(Box::new(Packages { manager, manifest, options, refreshed: Refreshed::new() }))
}

/// Lists the configuration files that differ from what their packages shipped.
pub(crate) fn edited_config_files(timeout: Duration) -> Result<Vec<String>, Failure> {
    manager_of_this_host().map_err(Failure::new)?.edited_config_files(timeout).map(Vec::from_iter)
}

pub(crate) fn installed_versions(timeout: Duration) -> Result<BTreeMap<String, String>, Failure> {
    manager_of_this_host().map_err(Failure::new)?.versions(timeout)
}

fn package(resource: &Resource) -> Result<&Package, Failure> {
    match &*resource.desired {
        Desired::Package(package) => Ok(package),
        _ => Err(Failure::new(format!("{} is not a package", resource.reference))),
    }
}
