//! A bundle's name and version. Both go into control files and spec files, so they may hold only
//! the characters that both dpkg and rpm treat as plain text.

use std::str::FromStr;

use datum_manifests::AGENT_PACKAGE;

const MAX_LENGTH: usize = 100;

#[derive(Clone, Debug)]
pub(crate) struct Name(pub(crate) String);

impl FromStr for Name {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        if text == AGENT_PACKAGE {
            return Err("is the agent's own package\ngive the bundle a name of its own");
        }
        if (2..=MAX_LENGTH).contains(&text.len())
            && text.starts_with(is_plain)
            && text.ends_with(is_plain)
            && !text.contains("..")
            && text.chars().all(|c| is_plain(c) || "+.-".contains(c))
        {
            return Ok(Self(text.into()));
        }
        Err("is not a package's name\n\
             write 2 to 100 lower-case letters and digits, with + . - between them")
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Version(pub(crate) String);

impl Version {
    /// Splits the text into the version and the release that rpm expects.
    pub(super) fn split(&self) -> (&str, &str) {
        self.0.split_once('-').unwrap_or((&self.0, "1"))
    }
}

impl FromStr for Version {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let version = Self(text.into());
        let is_part = |part: &str| {
            !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || ".+~".contains(c))
        };
        if text.starts_with(|c: char| c.is_ascii_digit())
            && text.len() <= MAX_LENGTH
            && !text.contains("..")
            && <[&str; 2]>::from(version.split()).into_iter().all(is_part)
        {
            return Ok(version);
        }
        Err("is not a package's version\n\
             start with a digit, and use letters, digits, single dots, + ~ and at most one -")
    }
}
