//! Fills the placeholders in a field or a text, in one pass. `{% ... %}` stays literal text.

use super::names::{ESCAPE_HELP, Failure, Found};
use super::scope::Scope;
use super::{Content, Part, braces};
use crate::diagnostic::{Diagnostic, MAX_SHOWN_ERRORS, Source, Span, quoted};
use crate::jinja::{Evaluation, Piece, Template};
use crate::limits::Cost;
use crate::values::SecretName;
use crate::yaml::{Data, Node, ScalarType, Shape};

fn is_unfilled(text: &str, kind: ScalarType) -> bool {
    kind != ScalarType::Filled && text.contains("{{")
}

pub(crate) fn has_placeholder(node: &Node) -> bool {
    node.has_scalar(&is_unfilled)
}

/// Whether a field has a value once it is filled.
#[derive(Clone, Copy, PartialEq, Eq)]
#[must_use]
pub(crate) enum Filled {
    Kept,
    Omitted,
}

/// A piece of a filled text. Only the host can give a secret its value.
enum Segment {
    Text(String),
    Secret(SecretName),
    SecretExpression(String, Box<Evaluation>),
}

fn misplaced_secret() -> Failure {
    Failure::new(
        "a secret can be used only in `content` or in a template",
        "this field would show in plans and logs; for a Command, put the secret in `environment` \
         or `stdin`; for an extension, use a field that its schema marks `writeOnly`",
    )
}

impl<'a> Scope<'a> {
    /// Fills the placeholders of a field, and refuses secrets. A value with an error stays as it
    /// is. `report` gets the place of each such value, and its error.
    pub(crate) fn fill_field(
        &self,
        node: &mut Node,
        report: &mut impl FnMut(&Span, Diagnostic),
    ) -> Filled {
        let mut is_kept = |node: &mut Node| self.fill_field(node, report) == Filled::Kept;
        match &mut node.shape {
            _ if self.cost().was_cut_short => {}
            Shape::List(items) => items.retain_mut(is_kept),
            Shape::Map(entries) => entries.retain_mut(|entry| is_kept(&mut entry.value)),
            Shape::Scalar(text, kind) if is_unfilled(text, *kind) => {
                match self.fill_scalar(text, &node.span) {
                    Ok(Some(filled)) => *node = filled,
                    Ok(None) => return Filled::Omitted,
                    Err(errors) => errors.into_iter().for_each(|error| report(&node.span, error)),
                }
            }
            Shape::Scalar(..) => {}
        }
        Filled::Kept
    }

    /// Returns `None` for `omit`. A placeholder that is the whole text keeps its type.
    fn fill_scalar(&self, text: &str, span: &Span) -> Result<Option<Node>, Vec<Diagnostic>> {
        let as_node = |text: &str| {
            Some(Node { span: span.clone(), shape: Shape::Scalar(text.into(), ScalarType::Filled) })
        };
        let (name, found) = match self.find_whole(text) {
            Some((name, found)) => (name, found.map_err(|it| vec![it.at(&span.find(text))])?),
            None => {
                let mut errors = Vec::new();
                return match &self.segments(text, span, &mut errors)[..] {
                    _ if !errors.is_empty() => Err(errors),
                    [Segment::Text(filled)] => Ok(as_node(filled)),
                    _ => Err(vec![misplaced_secret().at(span)]),
                };
            }
        };
        let make_room = |bytes| self.make_room(bytes, span).map_err(|error| vec![error]);
        match found {
            Found::Var(value) if value.text().is_none() => {
                make_room(value.size_in_memory())?;
                let mut value = value.clone();
                value.retype(ScalarType::Filled, &is_unfilled);
                Ok(Some(value))
            }
            Found::Value(value @ (Data::List(_) | Data::Map(_) | Data::Omit)) => {
                make_room(value.size_in_memory())?;
                Ok(value.to_node(span))
            }
            found => {
                let filled = as_text(name, &found).map_err(|it| vec![it.at(&span.find(text))])?;
                make_room(filled.len())?;
                let kind = match &found {
                    Found::Var(node) => Data::from(*node).scalar_type(),
                    Found::Value(value) => value.scalar_type(),
                    _ => ScalarType::Filled,
                };
                Ok(Some(Node { span: span.clone(), shape: Shape::Scalar(filled.into(), kind) }))
            }
        }
    }

