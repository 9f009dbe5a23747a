//! Checks a host's resources against each other and against the agent's own files.

pub(crate) mod conflicts;
pub(crate) mod graph;
pub(crate) mod protection;
