//! Templates named `*.j2`.
//!
//! One is rendered as its host is resolved. If it asks for a secret, that is only a trial with a
//! stand-in, and the host renders it again with the real ones at each pass.

mod context;
mod filters;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, UndefinedBehavior, Value};

pub use self::context::SecretReader;
use self::context::{Asked, Secrets, Vars, value_of};
use crate::content::Content;
use crate::diagnostic::{Diagnostic, Source, Span};
use crate::fleet::Host;
use crate::library::{Library, Named};
use crate::values::Digest;

/// Each unit is a step or 64 bytes, so this bounds both time and memory, alike on every machine.
const FUEL: u64 = 2_000_000;
const LARGEST_OUTPUT: usize = 16 << 20;
/// Well within a thread's stack.
const DEEPEST: usize = 100;

type Sources = BTreeMap<String, Arc<Source>>;
type Loader = Box<dyn Fn(&str) -> Result<Option<Arc<Source>>, Error> + Send + Sync>;

/// A template with all that it takes but secrets.
#[derive(Debug)]
pub(crate) struct Template {
    main: String,
    sources: Sources,
    host: String,
    labels: Value,
    vars: Value,
}

struct Bounded(Vec<u8>);

impl io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > LARGEST_OUTPUT {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn secrets(read: SecretReader) -> Arc<Secrets> {
    Arc::new(Secrets { read, asked: Asked::default(), fault: Mutex::default() })
}

impl Template {
    fn run(
        &self,
        load: Loader,
        secrets: &Arc<Secrets>,
        vars: &Arc<Asked>,
    ) -> Result<Vec<u8>, Error> {
        let mut environment = Environment::new();
        environment.set_syntax(
            SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build()?,
        );
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment
            .set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.set_fuel(Some(FUEL));
        environment.set_recursion_limit(DEEPEST);
        environment.set_debug(true);
        environment.set_loader(move |name| Ok(load(name)?.map(|source| source.text.clone())));
        filters::add_to(&mut environment);
        // As globals, imported macros have them too.
        environment.add_global("host", &self.host);
        environment.add_global("labels", &self.labels);
        environment
            .add_global("vars", Value::from_object(Vars(self.vars.clone(), Arc::clone(vars))));
        environment.add_global("secrets", Value::from_dyn_object(Arc::clone(secrets)));
        let mut output = Bounded(Vec::new());
        environment.get_template(&self.main)?.render_captured_to((), &mut output)?;
        Ok(output.0)
    }

    /// On the host. The error says where, and nothing that could quote a secret.
    pub(crate) fn render(&self, read: SecretReader) -> Result<Vec<u8>, String> {
        let (sources, secrets) = (self.sources.clone(), secrets(read));
        let output = self.run(
            Box::new(move |name| Ok(sources.get(name).cloned())),
            &secrets,
            &Arc::default(),
        );
        if let Some(fault) = secrets.fault.lock().unwrap_or_else(PoisonError::into_inner).take() {
            return Err(fault);
        }
        output.map_err(|error| {
            let file = error
                .name()
                .and_then(|name| self.sources.get(name))
                .map_or(&self.main, |it| &it.name);
            format!(
                "{file}:{}: the template fails with this host's secrets: {}",
                error.line().unwrap_or(1),
                error.kind()
            )
        })
    }

    pub(crate) fn text(&self) -> &str {
        self.sources.get(&self.main).map_or("", |source| &source.text)
    }

    fn digest(&self, used_vars: &BTreeSet<String>) -> Digest {
        let texts = Vec::from_iter(self.sources.values().map(|source| &source.text));
        // Which branch a secret takes isn't known here, so a name that is merely there counts too.
        let is_used = |name: &Value| {
            name.as_str().is_some_and(|name| {
                used_vars.contains(name) || texts.iter().any(|it| it.contains(name))
            })
        };
        let names = self.vars.try_iter().into_iter().flatten().filter(is_used);
        let vars = BTreeMap::from_iter(
            names.map(|name| (name.to_string(), self.vars.get_item(&name).ok())),
        );
        let whole =
            serde_json::to_vec(&(&texts, &self.host, &self.labels, vars)).unwrap_or_default();
        // A digest of a digest, so that no plain text has the same.
        Digest::of_all([Digest::of(&whole)])
    }

