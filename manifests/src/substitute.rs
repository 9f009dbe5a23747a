//! `{{ host }}` and its kin: one pass over the text, with no expressions.

use std::cell::RefCell;

use crate::content::Part;
use crate::diagnostic::{Diagnostic, MOST_SHOWN, Span, nearest, quoted};
use crate::fleet::Host;
use crate::values::SecretName;
use crate::yaml::{Node, Shape};

const ESCAPE_HELP: &str = "write {{ \"{{\" }} for the braces themselves, \
                           or use `source`, which copies a file as it is";

/// A label that was asked for and what it was, or no label for the host's name.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Lookup(Option<(String, Option<String>)>);

impl Lookup {
    pub(crate) fn holds_for(&self, host: &Host) -> bool {
        self.0.as_ref().is_some_and(|(label, value)| host.labels.get(label) == value.as_ref())
    }

    pub(crate) fn is_unique(&self) -> bool {
        self.0.as_ref().is_none_or(|(label, _)| label == "datum/host")
    }
}

/// The names that a placeholder may use, and those that have been.
pub(crate) struct Scope<'a> {
    host: &'a Host,
    lookups: RefCell<Vec<Lookup>>,
}

enum Meaning<'a> {
    Text(&'a str),
    Secret(SecretName),
}

pub(crate) fn has_placeholder(node: &Node) -> bool {
    node.items().iter().filter_map(Node::text).any(|text| text.contains("{{"))
}

impl<'a> Scope<'a> {
    pub(crate) fn new(host: &'a Host) -> Self {
        Self { host, lookups: RefCell::default() }
    }

    pub(crate) fn into_lookups(self) -> Vec<Lookup> {
        self.lookups.into_inner()
    }

    /// Fills a field that isn't content: one value, or a list of them.
    pub(crate) fn fill_field(&self, node: &mut Node, errors: &mut Vec<Diagnostic>) {
        match &mut node.shape {
            Shape::List(items) => items.iter_mut().for_each(|item| self.fill_field(item, errors)),
            Shape::Scalar(text, _) => match &self.fill(text, &node.span, errors)[..] {
                [Part::Text(filled)] => *text = filled.as_str().into(),
                _ => errors.push(
                    (node.span.error("a secret can stand only in `content` or in a template"))
                        .with_help("other fields show in plans and logs"),
                ),
            },
            Shape::Map(_) => {}
        }
    }

    /// Fills a text that stands at or after `span`. Secrets are left as gaps for the host to fill.
    pub(crate) fn fill(&self, text: &str, span: &Span, errors: &mut Vec<Diagnostic>) -> Vec<Part> {
        let (mut parts, mut filled, mut rest) =
            (Vec::new(), String::with_capacity(text.len()), text);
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
                Ok(Meaning::Text(value)) => filled.push_str(value),
                Ok(Meaning::Secret(name)) => {
                    parts.extend([Part::Text(std::mem::take(&mut filled)), Part::Secret(name)])
                }
                Err((message, help)) => {
                    errors.push(span.find(placeholder).error(message).with_help(help))
                }
            }
            rest = after;
        }
        parts.push(Part::Text(filled + rest));
        parts
    }

    fn note(&self, lookup: Lookup) {
        let mut lookups = self.lookups.borrow_mut();
        if !lookups.contains(&lookup) {
            lookups.push(lookup);
        }
    }

    fn look_up(&self, name: &str) -> Result<Meaning<'a>, (String, String)> {
        match (name, name.split_once('.')) {
            ("host", _) => {
                self.note(Lookup(None));
                Ok(Meaning::Text(&self.host.name))
            }
            ("\"{{\"" | "'{{'", _) => Ok(Meaning::Text("{{")),
            (_, Some(("labels", label))) => {
                let value = self.host.labels.get(label);
                self.note(Lookup(Some((label.into(), value.cloned()))));
                value.map(|it| Meaning::Text(it)).ok_or_else(|| {
                    (format!("{} is not defined", quoted(name)), self.label_help(label))
                })
            }
            (_, Some(("secrets", secret))) => {
                secret.parse().map(Meaning::Secret).map_err(crate::values::Invalid::into_parts)
            }
            (_, Some(("vars", _))) => Err((
                "`vars` are not supported by this version of datum".into(),
                "use labels".into(),
            )),
            _ => Err((
                format!("{} is not a placeholder", quoted(name)),
                format!("there are `host`, `labels.NAME` and `secrets.NAME`; {ESCAPE_HELP}"),
            )),
        }
    }

    fn label_help(&self, label: &str) -> String {
        match nearest(label, self.host.labels.keys().map(String::as_str)) {
            Some(near) => format!("did you mean `labels.{near}`?"),
            None if self.host.labels.is_empty() => "only the hosts of a fleet have labels".into(),
            None => {
                "give the Host that label, or give it a `default` in the Fleet's `inputs`".into()
            }
        }
    }
}
