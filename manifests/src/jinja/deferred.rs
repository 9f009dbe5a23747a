//! Content that uses secrets, which the host has to evaluate again at each pass.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use minijinja::Value;
use serde::Serialize;

use super::evaluator::{Evaluation, Evaluator, Locals, Sources, lock, text_answer};
use super::job::{Form, Inputs, MAIN, RenderError, Request};
use crate::diagnostic::Source;
use crate::fleet::Dialect;
use crate::values::{Digest, SecretName};
use crate::yaml::Data;

/// Returns a secret's text, or the reason why it can't be read.
pub type SecretReader = Arc<dyn Fn(&SecretName) -> Result<String, String> + Send + Sync>;

/// A part of a text with placeholders.
#[derive(Debug, Serialize)]
pub(crate) enum Piece {
    Text(String),
    /// An expression that uses a secret.
    Expression(String),
}

/// A template with everything that it needs to render, except the secrets.
#[derive(Debug)]
pub(crate) struct Template {
    sources: Sources,
    /// These are given if the main source is text with placeholders, and not Jinja.
    pieces: Option<Vec<Piece>>,
    locals: Locals,
    evaluator: Evaluator,
    tried: Arc<Tried>,
}

/// What the trials asked for. A real secret may take the template further.
#[derive(Debug, Default)]
struct Tried {
    secrets: BTreeSet<String>,
    missing_templates: BTreeSet<String>,
}

impl Template {
    /// Returns a Jinja template and its digest. `trial` is the render with dummy secrets.
    pub(crate) fn of_jinja(
        evaluator: &Evaluator,
        locals: Locals,
        mut trial: Evaluation,
    ) -> (Self, Digest) {
        let sources = std::mem::take(&mut trial.sources);
        Self { sources, pieces: None, locals, evaluator: evaluator.clone(), tried: Arc::default() }
            .with_digest(&[trial])
    }

    /// Returns a text with placeholders, and its digest. `trials` are those of its expressions.
    pub(crate) fn of_pieces(
        evaluator: &Evaluator,
        locals: Locals,
        written: Source,
        pieces: Vec<Piece>,
        trials: &[Evaluation],
    ) -> (Self, Digest) {
        let sources = Sources::from([(MAIN.into(), Arc::new(written))]);
        let evaluator = evaluator.clone();
        Self { sources, pieces: Some(pieces), locals, evaluator, tried: Arc::default() }
            .with_digest(trials)
    }

    pub(crate) fn text(&self) -> &str {
        self.sources.get(MAIN).map_or("", |source| &source.text)
    }

    /// Renders with the host's real secrets. The error gives a place, and never quotes a value.
    pub(crate) fn render(&self, read: SecretReader) -> Result<Vec<u8>, String> {
        // A missing input fails the render, even if the template has a `default` for it.
        let first_refusal = Arc::new(Mutex::new(None));
        let inputs = self.inputs(read, Arc::clone(&first_refusal));
        let evaluate = |form, text: &str| {
            let Evaluator { renderer, variables, .. } = &self.evaluator;
            let mut outcome = renderer.run(self.locals.job(form, text), variables, &inputs);
            let result = outcome.results.pop().unwrap_or(Ok(Data::Null))?;
            let not_text = || RenderError::new("the result is not text", "");
            result.as_text().map(String::from).ok_or_else(not_text)
        };
        let piece = |piece: &Piece| match piece {
            Piece::Text(text) => Ok(text.clone()),
            Piece::Expression(text) => evaluate(Form::Expression, text),
        };
        let rendered: Result<String, RenderError> = match &self.pieces {
            Some(pieces) => pieces.iter().map(piece).collect(),
            None => evaluate(Form::Template, self.text()),
        };
        if let Some(why) = lock(&first_refusal).take() {
            return Err(why);
        }
        rendered.map(String::into_bytes).map_err(|error| self.describe(&error))
    }

    fn inputs(&self, read: SecretReader, first_refusal: Arc<Mutex<Option<String>>>) -> Inputs {
        let (sources, evaluator) = (self.sources.clone(), self.evaluator.clone());
        let (tried, file) = (Arc::clone(&self.tried), self.name_of(None).to_owned());
        let answer = move |request| match request {
            Request::Template(name) => match sources.get(&name) {
                None if !tried.missing_templates.contains(&name) => Err(format!(
                    "{file}: the choice of an included template must not depend on a secret"
                )),
                source => Ok(source.and_then(|it| text_answer(&it.text))),
            },
            Request::Secret(name) => read(&name).map(|it| text_answer(&it)).map_err(|why| {
                // The name could have been made from the value of another secret.
                let name = name.to_string();
                let is_written = sources.values().any(|it| it.text.contains(&name));
                if is_written || tried.secrets.contains(&name) {
                    return why;
                }
                format!("{file}: a secret whose name depends on another secret can't be read")
            }),
            Request::Fact(name) => evaluator.facts.get(&name),
            Request::Hosts => evaluator.host_list(),
        };
        Arc::new(move |request| {
            answer(request)
                .inspect_err(|why| _ = lock(&first_refusal).get_or_insert_with(|| why.clone()))
        })
    }

