//! Describes the format as a JSON Schema and as lists of fields, both derived from the types.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::diagnostic::{Code, Diagnostics};
use crate::documents::{During, KEYS, Policy, Reference};
use crate::header::VERSION;
use crate::load::Catalog;
use crate::types::{Extension, Extensions, Kind, OnFailure};
use crate::values::{Period, WrittenCheck, schema_of};
use crate::{fleet, values};

/// Matches text that holds a placeholder.
const PLACEHOLDER: &str = r"\{\{";

/// The keys beside `desired`. This struct only describes them. Each key is read where it is used.
#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
#[allow(dead_code)]
struct Envelope {
    /// The resources that datum must apply before this resource, each written as `Type[name]`.
    requires: Vec<Reference>,
    /// `enforce` (the default) or `observe`. With `observe`, datum compares the resource but never
    /// changes it.
    policy: Policy,
    /// `always` (the default) or `maintenance`. With `maintenance`, the agent changes the resource
    /// only in a maintenance window.
    during: During,
    /// Whether a change to this resource needs a reboot.
    reboot: bool,
    /// A list, or an expression that gives a list. The document becomes one resource for each
    /// `item`.
    for_each: Value,
    /// An expression, or a list of them. The document applies only if all of them are true.
    when: Value,
    /// The codes of the warnings that `validate` should not give about this resource.
    allow: Vec<Code>,
    /// Like `requires`, but a change to one of these resources also restarts the service.
    restart_on: Vec<Reference>,
    /// Like `requires`, but a change to one of these resources also reloads the service.
    reload_on: Vec<Reference>,
    /// Like `requires`, but a change to one of these resources also runs the command.
    run_on: Vec<Reference>,
    /// How long the service must stay up to count as running. The default is `1s`, and `0s` is
    /// allowed.
    settle: Period,
    /// A validator that checks the service's whole configuration before any start, restart or
    /// reload.
    validate: WrittenCheck,
    /// `leave` (the default) or `rollback`. With `rollback`, if the service fails, datum restores
    /// the changed files in `restartOn` and `reloadOn`.
    on_failure: OnFailure,
}

/// Widens a derived schema to all that the loader accepts (see "As you type it" in the manual). No
/// field is required, since a layer may set a single field.
fn as_typed(schema: &mut Value, placeholders: bool) {
    let Some(own) = schema.as_object_mut() else { return };
    let description =
        own.remove("description").and_then(|it| Some(it.as_str()?.replace('\n', " ")));
    own.retain(|key, _| {
        !["required", "default", "title", "format", "uniqueItems", "writeOnly"].contains(&&**key)
    });
    for (_, list) in own.iter_mut().filter(|(key, _)| *key == "type" || *key == "enum") {
        list.as_array_mut()
            .into_iter()
            .for_each(|it| it.retain(|it| !it.is_null() && it != "null"));
    }
    if let Some([only]) = own.get("type").and_then(Value::as_array).map(Vec::as_slice) {
        own["type"] = only.clone();
    }
    for (key, inner) in own.iter_mut() {
        match (&**key, inner) {
            ("properties", Value::Object(fields)) => {
                fields.values_mut().for_each(|it| as_typed(it, placeholders))
            }
            ("items" | "additionalProperties", inner) => as_typed(inner, placeholders),
            _ => {}
        }
    }
    // An optional field's choices end with null, which the loader refuses.
    if let Some(Value::Array(choices)) = own.get_mut("anyOf") {
        choices.retain(|choice| choice["type"] != "null");
    }
    let is_narrow = ["enum", "pattern", "anyOf"].iter().any(|key| own.contains_key(*key));
    let mut others = Vec::new();
    match own.get("type").and_then(Value::as_str) {
        Some("string") if !is_narrow => own["type"] = json!(["string", "number", "boolean"]),
        Some("object") if placeholders => {
            own["type"] = json!(["object", "null", "string"]);
            own.insert("pattern".into(), PLACEHOLDER.into());
        }
        Some("object") => own["type"] = json!(["object", "null"]),
        Some("array") => others.extend(own.get("items").cloned()),
        Some("boolean") => others.push(json!({"type": "string", "pattern": "^([Yy][Ee][Ss]|[Nn][Oo]|[Oo][Nn]|[Oo][Ff][Ff]|[Tt][Rr][Uu][Ee]|[Ff][Aa][Ll][Ss][Ee])$"})),
        Some("integer" | "number") => others.push(json!({"type": "string", "pattern": "^[-+]?[0-9.]+$"})),
        _ => {}
    }
    if placeholders && (is_narrow || !others.is_empty()) {
        others.push(json!({"type": "string", "pattern": PLACEHOLDER}));
    }
    if !others.is_empty() {
        others.insert(0, schema.take());
        *schema = json!({"anyOf": others});
    }
    description.into_iter().for_each(|text| schema["description"] = text.into());
}

