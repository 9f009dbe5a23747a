//! All the types that a catalog's Extension documents declare.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value as Json;

use super::definition::CustomKind;
use super::extension::{Extension, ExtensionDocument};
use crate::content::ContentStore;
use crate::diagnostic::{Diagnostic, Span};
use crate::types::{Custom, Desired, Kind};
use crate::values::Invalid;

/// The extensions that come with datum, each with the start of its types' names.
const SHIPPED: [(&str, &str); 2] = [("Postgres", "postgresql"), ("Mariadb", "mariadb")];

#[derive(Default)]
pub(crate) struct Extensions(BTreeMap<String, Declared>);

struct Declared {
    kind: CustomKind,
    span: Span,
    /// This is `None` if the document has errors. Its resources then add no errors of their own.
    extension: Option<Arc<Extension>>,
}

impl Extensions {
    /// Declares a type. The `source` of its program starts from `base`.
    pub(crate) fn add(
        &mut self,
        document: ExtensionDocument,
        base: &Path,
        store: &ContentStore,
        errors: &mut Vec<Diagnostic>,
    ) {
        if let Some(first) = self.0.get(&document.name) {
            let message = format!("the Extension {} is declared twice", document.name);
            let error = document.span.error(message).mark(&first.span, "the first is here");
            return errors.push(
                error.with_help("an Extension applies to every host, so keep only one declaration"),
            );
        }
        let extension = document.declare(base, store).map_err(|found| errors.extend(found)).ok();
        let kind = extension.as_ref().map(|it| it.kind);
        if let Some(kind) = kind.or_else(|| CustomKind::named(&document.name).ok()) {
            let declared =
                Declared { kind, span: document.span, extension: extension.map(Arc::new) };
            self.0.insert(document.name, declared);
        }
    }

    pub(crate) fn kinds(&self) -> impl Iterator<Item = Kind> {
        self.0.values().map(|it| Kind::Custom(it.kind))
    }

    /// Returns the type of this name. An Extension goes before a built-in type that came later.
    pub(crate) fn kind(&self, name: &str) -> Result<Kind, Invalid> {
        match self.0.get(name) {
            Some(declared) => Ok(Kind::Custom(declared.kind)),
            None => match SHIPPED.iter().find(|(prefix, _)| name.starts_with(prefix)) {
                Some((prefix, extension)) if !self.0.keys().any(|it| it.starts_with(prefix)) => {
                    let help =
                        format!("`datum init DIR --extension {extension}` adds its extension");
                    Err(Invalid::new(name, "is not a type", help))
                }
                _ => Kind::built_in(name, self.kinds()),
            },
        }
    }

    /// Whether an Extension has the name of a type that was built in after extensions were.
    pub(crate) fn hide_a_built_in_type(&self) -> bool {
        Kind::ALL.iter().any(|kind| self.0.contains_key(kind.name()))
    }

    /// Returns the schema of a type's `desired`.
    pub(crate) fn schema(&self, kind: Kind) -> Option<&Json> {
        self.get(kind).map(|extension| &extension.schema.written)
    }

    /// Reads stored fields with the Extension that has the type's name now. Fields that it no longer
    /// has, or that have become secret, are dropped.
    pub(crate) fn desired(
        &self,
        kind: Kind,
        mut fields: serde_json::Map<String, Json>,
    ) -> Option<(Kind, serde_json::Result<Desired>)> {
        let extension = self.get(kind)?;
        let kind = extension.kind;
        fields.retain(|name, _| {
            kind.field_names().contains(&&**name) && !kind.secret_fields().contains(&&**name)
        });
        let served =
            |custom| Desired::Custom(Custom { extension: Some(extension.clone()), ..custom });
        Some((Kind::Custom(kind), Custom::read(kind, fields).map(served)))
    }

    pub(super) fn get(&self, kind: Kind) -> Option<&Arc<Extension>> {
        self.0.get(kind.name())?.extension.as_ref()
    }
}
