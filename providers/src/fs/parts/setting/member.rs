//! The format `json`.

use serde_json::{Map, Value};

use super::Syntax;
use crate::fs::parts::json::JsonEdit;
use crate::fs::parts::part::Damage;
use crate::fs::parts::text::{Edit, Text, Versions};

/// The keys that lead to a member, from the top of the document down.
pub(super) struct Member(pub(super) Vec<String>);

fn parse(text: &Text) -> Result<Value, String> {
    match text.bytes()[text.start()..].trim_ascii() {
        [] => Ok(Map::new().into()),
        _ => {
            serde_json::from_slice(&text.bytes()[text.start()..]).map_err(|error| error.to_string())
        }
    }
}

impl Member {
    fn get(&self, text: &Text) -> Result<Option<Value>, Damage> {
        let document = text.index("json", || parse(text));
        let mut value = (*document).as_ref().map_err(|why| Damage {
            why: format!("the file is not JSON: {why}"),
            help: "nothing was changed; fix the file, or change `format`",
        })?;
        for key in &self.0 {
            let object = value.as_object().ok_or_else(|| Damage {
                why: format!("the value that should contain `{key}` is not an object"),
                help: "nothing was changed; declare the whole value of the enclosing key",
            })?;
            let Some(inner) = object.get(key) else { return Ok(None) };
            value = inner;
        }
        Ok(Some(value.clone()))
    }

    fn set(&self, text: &Text, value: Option<Value>) -> Result<Vec<Edit>, Damage> {
        let differs = self.get(text)? != value;
        Ok(Vec::from_iter(differs.then(|| Edit::Json(JsonEdit { path: self.0.clone(), value }))))
    }
}

impl Syntax for Member {
    fn value(&self, text: &Text) -> Result<Option<Vec<u8>>, Damage> {
        Ok(self.get(text)?.map(|value| value.to_string().into()))
    }

    fn edit(&self, text: &Text, value: Option<&[u8]>) -> Result<Vec<Edit>, Damage> {
        self.set(text, value.and_then(|json| serde_json::from_slice(json).ok()))
    }

    fn restore(&self, versions: &Versions<'_>) -> Result<Vec<Edit>, Damage> {
        self.set(versions.now, self.get(versions.earlier)?)
    }
}
