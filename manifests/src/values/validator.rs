//! The checks that a configuration can be required to pass.

use std::fmt;

use serde::de::{self, Deserializer, IntoDeserializer, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};

use super::Arguments;

/// A check of a configuration that datum knows by name.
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

impl fmt::Display for Validator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A validator of either form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check<'a> {
    Named(Validator),
    /// A program that exits 0 for a good configuration. [`Check::FILE`] stands for the staged file.
    Command(&'a Arguments),
}

impl<'a> Check<'a> {
    pub const FILE: &'static str = "%s";

    pub(crate) fn of(named: Option<Validator>, command: &'a Option<Arguments>) -> Option<Self> {
        named.map(Self::Named).or(command.as_ref().map(Self::Command))
    }
}

impl fmt::Display for Check<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(validator) => validator.fmt(f),
            Self::Command(arguments) => f.write_str(arguments.program()),
        }
    }
}

/// The value of `validate` as it is written. At most one of its parts is set.
#[derive(Clone, Debug, Default)]
pub(crate) struct WrittenCheck {
    pub(crate) named: Option<Validator>,
    pub(crate) command: Option<Arguments>,
}

impl WrittenCheck {
    pub(crate) fn names_the_file(&self) -> bool {
        self.command.iter().flat_map(Arguments::rest).any(|word| word.contains(Check::FILE))
    }
}

impl<'de> Deserialize<'de> for WrittenCheck {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for WrittenCheck {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the name of a validator, or a list of words")
    }

    /// A layer writes `none` to remove another layer's validator.
    fn visit_str<E: de::Error>(self, name: &str) -> Result<Self, E> {
        if name.contains(' ') {
            let help = "no shell is used, so write a list, as in `[haproxy, -c, -f, \"%s\"]`";
            return Err(E::custom(super::Invalid::new(name, "is not a validator's name", help)));
        }
        let named = Validator::deserialize(name.into_deserializer())?;
        Ok(Self { named: Some(named).filter(|it| *it != Validator::None), command: None })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self, A::Error> {
        Ok(Self { named: None, command: Some(Arguments::read(list)?) })
    }
}
