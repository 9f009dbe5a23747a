//! Runs one template. Only plain data goes in and out, so a worker process can do the running.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, UndefinedBehavior, Value};
use nix::time::ClockId;
use serde::{Deserialize, Serialize};

use super::context::{Inputs, Request, Secrets, TrackedVars, UsedNames, Variables};
use super::filters;

/// The name of the template that a resource names. No `include` can ask for this name.
pub(super) const MAIN: &str = "\0";

/// The limit on one render's work. A unit is one step or 64 bytes, the same on every machine.
const FUEL: u64 = 2_000_000;
const MAX_OUTPUT_BYTES: usize = 16 << 20;
/// Macros and includes may call each other to this depth.
const MAX_RECURSION: usize = 100;
/// An error's detail is cut to this length, because it can quote a value of any size.
const MAX_DETAIL_BYTES: usize = 1000;

/// How a render ended, apart from its output.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Outcome {
    pub(super) fault: Option<RenderError>,
    pub(super) used_vars: Vec<String>,
    pub(super) steps: u64,
    pub(super) processor_time: Duration,
}

/// Why a render failed.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct RenderError {
    /// This may quote the values that the template worked on, secrets included.
    pub(super) message: String,
    /// This quotes no value.
    pub(super) summary: String,
    pub(super) help: String,
    /// The name by which the failing template was included.
    pub(super) template: Option<String>,
    pub(super) line: Option<usize>,
    pub(super) range: Option<Range<usize>>,
    pub(super) is_over_a_limit: bool,
}

impl RenderError {
    /// Returns the error for a render that had to be stopped, at no known place in the template.
    pub(super) fn stopped(message: impl Into<String>, help: &str) -> Self {
        let message = message.into();
        let (summary, help) = (message.clone(), help.into());
        Self { message, summary, help, is_over_a_limit: true, ..Self::default() }
    }

    fn of(mut error: &Error) -> Self {
        // An error in an included template is wrapped in an error of the template that included it.
        while let Some(cause) = std::error::Error::source(error).and_then(|it| it.downcast_ref()) {
            error = cause;
        }
        let mistake = |message: &str, help: &str| Self {
            message: message.into(),
            summary: error.kind().to_string(),
            help: help.into(),
            ..Self::default()
        };
        let detail = error.detail().map(|it| &it[..it.floor_char_boundary(MAX_DETAIL_BYTES)]);
        let fault = match error.kind() {
            ErrorKind::OutOfFuel => Self::stopped(
                "this template is over the limit of 2 million steps",
                "look for a loop that is too long",
            ),
            ErrorKind::WriteFailure => Self::stopped(
                "this template's output is over the limit of 16 MiB",
                "look for a loop that is too long, or use `source`",
            ),
            ErrorKind::UndefinedError => mistake(
                detail.unwrap_or("this is not defined"),
                "a template has `host`, `labels.NAME`, `vars.NAME` and `secrets.NAME`; write `vars['a-b']` for a name with `-`, and use `default(...)` for what may be unset",
            ),
            ErrorKind::UnknownFilter => mistake(
                detail.unwrap_or("unknown filter"),
                "the filters are MiniJinja's, with to_json, to_nice_yaml, quote and comment",
            ),
            kind => mistake(
                &detail.map_or(kind.to_string(), |it| format!("{kind}: {it}")),
                "a template named *.j2 is Jinja; `{% raw %}` keeps text as it is",
            ),
        };
        let template = error.name().map(String::from);
        Self { template, line: error.line(), range: error.range(), ..fault }
    }
}

struct BoundedOutput(Vec<u8>);

impl io::Write for BoundedOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_OUTPUT_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Renders `text` in this process. The output is empty if the outcome has a fault.
pub(super) fn render(text: &str, variables: &Variables, inputs: &Inputs) -> (Outcome, Vec<u8>) {
    let (start, used_vars) = (thread_processor_time(), Arc::<UsedNames>::default());
    let (fault, steps, output) = match run(text, variables, inputs, &used_vars) {
        Ok((steps, output)) => (None, steps, output),
        Err(error) => (Some(RenderError::of(&error)), 0, Vec::new()),
    };
    let processor_time = thread_processor_time().saturating_sub(start);
    (Outcome { fault, used_vars: used_vars.names(), steps, processor_time }, output)
}

fn thread_processor_time() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().map(Duration::from).unwrap_or_default()
}

/// Returns the number of steps taken, and the output.
fn run(
    text: &str,
    variables: &Variables,
    inputs: &Inputs,
    used_vars: &Arc<UsedNames>,
) -> Result<(u64, Vec<u8>), Error> {
    let mut environment = Environment::new();
    environment
        .set_syntax(SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build()?);
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.set_fuel(Some(FUEL));
    environment.set_recursion_limit(MAX_RECURSION);
    environment.set_debug(true);
    let includes = Arc::clone(inputs);
    environment.set_loader(move |name| {
        includes(Request::Template(name.into()))
            .map_err(|why| Error::new(ErrorKind::InvalidOperation, why))
    });
    filters::add_to(&mut environment);
    // The variables are globals, so that imported macros can use them too.
    environment.add_global("host", &variables.host);
    environment.add_global("labels", &variables.labels);
    environment.add_global(
        "vars",
        Value::from_object(TrackedVars(variables.vars.clone(), Arc::clone(used_vars))),
    );
    environment.add_global("secrets", Value::from_object(Secrets::new(Arc::clone(inputs))));
    environment.add_template(MAIN, text)?;
    let mut output = BoundedOutput(Vec::new());
    let template = environment.get_template(MAIN)?;
    let levels = template.render_captured_to((), &mut output)?.state().fuel_levels();
    Ok((levels.map_or(0, |(consumed, _)| consumed), output.0))
}
