//! The only code that reads or changes what is managed.
//!
//! A [`Provider`] reports what the host holds and carries out a [`Change`]. A provider decides
//! nothing: the engine compares, orders and verifies.

mod account;
mod checkpoint;
mod commands;
mod extension;
mod facts;
mod fs;
mod mount;
mod names;
mod options;
mod package;
mod provider;
mod registry;
mod repository;
mod secret;
mod service;
mod support;
mod trust;
mod validator;

registry::built_in_providers! {
    |manifest, options, files|
    use fs(files.clone(), package::edited_config_files) for Directory, Archive, File, Block, Setting, Symlink;
    use repository(files.clone(), options) for Repository;
    mod sysctl(manifest, files.clone()) for Sysctl;
    use package(manifest, options) for Package;
    use account(manifest, files.clone(), options) for Group, User;
    use service(manifest, options) for Service;
    mod timezone(files.clone(), options) for Timezone;
    mod hostname(files.clone(), options) for Hostname;
    mod locale(files.clone(), options) for Locale;
    mod kernel_module(files.clone(), options) for KernelModule;
    use mount(files.clone(), options) for Mount;
    use commands(options) for Command;
}

pub use checkpoint::Checkpoint;
pub use facts::ThisHost;
pub use failure::{ConfigFault, Ending, Failure, Interruption, Obstacle, Until};
pub use options::Options;
pub use os_release::check_expectation;
pub use package::{reboot, upgrade};
pub use provider::{
    Activity, ApplyContext, Change, Displaced, FollowUps, Forecast, Importing, Observation,
    Operation, Outcome, Provider, Reach, Rollback, Watch, Watching, import,
};
pub use registry::Providers;
pub use secret::{Identity, Secret, encrypt};
pub use service::UnitEvents;
pub use support::{command, deadline, http, mount_table, mounts, record, selinux};
pub use trust::check_trusted;

#[cfg(test)]
use support::fuzz;
use support::{failure, os_release, refusal, require_root};

// The old names are re-exports, because a type alias would break `use Cue::Path` and `impl Pass`.
#[deprecated(note = "use `ConfigFault`")]
#[doc(hidden)]
pub use failure::ConfigFault as Blame;
#[deprecated(note = "use `upgrade`")]
#[doc(hidden)]
pub use package::upgrade as follow;
#[deprecated(note = "use `ApplyContext`")]
#[doc(hidden)]
pub use provider::ApplyContext as Pass;
#[deprecated(note = "use `Watch`")]
#[doc(hidden)]
pub use provider::Watch as Cue;
