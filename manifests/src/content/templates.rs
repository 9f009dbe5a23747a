//! Makes content from a Jinja template in the library.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Content;
use super::placeholders::Scope;
use super::store::{ContentPath, ContentStore};
use crate::diagnostic::{Diagnostic, Source};
use crate::jinja::{self, Output};
use crate::limits::Cost;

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
    let (variables, mut cost) = (scope.jinja_variables(), Cost::default());
    let rendered = jinja::render_for_host(&store.renderer, main, find, variables, &mut cost);
    scope.charge(cost);
    let (output, used_vars) = rendered?;
    scope.record_vars(used_vars);
    Ok(match output {
        Output::Finished(bytes) => Content::bytes(bytes),
        Output::Deferred { digest, secrets, template } => {
            Content::deferred(digest, secrets, template)
        }
    })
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
