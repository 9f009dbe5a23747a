//! Reads settings files, with the same kind of errors as manifests have.

use std::path::Path;

use serde::de::DeserializeOwned;

use crate::diagnostic::{Diagnostic, Diagnostics, Span};
use crate::yaml::{self, Node, ScalarType, Shape};

/// One YAML document, in which a key without a value means its default.
#[derive(Debug)]
pub struct SettingsFile(Node);

impl SettingsFile {
    pub fn open(path: &Path) -> Result<Self, Diagnostics> {
        let source = yaml::read_source(path, path.display().to_string())?;
        let mut errors = Vec::new();
        let mut documents = yaml::parse(&source, &mut errors).0.into_iter();
        let empty = || Node { span: Span::new(&source, 0, 0), shape: Shape::Map(Vec::new()) };
        let mut root = documents.next().unwrap_or_else(empty);
        errors.extend(documents.next().map(|second| {
            second.span.error("settings are one YAML document").with_help("remove the `---` above")
        }));
        unset_nulls(&mut root);
        if errors.is_empty() { Ok(Self(root)) } else { Err(Diagnostics::new(errors)) }
    }

    pub fn read<T: DeserializeOwned>(&self) -> Result<T, Diagnostics> {
        let mut errors = Vec::new();
        yaml::read_fields(&self.0, &[], &mut errors).ok_or_else(|| Diagnostics::new(errors))
    }

    /// Returns an error that names the file but quotes none of its lines.
    pub fn error_unquoted(&self, message: &str, help: &str) -> Diagnostic {
        Diagnostic::in_file(self.0.span.position().file, message).with_help(help)
    }

    /// Returns an error at a dotted key, such as `source.path`, or at the deepest part of it that
    /// exists.
    pub fn error(&self, key: &str, message: &str, help: &str) -> Diagnostic {
        let node = key.split('.').fold(&self.0, |node, part| node.get(part).unwrap_or(node));
        node.span.error(message).with_help(help)
    }
}

fn unset_nulls(node: &mut Node) {
    match &mut node.shape {
        Shape::Scalar(_, scalar_type @ ScalarType::Null) => *scalar_type = ScalarType::Unset,
        Shape::Map(entries) => entries.iter_mut().for_each(|entry| unset_nulls(&mut entry.value)),
        _ => {}
    }
}
