//! The only code that reads or changes what is managed.
//!
//! A [`Provider`] reports what the host holds and carries out a [`Change`]. It decides nothing:
//! comparing, ordering and verifying are the engine's.

mod account;
mod checkpoint;
pub mod command;
pub mod deadline;
mod facts;
mod failure;
mod fs;
#[cfg(test)]
mod fuzz;
pub mod http;
pub mod import;
mod mounts;
mod options;
mod package;
mod provider;
pub mod record;
mod registry;
mod repository;
mod secret;
mod service;
mod sysctl;
mod trust;
mod validator;

pub use checkpoint::Checkpoint;
pub use facts::check_expectation;
pub use failure::{Blame, Ending, Failure, Interruption, Obstacle, Until};
pub use options::Options;
pub use package::follow;
pub use provider::{
    Activity, Change, Cue, Displaced, Forecast, Observation, Operation, Outcome, Pass, Provider,
    Reach,
};
pub use registry::Providers;
pub use secret::Secret;
pub use service::UnitEvents;
pub use trust::check_trusted;

/// Says so plainly, where the program we would run talks of lock files.
fn require_root(purpose: &str) -> Result<(), Failure> {
    if nix::unistd::geteuid().is_root() {
        return Ok(());
    }
    Err(Failure::new(format!("only root can {purpose}")).help("run datum as root"))
}
