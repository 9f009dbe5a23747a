//! The `jinja` key, which says whose rules a `*.j2` follows.

use serde::{Deserialize, Serialize};

// A doc comment here would appear in the schema.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Dialect {
    // A template reaches variables only through `vars`, so `port | default(80)` is always 80.
    #[default]
    Datum,
    Ansible,
}
