//! Makes content from a Jinja template in the library.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Content;
use super::scope::Scope;
use super::store::{ContentPath, ContentStore};
use crate::diagnostic::{Diagnostic, Source, Span};
use crate::jinja::Template;

/// Renders `main`, which was read from `content_path`. The scope records the cost and the vars used.
pub(crate) fn render_jinja(
    store: &Arc<ContentStore>,
    content_path: ContentPath<'_>,
    main: &Arc<Source>,
    scope: &Scope<'_>,
) -> Result<Content, Diagnostic> {
    let directories = [
        content_path.base.join(Path::new(content_path.written).with_file_name("")),
        content_path.base.into(),
    ];
    let files = Arc::clone(store);
    let find = move |name: &str| find_include(&files, &directories, name);
    let (evaluator, locals) = (scope.context.evaluator(), scope.locals().clone());
    let mut evaluation = evaluator.template(main, &locals, find);
    scope.charge(evaluation.cost);
    scope.record_usage(&evaluation);
    let output = evaluation.take_result().map_err(|error| {
        let span = evaluation.span_of(&error).unwrap_or_else(|| Span::new(main, 0, 0));
        scope.describe(error).at(&span)
    })?;
    for name in &evaluation.usage.hidden_vars {
        scope.add_note(hidden_variable(main, name));
    }
    if evaluation.secrets.is_empty() {
        return Ok(Content::bytes(output.as_text().unwrap_or_default().into()));
    }
    let secrets = evaluation.secrets.values().cloned().collect();
    let (template, digest) = Template::of_jinja(evaluator, locals, evaluation);
    Ok(Content::deferred(digest, secrets, template))
}

fn hidden_variable(template: &Arc<Source>, name: &str) -> Diagnostic {
    let message = format!("in this template, `{name}` does not refer to your variable `{name}`");
    let help = match name {
        "host" | "hosts" | "labels" | "vars" | "facts" | "secrets" | "item" => {
            format!("datum's own `{name}` takes precedence; write `vars.{name}` for your variable")
        }
        _ => {
            format!("write `vars.{name}`, or set `jinja: ansible` to let templates see bare names")
        }
    };
    Span::new(template, 0, 0).find(name).error(message).with_help(help).into_note()
}

/// Looks for an included template beside the main template, and then where content paths start.
fn find_include(
    store: &ContentStore,
    directories: &[PathBuf; 2],
    written: &str,
) -> Result<Option<Arc<Source>>, String> {
    let exists = |base: &&PathBuf| store.locate(&base.join(written)).is_ok();
    let source =
        directories.iter().find(exists).map(|base| store.template(ContentPath { base, written }));
    source.transpose().map_err(|invalid| invalid.into_parts().0)
}
