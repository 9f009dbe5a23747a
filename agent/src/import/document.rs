//! An imported resource as YAML.

use std::collections::{BTreeMap, BTreeSet};

use datum_manifests::{Kind, Resource, Target, Value};
use datum_providers::Failure;
use datum_providers::import::Draft;
use serde::ser::{Serialize, SerializeMap, Serializer};

use super::Item;

pub(super) struct Document {
    pub(super) reference: String,
    kind: Kind,
    name: String,
    target: Target,
    pub(super) edges: BTreeMap<&'static str, Vec<String>>,
    /// A resource that is declared absent has no draft.
    pub(super) draft: Option<Draft>,
}

impl Document {
    /// Chooses a name that is not in `taken`, and adds the new reference to `taken`.
    pub(super) fn new(
        probe: &Resource,
        draft: Option<Draft>,
        taken: &mut BTreeSet<String>,
    ) -> Self {
        let (kind, plain) = (probe.reference.kind(), probe.reference.name());
        let mut names = (1..).map(|n| if n == 1 { plain.into() } else { format!("{plain}-{n}") });
        let name = names.find(|name| taken.insert(format!("{kind}[{name}]"))).unwrap_or_default();
        Self {
            reference: format!("{kind}[{name}]"),
            kind,
            name,
            target: probe.target.clone(),
            edges: BTreeMap::new(),
            draft,
        }
    }

    pub(super) fn item(&self) -> Item {
        let notes = self
            .draft
            .as_ref()
            .map_or_else(|| vec!["declared absent".into()], |it| it.notes.clone());
        Item { reference: Some(self.reference.clone()), target: self.target.name().into(), notes }
    }

    fn desired(&self) -> Desired {
        let own_name = match &self.target {
            // A Block's target is more than its path, and a Block is never imported.
            Target::Block(_) => None,
            target => self.kind.target_field().filter(|_| target.name() != self.name),
        };
        let mut fields = Vec::from_iter(own_name.map(|field| (field, Value::text(&self.target))));
        match &self.draft {
            None => fields.push(("state", Value::text("absent"))),
            Some(draft) => {
                fields.extend(draft.fields.iter().cloned());
                fields.extend(draft.content.as_ref().map(|it| (it.field, Value::text(&it.path))));
            }
        }
        // A value from the host is literal text, even where it looks like a placeholder.
        let literal = |text: &String| text.replace("{{", "{{ \"{{\" }}");
        for (_, value) in &mut fields {
            match value {
                Value::Text(text) => *text = literal(text),
                Value::Set(all) => *all = all.iter().map(literal).collect(),
                _ => {}
            }
        }
        Desired(fields)
    }
}

/// The fields of `desired`, in the order in which people write them.
struct Desired(Vec<(&'static str, Value)>);

impl Serialize for Desired {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.collect_map(self.0.iter().map(|(field, value)| (field, value)))
    }
}

impl Serialize for Document {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        let mut map = output.serialize_map(None)?;
        map.serialize_entry("datum", "v1alpha1")?;
        map.serialize_entry("type", &self.kind.to_string())?;
        map.serialize_entry("name", &self.name)?;
        self.edges.iter().try_for_each(|(key, edges)| map.serialize_entry(key, edges))?;
        map.serialize_entry("desired", &self.desired())?;
        map.end()
    }
}

pub(super) fn text(documents: &[Document]) -> Result<String, Failure> {
    let each: Result<Vec<_>, _> = documents.iter().map(datum_manifests::to_yaml).collect();
    each.map(|each| each.join("---\n")).map_err(Failure::new)
}
