//! The definitions of the types that are declared at run time.
//!
//! A definition is interned: it is stored once and never freed. That lets `Kind` be `Copy`, and
//! lets field names be `&'static str` like those of the built-in types.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Mutex, PoisonError};

use serde_json::json;

use crate::types::Extent;
use crate::values::{Invalid, Rule};

/// The memory that all definitions may take. Declaring the same type again takes none, so only
/// edits to a definition bring a long-running agent nearer to this limit.
const MAX_INTERNED_BYTES: usize = 4 << 20;

/// No declared type may have these names. A type that is built in later must not be added here,
/// because an Extension that already has its name has to go on working.
const RESERVED_NAMES: &str = "Archive Block Command Directory Extension File Fleet Group Host \
    Hostname KernelModule Layer Locale Mount Package Repository Service Setting Symlink Sysctl \
    Timezone User";

static INTERNED: Mutex<Interner> =
    Mutex::new(Interner { definitions: Vec::new(), bytes_left: MAX_INTERNED_BYTES });

/// A type that was declared at run time.
///
/// Types are compared by name alone. A reference therefore stays the same when a reload changes
/// the type's fields, and the order of types doesn't depend on the order of their declarations.
#[derive(Clone, Copy)]
pub struct CustomKind(&'static Definition);

/// One field of a type that is declared at run time.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CustomField {
    pub name: String,
    pub description: String,
    /// How an observed value is compared with the declared value.
    pub rule: Rule,
    /// If this is set, the field holds a path, and the resource claims this much of that path.
    pub claim: Option<Extent>,
    pub(crate) form: Form,
}

/// What kind of value a field holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Plain,
    /// A list whose order doesn't count.
    Set,
    /// Text that may hold secrets, and that is never shown.
    Secret,
}

impl CustomField {
    pub fn new(name: &str, description: &str) -> Self {
        let (name, description) = (name.into(), description.into());
        Self { name, description, rule: Rule::Equal, claim: None, form: Form::Plain }
    }
}

struct Definition {
    name: String,
    description: String,
    fields: &'static [CustomField],
    /// This list starts with `state`, which every such type has.
    field_names: Vec<&'static str>,
    secret_fields: Vec<&'static str>,
}

struct Interner {
    definitions: Vec<&'static Definition>,
    bytes_left: usize,
}

impl Interner {
    /// Returns `None` if the definition is new and there is no room for it.
    fn intern(
        &mut self,
        name: &str,
        description: &str,
        fields: &[CustomField],
    ) -> Option<CustomKind> {
        let is_same = |it: &&&Definition| {
            it.name == name && it.description == description && it.fields == fields
        };
        if let Some(known) = self.definitions.iter().find(is_same) {
            return Some(CustomKind(known));
        }
        let field_size = |it: &CustomField| {
            size_of::<(CustomField, &str)>() + it.name.len() + it.description.len()
        };
        let size = size_of::<Definition>() + name.len() + description.len();
        self.bytes_left =
            self.bytes_left.checked_sub(size + fields.iter().map(field_size).sum::<usize>())?;

        let fields: &'static [CustomField] = fields.to_vec().leak();
        let field_names = ["state"].into_iter().chain(fields.iter().map(|it| &*it.name)).collect();
        let secrets = fields.iter().filter(|it| it.form == Form::Secret);
        let secret_fields = secrets.map(|it| &*it.name).collect();
        let (name, description) = (name.into(), description.into());
        let definition = Definition { name, description, fields, field_names, secret_fields };
        let definition: &'static Definition = Box::leak(Box::new(definition));
        self.definitions.push(definition);
        Some(CustomKind(definition))
    }
}

fn check_names(name: &str, fields: &[CustomField]) -> Result<(), Invalid> {
    if !name.starts_with(|c: char| c.is_ascii_uppercase())
        || !name.chars().all(|c| c.is_ascii_alphanumeric())
    {
        let help = "start with a capital letter, and use only ASCII letters and digits";
        return Err(Invalid::new(name, "can't be the name of a type", help));
    }
    if RESERVED_NAMES.split(' ').any(|reserved| reserved == name) {
        return Err(Invalid::new(name, "is a built-in type", "choose another name"));
    }
    let mut seen = std::collections::BTreeSet::from(["state"]);
    match fields.iter().find(|field| !seen.insert(&field.name)) {
        Some(field) => {
            Err(Invalid::new(&field.name, "is already a field of this type", "remove or rename it"))
        }
        None => Ok(()),
    }
}

impl CustomKind {
    /// Declares a type that has these fields and `state`.
    pub fn declare(name: &str, description: &str, fields: &[CustomField]) -> Result<Self, Invalid> {
        check_names(name, fields)?;
        let mut interned = INTERNED.lock().unwrap_or_else(PoisonError::into_inner);
        interned.intern(name, description, fields).ok_or_else(|| {
            let fault = "can't be declared: the definitions of types have filled their 4 MiB";
            Invalid::new(name, fault, "restart datum to free old definitions, or declare less")
        })
    }

    /// Returns a type that is known only by its name. It equals the declared type of that name.
    pub(crate) fn named(name: &str) -> Result<Self, Invalid> {
        Self::declare(name, "", &[])
    }

    pub(in crate::types) fn secret_fields(self) -> &'static [&'static str] {
        &self.0.secret_fields
    }

    pub(in crate::types) fn name(self) -> &'static str {
        &self.0.name
    }

    pub(in crate::types) fn field_names(self) -> &'static [&'static str] {
        &self.0.field_names
    }

    /// Returns each declared field with its name.
    pub(super) fn fields(self) -> impl Iterator<Item = (&'static str, &'static CustomField)> {
        self.0.fields.iter().map(|field| (&*field.name, field))
    }

    pub(in crate::types) fn schema(self) -> serde_json::Value {
        let mut properties = json!({
            "state": {"enum": ["present", "absent"], "description": "`present`, the default, or `absent`."}
        });
        for (name, field) in self.fields() {
            properties[name] = json!({"description": field.description});
        }
        json!({
            "type": "object",
            "description": self.0.description,
            "properties": properties,
            "additionalProperties": false,
        })
    }
}

impl fmt::Debug for CustomKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl PartialEq for CustomKind {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for CustomKind {}

impl PartialOrd for CustomKind {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for CustomKind {
    fn cmp(&self, other: &Self) -> Ordering {
        self.name().cmp(other.name())
    }
}

impl Hash for CustomKind {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.name().hash(hasher);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interning_is_bounded_and_a_known_definition_costs_nothing() {
        let mut interner = Interner { definitions: Vec::new(), bytes_left: 10_000 };
        let mut reload = |edit: usize| {
            interner.intern("Queue", "", &[CustomField::new(&format!("f{edit}"), "")])
        };
        let first = reload(0).unwrap();
        assert!((0..1000).all(|_| std::ptr::eq(reload(0).unwrap().0, first.0)));

        let edited = reload(1).unwrap();
        assert_eq!(edited, first);
        assert_eq!((first.field_names()[1], edited.field_names()[1]), ("f0", "f1"));

        assert!((2..1000).any(|edit| reload(edit).is_none()));
        assert!(reload(0).is_some());
    }

    #[test]
    fn a_declared_type_cannot_hide_a_built_in_name() {
        for name in ["File", "Layer", "", "lower", "A[b]"] {
            assert!(CustomKind::declare(name, "", &[]).is_err(), "{name}");
        }
        assert!(CustomKind::declare("Mine", "", &[CustomField::new("state", "")]).is_err());
    }
}
