//! The facts that are assumed of a host when its manifests are checked on another machine.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use super::{FactFile, NAMES, lock, samples};
use crate::diagnostic::{Diagnostic, quoted, suggest};
use crate::yaml::{Data, Node, Shape};

/// The names of the facts for which some host had only a sample.
#[derive(Clone, Debug, Default)]
pub(crate) struct SampleLog(Arc<Mutex<BTreeSet<&'static str>>>);

impl SampleLog {
    pub(crate) fn names(&self) -> Vec<&'static str> {
        lock(&self.0).iter().copied().collect()
    }
}

#[derive(Debug)]
pub(crate) struct Assumptions {
    pub(crate) host: String,
    pub(crate) file: Option<FactFile>,
    /// The merged `facts` of the Host and its Layers.
    pub(crate) declared: Data,
    /// The Host's `expect`. A pass fails on a host that differs, so these are as good as real.
    pub(crate) expected: Data,
    pub(crate) samples_used: SampleLog,
}

impl Assumptions {
    pub(super) fn get(&self, name: &'static str) -> Data {
        if let Some(known) = self.known(name) {
            return if samples::is_text(name) { as_text(known) } else { known.clone() };
        }
        let known = |name: &str| self.known(name)?.as_text();
        samples::implied(name, &known).map(Data::text).unwrap_or_else(|| {
            lock(&self.samples_used.0).insert(name);
            samples::sample(name, &self.host, &known)
        })
    }

    fn known(&self, name: &str) -> Option<&Data> {
        let from_file = self.file.as_ref().and_then(|file| file.0.get(name));
        let expected = || self.expected.get(name).filter(|it| **it != Data::Null);
        from_file.or_else(|| self.declared.get(name)).or_else(expected)
    }
}

/// A real host's `version` is text, so `version: 12` must be text too.
fn as_text(value: &Data) -> Data {
    match value {
        Data::Bare(text) => Data::Text(text.clone()),
        Data::Map(entries) => {
            Data::Map(entries.iter().map(|(k, it)| (as_text(k), as_text(it))).collect())
        }
        other => other.clone(),
    }
}

/// Returns the `facts` of a Host or a Layer.
pub(crate) fn declared_in(document: &Node, errors: &mut Vec<Diagnostic>) -> Option<Node> {
    let facts = document.get("facts").filter(|facts| !facts.is_null())?;
    if !matches!(facts.shape, Shape::Map(_)) {
        let message =
            format!("`facts` must be a map of keys and values, but this is {}", facts.describe());
        errors.push(facts.span.error(message).with_help("write each as in `family: redhat`"));
        return None;
    }
    for entry in facts.entries().iter().filter(|entry| !NAMES.contains(&&*entry.key)) {
        let error = entry.key_span.error(format!("{} is not a fact", quoted(&entry.key)));
        errors.push(error.with_help(suggest(&entry.key, NAMES)));
    }
    Some(facts.clone())
}
