//! A change that the engine asks for, its forecast and its outcome.

use datum_manifests::{Refresh, Resource, Target};

use crate::failure::{Failure, Obstacle};

/// A planned action.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Change<'a> {
    pub resource: &'a Resource,
    pub operation: Operation,
    /// The fields that differ.
    pub fields: Vec<&'static str>,
    pub refresh: Option<Refresh>,
}

impl<'a> Change<'a> {
    pub fn new(
        resource: &'a Resource,
        operation: Operation,
        fields: Vec<&'static str>,
        refresh: Option<Refresh>,
    ) -> Self {
        Self { resource, operation, fields, refresh }
    }

    pub(crate) fn sets(&self, field: &str) -> bool {
        self.fields.contains(&field)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Create,
    Update,
    Remove,
}

/// What a provider expects of a change that it has not made yet.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Forecast {
    pub obstacles: Vec<Obstacle>,
    /// The effects of the change that its fields don't show.
    pub notes: Vec<String>,
    /// Reasons why the change may fail, which a plan is unable to check.
    pub doubts: Vec<String>,
    /// Other declared resources that would change along with this one, such as a Package that the
    /// same transaction upgrades as a dependency. Each is named by its [`Resource::target`].
    pub side_effects: Vec<Target>,
}

impl Forecast {
    pub(crate) fn refused(obstacle: impl Into<Obstacle>) -> Self {
        Self { obstacles: vec![obstacle.into()], ..Self::default() }
    }
}

/// The result of a change, with notes for the user on how the change was made.
pub type Outcome = Result<Vec<String>, Failure>;
