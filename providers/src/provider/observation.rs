//! What a provider reports about the host.

use datum_manifests::{Target, Value, Want};

/// What a host holds for one resource.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Observation {
    pub exists: bool,
    /// A value that means the same as the declared one is spelt as declared. For example, an owner
    /// is given as a name or as a number, whichever the manifest uses.
    pub fields: Vec<(&'static str, Value)>,
    /// The fields that can't be observed on this host, each with the reason.
    pub unknown: Vec<(&'static str, String)>,
    /// Values that the type requires although the manifest doesn't declare them. A change to only
    /// these values restarts nothing.
    pub implied: Vec<Want>,
    /// The target's real name, if a symlink or an alias gives it another name.
    pub identity: Option<Target>,
    pub activity: Activity,
    /// Another program is changing the target now. A watch will fire when that program is done.
    pub in_flux: bool,
    pub warnings: Vec<String>,
    /// The manifest says that the resource doesn't apply to a host like this, as `ifExists` does.
    pub is_exempt: bool,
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

/// Whether the resource has a running process that a restart would replace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Activity {
    #[default]
    Stopped,
    /// The process is down, although nobody stopped it.
    Crashed,
    /// The process is starting or stopping, or it keeps exiting.
    Unsettled,
    /// The process has stayed up for long enough. The text is an id that every start changes.
    Running(String),
}
