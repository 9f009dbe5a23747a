//! What the engine and a provider say to each other.

use std::io::Read;
use std::path::{Path, PathBuf};

use datum_manifests::{Kind, Refresh, Resource, Target, Value, Want};

use crate::checkpoint::Checkpoint;
use crate::failure::{Failure, Interruption, Obstacle};
use crate::import::{self, Draft};

/// Reads and changes resources of some types. Each list that it returns answers the list that it
/// was given, item for item.
pub trait Provider: Sync {
    fn name(&self) -> &'static str;

    fn reach(&self) -> Reach;

    /// What the host holds now. Reads only, in bulk.
    fn observe(&self, resources: &[&Resource]) -> Vec<Result<Observation, Failure>>;

    /// Like [`Provider::observe`], but a long wait ends once `may_wait` returns false.
    fn observe_while(
        &self,
        resources: &[&Resource],
        _may_wait: &dyn Fn() -> bool,
    ) -> Vec<Result<Observation, Failure>> {
        self.observe(resources)
    }

    /// What would stand in the way of [`Provider::apply`]. Reads only.
    fn forecast(&self, changes: &[Change<'_>]) -> Vec<Forecast>;

    /// Like [`Provider::forecast`], for a plan that knows what [`Pass::is_blocked`] would answer.
    fn forecast_with_blocked(
        &self,
        changes: &[Change<'_>],
        _is_blocked: &dyn Fn(&Resource) -> bool,
    ) -> Vec<Forecast> {
        self.forecast(changes)
    }

    /// Makes changes, none of which waits for another.
    fn apply(&self, changes: &[Change<'_>], pass: &dyn Pass) -> Vec<Outcome>;

    /// Clears up after a pass that was killed, and says what it did.
    fn recover(&self, pass: &dyn Pass) -> Result<Option<String>, Failure>;

    /// What would tell that the resource may have drifted. `real` is its target's real name.
    fn cues(&self, resource: &Resource, real: &Target) -> Vec<Cue>;

    /// Why this is no time to react to drift, such as someone else's transaction.
    fn busy(&self) -> Option<String> {
        None
    }

    /// Records what later passes must know of this manifest. Even a pass that only observes does so.
    fn remember(&self) -> Result<Option<String>, Failure> {
        Ok(None)
    }

    /// What the target holds, for a diff, unless it is sensitive or longer than `limit`.
    fn content(&self, _resource: &Resource, _limit: u64) -> Option<Vec<u8>> {
        None
    }

    /// Records how the files that a change touches stand, with any copies in the directory
    /// `copies`. What gives no checkpoint is never rolled back.
    fn checkpoint(&self, _change: &Change<'_>, _copies: &Path) -> Result<Vec<Checkpoint>, Failure> {
        Ok(Vec::new())
    }

    /// Like [`Provider::checkpoint`] for each change of a batch. Changes to one file can share a copy.
    fn checkpoint_together(
        &self,
        changes: &[Change<'_>],
        copies: &Path,
    ) -> Vec<Result<Vec<Checkpoint>, Failure>> {
        changes.iter().map(|change| self.checkpoint(change, copies)).collect()
    }

    /// Like [`Provider::restore`] for each checkpoint in turn. All of them have the same subject, so
    /// a provider can put them back with one write.
    fn restore_together(
        &self,
        checkpoints: &[Checkpoint],
        copies: &Path,
        pass: &dyn Pass,
    ) -> Result<(), Failure> {
        checkpoints.iter().try_for_each(|checkpoint| self.restore(checkpoint, copies, pass))
    }

    /// Puts back what [`Provider::checkpoint`] recorded. It may be asked to again.
    fn restore(
        &self,
        checkpoint: &Checkpoint,
        _copies: &Path,
        _pass: &dyn Pass,
    ) -> Result<(), Failure> {
        Err(Failure::new(format!("{} can't put back {}", self.name(), checkpoint.subject())))
    }

    /// Changes whenever something that the resource takes from outside its manifest does.
    fn stamp(&self, _resource: &Resource) -> String {
        String::new()
    }

    /// The targets of a type that are worth importing, if [`crate::import::can_list`] says so.
    fn list(&self, _kind: Kind) -> Result<Vec<String>, Failure> {
        Err(import::unlisted())
    }

    /// Makes what it observed into what is worth declaring, or says why that can't be done.
    fn adopt(&self, _probe: &Resource, _draft: &mut Draft, _is_named: bool) -> Result<(), Failure> {
        Ok(())
    }

    /// What this provider has to do after a change to someone else's resource at `target`.
    fn chore_after(&self, _resource: &Resource, _target: &Target) -> Option<&'static str> {
        None
    }

    /// Does what [`Provider::chore_after`] named.
    fn do_chore(&self, chore: &str) -> Result<(), Failure> {
        Err(Failure::new(format!("{} doesn't know how to {chore}", self.name())))
    }
}

/// Something that can be waited on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cue {
    /// Any change to the entry at this path.
    Path(PathBuf),
    /// Any change to an entry directly inside this directory.
    Entries(PathBuf),
    /// What [`crate::UnitEvents`] tells of this unit.
    Unit(String),
}

/// How far the effects of a provider's changes go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// No further than the target.
    Target,
    /// It starts programs, which may make things that later resources need.
    Programs,
    /// It may add, replace or start anything, as a package does.
    Host,
}

/// What a host holds for one resource.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Observation {
    pub exists: bool,
    /// Spelt as declared where they mean the same, such as an owner's name or number.
    pub fields: Vec<(&'static str, Value)>,
    /// Fields that can't be observed here, and why.
    pub unknown: Vec<(&'static str, String)>,
    /// What the type means without saying so. A change to these alone restarts nothing.
    pub implied: Vec<Want>,
    /// The target's real name, where symlinks or aliases give it another.
    pub identity: Option<Target>,
    pub activity: Activity,
    /// Someone is changing it right now, and a cue will follow when they are done.
    pub in_flux: bool,
    pub warnings: Vec<String>,
}

impl Observation {
    pub fn present() -> Self {
        Self { exists: true, ..Self::default() }.with("state", Value::text("present"))
    }

    pub fn absent() -> Self {
        Self::default().with("state", Value::text("absent"))
    }

    /// Sets a field.
    pub fn with(mut self, field: &'static str, value: Value) -> Self {
        self.fields.retain(|(name, _)| *name != field);
        self.fields.push((field, value));
        self
    }

    pub fn get(&self, field: &str) -> Option<&Value> {
        self.fields.iter().find(|(name, _)| *name == field).map(|(_, value)| value)
    }
}

/// Whether there is something running that a restart would reach.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Activity {
    #[default]
    Stopped,
    /// Down, and not because it was asked to be.
    Crashed,
    /// Starting, stopping, or not staying up.
    Unsettled,
    /// Up for long enough. The text differs after every start.
    Running(String),
}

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

/// What a plan should say of a change.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Forecast {
    pub obstacles: Vec<Obstacle>,
    /// Effects that the fields don't show.
    pub notes: Vec<String>,
    /// Why it may well fail, where a plan can't find out.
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

/// The result of a change, with what the user should know of how it was made.
pub type Outcome = Result<Vec<String>, Failure>;

/// What a pass offers a provider while it applies.
pub trait Pass: Sync {
    /// Keeps content that is about to be overwritten or removed.
    fn keep(&self, old: Displaced<'_>) -> Result<(), Failure>;

    /// Returns once all that was kept would survive a power cut.
    fn sync_kept(&self) -> Result<(), Failure>;

    /// Says what a long action is doing now.
    fn progress(&self, text: &str);

    /// Whether to give up waiting, because the program has been told to stop.
    fn is_stopping(&self) -> bool;

    /// Says whether another action may begin. A provider asks before every action, simulations
    /// included, and gives the interruption as the outcome of each change that it leaves unmade.
    fn may_begin(&self) -> Result<(), Interruption> {
        if self.is_stopping() { Err(Interruption::Stopping) } else { Ok(()) }
    }

    /// Whether the pass already knows that it must not change this resource, because the resource
    /// depends on one that has failed or is missing. No other change may then bring it about.
    fn is_blocked(&self, _resource: &Resource) -> bool {
        false
    }
}

/// A file or a link that is about to go.
#[non_exhaustive]
pub struct Displaced<'a> {
    pub path: &'a Path,
    pub uid: u32,
    pub gid: u32,
    pub mode: u32,
    /// If so, the content is where the link led.
    pub is_symlink: bool,
    pub content: &'a mut dyn Read,
}

impl<'a> Displaced<'a> {
    /// A regular file that is root's alone.
    pub fn new(path: &'a Path, content: &'a mut dyn Read) -> Self {
        Self { path, uid: 0, gid: 0, mode: 0o600, is_symlink: false, content }
    }
}
