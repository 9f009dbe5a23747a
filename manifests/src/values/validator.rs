use std::fmt;

use serde::{Deserialize, Serialize};

/// A check of a configuration. It goes by name, since no field runs a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Validator {
    Sshd,
    Sudoers,
    Nginx,
    SystemdUnit,
    None,
}

impl Validator {
    /// `none` is there for a layer to override another with, and means no validator.
    pub(crate) fn given(written: Option<Self>) -> Option<Self> {
        written.filter(|it| *it != Self::None)
    }
}

impl fmt::Display for Validator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
