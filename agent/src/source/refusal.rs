//! Why the newest revision isn't the one in force.

use std::fmt;

use super::Revision;
use crate::error::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Unsigned,
    UntrustedSigner,
    AmbiguousTag,
    NotDescendant,
    UnsupportedSchema,
    /// The revision doesn't load, or couldn't be copied.
    Invalid,
    Unreachable,
    /// The host lacks a program or a file that it needs to check a signature.
    Unverifiable,
}

impl Reason {
    /// The word for each variant, in the order of the variants.
    pub(crate) const WORDS: [&str; 8] = [
        "unsigned",
        "untrusted-signer",
        "ambiguous-tag",
        "not-descendant",
        "unsupported-schema",
        "invalid",
        "unreachable",
        "unverifiable",
    ];

    pub(crate) fn word(self) -> &'static str {
        Self::WORDS[self as usize]
    }
}

#[derive(Debug)]
pub(crate) struct Refusal {
    pub(crate) reason: Reason,
    /// This is empty if the source had no revision at all.
    pub(crate) revision: Option<Revision>,
    pub(crate) error: Box<Error>,
}

impl Refusal {
    pub(crate) fn new(reason: Reason, revision: Option<Revision>, error: impl Into<Error>) -> Self {
        Self { reason, revision, error: Box::new(error.into()) }
    }

    pub(super) fn invalid(revision: Option<Revision>, error: impl Into<Error>) -> Self {
        match error.into() {
            Error::Invalid(errors) if errors.has_unknown_version() => {
                Self::new(Reason::UnsupportedSchema, revision, errors)
            }
            other => Self::new(Reason::Invalid, revision, other),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.error {
            Error::Invalid(errors) => {
                write!(f, "the newest manifests don't load: {errors}")?;
                errors
                    .shown()
                    .first()
                    .and_then(|it| it.help())
                    .map_or(Ok(()), |help| write!(f, "\nhelp: {help}"))
            }
            other => other.fmt(f),
        }
    }
}
