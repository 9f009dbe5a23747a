//! The codes of warnings, by which a document's `allow` silences them.

use serde::Deserialize;

/// A kind of probable mistake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Code {
    MissingRequires,
    MissingRestart,
    NeedsAbsent,
    MaskedService,
    NeverRestarted,
    NothingToRollBack,
    ReadableSecret,
    UnusedLayer,
    ImpossibleMatch,
}

impl Code {
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::MissingRequires => "missing-requires",
            Self::MissingRestart => "missing-restart",
            Self::NeedsAbsent => "needs-absent",
            Self::MaskedService => "masked-service",
            Self::NeverRestarted => "never-restarted",
            Self::NothingToRollBack => "nothing-to-roll-back",
            Self::ReadableSecret => "readable-secret",
            Self::UnusedLayer => "unused-layer",
            Self::ImpossibleMatch => "impossible-match",
        }
    }

    /// Whether the warning is about a Layer. Every other warning is about a resource.
    pub(crate) fn is_about_a_layer(self) -> bool {
        matches!(self, Self::UnusedLayer | Self::ImpossibleMatch)
    }
}

/// The codes in a document's `allow`. Every document has one of these, so it is a set of bits.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Allowed(u16);

impl Allowed {
    pub(crate) fn has(self, code: Code) -> bool {
        self.0 & Self::from(code).0 != 0
    }

    pub(crate) fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl From<Code> for Allowed {
    fn from(code: Code) -> Self {
        Self(1 << code as u16)
    }
}
