//! `{{ host }}`: one pass over the text, with no expressions.

use std::borrow::Cow;

use crate::diagnostic::{Diagnostic, MOST_SHOWN, Span, quoted};
use crate::yaml::{Node, Shape};

const ESCAPE_HELP: &str = "write {{ \"{{\" }} for the braces themselves, \
                           or use `source`, which copies a file as it is";

/// The names that a placeholder may use.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub(crate) host: &'a str,
}

impl Scope<'_> {
    /// Fills every scalar in a tree.
    pub(crate) fn fill_tree(self, node: &mut Node, errors: &mut Vec<Diagnostic>) {
        match &mut node.shape {
            Shape::Scalar(text, _) => {
                if let Cow::Owned(filled) = self.fill(text, &node.span, errors) {
                    *text = filled.into();
                }
            }
            Shape::List(items) => items.iter_mut().for_each(|item| self.fill_tree(item, errors)),
            Shape::Map(entries) => {
                entries.iter_mut().for_each(|entry| self.fill_tree(&mut entry.value, errors));
            }
        }
    }

    /// Fills one text, which stands at or after `span`.
    pub(crate) fn fill<'t>(
        self,
        text: &'t str,
        span: &Span,
        errors: &mut Vec<Diagnostic>,
    ) -> Cow<'t, str> {
        if !text.contains("{{") {
            return Cow::Borrowed(text);
        }
        let (mut filled, mut rest) = (String::with_capacity(text.len()), text);
        while let Some(open) = rest.find("{{").filter(|_| errors.len() <= MOST_SHOWN) {
            filled.push_str(&rest[..open]);
            rest = &rest[open..];
            let Some(close) = rest.find("}}") else {
                let line = rest.lines().next().unwrap_or_default();
                errors.push(
                    span.find(line).error("this `{{` is never closed").with_help(ESCAPE_HELP),
                );
                break;
            };
            let (placeholder, after) = rest.split_at(close + 2);
            match self.look_up(placeholder[2..close].trim()) {
                Ok(value) => filled.push_str(value),
                Err((message, help)) => {
                    errors.push(span.find(placeholder).error(message).with_help(help));
                }
            }
            rest = after;
        }
        Cow::Owned(filled + rest)
    }

    fn look_up(&self, name: &str) -> Result<&str, (String, String)> {
        let shown = quoted(name);
        match (name, name.split_once('.')) {
            ("host", _) => Ok(self.host),
            ("\"{{\"" | "'{{'", _) => Ok("{{"),
            (_, Some(("labels", _))) => Err((
                format!("{shown} is not defined"),
                "plain manifests have no labels; only {{ host }} is defined".into(),
            )),
            (_, Some((scope @ ("vars" | "secrets"), _))) => Err((
                format!("`{scope}` are not supported by this version of datum"),
                "only {{ host }} is defined".into(),
            )),
            _ => Err((
                format!("{shown} is not a placeholder"),
                format!("only {{{{ host }}}} is defined; {ESCAPE_HELP}"),
            )),
        }
    }
}
