//! Claims say which parts of a host a resource manages.
//!
//! A type states its claims once, in `Spec::claims`. Conflicts between resources, the agent's
//! self-protection, what a purge spares and what the agent watches are all worked out from them.

use std::borrow::Cow;
use std::iter::{Chain, Once, once};

use crate::values::Target;

/// One part of a host that a resource manages.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Claim<'a> {
    /// An absolute path as it was declared, and how much of it is managed.
    Path(Cow<'a, str>, Extent),
    /// A thing that is not a path, such as a package or a user. No other resource may claim it.
    Named(Cow<'a, Target>),
}

/// How much of a path a resource manages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Extent {
    /// The file or symlink at exactly this path. The resource may replace or remove what is there.
    Exact,
    /// A file's existence, owner and mode. Other resources may manage parts of its content.
    Metadata,
    /// A directory's existence, owner and mode, but nothing inside it.
    Directory,
    /// The files and symlinks directly inside a directory, apart from those that others claim.
    Entries,
    /// A directory and everything below it, apart from the paths that others claim.
    Tree,
    /// A part of a file's content. The resource's target says which part.
    Part,
}

impl Extent {
    /// Whether the claim is on the path itself, which only one resource may have.
    pub(crate) fn is_exclusive(self) -> bool {
        !matches!(self, Self::Entries | Self::Part)
    }
}

impl<'a> Claim<'a> {
    pub(crate) fn path(path: impl Into<Cow<'a, str>>, extent: Extent) -> Self {
        Self::Path(path.into(), extent)
    }

    /// Claims the whole of a target.
    pub(crate) fn target(target: &'a Target) -> Self {
        match target {
            Target::Path(path) => Self::path(path, Extent::Exact),
            named => Self::Named(Cow::Borrowed(named)),
        }
    }

    /// Adds further claims to this one.
    pub(crate) fn and(self, others: impl IntoIterator<Item = Self>) -> Claims<'a> {
        Claims { first: self, others: others.into_iter().collect() }
    }
}

/// The claims of one resource. Most resources have a single claim, which needs no allocation.
pub(crate) struct Claims<'a> {
    first: Claim<'a>,
    others: Vec<Claim<'a>>,
}

impl<'a> From<Claim<'a>> for Claims<'a> {
    fn from(first: Claim<'a>) -> Self {
        Self { first, others: Vec::new() }
    }
}

impl<'a> IntoIterator for Claims<'a> {
    type Item = Claim<'a>;
    type IntoIter = Chain<Once<Claim<'a>>, std::vec::IntoIter<Claim<'a>>>;

    fn into_iter(self) -> Self::IntoIter {
        once(self.first).chain(self.others)
    }
}
