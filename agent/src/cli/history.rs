//! `history` shows what earlier passes did, and `backup` shows the content that they replaced.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use base64::Engine;
use clap::{Args, Subcommand};
use datum_manifests::printable;
use datum_providers::Failure;
use serde_json::{Value, json};

use super::Context;
use crate::error::{Error, Exit};
use crate::state::StateDirectory;
use crate::state::backups::{Backups, Version};
use crate::view;

#[derive(Debug, Args)]
pub(crate) struct History {
    /// The number of a pass to show in full
    id: Option<u64>,
    /// How many passes to list, newest first
    #[arg(long, value_name = "N", default_value = "50", conflicts_with = "id")]
    limit: usize,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Backup {
    /// List the backups of overwritten or removed files, newest first
    List {
        /// List only the backups of this file, or of the files under this directory
        file: Option<PathBuf>,
    },
    /// Print the content of a backup
    Cat {
        /// The path of the file that was overwritten or removed
        file: PathBuf,
        /// The id of the backup, as `datum backup list` shows it [default: the newest backup]
        #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
        id: Option<String>,
    },
}

pub(super) fn history(context: &Context, args: &History) -> Result<Exit, Error> {
    let (state, mut warnings) = (StateDirectory::at(context.settings.state()?), Vec::new());
    if let Some(id) = args.id {
        let pass = state.past_pass(id, &mut warnings)?.ok_or_else(|| {
            Failure::new(warnings.pop().unwrap_or(format!("the history has no pass {id}")))
                .help("`datum history` lists the recorded passes")
        })?;
        context.show(&pass, &pass.warnings, || view::past_pass(&pass))?;
        return Ok(Exit::Done);
    }
    let (ids, mut passes) = (state.history_ids()?, Vec::new());
    for &id in ids.iter().take(args.limit) {
        passes.extend(state.past_pass(id, &mut warnings)?);
    }
    let result = json!({"format": 1, "error": null, "warnings": warnings, "total": ids.len(), "passes": passes});
    context.show(&result, &warnings, || view::history(&passes, ids.len(), state.path()))?;
    Ok(Exit::Done)
}

fn describe(version: &Version) -> Value {
    let mut json = json!(version);
    json["id"] = version.id().into();
    json
}

pub(super) fn backup(context: &Context, command: &Backup) -> Result<Exit, Error> {
    let state = context.settings.state()?;
    let backups = Backups::at(&state);
    match command {
        Backup::List { file } => {
            let versions = backups.of(file.as_deref())?;
            let result = json!({"format": 1, "error": null, "backups": Vec::from_iter(versions.iter().map(describe))});
            context.show(&result, &[], || view::backups(&versions, &state))?;
        }
        Backup::Cat { file, id } => cat(context, &backups, file, id.as_deref())?,
    }
    Ok(Exit::Done)
}

fn cat(context: &Context, backups: &Backups, file: &Path, id: Option<&str>) -> Result<(), Error> {
    let is_meant = |it: &Version| {
        id.is_none_or(|id| it.digest.hex().starts_with(id.trim_start_matches("sha256:")))
    };
    let version = backups
        .of(Some(file))?
        .into_iter()
        .filter(|it| it.path.file_name() == file.file_name())
        .find(is_meant)
        .ok_or_else(|| {
            let which = id.map(|id| format!(" with the id {id}")).unwrap_or_default();
            Failure::new(format!("no version of {}{which} is kept", file.display())).help(
                "`datum backup list` shows the backups; datum never backs up sensitive content",
            )
        })?;
    let mut content = backups.content(&version)?;
    if !context.json && !io::stdout().is_terminal() {
        return Ok(view::delivered(io::copy(&mut content, &mut io::stdout().lock()).map(drop))?);
    }
    let mut bytes = Vec::new();
    io::copy(&mut content, &mut bytes).map_err(|error| Failure::io("read the backup", error))?;
    let mut result = describe(&version);
    if context.json {
        (result["error"], result["base64"]) =
            (Value::Null, base64::engine::general_purpose::STANDARD.encode(&bytes).into());
    }
    context.show(&result, &[], || {
        Vec::from_iter(String::from_utf8_lossy(&bytes).split('\n').map(printable)).join("\n")
    })
}