    /// The name of the file of an included template, or else of the main one.
    fn name_of(&self, included: Option<&String>) -> &str {
        let included = included.and_then(|name| self.sources.get(name));
        included.or(self.sources.get(MAIN)).map_or("", |source| &source.name)
    }

    fn describe(&self, error: &RenderError) -> String {
        let name = self.name_of(error.template.as_ref());
        let place = match self.pieces {
            Some(_) => name.to_owned(),
            None => format!("{name}:{}", error.line.unwrap_or(1)),
        };
        format!("{place}: the template fails with this host's secrets: {}", error.summary)
    }

    /// The digest covers every input except the values of the secrets.
    fn with_digest(mut self, trials: &[Evaluation]) -> (Self, Digest) {
        self.tried = Arc::new(Tried {
            secrets: trials.iter().flat_map(|it| it.secrets.keys().cloned()).collect(),
            missing_templates: trials.iter().flat_map(|it| it.missing.iter().cloned()).collect(),
        });
        let variables = &self.evaluator.variables;
        let texts = Vec::from_iter(self.sources.values().map(|source| &source.text));
        // A real secret may lead to a branch that the trial didn't take. So a var also counts as
        // used if its name appears anywhere in the text, or in a computed var that does.
        let is_named = |name: &str| {
            trials.iter().any(|trial| trial.usage.vars.contains(name))
                || texts.iter().any(|it| it.contains(name))
        };
        let all = variables.vars.entries().iter();
        let all = all.filter_map(|(name, value)| Some((name.as_text()?, value)));
        let uses_computed = all.clone().any(|(name, it)| is_named(name) && it.has_computed_part());
        let used = all.filter(|(name, _)| uses_computed || is_named(name));
        let vars = BTreeMap::from_iter(used.map(|(name, value)| (name, hashed_form(value))));
        let whole = serde_json::to_vec(&(&texts, &variables.host, &variables.labels, vars));
        // The inputs are hashed twice, so that no plain text can have the same digest.
        let mut parts = vec![Digest::of(&whole.unwrap_or_default())];

        let facts = trials.iter().flat_map(|trial| &trial.facts);
        let facts = Vec::from_iter(facts.map(|name| self.evaluator.facts.get(name)));
        let hosts = trials.iter().any(|it| it.usage.hosts).then(|| self.evaluator.host_list());
        let layer = trials.iter().any(|it| it.usage.layer).then_some(&self.locals.layer);
        let is_ansible = variables.dialect == Dialect::Ansible;
        let (item, pieces) = (&self.locals.item, &self.pieces);
        // A template that uses none of these has to keep the digest that it always had.
        if is_ansible || item.is_some() || pieces.is_some() || hosts.is_some() || !facts.is_empty()
        {
            let more = postcard::to_stdvec(&(is_ansible, item, pieces, hosts, facts, layer));
            parts.push(Digest::of(&more.unwrap_or_default()));
        }
        // The list keeps every Host document in memory for as long as the agent runs.
        if !uses_computed && !texts.iter().any(|it| it.contains("hosts")) {
            self.evaluator.hosts = None;
        }
        (self, Digest::of_all(parts))
    }
}

/// Returns a variable in the form that digests are made from, which must never change.
fn hashed_form(data: &Data) -> Value {
    let number = |text: &str| {
        let decimal = || text.parse().ok().filter(|it: &f64| it.is_finite()).map(Value::from);
        let number = text.parse::<i64>().ok().map(Value::from).or_else(decimal);
        number.filter(|it| it.to_string() == text)
    };
    match data {
        Data::Null | Data::Omit => Value::from(()),
        Data::Text(text) => Value::from(&**text),
        Data::Computed(text) => Value::from_pairs([("computed", &**text)]),
        Data::Bare(text) => (data.as_flag().map(Value::from).or_else(|| number(text)))
            .unwrap_or_else(|| Value::from(&**text)),
        Data::List(items) => items.iter().map(hashed_form).collect(),
        Data::Map(entries) => Value::from_pairs(
            entries.iter().map(|(key, it)| (key.as_text().unwrap_or_default(), hashed_form(it))),
        ),
    }
}
