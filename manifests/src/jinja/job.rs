//! The plain data that goes into an evaluation and comes out of it.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::fleet::{Dialect, Labels};
use crate::values::SecretName;
use crate::yaml::Data;

/// The name of the template that a resource names. No `include` can ask for this name.
pub(super) const MAIN: &str = "\0";

/// The values that every template and expression of one host sees.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Variables {
    pub(crate) host: String,
    pub(crate) labels: Labels,
    /// The merged `vars` and `computed`.
    pub(crate) vars: Data,
    /// The dialect of the templates. Expressions always follow Ansible.
    pub(crate) dialect: Dialect,
    pub(crate) is_in_a_fleet: bool,
}

/// One template or expression, to be evaluated once for each item.
#[derive(Serialize, Deserialize)]
pub(super) struct Job {
    pub(super) form: Form,
    pub(super) text: String,
    /// The name of the layer that the text belongs to.
    pub(super) layer: String,
    /// Outside a `forEach`, there is one entry, and it holds no item.
    pub(super) items: Vec<Option<Arc<Data>>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Form {
    Template,
    /// The text between `{{` and `}}`.
    Expression,
}

/// Something that a running job needs, and that only the loading process can read.
#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Template(String),
    Secret(SecretName),
    Fact(String),
    Hosts,
}

/// The requested value, nothing if there is none, or the reason why it can't be read.
pub(super) type Answer = Result<Option<Arc<Data>>, String>;

pub(super) type Inputs = Arc<dyn Fn(Request) -> Answer + Send + Sync>;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Outcome {
    /// The results for the first items, and at least one. A long job ends early, so that no job of
    /// many cheap items reaches the limit on time.
    pub(super) results: Vec<Result<Data, RenderError>>,
    pub(super) usage: Usage,
    pub(super) steps: u64,
    pub(super) processor_time: Duration,
}

/// The values of the host that a job has read. A name that was not defined counts too.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Usage {
    pub(crate) vars: BTreeSet<String>,
    pub(crate) labels: BTreeSet<String>,
    /// Whether the job read the host's name, or listed all its variables or labels.
    pub(crate) whole_host: bool,
    pub(crate) hosts: bool,
    pub(crate) layer: bool,
    /// The variables that a template named, but couldn't see under their bare names.
    pub(crate) hidden_vars: BTreeSet<String>,
}

/// Why an evaluation failed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct RenderError {
    /// This may quote the values that the template worked on, secrets included.
    pub(crate) message: String,
    /// This quotes no value.
    pub(super) summary: String,
    pub(crate) help: String,
    /// The name by which the failing template was included.
    pub(super) template: Option<String>,
    pub(super) line: Option<usize>,
    pub(super) range: Option<Range<usize>>,
    /// The dotted name of the computed variable in which the error arose.
    pub(crate) variable: Option<String>,
    pub(crate) kind: RenderErrorKind,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum RenderErrorKind {
    Syntax,
    Undefined,
    OverALimit,
    #[default]
    Other,
}

impl RenderError {
    /// Returns an error at no known place. The message must quote no value.
    pub(super) fn new(message: impl Into<String>, help: &str) -> Self {
        let message = message.into();
        Self { summary: message.clone(), message, help: help.into(), ..Self::default() }
    }

    /// Returns the error for an evaluation that had to be stopped.
    pub(super) fn stopped(message: impl Into<String>, help: &str) -> Self {
        Self { kind: RenderErrorKind::OverALimit, ..Self::new(message, help) }
    }

    pub(crate) fn is_syntax_error(&self) -> bool {
        self.kind == RenderErrorKind::Syntax
    }

    pub(crate) fn is_in_a_template(&self) -> bool {
        self.template.as_ref().is_some_and(|name| name != "<expression>")
    }

    pub(crate) fn is_undefined(&self) -> bool {
        self.kind == RenderErrorKind::Undefined
    }
}
