//! Keeping one package at its repository's candidate version, which no manifest can ask for.

use datum_manifests::{Manifest, Resource};

use super::{Refreshed, apt, dnf, transaction};
use crate::facts::Family;
use crate::failure::Failure;
use crate::options::Options;
use crate::provider::{ApplyContext, Change, Operation};

/// Who is in the middle of installing or removing packages, if anyone.
pub fn package_transaction() -> Option<String> {
    transaction::lock_holder(&apt::LOCKS[..2]).or_else(|| transaction::lock_holder(&dnf::LOCKS))
}

/// Refreshes the index, and gives the version that the package manager would now move to. A held
/// package has none. It fails if the package's own repository can't be read.
pub fn candidate(
    name: &str,
    options: &Options,
    context: &dyn ApplyContext,
) -> Result<Option<String>, Failure> {
    crate::require_root("refresh the package index")?;
    match Family::of_this_host().map_err(Failure::new)? {
        Family::Debian => apt::candidate(name, options, context),
        Family::RedHat => dnf::candidate(name, options, context),
    }
}

/// Installs a [`candidate`], with every care that a Package gets. The caller holds the pass's lock.
pub fn install(
    name: &str,
    version: &str,
    options: &Options,
    context: &dyn ApplyContext,
) -> Result<(), Failure> {
    let (manifest, resource) = (Manifest::default(), Resource::pinned_package(name, version));
    let refreshed = Refreshed::from(String::new());
    let provider = super::provider_with(&manifest, options, refreshed).map_err(Failure::new)?;
    let change = Change::new(&resource, Operation::Update, vec!["version"], None);
    provider.apply(&[change], context).into_iter().try_for_each(|outcome| outcome.map(drop))
}

pub(super) fn unavailable(name: &str, complaints: &str) -> Failure {
    Failure::new(format!("no repository that can be read has {name}"))
        .quote(complaints)
        .help("check this host's package sources, and that the bundle is published there")
}
