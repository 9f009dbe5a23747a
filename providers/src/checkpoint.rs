//! How something stood before a change, as the engine stores it for a rollback.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

use crate::failure::Failure;

/// What a provider needs in order to undo one change. The engine stores it with the restart that
/// the change owes, and never reads its payload.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Checkpoint(Record);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Record {
    subject: String,
    key: String,
    copies: Vec<String>,
    payload: Value,
}

impl Checkpoint {
    /// `subject` names what a rollback puts back, such as a path, and is shown to the user. The
    /// payload is stored as plain JSON, so sensitive content belongs in a copy.
    pub fn new(subject: impl Into<String>, payload: &impl Serialize) -> Result<Self, Failure> {
        let subject = subject.into();
        let payload = serde_json::to_value(payload)
            .map_err(|error| Failure::io(format!("record how to put back {subject}"), error))?;
        Ok(Self(Record { key: subject.clone(), subject, copies: Vec::new(), payload }))
    }

    /// Sets the [`Checkpoint::key`], which is otherwise the subject.
    pub fn with_key(self, key: impl Into<String>) -> Self {
        Self(Record { key: key.into(), ..self.0 })
    }

    /// Names files in the directory of copies. The engine removes a copy once no checkpoint names it.
    pub fn with_copies(self, copies: impl IntoIterator<Item = String>) -> Self {
        Self(Record { copies: copies.into_iter().collect(), ..self.0 })
    }

    pub fn subject(&self) -> &str {
        &self.0.subject
    }

    /// Names exactly what the checkpoint covers, among the checkpoints of all providers. Of two
    /// checkpoints with one key, a rollback uses the first. It restores a subject's newest checkpoint
    /// first.
    pub fn key(&self) -> String {
        self.0.key.clone()
    }

    pub fn copies(&self) -> &[String] {
        &self.0.copies
    }

    /// Reads the payload back, for the provider that made the checkpoint.
    pub fn payload<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        T::deserialize(&self.0.payload).map_err(|error| {
            Failure::io(format!("read the record of how to put back {}", self.subject()), error)
        })
    }

    /// The subject, which is a path for the checkpoint of a file.
    pub fn path(&self) -> &str {
        self.subject()
    }

    /// The first of the copies. The checkpoint of a file has at most one.
    pub fn copy(&self) -> Option<&str> {
        self.copies().first().map(String::as_str)
    }
}

/// A checkpoint in the state directory.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Stored {
    General(Record),
    OfPath(PathRecord),
}

/// The form from when only paths had checkpoints. It is still written whenever it loses nothing, so
/// that a host which goes back to an earlier datum can read what it owes.
#[derive(Clone, Serialize, Deserialize)]
struct PathRecord {
    path: String,
    #[serde(default, serialize_with = "in_released_order")]
    held: Value,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    scope: Value,
}

/// A [`Value`] sorts its keys. This keeps their order, so that a record that is read and written
/// again stays the same byte for byte.
fn in_released_order<S: Serializer>(held: &Value, serializer: S) -> Result<S::Ok, S::Error> {
    const ORDER: [&str; 7] = ["uid", "gid", "mode", "sensitive", "linkTo", "copy", "acl"];
    let Some(fields) = held.as_object() else { return held.serialize(serializer) };
    let mut fields = Vec::from_iter(fields);
    fields.sort_by_key(|(name, _)| ORDER.iter().position(|known| known == name));
    serializer.collect_map(fields)
}

impl From<PathRecord> for Record {
    fn from(PathRecord { path, held, scope }: PathRecord) -> Self {
        let key = match (scope["block"]["name"].as_str(), scope.get("ownerAndMode")) {
            (Some(name), _) => format!("#{name} {path}"),
            (None, Some(_)) => format!("~{path}"),
            (None, None) => path.clone(),
        };
        let copies = Vec::from_iter(held["copy"].as_str().map(String::from));
        let payload = match scope {
            Value::Null => json!({"held": held}),
            scope => json!({"held": held, "scope": scope}),
        };
        Self { subject: path, key, copies, payload }
    }
}

impl From<Stored> for Checkpoint {
    fn from(stored: Stored) -> Self {
        Self(match stored {
            Stored::General(record) => record,
            Stored::OfPath(record) => record.into(),
        })
    }
}

impl From<Checkpoint> for Stored {
    fn from(Checkpoint(record): Checkpoint) -> Self {
        let (held, scope) = (record.payload["held"].clone(), record.payload["scope"].clone());
        let of_path = PathRecord { path: record.subject.clone(), held, scope };
        match Record::from(of_path.clone()) == record {
            true => Self::OfPath(of_path),
            false => Self::General(record),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_payload_comes_back_as_it_was_stored() {
        for payload in [json!(null), json!("UTC"), json!([1]), json!({"held": 1, "more": 2})] {
            let copies = ["a".to_owned(), "b".to_owned()];
            let made = Checkpoint::new("zone", &payload).unwrap().with_key("k").with_copies(copies);
            let stored = serde_json::to_value(&made).unwrap();
            // An earlier datum would take this for a file that has to be removed.
            assert_eq!(stored.get("path"), None);
            let read: Checkpoint = serde_json::from_value(stored).unwrap();
            assert_eq!((read.payload::<Value>().unwrap(), read), (payload, made));
        }
    }

    #[test]
    fn the_checkpoints_of_paths_keep_their_stored_form() {
        let block = json!({"block": {"name": "b", "comment": "#"}});
        let owner = json!({"ownerAndMode": {"hadSecret": false}});
        for (stored, key, copy) in [
            (json!({"path": "/a", "held": null}), "/a", None),
            (json!({"path": "/a", "held": {"uid": 0, "copy": "c"}}), "/a", Some("c")),
            (json!({"path": "/a", "held": {"copy": "c"}, "scope": block}), "#b /a", Some("c")),
            (json!({"path": "/a", "held": {"copy": null}, "scope": owner}), "~/a", None),
        ] {
            let read: Checkpoint = serde_json::from_value(stored.clone()).unwrap();
            assert_eq!((read.path(), &*read.key(), read.copy()), ("/a", key, copy));
            assert_eq!(serde_json::to_value(read).unwrap(), stored);
        }
    }
}
