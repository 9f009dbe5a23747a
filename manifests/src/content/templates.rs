//! Makes content from a Jinja template in the library.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::Content;
use super::library::{Library, Named};
use super::placeholders::Scope;
use crate::diagnostic::{Diagnostic, Source};
use crate::jinja::{self, Output};
use crate::limits::Cost;

/// Renders `main`, which was read from `named`. The scope records the cost and the vars used.
pub(crate) fn render_jinja(
    library: &Arc<Library>,
    named: Named<'_>,
    main: &Arc<Source>,
    scope: &Scope<'_>,
) -> Result<Content, Diagnostic> {
    let directories =
        [named.base.join(Path::new(named.written).with_file_name("")), named.base.into()];
    let files = Arc::clone(library);
    let find = move |name: &str| find_include(&files, &directories, name);
    let (variables, mut cost) = (scope.jinja_variables(), Cost::default());
    let rendered = jinja::render_for_host(&library.renderer, main, find, variables, &mut cost);
    scope.charge(cost);
    let (output, used_vars) = rendered?;
    scope.note_vars(used_vars);
    Ok(match output {
        Output::Finished(bytes) => Content::bytes(bytes),
        Output::Deferred { digest, secrets, template } => {
            Content::deferred(digest, secrets, template)
        }
    })
}

/// Looks for an included template beside the main template, and then where content paths start.
fn find_include(
    library: &Library,
    directories: &[PathBuf; 2],
    written: &str,
) -> Result<Option<Arc<Source>>, String> {
    let exists = |base: &&PathBuf| library.locate(&base.join(written)).is_ok();
    let source =
        directories.iter().find(exists).map(|base| library.template(Named { base, written }));
    source.transpose().map_err(|invalid| invalid.into_parts().0)
}
