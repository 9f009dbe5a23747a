//! Finds the value of the text between `{{` and `}}`.
//!
//! A plain name, such as `vars.db-port` or `item.path`, is looked up here and gives its value as it
//! was typed. Anything else is an expression, which the worker evaluates.

use super::scope::{Evaluated, Scope};
use crate::diagnostic::{Diagnostic, Span, nearest, quoted};
use crate::jinja::{Evaluation, RenderError};
use crate::values::SecretName;
use crate::yaml::{Data, Node};

pub(super) const ESCAPE_HELP: &str = "write {{ \"{{\" }} for the braces themselves, \
                                      or use `source`, which copies a file as it is";

/// Jinja gives these names a meaning of its own, whatever the variables are called.
const KEYWORDS: [&str; 6] = ["true", "false", "none", "True", "False", "None"];

pub(super) enum Found<'a> {
    Text(&'a str),
    /// A variable, which keeps its place in its file.
    Var(&'a Node),
    Value(Data),
    Secret(SecretName),
    /// An expression that uses a secret, and its trial with a dummy value.
    SecretExpression(String, Box<Evaluation>),
}

/// Why a placeholder or an expression has no value.
pub(crate) struct Failure {
    message: String,
    help: String,
    pub(crate) is_undefined: bool,
    /// The place and name of the computed variable in which the error arose.
    variable: Option<Box<(Span, String)>>,
}

impl Failure {
    pub(super) fn new(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { message: message.into(), help: help.into(), is_undefined: false, variable: None }
    }

    pub(crate) fn at(self, span: &Span) -> Diagnostic {
        let error = span.error(self.message).with_help(self.help);
        match self.variable.as_deref() {
            Some((span, name)) => error.mark(span, format!("while `{name}` was computed")),
            None => error,
        }
    }
}

/// Whether a text can only be a name. A `-` is part of a name, so subtraction needs spaces.
fn is_plain_name(text: &str) -> bool {
    let has_slashes = text.starts_with("labels.") || text.starts_with("secrets.");
    let is_allowed = |c: char| c.is_alphanumeric() || "_-.".contains(c) || has_slashes && c == '/';
    text.starts_with(|c: char| c.is_alphabetic() || c == '_') && text.chars().all(is_allowed)
}

impl<'a> Scope<'a> {
    /// Returns the value of a name or an expression.
    pub(super) fn find(&self, text: &str) -> Result<Found<'a>, Failure> {
        if let Some(found) = self.find_qualified(text) {
            return found;
        }
        if !is_plain_name(text) || KEYWORDS.contains(&text) {
            return self.find_expression(text).map_err(|error| self.describe(error));
        }
        if let Some(found) = self.find_unqualified(text) {
            return found;
        }
        // Jinja may still know the name, as it knows `omit` and `people.0`.
        let is_qualified = text.starts_with("labels.") || text.starts_with("secrets.");
        if text.contains('-') || is_qualified {
            return Err(self.undefined(text));
        }
        self.find_expression(text).map_err(|error| {
            let is_own = error.is_undefined() && error.variable.is_none();
            if is_own { self.undefined(text) } else { self.describe(error) }
        })
    }

    /// Looks up `host`, `labels.NAME`, `vars.NAME` and `secrets.NAME`. The NAME may be any text.
    pub(super) fn find_qualified(&self, text: &str) -> Option<Result<Found<'a>, Failure>> {
        match (text, text.split_once('.')) {
            ("host", _) => Some(Ok(Found::Text(self.host_name()))),
            ("\"{{\"" | "'{{'", _) => Some(Ok(Found::Text("{{"))),
            (_, Some(("labels", label))) => self.label(label).map(|it| Ok(Found::Text(it))),
            (_, Some(("vars", path))) => self.find_var(path),
            (_, Some(("secrets", name))) => match name.parse::<SecretName>() {
                Ok(name) => Some(Ok(Found::Secret(name))),
                Err(invalid) => is_plain_name(text).then(|| {
                    let (message, help) = invalid.into_parts();
                    Err(Failure::new(message, help))
                }),
            },
            _ => None,
        }
    }

    fn find_unqualified(&self, name: &str) -> Option<Result<Found<'a>, Failure>> {
        let (first, rest) = name.split_once('.').map_or((name, None), |(a, b)| (a, Some(b)));
        let below = |data: &Data, path: Option<&str>| {
            let value = path.map_or(Some(data), |path| data.at(path))?;
            Some(Ok(Found::Value(value.clone())))
        };
        match (first, &self.locals().item) {
            ("item", Some(item)) => return below(item, rest),
            ("host" | "labels" | "vars" | "secrets", _) => return None,
            ("hosts", _) if self.context.is_in_a_fleet() => return None,
            _ => {}
        }
        if first != "facts" {
            return self.find_var(name);
        }
        let (fact, path) = rest?.split_once('.').map_or((rest?, None), |(a, b)| (a, Some(b)));
        self.record_fact(fact);
        match self.context.facts.get(fact) {
            Ok(value) => below(&*value?, path),
            Err(why) => Some(Err(Failure::new(why, "fix that, and run this again"))),
        }
    }

    fn find_var(&self, path: &str) -> Option<Result<Found<'a>, Failure>> {
        let literal = self.var(path);
        let Some(keys) = self.context.host.vars.as_ref()?.keys_through_jinja(path) else {
            return literal.map(|node| Ok(Found::Var(node)));
        };
        // The rest of the text may be the rest of an expression, as in `vars.db.port + 1`.
        if literal.is_none() && !is_plain_name(path) {
            return None;
        }
        let subscript = |key: &&str| match key.parse::<u32>() {
            Ok(index) if literal.is_none() => format!("[{index}]"),
            _ => format!("[{}]", serde_json::Value::from(*key)),
        };
        let expression = format!("vars{}", String::from_iter(keys.iter().map(subscript)));
        Some(self.find_expression(&expression).map_err(|error| self.describe(error)))
    }

    fn find_expression(&self, text: &str) -> Result<Found<'a>, Box<RenderError>> {
        Ok(match self.evaluate(text)? {
            Evaluated::Value(value) => Found::Value(value),
            Evaluated::Secret(trial) => Found::SecretExpression(text.into(), trial),
        })
    }

    pub(super) fn describe(&self, error: impl Into<Box<RenderError>>) -> Failure {
        let error = error.into();
        let is_undefined = error.is_undefined();
        let variable = (error.variable.clone())
            .and_then(|name| Some((self.context.var(&name)?.span.clone(), name).into()));
        let is_bad_placeholder =
            error.is_syntax_error() && error.variable.is_none() && !error.is_in_a_template();
        let help = if is_bad_placeholder { ESCAPE_HELP.into() } else { error.help };
        Failure { message: error.message, help, is_undefined, variable }
    }

    fn undefined(&self, name: &str) -> Failure {
        let mut help = match name.split_once('.') {
            Some(("labels", label)) => self.label_help(label),
            Some(("vars", path)) => self.var_help(path, &[]),
            Some(("item", path)) if self.locals().item.is_some() => self.item_help(path),
            Some(("facts", fact)) => match nearest(fact, crate::facts::NAMES.iter().copied()) {
                Some(near) if near != fact => format!("did you mean `facts.{near}`?"),
                _ => "`datum facts` prints a host's facts; use `default(...)` for a fact that a \
                      host may lack"
                    .into(),
            },
            _ if name.split('.').next() == Some("item") => {
                "only a document with `forEach` has an `item`".into()
            }
            _ => self.var_help(name, &["host", "item", "omit"]),
        };
        if name.contains('-') {
            help += "\nto subtract, put spaces around the `-`";
        }
        let message = format!("{} is not defined", quoted(name));
        Failure { is_undefined: true, ..Failure::new(message, help) }
    }

    /// `others` are the names besides the variables that may have been meant.
    fn var_help(&self, path: &str, others: &[&str]) -> String {
        let (parent, name, others) = match path.rsplit_once('.') {
            Some((parent, name)) => (self.context.var(parent), name, &[][..]),
            None => (self.context.host.vars.as_ref(), path, others),
        };
        let keys = parent.iter().flat_map(|it| it.entries()).map(|entry| &*entry.key);
        match nearest(name, keys.chain(others.iter().copied())) {
            Some(near) => format!("did you mean `{near}`?"),
            None if name == "hostname" && others.contains(&"host") => "did you mean `host`?".into(),
            None if others.is_empty() => "set it under `vars` in a Layer or a Host".into(),
            None => format!("set it under `vars` in a Layer or a Host; or {ESCAPE_HELP}"),
        }
    }

    fn item_help(&self, path: &str) -> String {
        let locals = self.locals();
        let (parent, name) = match path.rsplit_once('.') {
            Some((parent, name)) => (locals.item.as_ref().and_then(|it| it.at(parent)), name),
            None => (locals.item.as_deref(), path),
        };
        let keys = parent.iter().flat_map(|it| it.entries()).filter_map(|(key, _)| key.as_text());
        match nearest(name, keys) {
            Some(near) => format!("did you mean `{near}`?"),
            None => {
                "give the item that key, or add `| default(omit)` to leave the field out".into()
            }
        }
    }

    fn label_help(&self, label: &str) -> String {
        let labels = &self.context.host.labels;
        match nearest(label, labels.keys().map(String::as_str)) {
            Some(near) => format!("did you mean `labels.{near}`?"),
            None if labels.is_empty() => "only the hosts of a fleet have labels".into(),
            None => {
                "give the Host that label, or give it a `default` in the Fleet's `inputs`".into()
            }
        }
    }
}
