//! The checks that a configuration can be required to pass.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A check of a configuration. It is chosen by name, since no field may run a command.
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
    /// Turns `none` into no validator. A layer writes `none` to remove another layer's validator.
    pub(crate) fn given(written: Option<Self>) -> Option<Self> {
        written.filter(|it| *it != Self::None)
    }
}

impl fmt::Display for Validator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
