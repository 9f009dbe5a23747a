//! Users and groups, by name or by number.

use std::fmt;
use std::str::FromStr;

use super::{Invalid, as_text};

/// A user or a group, by name or by number.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Account {
    Name(String),
    Id(u32),
}

impl Account {
    pub(crate) fn name(&self) -> Option<&str> {
        match self {
            Self::Name(name) => Some(name),
            Self::Id(_) => None,
        }
    }
}

impl FromStr for Account {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
            return text.parse().map(|Id(id)| Self::Id(id));
        }
        // This allows more than the names that datum creates, because directory services have names
        // such as `domain users` and `EXAMPLE\ann`.
        let separator = |c: char| c.is_control() || matches!(c, ':' | ',' | '/');
        if text.is_empty()
            || text.starts_with('-')
            || text.contains(separator)
            || text.trim() != text
        {
            return Err(Invalid::new(
                text,
                "is not the name or number of a user or group",
                "give one name, such as `www-data`, or one number; several go in a list",
            ));
        }
        Ok(Self::Name(text.into()))
    }
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Id(id) => id.fmt(f),
        }
    }
}

as_text!(Account);

/// A uid or gid.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Id(pub(crate) u32);

impl FromStr for Id {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        // The kernel reads the highest number as "leave it unchanged".
        text.parse().ok().filter(|&id| id != u32::MAX).map(Self).ok_or_else(|| {
            Invalid::new(text, "is not a valid id", "write a number from 0 to 4294967294")
        })
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

as_text!(Id);
