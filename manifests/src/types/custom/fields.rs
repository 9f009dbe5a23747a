//! Reads the `desired` of a document whose type an Extension declares.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::IgnoredAny;
use serde_json::{Map, Value as Json};

use super::definition::Form;
use super::{Custom, CustomKind, claimed_path};
use crate::diagnostic::{Diagnostic, MAX_SHOWN_ERRORS, quoted, suggest};
use crate::types::{Kind, Presence, Resolver};
use crate::yaml::{self, Entry};

impl Custom {
    pub(in crate::types) fn resolve(kind: CustomKind, resolver: &mut Resolver<'_>) -> Option<Self> {
        let (extension, desired) = (resolver.extensions.get(Kind::Custom(kind))?, resolver.desired);
        let state = yaml::read::<BTreeMap<String, IgnoredAny>>(desired)
            .and_then(|_| desired.get("state").map_or(Ok(Presence::Present), yaml::read));
        let state = state.map_err(|error| resolver.errors.push(error)).ok()?;

        let (mut fields, mut secrets, mut errors) = (Map::new(), BTreeMap::new(), Vec::new());
        for entry in desired.entries().iter().filter(|entry| entry.key != "state") {
            let name = entry.key.to_string();
            let field = kind.fields().find(|(known, _)| *known == name);
            let read = field.ok_or_else(|| unknown(entry, kind)).and_then(|(_, field)| {
                let value = extension.schema.value(entry)?;
                let path = field.claim.map(|_| claimed_path(&name, &value)).transpose();
                let path = path.map_err(|invalid| invalid.at(&entry.value.span))?;
                Ok((field.form, path.map_or(value, |path| path.as_str().into())))
            });
            match read {
                Ok((Form::Secret, Json::String(text))) if state == Presence::Present => {
                    secrets.insert(name, resolver.text_at(Some(&entry.value), &text));
                }
                Ok((Form::Secret, _)) => {}
                Ok((_, value)) => drop(fields.insert(name, value)),
                Err(_) if errors.len() > MAX_SHOWN_ERRORS => break,
                Err(error) => errors.push(error),
            }
        }
        if errors.is_empty() {
            let mut whole = Json::Object(fields.clone());
            whole["state"] = serde_json::json!(state);
            for name in kind.secret_fields().iter().filter(|name| desired.get(name).is_some()) {
                whole[*name] = "".into();
            }
            errors = extension.schema.check(&whole, desired);
        }
        let is_valid = errors.is_empty();
        resolver.errors.append(&mut errors);
        is_valid.then(|| Self {
            kind,
            extension: Some(Arc::clone(extension)),
            state,
            fields,
            secrets,
        })
    }
}

fn unknown(entry: &Entry, kind: CustomKind) -> Diagnostic {
    let help = match &*entry.key {
        key @ ("requires" | "policy" | "when" | "forEach" | "during" | "reboot") => {
            format!("`{key}` goes beside `desired`")
        }
        key => suggest(key, kind.field_names()),
    };
    entry.key_span.error(format!("unknown key {}", quoted(&entry.key))).with_help(help)
}
