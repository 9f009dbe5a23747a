//! Keeps one package at its repository's candidate version, which no manifest can ask for.

use datum_manifests::{Manifest, Resource};

use super::apply::Refreshed;
use super::manager::Candidate;
use super::provider::Packages;
use super::refresh::Refresh;
use super::{MANAGERS, manager_of_this_host, transaction};
use crate::failure::Failure;
use crate::options::Options;
use crate::provider::{ApplyContext, Change, Operation, Provider};

/// Describes the process that is installing or removing packages now, if there is one.
pub fn package_transaction() -> Option<String> {
    MANAGERS.iter().find_map(|manager| transaction::lock_holder(manager.transaction_locks()))
}

/// Refreshes the index, and returns the version that the package manager would now move to. A held
/// package has no such version. It fails if the package's own repository can't be read.
pub fn candidate(
    name: &str,
    options: &Options,
    context: &dyn ApplyContext,
) -> Result<Option<String>, Failure> {
    crate::require_root("refresh the package index")?;
    let manager = manager_of_this_host().map_err(Failure::new)?;
    transaction::wait_until_idle(manager.all_locks(), options, context)?;
    let refresh = manager.refresh(options);
    context.may_begin()?;
    match manager.candidate(name, &refresh, options, context)? {
        Candidate::Version(version) => Ok(Some(version)),
        Candidate::Unchanged => Ok(None),
        Candidate::Unavailable => {
            Err(Failure::new(format!("no repository that can be read has {name}"))
                .quote(&refresh.complaints)
                .help("check this host's package sources, and that the bundle is published there"))
        }
    }
}

/// Installs a [`candidate`] with the same checks as a Package. The caller holds the pass's lock.
pub fn install(
    name: &str,
    version: &str,
    options: &Options,
    context: &dyn ApplyContext,
) -> Result<(), Failure> {
    let (manifest, resource) = (Manifest::default(), Resource::pinned_package(name, version));
    let manager = manager_of_this_host().map_err(Failure::new)?;
    // Finding the candidate has just refreshed the index.
    let refreshed = Refreshed::from(Refresh::default());
    let provider = Packages { manager, manifest: &manifest, options, refreshed };
    let change = Change::new(&resource, Operation::Update, vec!["version"], None);
    provider.apply(&[change], context).into_iter().try_for_each(|outcome| outcome.map(drop))
}