/// Returns a schema that applies `body` to the documents of one type.
fn document(kind: &str, mut body: Value) -> Value {
    body["properties"]["datum"] = true.into();
    (body["properties"]["type"], body["properties"]["name"]) = (true.into(), true.into());
    json!({"if": {"properties": {"type": {"const": kind}}, "required": ["type"]}, "then": body})
}

/// Lets each reference in a list of dependencies, and the list itself, hold placeholders or name
/// the type of an Extension.
fn as_edges(schema: &mut Value, extensions: &Extensions) {
    match schema {
        Value::Object(keys) => keys.iter_mut().for_each(|(key, inner)| match inner.as_str() {
            Some(pattern) if key == "pattern" => {
                let added = String::from_iter(extensions.kinds().map(|it| format!(r"|^{it} *\[")));
                *inner = format!("{pattern}|{PLACEHOLDER}{added}").into();
            }
            _ => as_edges(inner, extensions),
        }),
        Value::Array(items) => items.iter_mut().for_each(|item| as_edges(item, extensions)),
        _ => {}
    }
}

fn resource(kind: Kind, extensions: &Extensions) -> Value {
    let (mut envelope, mut desired) = (schema_of::<Envelope>(), kind.schema());
    // An Extension's rules about several fields are left out, since a layer may set a single field.
    if let Some(declared) = extensions.schema(kind) {
        desired["properties"] = declared["properties"].clone();
    }
    as_typed(&mut envelope, false);
    as_typed(&mut desired, true);
    let mut keys: Map<_, _> = envelope["properties"].as_object().cloned().unwrap_or_default();
    keys.retain(|key, _| KEYS.contains(&&**key) || kind.envelope().contains(&&**key));
    for edges in keys.values_mut().filter_map(|it| it.get_mut("anyOf")?.as_array_mut()) {
        edges.push(json!({"type": "null"}));
    }
    for key in ["requires", "restartOn", "reloadOn", "runOn"] {
        if let Some(edges) = keys.get_mut(key) {
            as_edges(edges, extensions);
        }
    }
    keys["forEach"]["type"] = json!(["string", "array", "object"]);
    keys["when"]["type"] = json!(["string", "boolean", "array"]);
    keys.insert("desired".into(), desired);
    document(kind.name(), json!({"properties": keys, "additionalProperties": false}))
}

/// Returns a draft-07 JSON Schema of one document.
pub fn json_schema() -> Value {
    schema_with(&Extensions::default())
}

impl Catalog {
    /// Returns [`json_schema`], with the types that these manifests' Extensions declare.
    pub fn json_schema(&self) -> Result<Value, Diagnostics> {
        self.extension_types().map(|_| schema_with(&self.extensions))
    }
}

fn schema_with(extensions: &Extensions) -> Value {
    let kinds = || Kind::ALL.iter().copied().chain(extensions.kinds());
    let other_types = || fleet::TYPES.into_iter().chain([Extension::TYPE]);
    let other_schemas = fleet::schemas().into_iter().chain([Extension::document_schema()]);
    let other_documents = other_schemas.zip(other_types()).map(|(mut schema, kind)| {
        as_typed(&mut schema, false);
        document(kind, schema)
    });
    let types = Vec::from_iter(kinds().map(Kind::name).chain(other_types()));
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A document of a datum manifest",
        "type": ["object", "null"],
        "required": ["datum", "type", "name"],
        "properties": {
            "datum": {"const": VERSION, "description": "The version of the format."},
            "type": {"enum": types, "description": "What this document declares."},
            "name": {"type": ["string", "number"], "pattern": format!("{}|{PLACEHOLDER}", values::NAME_PATTERN), "description": "What other documents refer to it by."},
        },
        "allOf": Vec::from_iter(kinds().map(|kind| resource(kind, extensions)).chain(other_documents)),
    })
}

/// One field of a type.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Field {
    pub name: String,
    pub description: String,
}

fn text(schema: &Value) -> String {
    schema["description"].as_str().unwrap_or_default().replace('\n', " ")
}

impl Kind {
    pub fn description(self) -> String {
        text(&self.schema())
    }

    /// Returns the fields of `desired`, in the order in which the type declares them.
    pub fn fields(self) -> Vec<Field> {
        let schema = self.schema();
        let field = |name: &&str| Field {
            name: name.to_string(),
            description: text(&schema["properties"][name]),
        };
        self.field_names().iter().map(field).collect()
    }

    /// Returns the keys that this type may have beside `desired`.
    pub fn keys(self) -> Vec<Field> {
        let described: BTreeMap<String, Value> =
            serde_json::from_value(schema_of::<Envelope>()["properties"].take())
                .unwrap_or_default();
        let keys =
            KEYS.iter().chain(self.envelope()).filter_map(|key| described.get_key_value(*key));
        keys.map(|(name, schema)| Field { name: name.clone(), description: text(schema) }).collect()
    }
}
