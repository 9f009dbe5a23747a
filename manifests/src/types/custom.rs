//! Types that are declared at run time, and their resources, whose fields are JSON.

mod definition;

use std::path::Path;

use serde::Serialize;
use serde::de::Error;
use serde_json::{Map, Value as Json};

pub use self::definition::{CustomField, CustomKind};
use super::{Claim, Claims, Extent, Presence, Spec};
use crate::protection::{Edit, Protection};
use crate::values::{AbsolutePath, Invalid, Target, Value, Want};

/// The fields of a resource whose type was declared at run time.
#[derive(Clone, Debug, Serialize)]
pub struct Custom {
    #[serde(skip)]
    kind: CustomKind,
    state: Presence,
    #[serde(flatten)]
    fields: Map<String, Json>,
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
        Ok(Self { kind, state: state.unwrap_or_default(), fields })
    }

    /// Returns the declared fields, without `state`.
    pub fn fields(&self) -> &Map<String, Json> {
        &self.fields
    }

    fn claimed_paths(&self) -> impl Iterator<Item = (&str, Extent)> {
        (self.kind.fields())
            .filter_map(|(name, field)| self.fields.get(name)?.as_str().zip(field.claim))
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
        Target::Named(self.kind.name(), name.into())
    }

    fn claims<'a>(&'a self, target: &'a Target) -> Claims<'a> {
        Claim::target(target)
            .and(self.claimed_paths().map(|(path, extent)| Claim::path(path, extent)))
    }

    fn presence(&self) -> Option<Presence> {
        Some(self.state)
    }

    fn wants(&self) -> Vec<Want> {
        let want = |(name, field): (&'static str, &CustomField)| {
            Some(Want { field: name, value: Value::from(self.fields.get(name)?), rule: field.rule })
        };
        self.kind.fields().filter_map(want).collect()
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
