//! Renders templates named `*.j2`.
//!
//! A template is rendered when its host is resolved. If it asks for a secret, that render is only a
//! trial with a dummy value. The host renders it again with the real secrets at each pass.

mod context;
mod engine;
mod filters;
mod protocol;
mod renderer;
mod template;
mod worker;

pub use self::context::SecretReader;
pub(crate) use self::context::Variables;
pub(crate) use self::renderer::Renderer;
pub use self::renderer::TemplateWorker;
pub(crate) use self::template::{Output, Template, render_for_host};
pub use self::worker::serve_templates;