    /// If one placeholder is the whole text, returns its name and its value.
    fn find_whole<'t>(&self, text: &'t str) -> Option<(&'t str, Result<Found<'a>, Failure>)> {
        let simple = text.strip_prefix("{{")?.strip_suffix("}}").filter(|it| !it.contains("}}"));
        let qualified = simple.map(str::trim).and_then(|it| Some((it, self.find_qualified(it)?)));
        qualified.or_else(|| braces::whole(text).map(|name| (name, self.find(name))))
    }

    /// Returns the value of an expression, which may be written with or without braces.
    pub(crate) fn value_of(&self, text: &str) -> Result<Data, Failure> {
        let text = text.trim();
        if text.starts_with("{{") && braces::whole(text).is_none() {
            let help = "write the whole expression without braces, as in `a == b`";
            return Err(Failure::new("these braces cover only a part of the expression", help));
        }
        match self.find(braces::whole(text).unwrap_or(text))? {
            Found::Text(text) => Ok(Data::text(text)),
            Found::Var(node) => Ok(node.into()),
            Found::Value(value) => Ok(value),
            Found::Secret(_) | Found::SecretExpression(..) => Err(misplaced_secret()),
        }
    }

    pub(crate) fn note_statements(&self, text: &str, span: &Span) {
        if let Some(tag) = ["{% if ", "{% for "].into_iter().find(|tag| text.contains(tag)) {
            let note = span.find(tag).error("this Jinja statement is written out as it is");
            self.add_note(note.with_help("to run it, use a template named *.j2").into_note());
        }
    }

    /// Fills a text that starts at or after `span`. Its secrets are left for the host to fill.
    pub(crate) fn fill(&self, text: &str, span: &Span, errors: &mut Vec<Diagnostic>) -> Content {
        let segments = self.segments(text, span, errors);
        if segments.iter().any(|it| matches!(it, Segment::SecretExpression(..))) {
            return self.defer(text, span, segments);
        }
        let part = |segment| match segment {
            Segment::Text(text) | Segment::SecretExpression(text, _) => Part::Text(text),
            Segment::Secret(name) => Part::Secret(name),
        };
        Content::of(segments.into_iter().map(part).collect())
    }

    fn defer(&self, text: &str, span: &Span, segments: Vec<Segment>) -> Content {
        let (mut secrets, mut trials) = (Vec::new(), Vec::new());
        let piece = |segment| match segment {
            Segment::Text(text) => Piece::Text(text),
            Segment::Secret(name) => {
                let quoted = serde_json::Value::from(name.to_string());
                secrets.push(name);
                Piece::Expression(format!("secrets[{quoted}]"))
            }
            Segment::SecretExpression(text, trial) => {
                secrets.extend(trial.secrets.values().cloned());
                trials.push(*trial);
                Piece::Expression(text)
            }
        };
        let pieces = segments.into_iter().map(piece).collect();
        let written = Source { name: span.file_name().into(), text: text.into() };
        let (evaluator, locals) = (self.context.evaluator(), self.locals().clone());
        let (template, digest) = Template::of_pieces(evaluator, locals, written, pieces, &trials);
        Content::deferred(digest, secrets, template)
    }

    fn segments(&self, text: &str, span: &Span, errors: &mut Vec<Diagnostic>) -> Vec<Segment> {
        self.charge(Cost { generated_bytes: text.len(), ..Cost::default() });
        let (mut segments, mut filled, mut rest) =
            (Vec::new(), String::with_capacity(text.len()), text);
        while let Some(open) = rest.find("{{") {
            if errors.len() > MAX_SHOWN_ERRORS || self.cost().was_cut_short {
                break;
            }
            filled.push_str(&rest[..open]);
            rest = &rest[open..];
            let Some((close, found)) = self.find_next(rest) else {
                let line = rest.lines().next().unwrap_or_default();
                let error = span.find(line).error("this `{{` is never closed");
                errors.push(error.with_help(ESCAPE_HELP));
                break;
            };
            let (placeholder, after) = rest.split_at(close + 2);
            let name = placeholder[2..close].trim();
            let added = found.map_err(|it| it.at(&span.find(placeholder))).and_then(|found| {
                let placed = |failure: Failure| failure.at(&span.find(placeholder));
                let secret = match found {
                    Found::Secret(name) => Segment::Secret(name),
                    Found::SecretExpression(expression, mut trial) => {
                        let result = trial.take_result().unwrap_or_default();
                        as_text(name, &Found::Value(result)).map_err(placed)?;
                        Segment::SecretExpression(expression, trial)
                    }
                    found => {
                        let text = as_text(name, &found).map_err(placed)?;
                        return self.make_room(text.len(), span).map(|()| filled.push_str(text));
                    }
                };
                self.make_room(2 * size_of::<Segment>(), span)?;
                segments.extend([Segment::Text(std::mem::take(&mut filled)), secret]);
                Ok(())
            });
            errors.extend(added.err());
            if let Some(error) = self.cost().limit_error(span).filter(|_| !after.is_empty()) {
                self.charge(Cost { was_cut_short: true, ..Cost::default() });
                errors.push(error);
            }
            rest = after;
        }
        segments.push(Segment::Text(filled + rest));
        segments
    }

    /// Returns the position of the `}}` of the placeholder that starts `text`, and its value.
    fn find_next(&self, text: &str) -> Option<(usize, Result<Found<'a>, Failure>)> {
        // A variable's name may hold a quote, so the first `}}` is tried before Jinja's rules.
        let first = text.find("}}")?;
        if let Some(found) = self.find_qualified(text[2..first].trim()) {
            return Some((first, found));
        }
        let close = braces::closing(text)?;
        Some((close, self.find(text[2..close].trim())))
    }
}

/// Returns a value that stands in a text. `name` is how it was asked for.
fn as_text<'f>(name: &str, found: &'f Found<'_>) -> Result<&'f str, Failure> {
    let what = match found {
        Found::Text(text) => return Ok(text),
        Found::Var(node) if node.is_null() => "empty",
        Found::Var(node) => match node.text() {
            Some(text) => return Ok(text),
            None => node.describe(),
        },
        Found::Value(value) => match value.as_text() {
            Some(text) => return Ok(text),
            None => value.describe(),
        },
        Found::Secret(_) | Found::SecretExpression(..) => return Err(misplaced_secret()),
    };
    let help = match what {
        "empty" => "give it a value, or add a default such as `| default('', true)`",
        "`omit`" => "`omit` has to be the whole value of a field",
        _ => "convert it to text with a filter, such as `| join(', ')` or `| to_json`",
    };
    Err(Failure::new(format!("{} is {what}, not text", quoted(name)), help))
}
