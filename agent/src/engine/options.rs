//! What a pass is given, and what it returns.

use std::collections::BTreeSet;
use std::time::Instant;

use datum_manifests::{Resource, Target};

use super::selection::Selection;
use crate::report::{Entry, Mode, Owed};
use crate::windows::Phase;

/// Whoever is waiting for the pass: a terminal, or the agent.
pub(crate) trait PassObserver: Sync {
    /// These resources are about to be changed.
    fn applying(&self, resources: &[&Resource]);

    /// A change has been tried and verified.
    fn applied(&self, _entry: &Entry) {}

    /// Whether changes have been forbidden since the pass began.
    fn is_paused(&self) -> bool {
        false
    }

    /// What a long action is doing now.
    fn progress(&self, text: &str);

    /// Whether to end the pass before its next action.
    fn is_stopping(&self) -> bool;
}

pub(crate) struct PassOptions<'a> {
    pub(crate) mode: Mode,
    /// No action begins after this.
    pub(crate) deadline: Instant,
    pub(crate) observer: &'a dyn PassObserver,
    /// Without a focus, the pass covers everything.
    pub(crate) focus: Option<Focus<'a>>,
    /// Resources that are only compared this time, because something keeps changing them back.
    pub(crate) held: &'a BTreeSet<usize>,
    pub(crate) selection: Selection,
    /// The agent doesn't try again what was rolled back.
    pub(crate) is_agent: bool,
    /// How the windows stand for the resources that have `during: maintenance`.
    pub(crate) window: Phase,
}

/// Narrows a pass to the resources that an event concerns, and to what follows from them.
pub(crate) struct Focus<'a> {
    pub(crate) concerned: &'a BTreeSet<usize>,
    /// The entries of the last pass over the same manifest, which stand for the other resources.
    /// The pass updates them in place, because copying them would be most of a large host's repair.
    pub(crate) baseline: Vec<Entry>,
    /// The resources that have been put off for too long. The pass judges them as they stand.
    pub(crate) overdue: &'a BTreeSet<usize>,
}

/// The result of a pass.
pub(crate) struct Findings {
    pub(crate) entries: Vec<Entry>,
    /// The resources that were changed, or that stand otherwise than they did.
    pub(crate) news: Vec<usize>,
    /// The real names of the targets that were observed under an alias.
    pub(crate) identities: Vec<(usize, Target)>,
    pub(crate) selection: Selection,
    pub(crate) owed: Vec<Owed>,
    pub(crate) warnings: Vec<String>,
    pub(crate) coverage: Coverage,
    pub(crate) error: Option<String>,
}

/// Which resources a pass looked at, for the agent to plan its next pass by.
#[derive(Debug, Default)]
pub(crate) struct Coverage {
    /// For each resource, whether the pass judged it. The others keep their earlier entries.
    pub(crate) judged: Vec<bool>,
    /// The resources that a focused pass did not judge, because someone else was changing them.
    pub(crate) put_off: Vec<usize>,
    /// The warnings about single resources. They are among the report's warnings too.
    pub(crate) warnings: Vec<(usize, String)>,
}
