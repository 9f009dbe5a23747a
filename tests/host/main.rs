//! The real program on real hosts. These need root, so only `tests/run` includes them.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a test fails by panicking")]

/// Tests that each get a freshly booted host. Cargo lists them as ignored unless asked for them.
macro_rules! on_a_host {
    ($($(#[$meta:meta])* fn $name:ident($host:ident) $body:block)*) => {$(
        $(#[$meta])*
        #[test]
        #[ignore = "needs root: run tests/run"]
        fn $name() {
            let $host = crate::host::Host::boot();
            $body
        }
    )*};
}

mod accounts;
mod adoption;
mod agent;
mod bundles;
mod contract;
mod daemon;
mod dnf;
mod faults;
mod fetch;
mod files;
mod fleet;
mod formats;
mod git;
mod hangs;
mod host;
mod manual;
mod monitoring;
mod packages;
mod packaging;
mod repositories;
mod restarts;
mod rollback;
mod rollout;
mod secrets;
mod services;
#[path = "../support/mod.rs"]
mod support;
mod sysctl;
mod transactions;
mod trust;
mod validators;
mod vigilance;
mod web_server;
