//! Hands templates and expressions to the renderer, and answers their requests.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::job::{
    Answer, Form, Inputs, Job, MAIN, RenderError, RenderErrorKind, Request, Usage, Variables,
};
use super::renderer::Renderer;
use crate::diagnostic::{Diagnostic, Source, Span, quoted};
use crate::facts::HostFacts;
use crate::fleet::HostList;
use crate::limits::Cost;
use crate::values::SecretName;
use crate::yaml::{Data, SmallString};

/// The main template and the templates that it includes, by the names used to include them.
pub(super) type Sources = BTreeMap<String, Arc<Source>>;

type FindInclude = Arc<dyn Fn(&str) -> Result<Option<Arc<Source>>, String> + Send + Sync>;

/// This passes for a number, a word and a path.
const STAND_IN: &str = "1";
/// This is [`STAND_IN`] for a template that gives a secret to `b64decode`.
const ENCODED_STAND_IN: &str = "MQ==";

/// Evaluates Jinja for one host.
#[derive(Clone)]
pub(crate) struct Evaluator {
    pub(crate) renderer: Arc<Renderer>,
    pub(crate) variables: Arc<Variables>,
    pub(crate) facts: Arc<HostFacts>,
    /// Plain manifests have no list of hosts.
    pub(crate) hosts: Option<Arc<HostList>>,
}

impl fmt::Debug for Evaluator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the evaluator of {}", self.variables.host)
    }
}

/// The names that belong to one document.
#[derive(Clone, Debug, Default)]
pub(crate) struct Locals {
    pub(crate) layer: SmallString,
    pub(crate) item: Option<Arc<Data>>,
}

/// The results of a job, and everything that they depend on.
#[derive(Default)]
pub(crate) struct Evaluation {
    /// There is one result for each of the first items, and at least one.
    pub(crate) results: Vec<Result<Data, RenderError>>,
    pub(crate) usage: Usage,
    pub(crate) facts: BTreeSet<String>,
    /// The job was given a dummy value for each of these.
    pub(crate) secrets: BTreeMap<String, SecretName>,
    pub(crate) cost: Cost,
    pub(super) sources: Sources,
    /// The templates that the job asked for, and that don't exist.
    pub(super) missing: BTreeSet<String>,
}

pub(super) fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Evaluator {
    /// Evaluates the text between `{{` and `}}` for each item. An item of `None` is undefined.
    pub(crate) fn expression(
        &self,
        text: &str,
        layer: &str,
        items: Vec<Option<Arc<Data>>>,
    ) -> Evaluation {
        let job = || Job {
            form: Form::Expression,
            text: text.into(),
            layer: layer.into(),
            items: items.clone(),
        };
        self.run(job, |_| Ok(None))
    }

    /// Renders a template. `find_include` reads a template that the main template includes.
    pub(crate) fn template(
        &self,
        main: &Arc<Source>,
        locals: &Locals,
        find_include: impl Fn(&str) -> Result<Option<Arc<Source>>, String> + Send + Sync + 'static,
    ) -> Evaluation {
        let mut evaluation = self.run(|| locals.job(Form::Template, &main.text), find_include);
        evaluation.sources.insert(MAIN.into(), Arc::clone(main));
        evaluation
    }

    /// Runs a job with a stand-in for each secret.
    fn run(
        &self,
        job: impl Fn() -> Job,
        find_include: impl Fn(&str) -> Result<Option<Arc<Source>>, String> + Send + Sync + 'static,
    ) -> Evaluation {
        let find_include: FindInclude = Arc::new(find_include);
        let fails = |it: &Evaluation| it.results.iter().any(Result::is_err);
        let mut first = self.run_with(job(), STAND_IN, Arc::clone(&find_include));
        if first.secrets.is_empty() || first.cost.was_cut_short || !fails(&first) {
            return first;
        }
        let second = self.run_with(job(), ENCODED_STAND_IN, find_include);
        if !fails(&second) {
            return second;
        }
        for error in first.results.iter_mut().filter_map(|it| it.as_mut().err()) {
            error.help += "\nwhile manifests load, every secret is the text `1`; if the error \
                comes from splitting a secret, store each part as its own secret";
        }
        first
    }

    fn run_with(&self, job: Job, stand_in: &'static str, find_include: FindInclude) -> Evaluation {
        let requested = Arc::new(Mutex::new(Evaluation::default()));
        let (record, evaluator) = (Arc::clone(&requested), self.clone());
        let inputs: Inputs = Arc::new(move |request| match request {
            Request::Template(name) => {
                let Some(source) = find_include(&name)? else {
                    lock(&record).missing.insert(name);
                    return Ok(None);
                };
                Ok(text_answer(&lock(&record).sources.entry(name).or_insert(source).text))
            }
            Request::Secret(name) => {
                lock(&record).secrets.insert(name.to_string(), name);
                Ok(text_answer(stand_in))
            }
            Request::Fact(name) => {
                lock(&record).facts.insert(name.clone());
                evaluator.facts.get(&name)
            }
            Request::Hosts => evaluator.host_list(),
        });
        let outcome = self.renderer.run(job, &self.variables, &inputs);
        let is_stopped = |error: &RenderError| error.kind == RenderErrorKind::OverALimit;
        let cost = Cost {
            generated_bytes: outcome.results.iter().flatten().map(Data::size_in_memory).sum(),
            template_steps: outcome.steps,
            template_time: outcome.processor_time,
            was_cut_short: outcome.results.iter().any(|it| it.as_ref().is_err_and(is_stopped)),
            ..Cost::default()
        };
        let requested = std::mem::take(&mut *lock(&requested));
        Evaluation { results: outcome.results, usage: outcome.usage, cost, ..requested }
    }

    pub(super) fn host_list(&self) -> Answer {
        self.hosts.as_ref().map(|hosts| hosts.get()).transpose()
    }
}

pub(super) fn text_answer(text: &str) -> Option<Arc<Data>> {
    Some(Arc::new(Data::text(text)))
}

impl Locals {
    /// Adds the item to an error, if there is an item. A map goes by its `name` or its `key`.
    pub(crate) fn name_item(&self, error: Diagnostic) -> Diagnostic {
        let Some(item) = &self.item else { return error };
        let name = item.get("name").or(item.get("key")).filter(|name| name.as_text().is_some());
        error.with_context(&format!("for the item {}", quoted(&name.unwrap_or(item).one_line())))
    }

    pub(super) fn job(&self, form: Form, text: &str) -> Job {
        let (layer, items) = (self.layer.to_string(), vec![self.item.clone()]);
        Job { form, text: text.into(), layer, items }
    }
}

impl Evaluation {
    /// Takes the result of a job that had one item.
    pub(crate) fn take_result(&mut self) -> Result<Data, RenderError> {
        self.results.pop().unwrap_or(Ok(Data::Null))
    }

    /// Returns the place of an error in one of the job's templates, if it has one.
    pub(crate) fn span_of(&self, error: &RenderError) -> Option<Span> {
        let (source, range) = (self.sources.get(error.template.as_ref()?)?, error.range.as_ref()?);
        Some(Span::new(source, range.start, range.len()))
    }
}
