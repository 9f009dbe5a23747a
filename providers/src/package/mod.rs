//! Packages, through the package manager of the host's distribution.

mod apt;
mod transaction;

use datum_manifests::{Desired, Manifest, Package, Resource};

use crate::command;
use crate::facts::OsRelease;
use crate::failure::Failure;
use crate::provider::Provider;
use crate::registry::Options;

pub(crate) fn provider<'a>(
    manifest: &'a Manifest,
    options: &'a Options,
) -> Result<Box<dyn Provider + 'a>, String> {
    let release = OsRelease::read().map_err(|failure| failure.to_string())?;
    let family: Vec<_> =
        ["ID", "ID_LIKE"].into_iter().flat_map(|key| release.get(key).split_whitespace()).collect();
    if !family.iter().any(|id| matches!(*id, "debian" | "ubuntu")) {
        return Err(format!(
            "there is no package provider for {}",
            family.first().unwrap_or(&"this system")
        ));
    }
    match command::locate("apt-get") {
        Some(_) => Ok(Box::new(apt::Apt { manifest, options })),
        None => Err("apt-get is not installed".into()),
    }
}

fn package(resource: &Resource) -> Result<&Package, Failure> {
    match &*resource.desired {
        Desired::Package(package) => Ok(package),
        _ => Err(Failure::new(format!("{} is not a package", resource.reference))),
    }
}
