//! The JSON Schema of each value, for editors.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use super::{
    AbsolutePath, Account, AnyMode, Arguments, AuthorizedKeys, Count, Days, Digest, Expiry, Id,
    Mode, Period, SecretName, Validator, WrittenCheck,
};

/// Gives a type that is read from text the schema of that text.
macro_rules! written_as {
    ($($type:ty => $schema:tt,)*) => {$(
        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    )*};
}
pub(crate) use written_as;

written_as! {
    AbsolutePath => {"type": "string", "pattern": "^/"},
    Account => {"type": ["string", "integer"]},
    AnyMode => {"type": ["string", "integer"], "pattern": "^((0o)?0*[0-7]{3,4}|[ugoa]*[-+=][-+=,ugoarwxXst]*)$"},
    Arguments => {"anyOf": [{"type": "array", "items": {"type": ["string", "number", "boolean"]}, "minItems": 1}]},
    WrittenCheck => {"anyOf": [schema_of::<Validator>(), schema_of::<Arguments>()]},
    AuthorizedKeys => {"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]},
    Count => {"type": ["integer", "string"], "minimum": 0, "pattern": "^[0-9]+$"},
    Days => {"type": ["integer", "string"], "pattern": "^([0-9]+|-1|never)$"},
    Expiry => {"type": "string", "pattern": "^([0-9]{4}-[0-9]{2}-[0-9]{2}|never)$"},
    Digest => {"type": ["string", "integer"], "pattern": "^(sha256:)?[0-9a-fA-F]{64}$"},
    Id => {"type": ["integer", "string"], "minimum": 0, "pattern": "^[0-9]+$"},
    Mode => {"type": ["string", "integer"], "pattern": "^(0o)?0*[0-7]{3,4}$"},
    Period => {"type": ["string", "integer"], "pattern": "^(0|([0-9.]+ *[a-zµ]+ *)+)$"},
    SecretName => {"type": "string"},
}

/// Returns the draft-07 schema of a type, with no references in it.
pub(crate) fn schema_of<T: JsonSchema>() -> Value {
    let settings =
        SchemaSettings::draft07().with(|it| (it.inline_subschemas, it.meta_schema) = (true, None));
    settings.into_generator().into_root_schema_for::<T>().into()
}
