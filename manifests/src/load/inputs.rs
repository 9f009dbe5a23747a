//! Lists the files that manifests need, for a bundle or a snapshot.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::catalog::Catalog;
use crate::content::{ContentPath, Lookup, Reach, Record, TreeDetails};
use crate::documents::{Document, files};

/// The content paths of the documents that may need other files on a real host than they needed
/// here. Each is listed with the directory that it starts from.
#[derive(Default)]
pub(super) struct UncertainPaths {
    files: Mutex<BTreeSet<(PathBuf, String)>>,
    trees: Mutex<BTreeSet<PathBuf>>,
}

/// An included file is Jinja, whatever its name.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Named,
    Included,
}

/// In a path, this stands for any text.
const ANY: &str = "{{ }}";

impl Catalog {
    /// Returns the files read so far, relative to the directory. A copy of just these files loads
    /// to the same result.
    pub fn inputs(&self) -> BTreeSet<PathBuf> {
        let files = self.files.iter().cloned().chain(self.store.used());
        files.map(|path| self.root.join(path)).collect()
    }

    /// Returns what a copy needs besides the bytes of the inputs. Call it after listing those.
    pub fn tree_details(&self) -> TreeDetails {
        let details = self.store.tree_details().into_iter();
        details.map(|(path, detail)| (self.root.join(path), detail)).collect()
    }

    /// Returns the files that any host needs. Call it after every host has been validated.
    ///
    /// Plain manifests and pools don't list their hosts, and no manifests know the facts of their hosts. So
    /// where a document depends on either, this adds every file that the document could name.
    pub fn inputs_of_any_host(&self) -> BTreeSet<PathBuf> {
        let documents = self.resources.iter().flatten().filter(|_| self.has_unnamed_hosts());
        let written = documents.flat_map(|placed| placed.document.content_paths());
        let written = written.filter(|it| it.contains("{{"));
        let patterns = Vec::from_iter(written.filter_map(|it| files::pattern(Path::new(it))));
        let found = self.store.matching(&patterns, Reach::OneDirectory);
        let found = found.into_iter().map(|it| self.root.join(it));
        self.inputs_of_any_facts().into_iter().chain(found).collect()
    }

    /// Returns the files that the hosts resolved so far would need, whatever their facts became.
    pub fn inputs_of_any_facts(&self) -> BTreeSet<PathBuf> {
        // Reading the encrypted secrets makes them inputs.
        self.encrypted_files();
        let trees = self.uncertain_paths.trees.lock().unwrap_or_else(PoisonError::into_inner);
        trees.iter().filter_map(|it| files::pattern(it)).for_each(|it| self.store.read_trees(&it));
        let uncertain = self.uncertain_paths.files.lock().unwrap_or_else(PoisonError::into_inner);
        let mut seen = BTreeSet::new();
        let mut wanted = Vec::from_iter(uncertain.iter().map(|it| (it.clone(), Role::Named)));
        while let Some(((base, written), role)) = wanted.pop() {
            let patterns = Vec::from_iter(files::pattern(&base.join(written)));
            for path in self.store.matching(&patterns, Reach::AnyDepth) {
                let is_jinja = role == Role::Included || path.extension() == Some("j2".as_ref());
                if seen.insert((base.clone(), path.clone(), is_jinja)) && is_jinja {
                    let includes = self.includes(&base, &path).into_iter();
                    wanted.extend(includes.map(|it| ((base.clone(), it), Role::Included)));
                }
            }
        }
        self.inputs().into_iter().chain(seen.into_iter().map(|it| self.root.join(it.1))).collect()
    }

    /// Notes the content paths of documents whose result `record` shows to be uncertain.
    pub(super) fn note_uncertain_paths<'a>(
        &self,
        record: &Record,
        documents: impl Iterator<Item = &'a Document>,
    ) {
        let is_uncertain = |lookup: &Lookup| match lookup {
            Lookup::Fact(..) => true,
            Lookup::WholeHost => self.has_unnamed_hosts(),
            Lookup::Label(..) | Lookup::Var(..) => false,
        };
        if !record.lookups.iter().any(is_uncertain) {
            return;
        }
        for document in documents {
            if let Some(tree) = document.tree_path() {
                let mut all =
                    self.uncertain_paths.trees.lock().unwrap_or_else(PoisonError::into_inner);
                all.insert(document.base.join(tree));
            }
            // Without facts, the placeholders of a plain document are covered by their pattern.
            let is_covered = |path: &str| {
                document.dynamic.is_none()
                    && path.contains("{{")
                    && !record.lookups.iter().any(|it| matches!(it, Lookup::Fact(..)))
            };
            let paths = document.content_paths().filter(|path| !is_covered(path));
            // If `desired` is one expression, it could name any file.
            let is_opaque = !document.reference.kind.content_paths().is_empty()
                && document.desired.as_ref().is_some_and(|it| it.text().is_some());
            for path in paths.chain(is_opaque.then_some(ANY)) {
                let mut all =
                    self.uncertain_paths.files.lock().unwrap_or_else(PoisonError::into_inner);
                all.insert((document.base.to_path_buf(), path.into()));
            }
        }
    }

    /// Returns the paths, relative to `base`, that a template could include on some branch.
    fn includes(&self, base: &Path, template: &Path) -> Vec<String> {
        let read = |written| self.store.template(ContentPath { base: Path::new(""), written }).ok();
        let Some(source) = template.to_str().and_then(read) else { return Vec::new() };
        let beside =
            template.strip_prefix(base).ok().and_then(Path::parent).unwrap_or(Path::new(""));
        let mut paths = Vec::new();
        for tag in source.text.split("{%").skip(1).filter_map(|rest| rest.split("%}").next()) {
            let tag = tag.trim_start_matches(['-', '+']).trim_start();
            let keywords = ["include", "import", "from", "extends"];
            let Some(argument) = keywords.iter().find_map(|it| tag.strip_prefix(it)) else {
                continue;
            };
            let quoted = argument.split(['"', '\'']).skip(1).step_by(2);
            let mut names = Vec::from_iter(quoted.map(String::from));
            // A name that is put together at run time could be that of any template, or of any
            // file whose name holds one of the parts.
            if names.is_empty() || argument.contains(['~', '+', '%', '(']) {
                let around = |part: &String| format!("{ANY}{}{ANY}", part.replace("%s", ANY));
                names = names.iter().filter(|part| part.len() > 1).map(around).collect();
                names.push(format!("{ANY}.j2"));
            }
            for name in names {
                paths.extend(beside.join(&name).to_str().map(String::from));
                paths.push(name);
            }
        }
        paths
    }
}
