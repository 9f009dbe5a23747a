//! Evaluates Jinja: templates named `*.j2`, expressions in fields, and computed variables.
//!
//! A template is rendered when its host is resolved. If it asks for a secret, that render is only a
//! trial with a dummy value. The host renders it again with the real secrets at each pass.
//!
//! `evaluator`, `deferred` and `renderer` run in the loading process. `worker`, `engine`, `names`
//! and `language` run in the worker process, and `job` is what the two sides say to each other.

mod ansible_names;
mod deferred;
mod engine;
mod evaluator;
mod job;
mod language;
mod names;
mod protocol;
mod renderer;
mod worker;

pub use self::deferred::SecretReader;
pub(crate) use self::deferred::{Piece, Template};
pub(crate) use self::evaluator::{Evaluation, Evaluator, Locals};
pub(crate) use self::job::{RenderError, Variables};
pub(crate) use self::renderer::Renderer;
pub use self::renderer::TemplateWorker;
pub use self::worker::serve_templates;
