//! Types that are declared at run time, and their resources, whose fields are JSON.

mod definition;
mod extension;
mod extensions;
mod fields;
mod schema;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use serde::de::Error;
use serde_json::{Map, Value as Json};

use self::definition::Form;
pub use self::definition::{CustomField, CustomKind};
pub(crate) use self::extension::ExtensionDocument;
pub use self::extension::{Extension, ExtensionProgram};
pub(crate) use self::extensions::Extensions;
use super::{Claim, Claims, Extent, Presence, Spec};
use crate::content::Content;
use crate::protection::{Edit, Protection};
use crate::values::{AbsolutePath, Invalid, SENSITIVE, SecretName, Target, Value, Want};

/// The fields of a resource whose type was declared at run time.
#[derive(Clone, Debug, Serialize)]
pub struct Custom {
    #[serde(skip)]
    kind: CustomKind,
    /// No field's name can start with `$`.
    #[serde(rename = "$extension", serialize_with = "by_digest")]
    extension: Option<Arc<Extension>>,
    state: Presence,
    #[serde(flatten)]
    fields: Map<String, Json>,
    #[serde(flatten)]
    secrets: BTreeMap<String, Content>,
}

fn by_digest<S: serde::Serializer>(
    extension: &Option<Arc<Extension>>,
    output: S,
) -> Result<S::Ok, S::Error> {
    extension.as_ref().map(|it| it.digest).serialize(output)
}

impl Custom {
    /// Checks that the type has each field, and that each claimed path is absolute.
    pub(super) fn read(
        kind: CustomKind,
        mut fields: Map<String, Json>,
    ) -> serde_json::Result<Self> {
        fields.retain(|_, value| !value.is_null());
        let state = fields.remove("state").map(serde_json::from_value).transpose()?;
        for (name, value) in &mut fields {
            let Some((_, field)) = kind.fields().find(|(known, _)| known == name) else {
                return Err(Error::unknown_field(name, kind.field_names()));
            };
            if field.claim.is_some() {
                *value = claimed_path(name, value).map_err(Error::custom)?.as_str().into();
            }
        }
        let state = state.unwrap_or_default();
        Ok(Self { kind, extension: None, state, fields, secrets: BTreeMap::new() })
    }

    /// Returns the declared fields, without `state` and without the secret fields.
    pub fn fields(&self) -> &Map<String, Json> {
        &self.fields
    }

    /// Returns the `writeOnly` fields. Only the host can fill in their secrets.
    pub fn secrets(&self) -> &BTreeMap<String, Content> {
        &self.secrets
    }

    /// Returns the Extension that declares the type, unless a program has declared it itself.
    pub fn extension(&self) -> Option<&Extension> {
        self.extension.as_deref()
    }

    /// Returns the same resource, declared absent.
    pub fn to_absent(&self) -> Self {
        Self { state: Presence::Absent, secrets: BTreeMap::new(), ..self.clone() }
    }

    /// Turns what an extension has observed for a declared field into the engine's form. If the
    /// value is of the wrong kind, the error names the right kind.
    pub fn observed(&self, name: &str, held: &Json) -> Result<Value, &'static str> {
        let Some(declared) = self.fields.get(name) else {
            let verdict =
                held.as_bool().ok_or("true or false, because the field is `writeOnly`")?;
            return Ok(Value::Sensitive { as_declared: verdict });
        };
        let form = self.kind.fields().find(|it| it.0 == name).map_or(Form::Plain, |it| it.1.form);
        if kind_of(declared) != kind_of(held) {
            return Err(kind_of(declared));
        }
        // A set is compared by the text of its items, in which 1 and "1" look alike.
        let kinds =
            |value: &Json| BTreeSet::from_iter(value.as_array().into_iter().flatten().map(kind_of));
        let allowed = kinds(declared);
        if form == Form::Set && !allowed.is_empty() && !kinds(held).is_subset(&allowed) {
            return Err("an array whose items are of the declared kind");
        }
        Ok(compared(held, form))
    }

    fn claimed_paths(&self) -> impl Iterator<Item = (&str, Extent)> {
        (self.kind.fields())
            .filter_map(|(name, field)| self.fields.get(name)?.as_str().zip(field.claim))
    }
}

fn kind_of(value: &Json) -> &'static str {
    match value {
        Json::Null => "null",
        Json::Bool(_) => "true or false",
        Json::Number(_) => "a number",
        Json::String(_) => "a string",
        Json::Array(_) => "an array",
        Json::Object(_) => "an object",
    }
}

/// Returns a value in the form in which it is compared.
fn compared(value: &Json, form: Form) -> Value {
    let item = |item: &Json| item.as_str().map_or_else(|| item.to_string(), String::from);
    match &with_plain_numbers(value) {
        Json::Array(items) if form == Form::Set => Value::Set(items.iter().map(item).collect()),
        other => other.into(),
    }
}

/// JSON has one kind of number, so 1.0 is 1.
fn with_plain_numbers(value: &Json) -> Json {
    match value {
        Json::Number(number) if number.is_f64() => {
            let whole = number.to_string().strip_suffix(".0").and_then(|it| it.parse().ok());
            Json::Number(whole.unwrap_or_else(|| number.clone()))
        }
        Json::Array(items) => items.iter().map(with_plain_numbers).collect(),
        Json::Object(members) => {
            members.iter().map(|(key, it)| (key, with_plain_numbers(it))).collect()
        }
        other => other.clone(),
    }
}

