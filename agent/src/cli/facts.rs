//! `facts` shows what manifests can know about this host.

use datum_manifests::{FACT_NAMES, FactSource};
use datum_providers::ThisHost;
use serde_json::{Map, json};

use super::Context;
use crate::error::{Error, Exit};
use crate::view;

pub(super) fn show(context: &Context) -> Result<Exit, Error> {
    let host = ThisHost::new(context.settings.action_timeout);
    let (mut facts, mut failures) = (Map::new(), Vec::new());
    for &name in FACT_NAMES {
        match host.read(name) {
            // A fact that the host lacks is null, so that `--facts` takes no sample in its place.
            Ok(value) => _ = facts.insert(name.into(), value.into()),
            Err(why) => failures.push(format!("can't read the fact `{name}`: {why}")),
        }
    }
    let error = (!failures.is_empty()).then(|| failures.join("\n"));
    let result = json!({"format": 1, "error": error, "facts": facts});
    context.show(&result, &[], || {
        failures.iter().for_each(|failure| view::err(&view::error_line(failure)));
        view::facts(&facts)
    })?;
    Ok(if failures.is_empty() { Exit::Done } else { Exit::Failed })
}
