//! The Jinja language: how text is compiled, evaluated and printed.

mod errors;
mod filters;
mod values;

use std::io;
use std::sync::{Arc, LazyLock};

use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, UndefinedBehavior, Value};

pub(super) use self::values::{to_data, to_key, to_value};
use super::job::{Inputs, MAIN, RenderError, Request};
use crate::fleet::Dialect;

/// The limit on one render's work. A unit is one step or 64 bytes, the same on every machine.
const FUEL: u64 = 2_000_000;
const MAX_OUTPUT_BYTES: usize = 16 << 20;
/// Macros and includes may call each other to this depth.
const MAX_RECURSION: usize = 100;

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    let syntax = SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build();
    environment.set_syntax(syntax.unwrap_or_default());
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.set_fuel(Some(FUEL));
    environment.set_recursion_limit(MAX_RECURSION);
    environment.set_debug(true);
    filters::add_to(&mut environment);
    environment
});

pub(super) struct Rendered {
    pub(super) text: String,
    pub(super) steps: u64,
}

/// Renders a template. `root` holds the names that the template can read.
pub(super) fn render(
    text: &str,
    _dialect: Dialect,
    root: &Value,
    inputs: &Inputs,
) -> Result<Rendered, RenderError> {
    let mut environment = ENVIRONMENT.clone();
    let includes = Arc::clone(inputs);
    environment.set_loader(move |name| match includes(Request::Template(name.into())) {
        Ok(found) => Ok(found.and_then(|data| data.as_text().map(String::from))),
        Err(why) => Err(Error::new(ErrorKind::InvalidOperation, why)),
    });
    let mut attempt = || -> Result<_, Error> {
        environment.add_template_owned(MAIN, text.to_owned())?;
        let mut output = BoundedOutput(Vec::new());
        let template = environment.get_template(MAIN)?;
        let levels = template.render_captured_to(root.clone(), &mut output)?.state().fuel_levels();
        let steps = levels.map_or(0, |(consumed, _)| consumed);
        Ok(Rendered { text: String::from_utf8_lossy(&output.0).into_owned(), steps })
    };
    attempt().map_err(|error| errors::describe(&error))
}

/// An expression that is compiled once, and can be evaluated for many items.
pub(super) struct Expression(minijinja::Expression<'static, 'static>);

impl Expression {
    /// Expressions and computed variables mean what they mean in Ansible, in every fleet.
    pub(super) const DIALECT: Dialect = Dialect::Ansible;

    pub(super) fn compile(text: &str) -> Result<Self, RenderError> {
        let compiled = ENVIRONMENT.compile_expression_owned(text.to_owned());
        compiled.map(Self).map_err(|error| errors::describe(&error))
    }

    /// An undefined result is an error.
    pub(super) fn evaluate(&self, root: &Value) -> Result<Value, RenderError> {
        let value = self.0.eval(root.clone()).and_then(|value| {
            if value.is_undefined() { Err(ErrorKind::UndefinedError.into()) } else { Ok(value) }
        });
        value.map_err(|error| errors::describe(&error))
    }
}

/// Evaluates the text of a computed variable. Text that is one expression keeps its type.
pub(super) fn evaluate_variable(
    text: &str,
    root: &Value,
    inputs: &Inputs,
) -> Result<Value, RenderError> {
    let inner = text.trim_end_matches('\n').strip_prefix("{{").and_then(|it| it.strip_suffix("}}"));
    match inner.and_then(|inner| Expression::compile(inner).ok()) {
        Some(expression) => expression.evaluate(root),
        None => Ok(render(text, Expression::DIALECT, root, inputs)?.text.into()),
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
