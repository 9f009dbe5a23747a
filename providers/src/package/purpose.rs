//! Whether a solver works for a plan or for a pass.

use datum_manifests::Resource;

use super::request::{Refusal, firm};
use crate::provider::ApplyContext;

#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    Plan { is_blocked: &'a dyn Fn(&Resource) -> bool },
    Apply(&'a dyn ApplyContext),
}

impl Purpose<'_> {
    /// Asked before each question to the package manager, since one can take seconds.
    pub(super) fn may_begin(self) -> Result<(), Refusal> {
        match self {
            Self::Plan { .. } => Ok(()),
            Self::Apply(context) => {
                context.may_begin().map_err(|interruption| firm(interruption.into()))
            }
        }
    }

    pub(super) fn is_blocked(self, resource: &Resource) -> bool {
        match self {
            Self::Plan { is_blocked } => is_blocked(resource),
            Self::Apply(context) => context.is_blocked(resource),
        }
    }
}
