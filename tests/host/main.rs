//! The real program on real hosts. These need root, so only `tests/run` includes them.

#![allow(clippy::unwrap_used, clippy::panic, reason = "a test fails by panicking")]

mod accounts;
mod adoption;
mod agent;
mod archives;
mod bundles;
mod commands;
mod contract;
mod daemon;
mod databases;
mod dnf;
mod extensions;
mod facts;
mod faults;
mod fetch;
mod files;
mod fleet;
mod formats;
mod git;
mod hangs;
mod homes;
mod host;
mod image_builds;
mod init_scripts;
mod loops;
mod machine;
mod maintenance;
mod manual;
mod mariadb;
mod monitoring;
mod mounts;
mod package_fields;
mod packages;
mod packaging;
mod postgresql;
mod reboots;
mod repositories;
mod restarts;
mod rollback;
mod rollout;
mod secrets;
mod services;
mod settings;
mod shop;
mod ssh_socket;
#[path = "../support/mod.rs"]
mod support;
mod sysctl;
mod timezone;
mod transactions;
mod trust;
mod unit_links;
mod validators;
mod vigilance;
mod web_server;
