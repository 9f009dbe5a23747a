//! The commands that describe the program: `version`, `completions` and `manpages`.

use std::path::Path;

use clap::CommandFactory;
use datum_providers::Failure;
use serde_json::json;

use super::Context;
use super::args::Cli;
use crate::error::{Error, Exit};
use crate::view;

pub(super) fn version(context: &Context) -> Result<Exit, Error> {
    let version = env!("CARGO_PKG_VERSION");
    context
        .show(&json!({"format": 1, "version": version}), &[], || format!("datum {version}\n"))?;
    Ok(Exit::Done)
}

pub(super) fn completions(shell: clap_complete::Shell) -> Result<Exit, Error> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "datum", &mut script);
    view::out(&String::from_utf8_lossy(&script))?;
    Ok(Exit::Done)
}

pub(super) fn manpages(directory: &Path) -> Result<Exit, Error> {
    clap_mangen::generate_to(Cli::command(), directory)
        .map_err(|error| Failure::io_at("write manual pages to", directory, error))?;
    Ok(Exit::Done)
}
