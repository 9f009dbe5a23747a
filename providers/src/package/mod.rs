//! Packages, through the package manager of the host's distribution.

mod apt;
mod transaction;

use datum_manifests::{Desired, Manifest, Package, Resource};

use crate::command;
use crate::failure::Failure;
use crate::provider::Provider;
use crate::registry::Options;

pub(crate) fn provider<'a>(
    manifest: &'a Manifest,
    options: &'a Options,
) -> Result<Box<dyn Provider + 'a>, String> {
    let release = std::fs::read_to_string("/etc/os-release")
        .or_else(|_| std::fs::read_to_string("/usr/lib/os-release"))
        .map_err(|error| {
            format!("can't read /etc/os-release to choose a package manager: {error}")
        })?;
    let family = family(&release);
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

/// The distribution's `ID`, then those that it is like.
fn family(release: &str) -> Vec<&str> {
    let value = |key| release.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default();
    ["ID=", "ID_LIKE="]
        .into_iter()
        .flat_map(|key| value(key).trim_matches(['"', '\'']).split_whitespace())
        .collect()
}

fn package(resource: &Resource) -> Result<&Package, Failure> {
    match &*resource.desired {
        Desired::Package(package) => Ok(package),
        _ => Err(Failure::new(format!("{} is not a package", resource.reference))),
    }
}
