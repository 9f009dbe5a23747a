//! Renders a template when its host is resolved, and again on the host if it uses secrets.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use minijinja::Value;

use super::context::{Inputs, Request, SecretReader, Variables};
use super::engine::{MAIN, RenderError};
use super::renderer::Renderer;
use crate::diagnostic::{Diagnostic, Source, Span};
use crate::limits::Cost;
use crate::values::{Digest, SecretName};

type Sources = BTreeMap<String, Arc<Source>>;

/// A template with everything that it needs to render, except the secrets.
#[derive(Debug)]
pub(crate) struct Template {
    /// The main template and the templates that it includes, by the names used to include them.
    sources: Sources,
    variables: Arc<Variables>,
    renderer: Arc<Renderer>,
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Template {
    /// Renders with the host's real secrets. The error gives a place, and never quotes a value.
    pub(crate) fn render(&self, read: SecretReader) -> Result<Vec<u8>, String> {
        // An unreadable secret fails the render, even if the template has a `default` for it.
        let first_unreadable = Arc::new(Mutex::new(None));
        let (sources, unreadable) = (self.sources.clone(), Arc::clone(&first_unreadable));
        let inputs: Inputs = Arc::new(move |request| match request {
            Request::Template(name) => Ok(sources.get(&name).map(|source| source.text.clone())),
            Request::Secret(name) => read(&name).map(Some).inspect_err(|why| {
                lock(&unreadable).get_or_insert_with(|| why.clone());
            }),
        });
        let (outcome, output) = self.renderer.render(self.text(), &self.variables, &inputs);
        if let Some(why) = lock(&first_unreadable).take() {
            return Err(why);
        }
        let Some(fault) = outcome.fault else { return Ok(output) };
        Err(format!(
            "{}:{}: the template fails with this host's secrets: {}",
            self.source_of(&fault).or(self.sources.get(MAIN)).map_or("", |source| &source.name),
            fault.line.unwrap_or(1),
            fault.summary
        ))
    }

    pub(crate) fn text(&self) -> &str {
        self.sources.get(MAIN).map_or("", |source| &source.text)
    }

    fn source_of(&self, fault: &RenderError) -> Option<&Arc<Source>> {
        self.sources.get(fault.template.as_ref()?)
    }

    fn digest(&self, used_vars: &BTreeSet<String>) -> Digest {
        let Variables { host, labels, vars } = &*self.variables;
        let texts = Vec::from_iter(self.sources.values().map(|source| &source.text));
        // A real secret may lead to a branch that the trial didn't take. So a var also counts as
        // used if its name appears anywhere in the text.
        let is_used = |name: &Value| {
            name.as_str().is_some_and(|name| {
                used_vars.contains(name) || texts.iter().any(|it| it.contains(name))
            })
        };
        let names = vars.try_iter().into_iter().flatten().filter(is_used);
        let vars =
            BTreeMap::from_iter(names.map(|name| (name.to_string(), vars.get_item(&name).ok())));
        let whole = serde_json::to_vec(&(&texts, host, labels, vars)).unwrap_or_default();
        // The inputs are hashed twice, so that no plain text can have the same digest.
        Digest::of_all([Digest::of(&whole)])
    }
}

pub(crate) enum Output {
    Finished(Vec<u8>),
    /// The template uses secrets, so the host has to render it again.
    Deferred {
        digest: Digest,
        secrets: Vec<SecretName>,
        template: Template,
    },
}

/// Returns the output and the names of the vars that were used. Adds the work done to `cost`.
/// `find_include` reads a template that the main template includes.
pub(crate) fn render_for_host(
    renderer: &Arc<Renderer>,
    main: &Arc<Source>,
    find_include: impl Fn(&str) -> Result<Option<Arc<Source>>, String> + Send + Sync + 'static,
    variables: &Arc<Variables>,
    cost: &mut Cost,
) -> Result<(Output, BTreeSet<String>), Diagnostic> {
    let sources = Sources::from([(MAIN.into(), Arc::clone(main))]);
    let requested = Arc::new(Mutex::new((sources, BTreeMap::new())));
    let record = Arc::clone(&requested);
    let inputs: Inputs = Arc::new(move |request| {
        let (sources, secrets) = &mut *lock(&record);
        match request {
            Request::Template(name) => {
                let Some(source) = find_include(&name)? else { return Ok(None) };
                Ok(Some(sources.entry(name).or_insert(source).text.clone()))
            }
            Request::Secret(name) => {
                secrets.insert(name.to_string(), name);
                Ok(Some("1".into()))
            }
        }
    });
    let renderer = Arc::clone(renderer);
    let (outcome, output) = renderer.render(&main.text, variables, &inputs);
    let (sources, secrets) = std::mem::take(&mut *lock(&requested));
    let template = Template { sources, variables: Arc::clone(variables), renderer };
    *cost += Cost {
        generated_bytes: output.len(),
        template_steps: outcome.steps,
        template_time: outcome.processor_time,
        was_cut_short: outcome.fault.as_ref().is_some_and(|fault| fault.is_over_a_limit),
        ..Cost::default()
    };

    if let Some(fault) = outcome.fault {
        let span = match template.source_of(&fault).zip(fault.range) {
            Some((source, range)) => Span::new(source, range.start, range.len()),
            None => Span::new(main, 0, 0),
        };
        return Err(span.error(fault.message).with_help(fault.help));
    }
    let used_vars = BTreeSet::from_iter(outcome.used_vars);
    if secrets.is_empty() {
        return Ok((Output::Finished(output), used_vars));
    }
    let (digest, secrets) = (template.digest(&used_vars), secrets.into_values().collect());
    Ok((Output::Deferred { digest, secrets, template }, used_vars))
}
