//! The settings that loading depends on.

use std::path::PathBuf;

use crate::check::protection::Protection;
use crate::jinja::TemplateWorker;

/// What loading depends on, beside the files.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Which of a fleet's hosts is meant, and what `{{ host }}` stands for.
    pub host: String,
    /// If not, `host` is only the machine's name, which a fleet doesn't accept.
    pub host_is_named: bool,
    /// The largest content file, in bytes.
    pub max_source_size: u64,
    pub protection: Protection,
    /// What messages call the path, where that is a copy of something that the user knows.
    pub shown_as: Option<PathBuf>,
    /// Where Jinja is rendered. Without a worker it is rendered in this process, which a template
    /// can then abort or keep busy without end.
    pub template_worker: Option<TemplateWorker>,
}

impl Options {
    pub fn new(host: impl Into<String>) -> Self {
        let protection = Protection::default();
        Self {
            host: host.into(),
            host_is_named: true,
            max_source_size: 1 << 30,
            protection,
            shown_as: None,
            template_worker: None,
        }
    }
}
