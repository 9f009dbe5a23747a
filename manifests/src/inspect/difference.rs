//! Says how two declarations of a resource differ, without giving away what is sensitive.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value as Json, json};

use crate::content::{Content, TreeEntry};
use crate::load::Manifest;
use crate::types::Desired;
use crate::values::Digest;

/// One field that differs. `None` means that the field is not declared on that side.
#[derive(Debug)]
pub enum Difference {
    Value {
        field: String,
        from: Option<Json>,
        to: Option<Json>,
    },
    Content {
        field: String,
        from: Option<Content>,
        to: Option<Content>,
    },
    /// The field is sensitive on at least one side.
    Hidden {
        field: String,
    },
}

/// The fields of a resource. The flag in the key tells `desired` from the keys beside it, because an
/// extension's field may have any name.
#[derive(Default)]
pub(super) struct Description(BTreeMap<(bool, String), Field>);

enum Field {
    /// What a reader sees, and the value that it stands for if that is another.
    Value(Json, Option<Json>),
    Content(Content),
    Hidden(Digest),
}

impl Description {
    pub(super) fn of(manifest: &Manifest, position: usize) -> Self {
        let desired = &*manifest.resources()[position].desired;
        let mut rendered = manifest.render_one(position);
        let (readable, mut exact) = (std::mem::take(&mut rendered.desired), desired.fields());
        let mut description = Self::default();
        if let Json::Object(beside) = json!(rendered) {
            let is_set = |value: &Json| !value.is_null() && *value != json!([]);
            for (key, value) in beside.into_iter().filter(|(_, value)| is_set(value)) {
                if !["ref", "target", "desired"].contains(&&*key) {
                    description.0.insert((false, key), Field::Value(value, None));
                }
            }
        }
        for (name, value) in readable {
            let exact = exact.remove(&name).filter(|exact| *exact != value);
            description.set(name, Field::Value(value, exact));
        }
        description.add_content(desired);
        for (name, digest) in manifest.encrypted_secrets_of(&manifest.resources()[position]) {
            description.set(name.encrypted_file(), Field::Hidden(digest));
        }
        description
    }

    fn set(&mut self, name: String, field: Field) {
        self.0.insert((true, name), field);
    }

    /// Replaces the digests and texts that `render` shows with content that can be compared.
    fn add_content(&mut self, desired: &Desired) {
        if let Some(content) = desired.content() {
            for name in ["content", "source", "template"] {
                self.0.remove(&(true, name.into()));
            }
            let is_sensitive = content.secret_parts().is_some()
                || matches!(desired, Desired::File(file) if file.is_sensitive());
            if is_sensitive {
                self.0.remove(&(true, "fetch".into()));
                let whole = json!([content.digest(), content.fetch()]).to_string();
                self.set("content".into(), Field::Hidden(Digest::of(whole.as_bytes())));
            } else if content.fetch().is_none() {
                self.set("content".into(), Field::Content(content.clone()));
            }
        }
        match desired {
            Desired::Custom(custom) => {
                for (name, content) in custom.secrets() {
                    self.set(name.clone(), Field::Hidden(content.digest()));
                }
            }
            Desired::Directory(directory) => {
                for (path, entry) in directory.tree.iter().flat_map(|tree| tree.entries()) {
                    self.add_tree_entry(format!("source/{}", path.display()), entry);
                }
            }
            _ => {}
        }
    }

    fn add_tree_entry(&mut self, name: String, entry: &TreeEntry) {
        let (aspect, value) = match entry {
            TreeEntry::Directory => ("directory", json!(true)),
            TreeEntry::Symlink(target) => ("symlink", json!(target.to_string_lossy())),
            TreeEntry::File { content, is_executable } => {
                self.set(name.clone(), Field::Content(content.clone()));
                if !is_executable {
                    return;
                }
                ("executable", json!(true))
            }
        };
        self.set(format!("{name} ({aspect})"), Field::Value(value, None));
    }

    pub(super) fn differences_from(&self, old: &Self) -> Vec<Difference> {
        let keys = BTreeSet::from_iter(old.0.keys().chain(self.0.keys()));
        let difference = |key| Difference::between(key, old.0.get(key), self.0.get(key));
        keys.into_iter().filter_map(difference).collect()
    }
}

impl Difference {
    fn between(
        (_, name): &(bool, String),
        old: Option<&Field>,
        new: Option<&Field>,
    ) -> Option<Self> {
        use Field::{Content, Hidden, Value};
        let field = name.clone();
        let value = |side: Option<&Field>| match side {
            Some(Value(value, _)) => Some(value.clone()),
            _ => None,
        };
        let content = |side: Option<&Field>| match side {
            Some(Content(content)) => Some(content.clone()),
            _ => None,
        };
        match (old, new) {
            (Some(Hidden(then)), Some(Hidden(now))) if then == now => None,
            (Some(Content(then)), Some(Content(now))) if then.digest() == now.digest() => None,
            // A password among other values reads the same on both sides.
            (Some(Value(then, exact_then)), Some(Value(now, exact_now))) if then == now => {
                (exact_then != exact_now).then_some(Self::Hidden { field })
            }
            (Some(Hidden(_)), _) | (_, Some(Hidden(_))) => Some(Self::Hidden { field }),
            (Some(Content(_)), _) | (_, Some(Content(_))) => {
                Some(Self::Content { field, from: content(old), to: content(new) })
            }
            _ => Some(Self::Value { field, from: value(old), to: value(new) }),
        }
    }
}
