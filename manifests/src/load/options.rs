//! The settings that loading depends on.

use std::path::PathBuf;

use crate::facts::Facts;
use crate::jinja::TemplateWorker;
use crate::protection::Protection;

/// The settings that loading depends on, apart from the files.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The name of the host to load, which is also the value of `{{ host }}`.
    pub host: String,
    /// Whether the user named the host. If not, `host` is the machine's name, which a fleet doesn't
    /// accept.
    pub host_is_named: bool,
    /// Whether the machine's name may choose a Host by its `pattern`, although it wasn't named.
    pub host_may_match_pattern: bool,
    /// The names of the ssh host key, if that is what this host decrypts secrets with.
    pub host_key_identity: Vec<PathBuf>,
    /// The size limit for a content file, in bytes.
    pub max_source_size: u64,
    pub protection: Protection,
    /// The name of the path in messages, if the path is a copy of a directory that the user knows.
    pub shown_as: Option<PathBuf>,
    /// The process that renders Jinja. Without a worker, templates are rendered in this process,
    /// where a template can abort it or keep it busy for ever.
    pub template_worker: Option<TemplateWorker>,
    /// Names and values of variables, which override those of the manifests.
    pub vars: Vec<(String, String)>,
    pub facts: Facts,
    /// Whether manifests may choose programs to run, as a Command does.
    pub allows_commands: bool,
}

impl Options {
    pub fn new(host: impl Into<String>) -> Self {
        let protection = Protection::default();
        Self {
            host: host.into(),
            host_is_named: true,
            host_may_match_pattern: false,
            host_key_identity: Vec::new(),
            max_source_size: 1 << 30,
            protection,
            shown_as: None,
            template_worker: None,
            vars: Vec::new(),
            facts: Facts::Assumed(None),
            allows_commands: true,
        }
    }
}