fn claimed_path(field: &str, value: &Json) -> Result<AbsolutePath, Invalid> {
    let not_text = || Invalid::new(field, "is not a path", "write an absolute path");
    match value.as_str().ok_or_else(not_text)?.parse::<AbsolutePath>()? {
        root if root.as_str() == "/" => {
            Err(Invalid::new("/", "itself can't be managed", "name something inside it"))
        }
        path => Ok(path),
    }
}

impl Spec for Custom {
    fn target(&self, name: &str) -> Target {
        let own = self.extension().map(|extension| extension.target_name(name, &self.fields));
        Target::Named(self.kind.name(), own.as_deref().unwrap_or(name).into())
    }

    fn claims<'a>(&'a self, target: &'a Target) -> Claims<'a> {
        Claim::target(target)
            .and(self.claimed_paths().map(|(path, extent)| Claim::path(path, extent)))
    }

    fn secret_names(&self) -> Vec<&SecretName> {
        self.secrets.values().flat_map(Content::secret_names).collect()
    }

    fn presence(&self) -> Option<Presence> {
        Some(self.state)
    }

    fn wants(&self) -> Vec<Want> {
        let want = |(name, field): (&'static str, &CustomField)| {
            let value = match self.secrets.contains_key(name) {
                true => Value::Sensitive { as_declared: true },
                false => compared(self.fields.get(name)?, field.form),
            };
            Some(Want { field: name, value, rule: field.rule })
        };
        self.kind.fields().filter_map(want).collect()
    }

    /// A field may have any name, also one that `datum render` treats specially for other types.
    fn make_readable(&self, fields: &mut Map<String, Json>) {
        fields.retain(|name, _| name == "state" || name == "$extension");
        fields.extend(self.fields.clone());
        for (name, content) in &self.secrets {
            let placeholders = content.secret_parts().map(|_| content.rendered().1);
            fields.insert(name.clone(), placeholders.unwrap_or(SENSITIVE.into()));
        }
    }

    fn program_field(&self) -> Option<&'static str> {
        matches!(self.extension()?.program(), ExtensionProgram::Source(_)).then_some("name")
    }

    /// What the provider writes to a claimed path is unknown, so the worst case is assumed.
    fn harm(&self, _: &Target, protection: &Protection) -> Option<String> {
        self.claimed_paths()
            .find_map(|(path, _)| protection.harm_to_unit(Path::new(path), Edit::Remove))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{Kind, Resource, Rule};

    fn database() -> CustomKind {
        let fields = [
            CustomField::new("owner", "The role that owns it."),
            CustomField { rule: Rule::Fixed, ..CustomField::new("port", "") },
            CustomField::new("flags", ""),
            CustomField { claim: Some(Extent::Tree), ..CustomField::new("path", "") },
        ];
        CustomKind::declare("Database", "A database.", &fields).unwrap()
    }

    #[test]
    fn a_custom_resource_has_a_target_claims_and_wants() {
        let fields =
            json!({"owner": "shop", "port": 5432, "flags": ["b", "a"], "path": "/srv//db/"});
        let shop = Resource::custom(database(), "shop", fields).unwrap();
        assert_eq!(shop.reference.to_string(), "Database[shop]");
        assert_eq!(shop.target, Target::Named("Database", "shop".into()));
        assert_eq!(
            Vec::from_iter(shop.claims()),
            [Claim::target(&shop.target), Claim::path("/srv/db", Extent::Tree)]
        );
        assert_eq!(
            Vec::from_iter(
                shop.desired.wants().into_iter().map(|it| (it.field, it.value, it.rule))
            ),
            [
                ("state", Value::text("present"), Rule::Equal),
                ("owner", Value::text("shop"), Rule::Equal),
                ("port", Value::Number(5432), Rule::Fixed),
                ("flags", Value::text(r#"["b","a"]"#), Rule::Equal),
                ("path", Value::text("/srv/db"), Rule::Equal),
            ]
        );
        let gone = Resource::custom(database(), "old", json!({"state": "absent", "owner": "x"}));
        assert_eq!(gone.unwrap().desired.wants().len(), 1);
    }

    #[test]
    fn a_custom_kind_describes_itself_and_sorts_after_the_built_in_kinds() {
        let kind = Kind::Custom(database());
        assert_eq!(kind.description(), "A database.");
        assert_eq!(kind.field_names(), ["state", "owner", "port", "flags", "path"]);
        assert_eq!(kind.fields()[1].description, "The role that owns it.");
        assert_eq!(Resource::probe(kind, "shop").unwrap().target.name(), "shop");
        let declared_later = Kind::Custom(CustomKind::declare("Alias", "", &[]).unwrap());
        assert!(
            Kind::ALL.iter().all(|built_in| *built_in < declared_later) && declared_later < kind
        );
    }

    #[test]
    fn bad_fields_of_a_custom_resource_are_refused() {
        for (name, fields, words) in [
            ("a", json!({"ownr": "x"}), "unknown field `ownr`"),
            ("a", json!({"path": "srv"}), "not an absolute path"),
            ("a", json!({"path": "/"}), "can't be managed"),
            ("a", json!({"path": 1}), "not a path"),
            ("a", json!({"state": "on"}), "unknown variant"),
            ("a", json!([]), "expected a map"),
            ("-a", json!({}), "not a valid name"),
        ] {
            let error = Resource::custom(database(), name, fields).unwrap_err();
            assert!(error.contains(words), "{error}");
        }
    }
}
