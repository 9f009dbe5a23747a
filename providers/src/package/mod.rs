//! Packages, through the package manager of the host's distribution.

pub(crate) mod apt;
mod dnf;
mod listing;
mod occasion;
mod request;
mod running;
mod transaction;
mod turns;
pub mod upgrade;

use std::sync::OnceLock;

use datum_manifests::{Desired, Manifest, Package, Resource};

pub(crate) use self::listing::edited_config_files;
use crate::facts::Family;
use crate::failure::Failure;
use crate::options::Options;
use crate::provider::Provider;

/// What the pass's one refresh of the index complained of, once there has been one.
type Refreshed = OnceLock<String>;

pub(crate) fn provider<'a>(
    manifest: &'a Manifest,
    options: &'a Options,
) -> Result<Box<dyn Provider + 'a>, String> {
    provider_with(manifest, options, Refreshed::new())
}

fn provider_with<'a>(
    manifest: &'a Manifest,
    options: &'a Options,
    refreshed: Refreshed,
) -> Result<Box<dyn Provider + 'a>, String> {
    Ok(match Family::of_this_host()? {
        Family::Debian => Box::new(apt::Apt { manifest, options, refreshed }),
        Family::RedHat => Box::new(dnf::Rpms { manifest, options, refreshed }),
    })
}

fn package(resource: &Resource) -> Result<&Package, Failure> {
    match &*resource.desired {
        Desired::Package(package) => Ok(package),
        _ => Err(Failure::new(format!("{} is not a package", resource.reference))),
    }
}
