//! Edits the members of a JSON document, and keeps the layout of everything else.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstObjectProp, CstRootNode};
use serde_json::Value;

#[derive(Debug)]
pub(crate) struct JsonEdit {
    /// The keys from the top of the document down. There is at least one.
    pub(super) path: Vec<String>,
    /// This is `None` to remove the member.
    pub(super) value: Option<Value>,
}

/// Returns `None` if the bytes aren't JSON, or a path leads through something that isn't an object.
pub(super) fn edit(bytes: &[u8], edits: &[&JsonEdit]) -> Option<String> {
    let document =
        CstRootNode::parse(str::from_utf8(bytes).ok()?, &ParseOptions::default()).ok()?;
    let top = document.object_value_or_create()?;
    'edits: for JsonEdit { path, value } in edits {
        let (key, parents) = path.split_last()?;
        let mut object = top.clone();
        for parent in parents {
            object = match member(&object, parent) {
                Some(found) => found.object_value()?,
                None if value.is_some() => object.object_value_or_create(parent)?,
                None => continue 'edits,
            };
        }
        match (member(&object, key), value) {
            (Some(found), Some(value)) => found.set_value(input(value)),
            (Some(found), None) => found.remove(),
            (None, Some(value)) => _ = object.append(key, input(value)),
            (None, None) => {}
        }
    }
    Some(document.to_string())
}

/// Of several members with one key, programs take the last. The others are removed.
fn member(object: &CstObject, key: &str) -> Option<CstObjectProp> {
    let is_repeat = |it: &CstObjectProp| {
        it.name().is_some_and(|it| it.decoded_value().is_ok_and(|it| it == key))
    };
    let mut all = Vec::from_iter(object.properties().into_iter().filter(is_repeat));
    let last = all.pop();
    all.into_iter().for_each(CstObjectProp::remove);
    last
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(members) => CstInputValue::Object(
            members.iter().map(|(key, it)| (key.clone(), input(it))).collect(),
        ),
    }
}
