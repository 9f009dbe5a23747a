//! The values that fields hold. Each is checked when it is parsed, so later code can trust it.

mod account;
mod arguments;
mod count;
mod days;
mod digest;
mod fetch;
mod mode;
mod path;
mod public_key;
mod schema;
mod secret;
mod ssh_key;
mod symbolic_mode;
mod target;
mod time;
mod validator;
mod want;

pub use account::Account;
pub(crate) use account::Id;
pub use arguments::Arguments;
pub(crate) use count::Count;
pub use days::{Days, Expiry};
pub use digest::Digest;
pub use fetch::Fetch;
pub use mode::Mode;
pub use path::AbsolutePath;
pub use public_key::PublicKey;
pub(crate) use schema::{schema_of, written_as};
pub use secret::SecretName;
pub use ssh_key::AuthorizedKeys;
pub use symbolic_mode::{AnyMode, SymbolicMode};
pub use target::Target;
pub(crate) use target::TargetRef;
pub use time::Period;
pub(crate) use validator::WrittenCheck;
pub use validator::{Check, Validator};
pub(crate) use want::SENSITIVE;
pub use want::{Rule, Value, Want};

use crate::diagnostic::{Diagnostic, Span, quoted};

/// A value that can't be used, and what to write instead.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}\n{help}")]
pub struct Invalid {
    message: String,
    help: String,
}

impl Invalid {
    pub(crate) fn new(value: &str, fault: &str, help: impl Into<String>) -> Self {
        Self { message: format!("{} {fault}", quoted(value)), help: help.into() }
    }

    pub(crate) fn into_parts(self) -> (String, String) {
        (self.message, self.help)
    }

    pub(crate) fn at(self, span: &Span) -> Diagnostic {
        span.error(self.message).with_help(self.help)
    }
}

/// A pattern that matches the names of every type, for editors. Each type allows fewer names.
pub(crate) const NAME_PATTERN: &str = r"^[^-\s\[\]][^\s\[\]]*$";

/// Checks that a name holds only letters, digits, `. _ + -` and the characters in `extra`. A
/// leading `-` is refused, because a command would read it as an option.
pub(crate) fn check_name(name: &str, extra: &str) -> Result<(), Invalid> {
    let allowed = |c: char| c.is_alphanumeric() || "._+-".contains(c) || extra.contains(c);
    let fault = match name.chars().find(|&c| !allowed(c)) {
        Some(c) => format!("is not a valid name: it holds {}", quoted(&c.to_string())),
        None if name.is_empty() => "is not a valid name: it is empty".into(),
        None if name.starts_with('-') => "is not a valid name: it starts with `-`".into(),
        None if name.len() > 240 => "is not a valid name: it is longer than 240 bytes".into(),
        None => return Ok(()),
    };
    let marks: String = "._+-".chars().chain(extra.chars()).flat_map(|c| [' ', c]).collect();
    Err(Invalid::new(name, &fault, format!("a name holds letters, digits and{marks}")))
}

/// Gives a type that has `FromStr` and `Display` the same spelling in YAML and JSON.
macro_rules! as_text {
    ($type:ty) => {
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                String::deserialize(input)?.parse().map_err(serde::de::Error::custom)
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
                output.collect_str(self)
            }
        }
    };
}
pub(crate) use as_text;
