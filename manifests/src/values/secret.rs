//! The names of secrets.

use std::fmt;
use std::str::FromStr;

use super::{Invalid, as_text, check_name};

/// The name of a file below the secrets directory. Its value is never known to this crate.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SecretName(String);

impl FromStr for SecretName {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        // The text is not quoted in the error, because it may be the secret itself.
        if text.split('/').any(|part| part.starts_with('.') || check_name(part, "@").is_err()) {
            let help = "name a file below the secrets directory, such as `db-password`; the value never goes in a manifest";
            return Err(Invalid {
                message: "this is not the name of a secret".into(),
                help: help.into(),
            });
        }
        Ok(Self(text.into()))
    }
}

impl fmt::Display for SecretName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

as_text!(SecretName);
