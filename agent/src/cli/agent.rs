//! The commands that steer the agent: `pause`, `resume` and `config check`.

use std::time::Duration;

use datum_manifests::{Period, printable};
use serde_json::{Value, json};

use super::Context;
use crate::error::{Error, Exit};
use crate::state::StateDirectory;
use crate::view::{self, ProgressPrinter};

const GIT_ONLY: [&str; 7] = [
    "source.branch",
    "source.credential",
    "source.fetch",
    "source.maxRepo",
    "trust.require",
    "trust.signers",
    "trust.tag",
];

pub(super) fn pause(context: &Context, length: Duration, reason: String) -> Result<Exit, Error> {
    let state = StateDirectory::at(context.settings.state()?);
    let paused = state.begin_pause(length, reason)?;
    // The user is about to edit files, and needs to know whether a repair is still running.
    let mut warnings = match super::pass::lock(&state, &ProgressPrinter::new(), false) {
        Err(Error::Locked(holder)) => {
            vec![format!("an action that began before the pause is still running: {holder}")]
        }
        other => other.map(|_| Vec::new())?,
    };
    if !state.agent().is_some_and(|(agent, _)| agent.holds_the_lock()) {
        let directory = state.path().display();
        warnings.push(format!(
            "no agent is running on the state directory {directory}; the system's agent is paused by root"
        ));
    }
    let result = json!({"format": 1, "paused": paused, "warnings": warnings});
    context
        .show(&result, &warnings, || format!("paused {}\n", printable(&view::paused(&paused))))?;
    Ok(Exit::Done)
}

pub(super) fn resume(context: &Context) -> Result<Exit, Error> {
    let state = StateDirectory::at(context.settings.state()?);
    let was_paused = state.paused(false, &mut Vec::new())?.is_some();
    state.end_pause()?;
    let text = if was_paused { "resumed\n" } else { "the agent was not paused\n" };
    context.show(&json!({"format": 1, "paused": null}), &[], || text.into())?;
    Ok(Exit::Done)
}

pub(super) fn check_config(context: &Context) -> Result<Exit, Error> {
    let settings = &context.settings;
    let (resolved, defaults) =
        (settings.resolved()?, crate::settings::Settings::default().resolved().ok());
    if let (_, Some(failure)) = settings.window_phase() {
        return Err(failure.into());
    }
    let offset = settings.offset()?;
    let file = settings.config.exists().then(|| settings.config.to_string_lossy());
    let mut result =
        json!({"format": 1, "error": null, "file": file, "offsetSeconds": offset.as_secs()});
    for (key, value) in &resolved {
        *key.split('.').fold(&mut result, |node, part| &mut node[part]) = value.clone();
    }
    context.show(&result, settings.bundled.fault.as_slice(), || {
        let mut text = match &file {
            Some(file) => format!("{} is valid\n\n", printable(file)),
            None => "there is no settings file, so these are the defaults\n\n".into(),
        };
        if settings.bundled.digest.is_some() {
            text.insert_str(
                text.len() - 1,
                "the installed bundle's settings apply where the host has none\n",
            );
        }
        for setting @ (key, value) in &resolved {
            let shown = match value {
                Value::Null => "-".into(),
                Value::String(text) => printable(text).into_owned(),
                other => other.to_string(),
            };
            let is_default = match *key {
                "host" => settings.host.is_none(),
                _ => defaults.as_ref().is_some_and(|all| all.contains(setting)),
            };
            let remark = match settings.git.url {
                None if GIT_ONLY.iter().any(|prefix| key.starts_with(prefix)) => {
                    "(no effect without source.url)"
                }
                _ if is_default => "(default)",
                _ => "",
            };
            text += format!("{key:<29} {shown:<27} {remark}").trim_end();
            text.push('\n');
        }
        text + &format!("\nthis host's offset into each interval is {}\n", Period(offset))
    })?;
    Ok(Exit::Done)
}
