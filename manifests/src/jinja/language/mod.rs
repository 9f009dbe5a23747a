//! The Jinja language: how text is compiled, evaluated and printed.
//!
//! `translate` rewrites the text for MiniJinja, `operations` and `python` give operators their
//! meaning, and `filters`, `predicates` and `functions` are what a template can call.

mod environment;
mod errors;
mod filters;
mod functions;
mod header;
mod operations;
mod predicates;
mod python;
mod scalars;
mod template;
mod translate;
mod values;

use minijinja::machinery::ast::{Expr, Stmt};
use minijinja::machinery::parse_expr;
use minijinja::{Error, Value};

use self::errors::Scene;
use self::header::Header;
pub(super) use self::python::Unavailable;
pub(super) use self::template::render;
use self::translate::{EXPRESSION, Place, Translation, literal_data};
pub(super) use self::values::{to_data, to_key, to_value};
use super::job::{Inputs, RenderError};
use crate::fleet::Dialect;

/// A map may answer this key with its names. An error can then suggest one, without reading them all.
pub(super) const KNOWN_NAMES: &str = "\0names";

/// The results of these filters stay text in a variable, even if they look like a list or a map.
const KEEP_TEXT: [&str; 5] = ["string", "to_json", "to_nice_json", "to_yaml", "to_nice_yaml"];

/// An expression that is compiled once, and can be evaluated for many items.
pub(super) struct Expression {
    compiled: minijinja::Expression<'static, 'static>,
    translation: Translation,
}

impl Expression {
    /// Expressions and computed variables mean what they mean in Ansible, in every fleet.
    pub(super) const DIALECT: Dialect = Dialect::Ansible;

    pub(super) fn compile(text: &str) -> Result<Self, RenderError> {
        let tree = parse_expr(text).map_err(|error| describe_in_expression(&error, None))?;
        Self::of(translate::expression(text, &tree, Place::Field))
    }

    fn of(translation: Translation) -> Result<Self, RenderError> {
        let compiled =
            environment::of(Self::DIALECT).compile_expression_owned(translation.text.clone());
        let compiled = compiled.map_err(|error| describe_in_expression(&error, None))?;
        Ok(Self { compiled, translation })
    }

    /// An undefined result is an error, and so is a result with an undefined part.
    pub(super) fn evaluate(&self, root: &Value) -> Result<Value, RenderError> {
        let value =
            self.compiled.eval(root.clone()).and_then(|it| python::unrolled(python::defined(&it)?));
        value.map_err(|error| RenderError {
            range: self.translation.locate(&error),
            ..describe_in_expression(errors::innermost(&error), Some(root))
        })
    }
}

fn describe_in_expression(error: &Error, root: Option<&Value>) -> RenderError {
    let (root, locals) = (root.unwrap_or(&Value::UNDEFINED), &Default::default());
    let described = errors::describe(error, &Scene { dialect: Expression::DIALECT, root, locals });
    RenderError { template: Some(EXPRESSION.into()), range: error.range(), ..described }
}

/// Evaluates the text of a computed variable. Text that is one expression keeps its type.
pub(super) fn evaluate_variable(
    text: &str,
    root: &Value,
    inputs: &Inputs,
) -> Result<Value, RenderError> {
    let header = Header::read(text, Expression::DIALECT)?;
    let tree = translate::parse(text, EXPRESSION, &header).ok();
    let only_expression = match &tree {
        Some(Stmt::Template(template)) => match &template.children[..] {
            [Stmt::EmitExpr(only)] => Some(&only.expr),
            _ => None,
        },
        _ => None,
    };
    let Some(expression) = only_expression else {
        let rendered =
            template::render_at(Place::ComputedVariable, text, Expression::DIALECT, root, inputs)?;
        return Ok(literal_data(&rendered.text).unwrap_or_else(|| rendered.text.into()));
    };
    let translation = translate::expression(text, expression, Place::ComputedVariable);
    let value = Expression::of(translation)?.evaluate(root)?;
    let keeps_text = matches!(expression, Expr::Filter(it) if KEEP_TEXT.contains(&it.name));
    let ending = if text.ends_with('\n') { "\n" } else { "" };
    let data = value.as_str().filter(|_| !keeps_text).and_then(literal_data);
    Ok(match (data, value.as_str()) {
        (Some(data), _) => data,
        (None, Some(text)) if !text.ends_with(ending) => format!("{text}{ending}").into(),
        // Ansible gives empty text here, unless the expression only names another variable.
        _ if value.is_none() && !matches!(expression, Expr::Var(_)) => ending.into(),
        _ if python::is::<python::Blank>(&value) => ending.into(),
        _ => value,
    })
}