    fn explain(&self, error: &Error, fallback: &Span) -> Diagnostic {
        // A fault in an included template comes wrapped in its includer's.
        let mut error = error;
        while let Some(cause) = std::error::Error::source(error).and_then(|it| it.downcast_ref()) {
            error = cause;
        }
        let source = error.name().and_then(|name| self.sources.get(name));
        let span = source
            .zip(error.range())
            .map(|(source, range)| Span::new(source, range.start, range.len()));
        let (message, help) = match (error.kind(), error.detail()) {
            (ErrorKind::OutOfFuel, _) => (
                "this template is over the limit of 2 million steps".into(),
                "look for a loop that is too long",
            ),
            (ErrorKind::WriteFailure, _) => (
                "this template's output is over the limit of 16 MiB".into(),
                "look for a loop that is too long, or use `source`",
            ),
            (ErrorKind::UndefinedError, detail) => (
                detail.unwrap_or("this is not defined").into(),
                "a template has `host`, `labels.NAME`, `vars.NAME` and `secrets.NAME`; write `vars['a-b']` for a name with `-`, and use `default(...)` for what may be unset",
            ),
            (ErrorKind::UnknownFilter, detail) => (
                detail.unwrap_or("unknown filter").into(),
                "the filters are MiniJinja's, with to_json, to_nice_yaml, quote and comment",
            ),
            (kind, detail) => (
                detail.map_or(kind.to_string(), |it| format!("{kind}: {it}")),
                "a template named *.j2 is Jinja; `{% raw %}` keeps text as it is",
            ),
        };
        span.as_ref().unwrap_or(fallback).error(message).with_help(help)
    }
}

/// A name is looked for beside the main template, and then where content paths start.
fn find(
    library: &Library,
    folders: &[PathBuf; 2],
    written: &str,
) -> Result<Option<Arc<Source>>, Error> {
    let exists = |base: &&PathBuf| library.locate(&base.join(written)).is_ok();
    let source = folders.iter().find(exists).map(|base| library.template(Named { base, written }));
    source
        .transpose()
        .map_err(|invalid| Error::new(ErrorKind::InvalidOperation, invalid.into_parts().0))
}

/// Gives the content, and the names of the vars that it used.
pub(crate) fn resolve(
    library: &Arc<Library>,
    named: Named<'_>,
    main: Arc<Source>,
    host: &Host,
) -> Result<(Content, BTreeSet<String>), Diagnostic> {
    let start = Span::new(&main, 0, 0);
    let mut template = Template {
        // No `include` can ask for this name.
        main: "\0".into(),
        sources: Sources::new(),
        host: host.name.clone(),
        labels: Value::from_pairs(&host.labels),
        vars: host.vars.as_ref().map_or_else(|| Value::from_pairs::<_, &str, &str>([]), value_of),
    };
    let loaded = Arc::new(Mutex::new(Sources::from([(template.main.clone(), main)])));
    let folders = [named.base.join(Path::new(named.written).with_file_name("")), named.base.into()];
    let (library, known) = (Arc::clone(library), Arc::clone(&loaded));
    let load = move |name: &str| {
        let mut known = known.lock().unwrap_or_else(PoisonError::into_inner);
        if !known.contains_key(name) {
            known.extend(find(&library, &folders, name)?.map(|source| (name.into(), source)));
        }
        Ok(known.get(name).cloned())
    };
    let (secrets, vars) = (secrets(Arc::new(|_| Ok("1".into()))), Arc::default());
    let output = template.run(Box::new(load), &secrets, &vars);
    template.sources = std::mem::take(&mut *loaded.lock().unwrap_or_else(PoisonError::into_inner));

    let (names, vars) = (secrets.asked.names(), vars.names());
    let content = match output {
        Ok(bytes) if names.is_empty() => Content::bytes(bytes),
        Err(error) => return Err(template.explain(&error, &start)),
        Ok(_) => {
            let names = names.iter().filter_map(|name| name.parse().ok()).collect();
            Content::deferred(template.digest(&vars), names, template)
        }
    };
    Ok((content, vars))
}
